"""Counting what reaches the upstream."""

import time
from collections import Counter
from dataclasses import dataclass

from interop.harness.http import DEADLINE

from .nginx import Upstream


@dataclass(frozen=True)
class Arrivals:
    count: int
    # By the monotonic clock.
    at: float


def wait_for_arrivals(upstream: Upstream, count: int) -> Arrivals:
    """Waits for so many, or until none has come for longer than a breaker ever pauses."""
    seen = Arrivals(upstream.count(), time.monotonic())
    while seen.count < count and time.monotonic() - seen.at < DEADLINE:
        time.sleep(0.02)
        if (now := upstream.count()) > seen.count:
            seen = Arrivals(now, time.monotonic())
    return seen


def miscount(arrived: int, expected: int, uncounted: int = 0) -> Counter[str]:
    """The errors in a count, if up to `uncounted` more than `expected` may have been sent."""
    return +Counter({"never arrived": expected - arrived, "arrived twice": arrived - expected - uncounted})
