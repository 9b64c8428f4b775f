"""Where the project, its build and the tests' tools are."""

import functools
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SANDQ_TEST_BUILD", ROOT / "build")).resolve()


def assert_may_download(what: str) -> None:
    """Fails in a quick run even if the download is cached, so that a missing mark shows on every machine."""
    assert "SANDQ_TEST_QUICK" not in os.environ, f"--quick does not fetch {what}: mark this test `long`"


@functools.cache
def program(*words: str) -> str:
    """The path of a tool that tests/scripts/program knows, which is fetched if need be."""
    assert_may_download(words[0])
    return subprocess.check_output([ROOT / "tests/scripts/program", *words], text=True).strip()
