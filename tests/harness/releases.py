"""An earlier release's programs, which are built once from git's history."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path
from unittest import SkipTest

from .paths import ROOT, assert_may_download
from .system.process import run_to_success

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sandq/releases"


def _unpack(commit: str, folder: Path) -> None:
    if not shutil.which("git"):
        raise SkipTest(f"there is no git to find the release {commit} with")
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True, check=False)
    if archive.returncode != 0:
        raise SkipTest(f"this checkout's history lacks the release {commit}: {archive.stderr.decode()}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)


def programs_of(commit: str) -> Path:
    """The folder with the release's programs. They are not optimised, which makes their build quick."""
    assert_may_download("an earlier release")
    source = CACHE / commit
    build, done = source / "build", source / "built"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests that run side by side ask at once.
        if not done.exists():
            _unpack(commit, source)
            run_to_success("cmake", "-S", source, "-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None")
            run_to_success("ninja", "-C", build, "sandq", "sandq-dispatcher", "sandq-worker")
            done.touch()
    return build / "bin"
