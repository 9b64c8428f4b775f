#!/usr/bin/env python3
"""Prints a job for each of a model's samples. Both files have HumanEval's format."""

import argparse
import json
from pathlib import Path

HERE = Path(__file__).parent

# A sample that exits before the tests have run has exit code 0 too, so the program's last line says more.
PROGRAM = "{prompt}{completion}\n{test}\ncheck({entry_point})\nprint('all tests passed')\n"

# A limit on CPU time gives the same score on a busy worker as on an idle one.
LIMITS = {"cpu_ms": 2000, "memory_mib": 256}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, nargs="?", default=HERE / "problems.jsonl")
    parser.add_argument("samples", type=Path, nargs="?", default=HERE / "samples.jsonl")
    options = parser.parse_args()

    with options.problems.open("rb") as lines:
        problems = {problem["task_id"]: problem for problem in map(json.loads, lines)}
    with options.samples.open("rb") as lines:
        for number, sample in enumerate(map(json.loads, lines), start=1):
            task = sample["task_id"]
            code = PROGRAM.format_map({**problems[task], "completion": sample["completion"]})
            job = {"id": number, "meta": {"task": task}, "language": "python", "code": code, "limits": LIMITS}
            print(json.dumps(job))


if __name__ == "__main__":
    main()
