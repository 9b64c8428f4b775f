"""Where the project, its build and the tests' tools are."""

import functools
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SANDQ_TEST_BUILD", ROOT / "build")).resolve()


@functools.cache
def program(*words: str) -> str:
    """The path of a tool that tests/scripts/program knows, which is fetched if need be."""
    return subprocess.check_output([ROOT / "tests/scripts/program", *words], text=True).strip()
