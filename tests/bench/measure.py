"""Runs contenders in turn, and reports their rates as ratios to the baseline's in the same round."""

import statistics
import sys
from dataclasses import dataclass

from .contenders import Contender


@dataclass(frozen=True)
class Measurement:
    workload: str
    jobs: int
    contender: str
    jobs_per_second: list[float]  # one for each round
    times_baseline: list[float]


def measure(workload: str, jobs: int, contenders: list[Contender], rounds: int) -> list[Measurement]:
    print(f"{workload}: warming up", file=sys.stderr)
    for contender in contenders:
        contender.run()

    rates: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for index in range(rounds):
        print(f"{workload}: round {index + 1} of {rounds}", file=sys.stderr)
        # The order alternates, so that a machine that drifts favours nobody.
        for contender in reversed(contenders) if index % 2 else contenders:
            rates[contender.name].append(jobs / contender.run())

    baseline = rates[contenders[0].name]
    return [
        Measurement(workload, jobs, name, own, [a / b for a, b in zip(own, baseline, strict=True)])
        for name, own in rates.items()
    ]


def _spread(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def table(measurements: list[Measurement]) -> str:
    rows = [["workload", "jobs", "run by", "jobs/s: median (range)", "times the baseline"]]
    rows += [
        [m.workload, str(m.jobs), m.contender, _spread(m.jobs_per_second, 1), _spread(m.times_baseline, 2)]
        for m in measurements
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
