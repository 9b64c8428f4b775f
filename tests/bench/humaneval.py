"""Reads OpenAI's HumanEval and CodeGeeX's HumanEval-X, which are not part of this project."""

import gzip
import json
import os
import re
from pathlib import Path

DEFAULT_DATA = Path(os.environ.get("SANDQ_TEST_DATA", Path(__file__).resolve().parents[3] / "shared/data"))

SOLUTION_AND_TEST = "{prompt}{canonical_solution}\n{test}\n"
FILES = {
    "python": "human-eval/HumanEval.jsonl.gz",
    "cpp": "humaneval-x/humaneval_cpp.jsonl.gz",
    "java": "humaneval-x/humaneval_java.jsonl.gz",
}

# The C++ tasks use more than they include.
CPP_HEADERS = "algorithm climits cstring iostream math.h stdio.h stdlib.h string vector"
TEMPLATES = {
    "python": SOLUTION_AND_TEST + "check({entry_point})\n",
    "cpp": "".join(f"#include <{name}>\n" for name in CPP_HEADERS.split()) + SOLUTION_AND_TEST,
    "java": SOLUTION_AND_TEST,
}
NEEDS_A_LIBRARY = re.compile(r"#include ?<(boost|openssl)/")


class DataAbsentError(Exception):
    pass


def read_programs(data: Path = DEFAULT_DATA, language: str = "python") -> dict[str, str]:
    """For each task, by its name, a program that checks the reference solution and exits 0 if it is right."""
    path = data / FILES[language]
    if not path.is_file():
        raise DataAbsentError(
            f"HumanEval is not at {path}. docs/internals/performance.md says where it comes from; "
            f"SANDQ_TEST_DATA names the folder above {path.parent.name}/."
        )
    tasks = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    programs = {task["task_id"]: TEMPLATES[language].format_map(task) for task in tasks}
    return {name: code for name, code in programs.items() if not NEEDS_A_LIBRARY.search(code)}
