#!/usr/bin/env python3
"""Prints a job for each of a model's samples. Both files have HumanEval's format, and may be gzipped."""

import argparse
import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent

# A sample that exits before the tests have run has exit code 0 too, so the program's last line says more.
PROGRAM = "{prompt}{completion}\n{test}\ncheck({entry_point})\nprint('all tests passed')\n"

# A limit on CPU time gives the same score on a busy worker as on an idle one.
LIMITS = {"cpu_ms": 2000, "memory_mib": 256}


def read_lines(path: Path) -> Iterator[Any]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
        yield from (json.loads(line) for line in lines if line.strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, nargs="?", default=HERE / "problems.jsonl")
    parser.add_argument("samples", type=Path, nargs="?", default=HERE / "samples.jsonl")
    options = parser.parse_args()

    problems = {problem["task_id"]: problem for problem in read_lines(options.problems)}
    for number, sample in enumerate(read_lines(options.samples), start=1):
        task = sample["task_id"]
        code = PROGRAM.format_map({**problems[task], "completion": sample["completion"]})
        job = {"id": number, "meta": {"task": task}, "language": "python", "code": code, "limits": LIMITS}
        print(json.dumps(job))


if __name__ == "__main__":
    main()
