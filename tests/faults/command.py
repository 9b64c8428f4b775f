"""Runs seeds, some at once, and prints the totals. See docs/internals/testing.md."""

import argparse
import multiprocessing
import shutil
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator, MutableSequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from pathlib import Path

from harness.system import ports

from .checker import Report, judge
from .history import History
from .plan import KINDS
from .scenario import Scenario
from .testbed import start_brokers
from .trial import RunSettings, run_trial

SHOWN_VIOLATIONS = 8


def parse_seeds(text: str) -> list[int]:
    first, _, last = text.partition("-")
    return list(range(int(first), int(last or first) + 1))


def parse_arguments() -> argparse.Namespace:
    usual = RunSettings()
    parser = argparse.ArgumentParser("tests/faults/run", description=__doc__)
    add = parser.add_argument
    add("seeds", nargs="*", type=parse_seeds, default=[[1]], metavar="SEED[-LAST]")
    add("--jobs", type=int, default=usual.jobs, help="at least this many in each run")
    add("--faults", type=int, default=usual.faults, help="in each run")
    add("--only", action="append", choices=KINDS, metavar="KIND", help=f"of these: {', '.join(KINDS)}")
    switch = argparse.BooleanOptionalAction
    add("--three-brokers", action=switch, help="by default, if 5 divides the seed")
    add("--sentinel", action=switch, help="by default, if 3 divides the seed")
    add("--flows", action=switch, help="many, past their windows; by default, if 2 divides the seed")
    add("--lease", type=float, default=usual.lease, help="in seconds; raise it on a busy machine")
    add("--patience", type=float, default=usual.patience, help="seconds of waiting that count as a stall")
    add("--parallel", type=int, default=1, help="runs at once, each with brokers of its own")
    add("--keep", type=Path, default=Path("build-faults"), help="where failing runs' histories and logs go")
    add("--keep-all", action="store_true", help="keep those of clean runs too")
    add("--no-build", action="store_true", help="install and build nothing first")
    add("--judge", type=Path, nargs="+", metavar="HISTORY", help="run nothing, and judge these files again")
    arguments = parser.parse_args()
    for kind in arguments.only or []:
        for name, value in KINDS[kind].only_with.items():
            if getattr(arguments, name) not in (None, value):
                parser.error(f"{kind} needs --{'' if value else 'no-'}{name.replace('_', '-')}")
            setattr(arguments, name, value)
    return arguments


def scenario_of(seed: int, arguments: argparse.Namespace) -> Scenario:
    flags = {name: getattr(arguments, name) for name in asdict(Scenario())}
    return replace(Scenario.of(seed), **{name: value for name, value in flags.items() if value is not None})


def show(report: Report, note: str) -> None:
    verdict = "FAILED" if report.violations else "clean"
    lines = [f"seed {report.seed}: {verdict}; {report.jobs} jobs, {report.faults.total()} faults{note}"]
    lines += [f"    {violation}" for violation in report.violations[:SHOWN_VIOLATIONS]]
    if len(report.violations) > SHOWN_VIOLATIONS:
        lines.append(f"    and {len(report.violations) - SHOWN_VIOLATIONS} more")
    print("\n".join(lines), flush=True)


def take_from(seeds: MutableSequence[int], end: int) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield seeds.pop(end)


def run_lane(seeds: MutableSequence[int], lane: int, arguments: argparse.Namespace) -> list[Report]:
    """One run after another on the same brokers, which are replaced if a run may have left them unwell."""
    settings = RunSettings(
        arguments.jobs, arguments.faults, arguments.only, arguments.lease, arguments.patience
    )
    reports, has_three = [], None
    ports.use_share(lane, arguments.parallel)
    with ExitStack() as brokers:
        # Only the first lane starts among the seeds with three brokers, so that few brokers run at once.
        for seed in take_from(seeds, 0 if lane else -1):
            scenario = scenario_of(seed, arguments)
            if has_three != scenario.three_brokers:
                brokers.close()
                has_three = scenario.three_brokers
                kafka = brokers.enter_context(closing(start_brokers(has_three)))
            folder = arguments.keep / f"seed-{seed}"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            start = time.monotonic()
            history = run_trial(kafka, seed, scenario, settings, folder)
            reports.append(judge(history))
            is_kept = reports[-1].violations or arguments.keep_all
            note = f", {time.monotonic() - start:.0f} s; {scenario}"
            show(reports[-1], note + (f"; see {folder}" if is_kept else ""))
            if not is_kept:
                shutil.rmtree(folder)
            if history.mishaps:
                has_three = None
    return reports


def run_lanes(arguments: argparse.Namespace) -> list[Report]:
    seeds = [seed for group in arguments.seeds for seed in group]
    seeds.sort(key=lambda seed: scenario_of(seed, arguments).three_brokers)
    count, context = min(arguments.parallel, len(seeds)), multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(count) as pool:
        left = manager.list(seeds)
        lanes = pool.starmap(run_lane, [(left, lane, arguments) for lane in range(count)], 1)
    return [report for lane in lanes for report in lane]


def show_totals(reports: list[Report]) -> None:
    faults = sum((report.faults for report in reports), Counter[str]())
    counts = sum((report.counts for report in reports), Counter[str]())
    for title, counter in (("faults", faults), ("outcomes", counts)):
        print(f"\n{title}:", *(f"{number:8}  {name}" for name, number in sorted(counter.items())), sep="\n")
    if takeovers := [leases for report in reports for leases in report.takeovers]:
        middle, most = statistics.median(takeovers), max(takeovers)
        print(f"\n{len(takeovers)} jobs of killed workers ran again after {middle:.2f} leases", end="")
        print(f" at the median, and {most:.2f} at most")
    failed = sorted(report.seed for report in reports if report.violations)
    print(
        f"\n{len(reports)} runs, {sum(report.jobs for report in reports)} jobs, {faults.total()} faults: ",
        end="",
    )
    print(f"FAILED seeds {' '.join(map(str, failed))}" if failed else "all clean")


def main() -> int:
    arguments = parse_arguments()
    if arguments.judge:
        reports = [judge(History.load(path)) for path in arguments.judge]
        for report in reports:
            show(report, "")
    else:
        reports = run_lanes(arguments)
    show_totals(reports)
    return int(any(report.violations for report in reports))


if __name__ == "__main__":
    sys.exit(main())
