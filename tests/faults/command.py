"""Runs seeds, some at once, and prints the totals. See docs/internals/testing.md."""

import argparse
import multiprocessing
import shutil
import statistics
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from harness.servers.kafka_and_redis import KafkaServer

from .checker import Report, judge
from .history import History
from .plan import KINDS
from .testbed import DAEMONS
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
    add("--lease", type=float, default=usual.lease, help="in seconds; raise it on a busy machine")
    add("--patience", type=float, default=usual.patience, help="seconds of waiting that count as a stall")
    add("--parallel", type=int, default=1, help="runs at once, each with a broker of its own")
    add("--keep", type=Path, default=Path("build-faults"), help="where failing runs' histories and logs go")
    add("--keep-all", action="store_true", help="keep those of clean runs too")
    add("--judge", type=Path, nargs="+", metavar="HISTORY", help="run nothing, and judge these files again")
    return parser.parse_args()


def show(report: Report, note: str) -> None:
    verdict = "FAILED" if report.violations else "clean"
    lines = [f"seed {report.seed}: {verdict}; {report.jobs} jobs, {report.faults.total()} faults{note}"]
    lines += [f"    {violation}" for violation in report.violations[:SHOWN_VIOLATIONS]]
    if len(report.violations) > SHOWN_VIOLATIONS:
        lines.append(f"    and {len(report.violations) - SHOWN_VIOLATIONS} more")
    print("\n".join(lines), flush=True)


def run_lane(seeds: list[int], arguments: argparse.Namespace) -> list[Report]:
    """One run after another on one broker, which is replaced if a run may have left it unwell."""
    settings = RunSettings(
        arguments.jobs, arguments.faults, arguments.only, arguments.lease, arguments.patience
    )
    reports, kafka = [], None
    with ExitStack() as broker:
        for seed in seeds:
            kafka = kafka or broker.enter_context(closing(KafkaServer(relays=len(DAEMONS))))
            folder = arguments.keep / f"seed-{seed}"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            start = time.monotonic()
            history = run_trial(kafka, seed, settings, folder)
            reports.append(judge(history))
            is_kept = reports[-1].violations or arguments.keep_all
            show(reports[-1], f", {time.monotonic() - start:.0f} s" + (f"; see {folder}" if is_kept else ""))
            if not is_kept:
                shutil.rmtree(folder)
            if history.mishaps:
                broker.close()
                kafka = None
    return reports


def run_lanes(arguments: argparse.Namespace) -> list[Report]:
    seeds = [seed for group in arguments.seeds for seed in group]
    count = min(arguments.parallel, len(seeds))
    with multiprocessing.get_context("spawn").Pool(count) as pool:
        lanes = pool.starmap(run_lane, [(seeds[index::count], arguments) for index in range(count)], 1)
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
