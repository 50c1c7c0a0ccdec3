"""Waiting for a state of another process."""

import time
from collections.abc import Callable

from .http import DEADLINE


def eventually(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + DEADLINE
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {DEADLINE} s for {what}")
        time.sleep(0.02)
