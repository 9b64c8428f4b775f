"""Launchers, which are words to put before a command line, that give a program an unusual machine."""

import contextlib
import shutil
import subprocess
from pathlib import Path
from unittest import SkipTest

from ..paths import program
from .process import Process


def wrong_clock(seconds: int, folder: Path) -> list[str]:
    library = folder / "wrong_clock.so"
    if not library.exists():
        source = Path(__file__).with_name("wrong_clock.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    preload = [f"LD_PRELOAD={library}", "ASAN_OPTIONS=verify_asan_link_order=0"]
    return ["env", *preload, f"WRONG_CLOCK_SECONDS={seconds}"]


def descriptor_limit(count: int) -> list[str]:
    return ["prlimit", f"--nofile={count}:{count}"]


class SmallTmpfs:
    """A tmpfs of 16 MiB at `path`, which only the programs that `launcher` starts can see."""

    def __init__(self, path: Path) -> None:
        path.mkdir()
        self.path = path
        keep = 'mount -t tmpfs -o size=16m,nr_inodes=512 tmpfs "$0" && echo mounted && exec sleep infinity'
        self._holder = Process(["unshare", "--mount", "sh", "-c", keep, str(path)], path.with_suffix(".log"))
        self._holder.wait_logged("mounted\n")
        self.launcher = ["nsenter", "--mount", f"--target={self._holder.pid}"]
        self._inside = Path(f"/proc/{self._holder.pid}/root{path}")

    def fill(self) -> None:
        """Uses up every free byte and inode."""
        with contextlib.suppress(OSError):
            (self._inside / "filler").write_bytes(bytes(17 << 20))
        with contextlib.suppress(OSError):
            for index in range(512):
                (self._inside / f"filler-{index}").touch()

    def empty(self) -> None:
        for filler in self._inside.glob("filler*"):
            filler.unlink()

    def close(self) -> None:
        self._holder.kill()


def with_usr_local(folder: Path | str) -> list[str]:
    """The program sees the folder as /usr/local, and so finds that folder's Python first."""
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/local && exec "$@"', str(folder)]


def with_python(version: str) -> list[str]:
    if not shutil.which("micromamba"):
        raise SkipTest(f"there is no micromamba to fetch Python {version} with")
    return with_usr_local(Path(program("python", version)).parents[1])
