"""A stack of the benchmark's own, with default settings."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "compose/stack"


@dataclass(frozen=True)
class Stack:
    client: Path
    env: dict[str, str]


@contextmanager
def running_stack(build: Path, state: Path) -> Iterator[Stack]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("SANDQ_")}

    def stack(action: str) -> str:
        places = {"SANDQ_STACK_DIR": str(state), "SANDQ_STACK_BUILD": str(build)}
        return subprocess.check_output([SCRIPT, action], env=env | places, text=True)

    try:
        stack("up")
        exports = dict(line.removeprefix("export ").split("=", 1) for line in stack("env").splitlines())
        yield Stack(build / "bin/sandq", env | exports)
    finally:
        stack("down")
