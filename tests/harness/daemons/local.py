"""`sandq-worker --stdio`: the same jobs and sandboxes, with no server."""

import json
import queue
import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from ..engines.engine import Engine
from ..system.account import Account
from ..system.flags import Flags, flag_words
from ..system.process import Process
from .service import Job, Record, Service, Source


class LocalWorker(Service):
    def __init__(
        self,
        flags: Flags,
        rootless: bool = False,
        cgroups: bool = True,
        engine: Engine | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        """`launcher` is put before its command line. system/launchers.py has some."""
        super().__init__()
        flags = {**(engine.flags if engine else {}), **flags}
        self.engine = engine
        self.runtime = flags.get("runtime", "native")
        self.account = Account(rootless, cgroups)
        self.state_dir = self.account.folder / "state"
        words = flag_words({"state_dir": self.state_dir, **flags})
        command = [*launcher, *self.account.command("sandq-worker", "--stdio", *words)]
        self.worker = Process(command, self.account.folder / "worker.log", self.account.env, piped=True)
        assert self.worker.child.stdin and self.worker.child.stdout
        self._input, self._output = self.worker.child.stdin, self.worker.child.stdout
        self._lines_sent = 0
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def submit_all(self, jobs: Iterable[Job]) -> list[Source]:
        return [self.send(json.dumps(job).encode()) for job in jobs]

    def send(self, value: bytes) -> Source:
        assert b"\n" not in value, "a job is one line"
        self.worker.assert_alive()
        self._input.write(value + b"\n")
        self._input.flush()
        self._lines_sent += 1
        return Source(None, None, self._lines_sent - 1)

    def pids_named(self, name: str) -> list[int]:
        return self.account.cgroup.pids_named(name)

    def end_input(self) -> None:
        self._input.close()

    def finish(self) -> int:
        """Ends the input, and returns the exit code once every result has been read."""
        self.end_input()
        code = self.worker.wait()
        self._reader.join()
        self._receive()
        return code

    def logs(self) -> dict[str, str]:
        return {"worker": self.worker.log}

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(self.account.close)
            steps.callback(self.worker.close)
            if self.worker.running:
                code = self.finish()
                assert code == 0, f"the worker exited with {code}; its log ends:\n{self.worker.log[-6000:]}"

    def _read(self) -> None:
        """Runs on a thread, so that the worker never waits to write while a test waits to send."""
        with self._output:
            for line in self._output:
                self._lines.put(line)

    def _receive(self) -> None:
        while not self._lines.empty():
            line = self._lines.get().removesuffix(b"\n")
            if line.startswith(b'{"v":1,"type":'):
                self.event_records.append(Record(line, kind="event"))
            else:
                record = Record(line)
                self._add(Source(None, None, record.value["source"]["offset"]), record)
        self.worker.assert_alive()

    def _receive_events(self) -> None:
        self._receive()
