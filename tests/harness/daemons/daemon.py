"""A dispatcher or a worker."""

import http.client
from collections.abc import Sequence
from contextlib import ExitStack

from ..system.account import Account
from ..system.flags import Flags, flag_words
from ..system.ports import free_port
from ..system.process import Process
from ..waiting import wait_until


class Daemon(Process):
    def __init__(self, program: str, name: str, flags: Flags, launcher: Sequence[str] = ()) -> None:
        """`launcher` is put before its command line. system/launchers.py has some."""
        self.name = name
        self.account = Account()
        self.http_port = free_port()
        own: Flags = {"http": f"127.0.0.1:{self.http_port}"}
        if program == "sandq-worker":
            own = {**own, "id": name, "state_dir": self.account.folder / "state"}
        command = self.account.command(program, *flag_words({**own, **flags}))
        super().__init__([*launcher, *command], self.account.folder / f"{name}.log", self.account.env)

    def get(self, path: str) -> tuple[int, str]:
        """The status and the body; the status is 0 while nothing answers."""
        self.assert_alive()
        connection = http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except OSError as error:
            return 0, str(error)
        finally:
            connection.close()

    def pids_named(self, name: str) -> list[int]:
        return self.account.cgroup.pids_named(name)

    def wait_ready(self) -> None:
        try:
            wait_until(lambda: self.get("/readyz")[0] == 200, f"{self.name} to be ready")
        except TimeoutError as error:
            raise TimeoutError(self._describe(f"is not ready: {self.get('/readyz')}")) from error

    def wait_unready(self, *words: str) -> None:
        """Waits until /readyz fails, with a reason that has all of these words."""

        def says_why() -> bool:
            status, reason = self.get("/readyz")
            return status == 503 and all(word in reason for word in words)

        wait_until(says_why, f"{self.name} to be unready because of {words}")

    def restart(self) -> None:
        """Starts it again, as it was, after `kill` or `stop`."""
        self.start()
        self.wait_ready()

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(self.account.close)
            super().close()
