"""Runs `sandq` or another program of the build: to its end, or in the background."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..daemons.service import Result, parse_result
from ..system.account import Account
from ..system.process import SANITIZER_REPORT, clean_environment
from ..waiting import TIMEOUT, wait_until


@dataclass
class Finished:
    returncode: int
    stdout_bytes: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode()

    @property
    def results(self) -> list[Result]:
        """Standard output as one result a line, each checked against the schema."""
        return [parse_result(line) for line in self.stdout_bytes.splitlines()]


class Cli:
    def __init__(self, account: Account, env: Mapping[str, str] | None = None) -> None:
        """`command` and `env` serve a test that has to start the program itself, say on a terminal."""
        self.account = account
        self.env = {**clean_environment(), **account.env, **(env or {})}

    def command(self, *words: object, program: str = "sandq") -> list[str]:
        return self.account.command(program, *map(str, words))

    def __call__(
        self,
        *words: object,
        stdin: bytes | str = b"",
        env: Mapping[str, str] | None = None,
        program: str = "sandq",
        timeout: float = 2 * TIMEOUT,
    ) -> Finished:
        done = subprocess.run(
            self.command(*words, program=program),
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            env={**self.env, **(env or {})},
            cwd=self.account.folder,
            timeout=timeout,
            check=False,
        )
        stderr = done.stderr.decode(errors="replace")
        assert not SANITIZER_REPORT.search(stderr), stderr
        return Finished(done.returncode, done.stdout, stderr)


class RunningCli:
    """`sandq` in the background. Its stdin is open until `finish`, and its output goes to files."""

    def __init__(self, cli: Cli, *words: object) -> None:
        folder = Path(tempfile.mkdtemp(dir=cli.account.folder))
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.child = subprocess.Popen(
                cli.command(*words), stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=cli.env
            )
        assert self.child.stdin
        self._stdin = self.child.stdin

    @property
    def stdout(self) -> str:
        return self._stdout.read_text()

    @property
    def stderr(self) -> str:
        return self._stderr.read_text()

    def write(self, *jobs: dict[str, Any]) -> None:
        self.feed("".join(json.dumps(job) + "\n" for job in jobs).encode())

    def feed(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def wait_results(self, count: int) -> list[Any]:
        """Waits for at least `count` lines, and returns all that there are."""
        results: list[Any] = []
        with self._stdout.open("rb") as stdout:

            def enough() -> bool:
                while (line := stdout.readline()).endswith(b"\n"):
                    results.append(json.loads(line))
                stdout.seek(-len(line), os.SEEK_CUR)
                return len(results) >= count

            wait_until(enough, f"{count} results")
        return results

    def wait_stdout(self, text: str) -> None:
        wait_until(lambda: text in self.stdout, f"{text!r} on stdout")

    def wait_stderr(self, text: str) -> None:
        wait_until(lambda: text in self.stderr, f"{text!r} on stderr")

    def finish(self) -> int:
        self._stdin.close()
        return self.child.wait(TIMEOUT)

    def close(self) -> None:
        self.child.kill()
        self.finish()
        assert not SANITIZER_REPORT.search(self.stderr), self.stderr
