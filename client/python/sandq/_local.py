"""The transport to a child `sandq-worker --stdio`. Each job, result and event is one line."""

import itertools
import json
import subprocess
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import IO

from ._settings import DAEMON_NAMES, NAMES, Settings, as_texts, check_name
from ._transport import Batch, Listener, Outgoing, resolve
from .errors import ConnectionFailed

EXIT_WAIT_S = 30


def worker_command(program: str, settings: Settings, flags: Mapping[str, object]) -> list[str]:
    for name in flags:
        check_name(name.replace("-", "_"), NAMES + DAEMON_NAMES)
    ours = {"max_record_bytes": settings.max_record_bytes, "config": settings.config}
    words = [
        f"--{name.replace('_', '-')}={text}"
        for name, value in {"allow_unenforced": True, "own_blobs": True, **ours, **flags}.items()
        for text in as_texts(value)
    ]
    return [program, "--stdio", *words]


class LocalTransport:
    def __init__(self, command: list[str], listener: Listener) -> None:
        try:
            # A new session hides Ctrl-C from the worker, so the caller decides what happens to the jobs.
            self._worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            raise ConnectionFailed(f"cannot start {command[0]}: {error.strerror}") from None
        self._listener = listener
        self._changed = threading.Condition()
        self._unsent: deque[Outgoing] = deque()
        self._numbers: dict[int, int] = {}  # of the jobs with no result yet, by the index of their lines
        self._closing = False
        self._failure: ConnectionFailed | None = None
        self.ready: Future[None] = Future()
        self.ready.set_result(None)
        for work, pipe in ((self._write_jobs, self._worker.stdin), (self._read_answers, self._worker.stdout)):
            threading.Thread(target=work, args=[pipe], name="sandq-local", daemon=True).start()

    def send(self, outgoing: Outgoing) -> None:
        if self._failure:
            self._listener.on_failure(self._failure)
            return
        with self._changed:
            self._unsent.append(outgoing)
            self._changed.notify()

    def end_batch(self, batch: Batch) -> None:
        """Nothing outlives a local worker, so nothing is recorded."""
        resolve(batch.recorded, None)

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        try:
            self._worker.wait(EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            self._worker.kill()
            self._worker.wait()

    def _next_job(self) -> Outgoing | None:
        with self._changed:
            self._changed.wait_for(lambda: self._unsent or self._closing)
            return self._unsent.popleft() if self._unsent else None

    def _write_jobs(self, pipe: IO[bytes]) -> None:
        lines = itertools.count()
        with suppress(BrokenPipeError), pipe:  # the end of its output reports a worker that has gone
            while outgoing := self._next_job():
                if outgoing.withdrawn:
                    self._listener.on_refused(outgoing.number, "internal", "the job was withdrawn")
                else:
                    line = next(lines)
                    self._numbers[line] = outgoing.number
                    self._listener.on_taken(
                        outgoing.number, {"topic": "stdio", "partition": 0, "offset": line}
                    )
                    pipe.write(outgoing.text + b"\n")
                if not self._unsent:
                    pipe.flush()

    def _read_answers(self, pipe: IO[bytes]) -> None:
        with suppress(ValueError), pipe:  # a line that was cut short
            for text in pipe:
                answer = json.loads(text)
                line = answer.get("source", {}).get("offset")
                if line not in self._numbers:
                    continue
                if "status" in answer:
                    self._listener.on_result(self._numbers.pop(line), answer)
                else:
                    self._listener.on_event(self._numbers[line], answer)
        code = self._worker.wait()
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        self._failure = ConnectionFailed(f"the local worker {how}; its stderr may say why")
        self._listener.on_failure(self._failure)
