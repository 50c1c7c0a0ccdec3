"""The cases under steady load. A new one is a row in CASES, and perhaps a door."""

import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum, auto

from interop.harness.database import ENGINES

from . import baselines, doors
from .arrivals import Arrivals, miscount, wait_for_arrivals
from .figure import Figure, peak_mib
from .load import CONNECTIONS, Wrk, known_id, send_all
from .nginx import Upstream
from .rig import Rig


class Reach(Enum):
    """How a request gets to the upstream."""

    BEFORE_THE_ANSWER = auto()
    # The rate is then taken at the upstream, up to the moment when the queue is empty.
    THROUGH_THE_QUEUE = auto()
    # The upstream is down, so requests are only accepted.
    NEVER = auto()


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    door: doors.Door
    baseline: baselines.Baseline
    reach: Reach = Reach.BEFORE_THE_ANSWER
    connections: int = CONNECTIONS
    # With any, so many requests are sent first, and the load repeats them at random.
    repeats: int = 0
    # Another case to give a ratio to, on the same engine.
    beside: "Case | None" = None
    engines: tuple[str, ...] = ENGINES

    def measure(self, rig: Rig, engine: str) -> Figure:
        upstream = Upstream()
        with (
            nullcontext() if self.reach is Reach.NEVER else upstream.up(),
            rig.node(engine, self.door.config(upstream.url)) as node,
        ):
            url = node.address(self.door.listener)
            post = self.door.post
            if self.door.prepare:
                post = post.with_headers(self.door.prepare(node, upstream.url))
            errors = send_all(url, (post.with_id(known_id(n)) for n in range(self.repeats)))
            wrk = Wrk(url, post, self.connections, self.repeats)
            warm_up = wrk.warm_up()
            expected = self.repeats or warm_up.answers
            before = self._arrivals(upstream, expected)

            started = time.monotonic()
            burst = wrk.run(rig.seconds)
            expected += 0 if self.repeats else burst.answers
            after = self._arrivals(upstream, expected)

            per_second = burst.answers / burst.seconds
            if self.reach is Reach.THROUGH_THE_QUEUE and not self.repeats:
                per_second = (after.count - before.count) / (after.at - started)
            errors += warm_up.errors + burst.errors + self._miscount(after.count, expected)
            return Figure(per_second, burst.p99_ms, peak_mib(node.pid), errors=errors)

    def _arrivals(self, upstream: Upstream, expected: int) -> Arrivals:
        if self.reach is Reach.NEVER:
            return Arrivals(expected, time.monotonic())
        return wait_for_arrivals(upstream, expected if self.reach is Reach.THROUGH_THE_QUEUE else 0)

    def _miscount(self, arrived: int, expected: int) -> Counter[str]:
        """Shows whether the case measured what its name says: new requests arrive once, repeats never."""
        # wrk stops twice, each time with up to one request on each connection that it does not count.
        uncounted = 0 if self.repeats else 2 * self.connections
        return miscount(arrived, expected, uncounted)


CASES = [
    Case("new-key", doors.KEYED, baselines.KEYS),
    Case("one-connection", doors.KEYED, baselines.KEYS_ALONE, connections=1),
    Case("replay", doors.KEYED, baselines.NGINX, repeats=1),
    Case("replay-spread", doors.KEYED, baselines.NGINX, repeats=50_000),
    Case("unkeyed", doors.UNKEYED, baselines.NGINX),
    Case("inbox-accept", doors.INBOX, baselines.INBOX, Reach.NEVER),
    Case("inbox-forward", doors.INBOX, baselines.INBOX, Reach.THROUGH_THE_QUEUE),
    Case("inbox-duplicate", doors.INBOX, baselines.INBOX, Reach.THROUGH_THE_QUEUE, repeats=50_000),
]
