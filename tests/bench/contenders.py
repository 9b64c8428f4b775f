"""The ways to run a batch of programs. Each prepares before its clock starts, and checks after it stops."""

import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from .stack import Stack

CORES = len(os.sched_getaffinity(0))


class WrongResultError(Exception):
    pass


class Contender(Protocol):
    name: str

    def run(self) -> float:
        """Runs the whole batch, and returns the seconds that it took."""


def _timed(command: Sequence[str | Path], stdin: bytes, env: Mapping[str, str]) -> tuple[float, bytes]:
    started = time.perf_counter()
    done = subprocess.run(command, input=stdin, capture_output=True, env=env, check=False)
    seconds = time.perf_counter() - started
    if done.returncode != 0:
        raise WrongResultError(f"{command[0]} exited with {done.returncode}: {done.stderr[-2000:]!r}")
    return seconds, done.stdout


class Bare:
    """A process for each program and no sandbox, as many at a time as there are cores."""

    def __init__(self, interpreter: str, programs: Mapping[str, str], scratch: Path) -> None:
        self.name = f"bare {interpreter}"
        # xargs exits non-zero if any program does.
        self._command = ["xargs", "--null", "--max-args=1", f"--max-procs={CORES}", interpreter]
        self._paths = b""
        for index, code in enumerate(programs.values()):
            path = scratch / str(index) / "main"  # a folder each, since Python lists its program's
            path.parent.mkdir()
            path.write_text(code)
            self._paths += bytes(path) + b"\0"

    def run(self) -> float:
        return _timed(self._command, self._paths, {"PATH": os.defpath, "LANG": "C.UTF-8"})[0]


class ThroughKafka:
    """`sandq submit`, from its start to its exit."""

    name = "sandq through Kafka"

    def __init__(self, language: str, programs: Mapping[str, str], stack: Stack) -> None:
        jobs = [{"id": name, "language": language, "code": code} for name, code in programs.items()]
        self._lines = "".join(json.dumps(job) + "\n" for job in jobs).encode()
        self._ids = sorted(programs)
        self._stack = stack

    def run(self) -> float:
        seconds, output = _timed([self._stack.client, "submit", "-"], self._lines, self._stack.env)
        results = [json.loads(line) for line in output.splitlines()]
        for result in results:
            if result["status"] != "ok" or result.get("unenforced"):
                raise WrongResultError(f"a job was not ok under every limit: {result}")
        if sorted(result["id"] for result in results) != self._ids:
            raise WrongResultError(f"{len(results)} results are not one for each of {len(self._ids)} jobs")
        return seconds
