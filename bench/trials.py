"""The cases whose load wrk cannot make, and which have no baseline."""

from collections.abc import Callable
from dataclasses import dataclass

from .figure import Figure
from .rig import Rig


@dataclass(frozen=True)
class Trial:
    name: str
    # Takes the engine.
    measure: Callable[[Rig, str], Figure]
    # The cap on buffered bytes, where the peak is to be read beside it.
    cap_mib: int | None = None
