"""Measures workloads through sandq beside their baselines."""

import argparse
import dataclasses
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from .contenders import CORES, WrongResultError
from .humaneval import DEFAULT_DATA, DataAbsentError
from .measure import Measurement, measure, table
from .stack import running_stack
from .workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of: {', '.join(WORKLOADS)} (all)")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA, help="holds human-eval/ (%(default)s)")
    parser.add_argument("--copies", type=int, default=10, help="of the data set in a batch (%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="measured, after one that is not (%(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every round's figures here")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if min(arguments.copies, arguments.rounds) < 1:
        parser.error("--copies and --rounds are at least 1")
    return arguments


def measure_all(arguments: argparse.Namespace) -> list[Measurement]:
    names = arguments.workloads or WORKLOADS
    workloads = {name: WORKLOADS[name](arguments.data, arguments.copies) for name in names}
    measurements = []
    # The workers are root's, so an ordinary user may be unable to remove their state folders.
    with (
        tempfile.TemporaryDirectory(prefix="sandq-bench-", ignore_cleanup_errors=True) as scratch,
        running_stack(arguments.build.resolve(), Path(scratch, "stack")) as stack,
    ):
        for name, workload in workloads.items():
            contenders = workload.contenders(stack, Path(tempfile.mkdtemp(dir=scratch)))
            measurements += measure(name, workload.jobs, contenders, arguments.rounds)
    return measurements


def main() -> None:
    arguments = parse_arguments()
    try:
        measurements = measure_all(arguments)
    except (DataAbsentError, WrongResultError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    print(f"{CORES} cores, {arguments.rounds} rounds, every result checked\n{table(measurements)}")
    if arguments.json:
        report = {"cores": CORES, "measurements": [dataclasses.asdict(each) for each in measurements]}
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")


main()
