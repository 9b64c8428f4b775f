"""A dispatcher or a worker."""

import http.client
from collections.abc import Sequence
from contextlib import ExitStack

from .host import Flags, Host, flag_words
from .ports import free_port
from .process import Process
from .waiting import wait_until


class Daemon(Process):
    def __init__(self, program: str, name: str, flags: Flags, launcher: Sequence[str] = ()) -> None:
        """`launcher` starts its command line: see surroundings.py."""
        self.name = name
        self.host = Host()
        self.http_port = free_port()
        own: Flags = {"http": f"127.0.0.1:{self.http_port}"}
        if program == "sandq-worker":
            own = {**own, "id": name, "state_dir": self.host.folder / "state"}
        command = self.host.command(program, *flag_words({**own, **flags}))
        super().__init__([*launcher, *command], self.host.folder / f"{name}.log", self.host.env)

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

    def wait_ready(self) -> None:
        try:
            wait_until(lambda: self.get("/readyz")[0] == 200, f"{self.name} to be ready")
        except TimeoutError as error:
            raise TimeoutError(self._describe(f"is not ready: {self.get('/readyz')}")) from error

    def restart(self) -> None:
        """Starts it again, as it was, after `kill` or `stop`."""
        self.start()
        self.wait_ready()

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(self.host.close)
            super().close()
