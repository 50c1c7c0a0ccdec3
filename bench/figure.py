"""What a measurement yields."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    per_second: float
    p99_ms: float | None = None
    peak_mib: float | None = None
    # How long the breaker kept a backlog waiting after its handler was back.
    pause_s: float | None = None
    # What went wrong, and how often.
    errors: Counter[str] = field(default_factory=Counter)
    # Answers of "try again later" that a retry got past.
    refusals: float | None = None


def median(rounds: Sequence[Figure]) -> Figure:
    """The median of each number. Errors are added up, so that one bad round cannot hide."""

    def of(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return statistics.median(known) if known else None

    return Figure(
        per_second=statistics.median(figure.per_second for figure in rounds),
        p99_ms=of(figure.p99_ms for figure in rounds),
        peak_mib=of(figure.peak_mib for figure in rounds),
        pause_s=of(figure.pause_s for figure in rounds),
        refusals=of(figure.refusals for figure in rounds),
        errors=sum((figure.errors for figure in rounds), Counter()),
    )


def peak_mib(pid: int) -> float:
    """The most memory that the process has had resident since it started."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024
