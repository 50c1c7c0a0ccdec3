"""The figures as Markdown tables."""

from collections.abc import Mapping, Sequence

from .backlogs import Backlog
from .baselines import Baseline
from .cases import Case
from .figure import Figure
from .trials import Trial


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows]) if rows else ""


def _number(value: float | None, decimals: int = 0) -> str:
    return "" if value is None else f"{value:,.{decimals}f}"


def _errors(figure: Figure) -> str:
    return ", ".join(f"**{count:,} {what}**" for what, count in figure.errors.items()) or "0"


def load_table(baselines: Mapping[Baseline, Figure], cases: Mapping[tuple[Case, str], Figure]) -> str:
    def row(name: str, engine: str, figure: Figure, ratio: str) -> list[str]:
        rate, p99, memory = _number(figure.per_second), _number(figure.p99_ms, 1), _number(figure.peak_mib)
        return [name, engine, rate, ratio, p99, memory, _errors(figure)]

    rows = [row(baseline.name, "", figure, "") for baseline, figure in baselines.items()]
    for (case, engine), figure in cases.items():
        ratio = figure.per_second / baselines[case.baseline].per_second
        ratios = f"{ratio:.2f}x {case.baseline.name}"
        if case.beside and (other := cases[case.beside, engine].per_second):
            ratios += f", {figure.per_second / other:.2f}x `{case.beside.name}`"
        rows.append(row(f"`{case.name}`", engine, figure, ratios))
    return _table(["Case", "Engine", "Per second", "Ratio", "p99 (ms)", "Peak (MiB)", "Errors"], rows)


def trial_table(trials: Mapping[tuple[Trial, str], Figure]) -> str:
    def row(trial: Trial, engine: str, figure: Figure) -> list[str]:
        speed = [_number(figure.per_second, 1), _number(figure.p99_ms, 1)]
        memory = [_number(figure.peak_mib), _number(trial.cap_mib)]
        return [f"`{trial.name}`", engine, *speed, *memory, _number(figure.refusals), _errors(figure)]

    head = ["Case", "Engine", "Per second", "p99 (ms)", "Peak (MiB)", "Cap (MiB)", "Refusals", "Errors"]
    return _table(head, [row(trial, engine, figure) for (trial, engine), figure in trials.items()])


def backlog_table(backlogs: Mapping[tuple[Backlog, str], Figure]) -> str:
    def row(backlog: Backlog, engine: str, figure: Figure) -> list[str]:
        drain = backlog.events / figure.per_second if figure.per_second else None
        times = [_number(figure.pause_s, 1), _number(drain, 1)]
        rest = [_number(figure.per_second), _number(figure.peak_mib), _errors(figure)]
        return [f"`{backlog.name}`", engine, _number(backlog.events), *times, *rest]

    head = ["Case", "Engine", "Events", "Pause (s)", "Drain (s)", "Per second", "Peak (MiB)", "Errors"]
    return _table(head, [row(backlog, engine, figure) for (backlog, engine), figure in backlogs.items()])
