"""The command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from interop.harness.database import ENGINES

from . import cases, command, library, mail, publishing
from .backlogs import FEWEST_EVENTS, Backlog, backlogs
from .cases import Case
from .trials import Trial

CASES = cases.CASES + publishing.CASES + mail.CASES + library.CASES + command.CASES
TRIALS = publishing.TRIALS + mail.TRIALS


@dataclass(frozen=True)
class Options:
    binary: Path | None
    cases: list[Case]
    trials: list[Trial]
    backlogs: list[Backlog]
    engines: list[str]
    seconds: int
    rounds: int
    folder: Path


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse() -> Options:
    names = [case.name for case in CASES] + list(dict.fromkeys(b.name for b in backlogs(FEWEST_EVENTS)))
    names += [trial.name for trial in TRIALS]
    parser = argparse.ArgumentParser(
        prog="python3 -m bench",
        description="Measures Semel beside its baselines, and prints Markdown tables.",
    )
    add = parser.add_argument
    add("--cases", nargs="+", choices=names, default=names, metavar="CASE", help=f"of {', '.join(names)}")
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="default: both")
    add("--seconds", type=positive, default=10, help="of load for each case (default: %(default)s)")
    add("--rounds", type=positive, default=1, help="to take the median of (default: %(default)s)")
    add("--events", type=positive, default=100_000, help="in a backlog (default: %(default)s)")
    add("--binary", type=Path, help="measure this one, instead of building the release binary")
    # /tmp is often in memory, where fsync costs nothing.
    add("--folder", type=Path, default=Path("/var/tmp"), help="on the disk to measure (default: %(default)s)")
    given = parser.parse_args()
    if given.events < FEWEST_EVENTS:
        parser.error(f"--events: at least {FEWEST_EVENTS} are needed")
    if given.binary and not given.binary.is_file():
        parser.error(f"--binary: {given.binary} is not a file")
    if not given.folder.is_dir():
        parser.error(f"--folder: {given.folder} is not a folder")
    given.cases += [case.beside.name for case in CASES if case.beside and case.name in given.cases]
    return Options(
        binary=given.binary,
        cases=[case for case in CASES if case.name in given.cases],
        trials=[trial for trial in TRIALS if trial.name in given.cases],
        backlogs=[backlog for backlog in backlogs(given.events) if backlog.name in given.cases],
        engines=list(dict.fromkeys(given.engines)),
        seconds=given.seconds,
        rounds=given.rounds,
        folder=given.folder,
    )
