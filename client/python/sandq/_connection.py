"""A client's end of its transport, which pairs jobs with their results.

A job waits in a table under its number. Its first result removes it, so a duplicate is dropped.
"""

import atexit
import copy
import itertools
import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from ._jobs import encode_job
from ._transport import Batch, Json, MakeTransport, Outgoing, Queue, resolve
from .errors import ClientClosed, SandqError, error_in
from .results import Result

ECHOED = ("id", "op", "session", "tenant", "batch", "meta")
ROUTING = ("reuse_key", "reply_to", "live_output")


class JobFuture(Future[Result]):
    """`cancel()` cancels the job, and so does Ctrl-C during `result()`."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
        self.size = 0  # of the job's record

    def result(self, timeout: float | None = None) -> Result:
        try:
            return super().result(timeout)
        except (KeyboardInterrupt, SystemExit):
            self.cancel()
            raise


@dataclass
class PendingJob:
    job: Json
    future: JobFuture
    raises: bool
    outgoing: Outgoing | None = None  # until the transport has taken it
    source: Json | None = None  # from then on
    sent_at: float = field(default_factory=time.time)


class Connection:
    def __init__(self, make_transport: MakeTransport, max_record_bytes: int) -> None:
        self.max_record_bytes = max_record_bytes
        self._lock = threading.RLock()
        self._numbers = itertools.count()
        self._pending: dict[int, PendingJob] = {}
        self._cancels_due: dict[int, PendingJob] = {}  # a cancel names its job's source, so it waits for that
        self._watchers: dict[int, Callable[[Json], None]] = {}
        self._closed = False
        self._pid = os.getpid()
        self.transport = make_transport(self)
        atexit.register(self.close)

    def submit(
        self,
        job: Json,
        queue: Queue,
        raises: bool,
        on_event: Callable[[Json], None] | None,
        batch: Batch | None,
    ) -> JobFuture:
        """With `raises`, a result that is `rejected` or `error` becomes the future's exception."""
        number = next(self._numbers)
        pending = PendingJob(_kept_fields(job), JobFuture(number), raises)
        with self._lock:
            if self._closed or self._pid != os.getpid():
                raise ClientClosed(
                    "the client is closed" if self._closed else "make a new client after a fork"
                )
            self._pending[number] = pending
            if on_event:
                self._watchers[number] = on_event
        pending.future.add_done_callback(lambda _: self._on_done(number, pending))
        try:
            text = encode_job(job)
        except (TypeError, ValueError) as error:
            self.on_refused(number, "invalid_job", f"the job cannot be sent as JSON: {error}")
            return pending.future
        if len(text) > self.max_record_bytes:
            bound = f"a record may have {self.max_record_bytes} (max-record-bytes)"
            self.on_refused(number, "too_large", f"the job has {len(text)} bytes and {bound}; use blobs")
            return pending.future
        pending.future.size = len(text)
        pending.outgoing = Outgoing(number, queue, pending.job, text, batch)
        self.transport.send(pending.outgoing)
        return pending.future

    def post(self, job: Json, queue: Queue) -> None:
        """Sends a job whose result nobody wants."""
        self.transport.send(Outgoing(next(self._numbers), queue, _kept_fields(job), encode_job(job)))

    def stop_watching(self, future: JobFuture) -> None:
        """Ends the calls of `on_event`. The result does not end them, since events may follow it."""
        del self._watchers[future.number]

    def close(self) -> None:
        if self._pid != os.getpid():
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
            unfinished = list(self._pending.items())
        atexit.unregister(self.close)
        for number, pending in unfinished:
            self._cancel(number)
            resolve(pending.future, ClientClosed("the client was closed before the job's result came"))
        self.transport.close()

    def on_taken(self, number: int, source: Json) -> None:
        with self._lock:
            cancelled = self._cancels_due.pop(number, None)
            if pending := self._pending.get(number):
                pending.outgoing, pending.source = None, source
        if cancelled:
            self._send_cancel(cancelled, source)

    def on_refused(self, number: int, code: str, message: str) -> None:
        pending = self._pending.get(number)
        result = {name: pending.job[name] for name in ECHOED if pending and name in pending.job}
        is_error = code in ("internal", "record_deleted")
        result["status"] = "error" if is_error else "rejected"
        result["error"] = {"code": code, "message": message, "retryable": is_error}
        if code == "record_deleted":
            result["error"]["details"] = {"may_have_run": True}
        result["source"] = {"topic": "client", "partition": 0, "offset": number}
        self.on_result(number, result)

    def on_result(self, number: int, result: Json) -> None:
        with self._lock:
            self._cancels_due.pop(number, None)
            pending = self._pending.pop(number, None)
        if pending:
            made = Result(result)
            resolve(pending.future, (error_in(made) or made) if pending.raises else made)

    def on_event(self, number: int, event: Json) -> None:
        if on_event := self._watchers.get(number):
            on_event(event)

    def on_failure(self, error: SandqError) -> None:
        with self._lock:
            failed, self._pending, self._cancels_due = self._pending, {}, {}
        for pending in failed.values():
            if pending.outgoing:
                pending.outgoing.withdrawn = True
            resolve(pending.future, copy.copy(error))

    def is_waiting(self) -> bool:
        return bool(self._pending or self._watchers)

    def oldest_sent_at(self) -> float:
        with self._lock:
            return min((pending.sent_at for pending in self._pending.values()), default=time.time())

    def waiting_jobs(self) -> dict[int, Json]:
        with self._lock:
            return {number: pending.source for number, pending in self._pending.items() if pending.source}

    def _on_done(self, number: int, pending: PendingJob) -> None:
        if pending.future.cancelled():
            pending.future.set_running_or_notify_cancel()  # wakes concurrent.futures.wait()
            self._cancel(number)

    def _cancel(self, number: int) -> None:
        with self._lock:
            pending = self._pending.pop(number, None)
            if pending and pending.outgoing:
                pending.outgoing.withdrawn = True
                self._cancels_due[number] = pending
        if pending and pending.source:
            self._send_cancel(pending, pending.source)

    def _send_cancel(self, pending: PendingJob, source: Json) -> None:
        self.post({"op": "cancel", "tenant": pending.job.get("tenant"), "target_source": source}, "control")


def _kept_fields(job: object) -> Json:
    fields = job if isinstance(job, Mapping) else {}
    return {name: fields[name] for name in ECHOED + ROUTING if fields.get(name) is not None}
