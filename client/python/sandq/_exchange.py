"""Pairs jobs with their results.

Each job has a ticket under its number. The first result to bear that number takes the ticket out, so a
duplicate finds nothing and is dropped.
"""

import atexit
import copy
import itertools
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass

from ._jobs import encode_job
from ._transport import Batch, Json, MakeTransport, Outgoing, Queue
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
class Ticket:
    job: Json
    future: JobFuture
    raises: bool
    outgoing: Outgoing | None = None  # until the transport has taken it
    source: Json | None = None  # from then on


class Exchange:
    def __init__(self, make_transport: MakeTransport, max_record_bytes: int) -> None:
        self.max_record_bytes = max_record_bytes
        self._lock = threading.RLock()
        self._numbers = itertools.count()
        self._tickets: dict[int, Ticket] = {}
        self._cancels_due: dict[int, Ticket] = {}  # a cancel names its job's source, so it waits for that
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
        ticket = Ticket(_outline(job), JobFuture(number), raises)
        with self._lock:
            if self._closed or self._pid != os.getpid():
                raise ClientClosed(
                    "the client is closed" if self._closed else "make a new client after a fork"
                )
            self._tickets[number] = ticket
            if on_event:
                self._watchers[number] = on_event
        ticket.future.add_done_callback(lambda _: self._follow_up(number, ticket))
        try:
            text = encode_job(job)
        except (TypeError, ValueError) as error:
            self.refused(number, "invalid_job", f"the job cannot be sent as JSON: {error}")
            return ticket.future
        if len(text) > self.max_record_bytes:
            bound = f"a record may have {self.max_record_bytes} (max-record-bytes)"
            self.refused(number, "too_large", f"the job has {len(text)} bytes and {bound}; use blobs")
            return ticket.future
        ticket.future.size = len(text)
        ticket.outgoing = Outgoing(number, queue, ticket.job, text, batch)
        self.transport.send(ticket.outgoing)
        return ticket.future

    def post(self, job: Json, queue: Queue) -> None:
        """Sends a job whose result nobody wants."""
        self.transport.send(Outgoing(next(self._numbers), queue, _outline(job), encode_job(job)))

    def stop_watching(self, future: JobFuture) -> None:
        """Ends the calls of `on_event`, which go on after the result since events may follow it."""
        del self._watchers[future.number]

    def close(self) -> None:
        if self._pid != os.getpid():
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
            unfinished = list(self._tickets.items())
        atexit.unregister(self.close)
        for number, ticket in unfinished:
            self._cancel(number)
            with suppress(InvalidStateError):
                ticket.future.set_exception(
                    ClientClosed("the client was closed before the job's result came")
                )
        self.transport.close()

    def taken(self, number: int, source: Json) -> None:
        with self._lock:
            cancelled = self._cancels_due.pop(number, None)
            if ticket := self._tickets.get(number):
                ticket.outgoing, ticket.source = None, source
        if cancelled:
            self._send_cancel(cancelled, source)

    def refused(self, number: int, code: str, message: str) -> None:
        if ticket := self._redeem(number):
            result = {name: ticket.job[name] for name in ECHOED if name in ticket.job}
            is_error = code in ("internal", "record_deleted")
            result["status"] = "error" if is_error else "rejected"
            result["error"] = {"code": code, "message": message, "retryable": is_error}
            if code == "record_deleted":
                result["error"]["details"] = {"may_have_run": True}
            result["source"] = {"topic": "client", "partition": 0, "offset": number}
            _settle(ticket, Result(result))

    def answered(self, number: int, result: Json) -> None:
        if ticket := self._redeem(number):
            _settle(ticket, Result(result))

    def heard(self, number: int, event: Json) -> None:
        if on_event := self._watchers.get(number):
            on_event(event)

    def broken(self, error: SandqError) -> None:
        with self._lock:
            tickets, self._tickets, self._cancels_due = self._tickets, {}, {}
        for ticket in tickets.values():
            if ticket.outgoing:
                ticket.outgoing.withdrawn = True
            with suppress(InvalidStateError):
                ticket.future.set_exception(copy.copy(error))

    def is_waiting(self) -> bool:
        return bool(self._tickets or self._watchers)

    def waiting_jobs(self) -> dict[int, Json]:
        with self._lock:
            return {number: ticket.source for number, ticket in self._tickets.items() if ticket.source}

    def _redeem(self, number: int) -> Ticket | None:
        with self._lock:
            self._cancels_due.pop(number, None)
            return self._tickets.pop(number, None)

    def _follow_up(self, number: int, ticket: Ticket) -> None:
        if ticket.future.cancelled():
            ticket.future.set_running_or_notify_cancel()  # wakes concurrent.futures.wait()
            self._cancel(number)

    def _cancel(self, number: int) -> None:
        with self._lock:
            ticket = self._tickets.pop(number, None)
            if ticket and ticket.outgoing:
                ticket.outgoing.withdrawn = True
                self._cancels_due[number] = ticket
        if ticket and ticket.source:
            self._send_cancel(ticket, ticket.source)

    def _send_cancel(self, ticket: Ticket, source: Json) -> None:
        self.post({"op": "cancel", "tenant": ticket.job.get("tenant"), "target_source": source}, "control")


def _outline(job: object) -> Json:
    fields = job if isinstance(job, Mapping) else {}
    return {name: fields[name] for name in ECHOED + ROUTING if fields.get(name) is not None}


def _settle(ticket: Ticket, result: Result) -> None:
    error = error_in(result) if ticket.raises else None
    with suppress(InvalidStateError):  # it has just been cancelled
        if error:
            ticket.future.set_exception(error)
        else:
            ticket.future.set_result(result)
