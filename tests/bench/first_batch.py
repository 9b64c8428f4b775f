"""The batch of tests/scripts/main-job. Its one argument is the path of `sandq`."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from .humaneval import TEMPLATES, DataAbsentError, read_programs

# Only a fork of a template has the template's library mapped.
PRINT_WARM_OR_COLD = '\nprint("warm" if "sandq-warm" in open("/proc/self/maps").read() else "cold")\n'
MOST_ROUNDS = 5
OWN_PROBLEMS = Path(__file__).resolve().parents[2] / "client/examples/evaluation/problems.jsonl"


def choose_programs() -> tuple[str, list[str]]:
    try:
        return "HumanEval", list(read_programs().values())
    except DataAbsentError:
        problems = map(json.loads, OWN_PROBLEMS.read_text().splitlines())
        return "sandq's own problems", [TEMPLATES["python"].format_map(problem) for problem in problems]


def submit(sandq: str, programs: list[str]) -> Counter[str]:
    jobs = "".join(json.dumps({"code": code + PRINT_WARM_OR_COLD}) + "\n" for code in programs)
    lines = subprocess.check_output([sandq, "submit", "-q", "-"], input=jobs, text=True, timeout=600)
    results = map(json.loads, lines.splitlines())
    return Counter(f"{result['status']} {result.get('stdout', '')[-5:-1]}" for result in results)


def main(sandq: str) -> int:
    """A worker's first jobs start cold while its template starts, so the batch is sent until none does."""
    name, programs = choose_programs()
    for _ in range(MOST_ROUNDS):
        outcomes = submit(sandq, programs)
        print(f"{name}, {len(programs)} programs:", ", ".join(f"{n} {how}" for how, n in outcomes.items()))
        if outcomes["ok warm"] == len(programs):
            return 0
        if outcomes["ok warm"] + outcomes["ok cold"] != len(programs):
            break
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
