"""`sandq` on a terminal of its own, with a test at the keyboard."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios

from ..system.process import SANITIZER_REPORT
from ..waiting import wait_until
from .cli import Cli


class Terminal:
    """The terminal controls the program, so Ctrl-C and a resize raise their signals."""

    def __init__(self, cli: Cli, *words: object, rows: int = 24, cols: int = 80) -> None:
        self._ours, self._theirs = pty.openpty()
        os.set_blocking(self._ours, False)
        self.resize(rows, cols)
        self._first_modes = termios.tcgetattr(self._theirs)
        self.screen = b""
        self._looked_at = 0
        self.child = subprocess.Popen(
            ["setsid", "--ctty", *cli.command(*words)],
            stdin=self._theirs,
            stdout=self._theirs,
            stderr=self._theirs,
            env={**cli.env, "TERM": "xterm"},
        )

    @property
    def modes_are_restored(self) -> bool:
        return termios.tcgetattr(self._theirs) == self._first_modes

    def resize(self, rows: int, cols: int) -> None:
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))

    def type(self, keys: str) -> None:
        left = memoryview(keys.encode())

        def all_typed() -> bool:
            nonlocal left
            self._read()
            while left and select.select([], [self._ours], [], 0.01)[1]:
                left = left[os.write(self._ours, left) :]
            return not left

        wait_until(all_typed, "the program to read its keyboard")

    def expect(self, text: str) -> None:
        """Waits for `text` to appear after what was last expected."""
        wanted = text.encode()

        def appeared() -> bool:
            ended = self.child.poll() is not None
            self._read()
            found = self.screen.find(wanted, self._looked_at)
            assert found >= 0 or not ended, f"it exited with {self.child.returncode}: {self.screen[-2000:]!r}"
            if found >= 0:
                self._looked_at = found + len(wanted)
            return found >= 0

        try:
            wait_until(appeared, repr(text))
        except TimeoutError as error:
            raise AssertionError(f"{error}; the screen ends {self.screen[-2000:]!r}") from None

    def wait(self) -> int:
        def ended() -> bool:
            exited = self.child.poll() is not None
            self._read()
            return exited

        wait_until(ended, "the program to end")
        return self.child.returncode

    def close(self) -> None:
        self.child.kill()
        self.child.wait()
        os.close(self._ours)
        os.close(self._theirs)
        assert not SANITIZER_REPORT.search(self.screen.decode(errors="replace")), self.screen[-6000:]

    def _read(self) -> None:
        pieces = [self.screen]
        while select.select([self._ours], [], [], 0.002)[0]:
            pieces.append(os.read(self._ours, 65536))
        self.screen = b"".join(pieces)
