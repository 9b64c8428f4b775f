"""A child process with a log, which a test can kill, freeze and start again."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..waiting import TIMEOUT, wait_until

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|\.[ch]:\d+:\d+: runtime error: ")


def clean_environment() -> dict[str, str]:
    """This process's variables without SANDQ_*, which could point at the user's own cluster."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SANDQ_")}
    return {"UBSAN_OPTIONS": "print_stacktrace=1", **kept}


def run_to_success(*words: Any, **options: Any) -> subprocess.CompletedProcess[str]:
    """Unlike check=True, this shows the program's output if it fails."""
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def children_of(pid: int, name: str = ".*") -> list[int]:
    command = ["pgrep", "--parent", str(pid), "--exact", name]
    return list(map(int, subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout.split()))


class Process:
    def __init__(
        self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None, piped: bool = False
    ) -> None:
        self.command = list(command)
        self.log_path = log
        self._env = {**clean_environment(), **(env or {})}
        self._piped = piped
        self.start()

    def start(self) -> None:
        self._end_expected = False
        with self.log_path.open("ab") as log:
            self.child = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE if self._piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if self._piped else log,
                stderr=log,
                env=self._env,
                cwd=self.log_path.parent,
            )

    @property
    def pid(self) -> int:
        return self.child.pid

    @property
    def running(self) -> bool:
        return self.child.poll() is None

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def children(self) -> list[int]:
        return children_of(self.pid)

    def freeze(self) -> None:
        self.child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.child.send_signal(signal.SIGCONT)

    def expect_exit(self) -> None:
        """From now on, it is no failure if the process ends by itself."""
        self._end_expected = True

    def terminate(self) -> None:
        """Sends SIGTERM and does not wait."""
        self._end_expected = True
        self.child.terminate()

    def wait(self) -> int:
        """Waits for the process to end. Judging the exit code is then up to the caller."""
        self._end_expected = True
        return self.child.wait(TIMEOUT)

    def stop(self) -> int:
        self.terminate()
        self.resume()
        return self.wait()

    def kill(self) -> None:
        self.child.kill()
        self.wait()

    def assert_alive(self) -> None:
        """Lets a wait fail at once, and with the cause, when what it depends on has crashed."""
        assert self.running or self._end_expected, self._describe(f"exited with {self.child.returncode}")

    def wait_logged(self, text: str) -> None:
        def is_logged() -> bool:
            self.assert_alive()
            return text in self.log

        wait_until(is_logged, f"{self.log_path.stem} to log {text!r}")

    def close(self) -> None:
        """Stops the process, and fails unless it behaved: no crash, exit code 0, no sanitizer report."""
        self.assert_alive()
        if self.running:
            try:
                code = self.stop()
            except subprocess.TimeoutExpired:
                self.kill()
                raise AssertionError(self._describe("did not end on SIGTERM")) from None
            assert code == 0, self._describe(f"exited with {code} on SIGTERM")
        assert not SANITIZER_REPORT.search(self.log), self._describe("has a sanitizer report")

    def _describe(self, event: str) -> str:
        return f"{self.log_path.stem} {event}; its log ends:\n{self.log[-6000:]}"
