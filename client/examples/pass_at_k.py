"""pass@k of a model's samples, in HumanEval's format.

    python3 pass_at_k.py evaluation/problems.jsonl evaluation/samples.jsonl -k 1 2

A problem has task_id, prompt, test and entry_point; a sample has task_id and completion.
"""

import argparse
import gzip
import json
import math
import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import sandq

# A sample that exits before the tests have run has exit code 0 too, so the last line must be reached.
PASSED = "all tests passed"


def read_lines(path: str) -> Iterator[Any]:
    with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as lines:
        yield from (json.loads(line) for line in lines if line.strip())


def job_for(problem: dict[str, str], completion: str, limits: sandq.Limits) -> sandq.Job:
    checks = f"{problem['test']}\ncheck({problem['entry_point']})\nprint({PASSED!r})\n"
    return {
        "id": problem["task_id"],
        "language": "python",
        "code": f"{problem['prompt']}{completion}\n{checks}",
        "limits": limits,
    }


def pass_at(k: int, samples: int, passes: int) -> float:
    """The chance that k of the samples, drawn at random, include one that passes."""
    return 1 - math.comb(samples - passes, k) / math.comb(samples, k)


def main() -> None:
    parser = argparse.ArgumentParser(description="pass@k of a model's samples")
    parser.add_argument("problems")
    parser.add_argument("samples")
    parser.add_argument("-k", type=int, nargs="+", default=[1])
    parser.add_argument("--timeout-ms", type=int, default=30_000)
    parser.add_argument("--cpu-ms", type=int, default=2000)
    parser.add_argument("--local", action="store_true", help="use no cluster")
    options = parser.parse_args()

    problems = {problem["task_id"]: problem for problem in read_lines(options.problems)}
    limits: sandq.Limits = {"timeout_ms": options.timeout_ms, "cpu_ms": options.cpu_ms}
    jobs = (
        job_for(problems[sample["task_id"]], sample["completion"], limits)
        for sample in read_lines(options.samples)
    )
    samples: Counter[object] = Counter()
    passes: Counter[object] = Counter()
    with sandq.Client.local() if options.local else sandq.Client() as client:
        for result in client.map(jobs, ordered=False):
            if result.error:  # The sample was not judged, so any score would be wrong.
                sys.exit(f"{result.id}: {result.error.message}")
            samples[result.id] += 1
            passes[result.id] += result.ok and (result.stdout_tail or result.stdout).endswith(f"{PASSED}\n")

    for k in options.k:
        if k > min(samples.values(), default=0):
            sys.exit(f"pass@{k} needs {k} samples of each problem")
        print(f"pass@{k} {statistics.mean(pass_at(k, samples[task], passes[task]) for task in samples):.3f}")


if __name__ == "__main__":
    main()
