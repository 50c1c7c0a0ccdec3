"""`python3 -m bench`: progress goes to standard error, and the tables to standard output."""

import json
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import TypeVar

from interop.harness.node import REPOSITORY

from . import nginx, report
from .backlogs import Backlog
from .baselines import Baseline
from .cases import Case
from .figure import Figure, median
from .options import Options, parse
from .rig import Rig, private_rig
from .trials import Trial

Key = TypeVar("Key")


def build_release() -> Path:
    command = ["cargo", "build", "--release", "--message-format", "json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=REPOSITORY).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def medians(rounds: Mapping[Key, list[Figure]]) -> dict[Key, Figure]:
    return {key: median(figures) for key, figures in rounds.items()}


def run(options: Options, rig: Rig) -> bool:
    """Prints the tables, and returns whether they are free of errors."""
    baselines: dict[Baseline, list[Figure]] = {case.baseline: [] for case in options.cases}
    cases: dict[tuple[Case, str], list[Figure]] = defaultdict(list)
    trials: dict[tuple[Trial, str], list[Figure]] = defaultdict(list)
    backlogs: dict[tuple[Backlog, str], list[Figure]] = defaultdict(list)
    failed = False

    def noted(name: str, figure: Figure) -> Figure:
        nonlocal failed
        print(f"  {name}: {figure.per_second:,.0f}/s", file=sys.stderr)
        if figure.errors:
            failed = True
            print(f"  {dict(figure.errors)}", *rig.last_log_lines(), sep="\n", file=sys.stderr)
        return figure

    # Each round runs everything, so that a machine's drift touches cases and baselines alike.
    for number in range(1, options.rounds + 1):
        print(f"Round {number} of {options.rounds}", file=sys.stderr)
        for baseline, figures in baselines.items():
            figures.append(noted(baseline.name, baseline.measure(rig)))
        for case, engine in product(options.cases, options.engines):
            if engine in case.engines:
                cases[case, engine].append(noted(f"{case.name} on {engine}", case.measure(rig, engine)))
        for trial, engine in product(options.trials, options.engines):
            trials[trial, engine].append(noted(f"{trial.name} on {engine}", trial.measure(rig, engine)))
        for backlog, engine in product(options.backlogs, options.engines):
            backlogs[backlog, engine].append(
                noted(f"{backlog.name} on {engine}", backlog.measure(rig, engine))
            )

    tables = [report.load_table(medians(baselines), medians(cases)), report.backlog_table(medians(backlogs))]
    tables.append(report.trial_table(medians(trials)))
    print(*filter(None, tables), sep="\n", end="")
    return not failed


def main() -> None:
    options = parse()
    if not (nginx.PROGRAM and all(map(shutil.which, ["wrk", "pgbench", "psql"]))):
        sys.exit(
            "The benchmark needs wrk, nginx and PostgreSQL. On Debian: apt-get install wrk nginx postgresql"
        )
    # As after Ctrl-C, the servers are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with private_rig(options.binary or build_release(), options.seconds, options.folder) as rig:
        sys.exit(0 if run(options, rig) else 1)


if __name__ == "__main__":
    main()
