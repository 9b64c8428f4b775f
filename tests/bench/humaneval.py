"""Reads OpenAI's HumanEval, which is not part of this project."""

import gzip
import json
import os
from pathlib import Path

DEFAULT_DATA = Path(os.environ.get("SANDQ_TEST_DATA", Path(__file__).resolve().parents[3] / "shared/data"))


class DataAbsentError(Exception):
    pass


def read_programs(data: Path = DEFAULT_DATA) -> dict[str, str]:
    """For each task, by its name, a program that checks the reference solution and exits 0 if it is right."""
    path = data / "human-eval/HumanEval.jsonl.gz"
    if not path.is_file():
        raise DataAbsentError(
            f"HumanEval is not at {path}. It is data/HumanEval.jsonl.gz of the repository openai/human-eval; "
            "SANDQ_TEST_DATA names the folder above human-eval/."
        )
    tasks = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    template = "{prompt}{canonical_solution}\n{test}\ncheck({entry_point})\n"
    return {task["task_id"]: template.format_map(task) for task in tasks}
