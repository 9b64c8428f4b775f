"""Measures workloads through sandq beside their baselines."""

import argparse
import dataclasses
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from .contenders import CORES, WrongResultError
from .humaneval import DEFAULT_DATA, DataAbsentError
from .measure import Report, measure, tables
from .testbed import Testbed
from .workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of: {', '.join(WORKLOADS)} (all)")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA, help="holds the data sets (%(default)s)")
    parser.add_argument("--copies", type=int, default=10, help="of HumanEval in a batch (%(default)s)")
    parser.add_argument("--compiled", type=int, default=40, help="programs of C++, and of Java (%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="measured, after one that is not (%(default)s)")
    parser.add_argument("--go-judge", metavar="URL", help="of a running go-judge, to compare with")
    parser.add_argument("--before", type=Path, metavar="FOLDER", help="an earlier build, to compare with")
    parser.add_argument("--no-build", action="store_true", help="install and build nothing first")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every round's figures here")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if min(arguments.copies, arguments.compiled, arguments.rounds) < 1:
        parser.error("--copies, --compiled and --rounds are at least 1")
    if "before" in arguments.workloads and not arguments.before:
        parser.error("the workload `before` needs --before")
    every = [name for name in WORKLOADS if name != "before" or arguments.before]
    arguments.workloads = arguments.workloads or every
    return arguments


def measure_all(arguments: argparse.Namespace, reports: list[Report]) -> None:
    with ExitStack() as for_the_run:
        testbed = Testbed(arguments, for_the_run)
        for name in arguments.workloads:
            with testbed.for_the_workload:
                reports.append(measure(name, WORKLOADS[name](testbed), arguments.rounds))


def main() -> None:
    arguments = parse_arguments()
    reports: list[Report] = []
    try:
        measure_all(arguments, reports)
    except (DataAbsentError, WrongResultError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    finally:
        print(f"{CORES} cores, {arguments.rounds} rounds, every result checked\n\n{tables(reports)}")
        if arguments.json:
            whole = {"cores": CORES, "workloads": [dataclasses.asdict(each) for each in reports]}
            arguments.json.write_text(json.dumps(whole, indent=2) + "\n")


main()
