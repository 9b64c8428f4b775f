"""Runs a program of the build to its end."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from .host import Host
from .process import SANITIZER_REPORT, clean_environment
from .service import Result, parse_result
from .waiting import TIMEOUT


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
    def __init__(self, host: Host, env: Mapping[str, str] | None = None) -> None:
        """`command` and `env` serve a test that has to start the program itself, say on a terminal."""
        self.host = host
        self.env = {**clean_environment(), **host.env, **(env or {})}

    def command(self, *words: object, program: str = "sandq") -> list[str]:
        return self.host.command(program, *map(str, words))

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
            cwd=self.host.folder,
            timeout=timeout,
            check=False,
        )
        stderr = done.stderr.decode(errors="replace")
        assert not SANITIZER_REPORT.search(stderr), stderr
        return Finished(done.returncode, done.stdout, stderr)
