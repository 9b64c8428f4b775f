"""Runs a workload's contenders in turn, and takes each ratio between the figures of one round."""

import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Figures = dict[str, float]
Contenders = Mapping[str, Callable[[], Figures]]  # each runs once, and checks its results
Round = Mapping[str, Figures]  # by contender


@dataclass(frozen=True)
class Ratio:
    name: str
    of: Callable[[Round], float]
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Workload:
    contenders: Contenders
    ratios: list[Ratio]
    needs_warming: bool = True
    runs_once: bool = False  # whatever the number of rounds


@dataclass(frozen=True)
class Verdict:
    name: str
    values: list[float]  # one for each round
    target: str
    is_met: bool | None  # by the median, if there is a target


@dataclass(frozen=True)
class Report:
    workload: str
    rounds: list[Round]
    verdicts: list[Verdict]


def figure_of(contender: str, figure: str) -> Callable[[Round], float]:
    return lambda figures: figures[contender][figure]


def quotient(
    contender: str, baseline: str, figure: str = "jobs/s", times: float = 1
) -> Callable[[Round], float]:
    return lambda figures: figures[contender][figure] / (times * figures[baseline][figure])


def _judge(ratio: Ratio, rounds: list[Round]) -> Verdict:
    values = [ratio.of(figures) for figures in rounds]
    middle = statistics.median(values)
    if ratio.at_most is not None:
        return Verdict(ratio.name, values, f"at most {ratio.at_most:g}", middle <= ratio.at_most)
    if ratio.at_least is None:
        return Verdict(ratio.name, values, "none", None)
    return Verdict(ratio.name, values, f"at least {ratio.at_least:g}", middle >= ratio.at_least)


def measure(name: str, workload: Workload, count: int) -> Report:
    contenders = list(workload.contenders.items())
    count = 1 if workload.runs_once else count
    rounds: list[Round] = []
    for index in range(0 if workload.needs_warming else 1, count + 1):
        print(f"{name}: {f'round {index} of {count}' if index else 'warming up'}", file=sys.stderr)
        # The order alternates, so that a machine that drifts favours nobody.
        figures = {contender: run() for contender, run in contenders[:: 1 if index % 2 else -1]}
        rounds += [figures] if index else []
    return Report(name, rounds, [_judge(ratio, rounds) for ratio in workload.ratios])


def _spread(values: list[float]) -> str:
    middle = statistics.median(values)
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2 if middle >= 0.2 else 3
    return f"{middle:.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def tables(reports: list[Report]) -> str:
    figures = [["workload", "run by", "figure", "median (range)"]]
    ratios = [["workload", "ratio", "median (range)", "target", ""]]
    for report in reports:
        for contender, names in report.rounds[0].items():
            for name in names:
                values = [each[contender][name] for each in report.rounds]
                figures.append([report.workload, contender, name, _spread(values)])
        for each in report.verdicts:
            outcome = {True: "met", False: "MISSED", None: ""}[each.is_met]
            ratios.append([report.workload, each.name, _spread(each.values), each.target, outcome])
    return f"{_table(figures)}\n\n{_table(ratios)}"
