"""What the exchange and a transport, Kafka's or the local worker's, ask of each other."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from .errors import SandqError

Json = dict[str, Any]
Queue = Literal["interactive", "bulk", "control"]


@dataclass(eq=False)
class Batch:
    """Jobs whose start and size are recorded, so that others can find their results."""

    tenant: str
    label: str
    is_empty: bool = False  # its input ended without a job
    is_superseded: bool = False  # another client sends it now
    recorded: Future[None] = field(default_factory=Future)  # done some time after `end_batch`

    def settle(self, error: SandqError | None = None) -> None:
        with suppress(InvalidStateError):  # the caller has left
            if error:
                self.recorded.set_exception(error)
            else:
                self.recorded.set_result(None)


@dataclass
class Outgoing:
    number: int
    queue: Queue
    job: Json  # only the fields that say where it goes, and those that a result echoes
    text: bytes
    batch: Batch | None = None
    withdrawn: bool = False  # it need not be sent any more


class Listener(Protocol):
    """A transport calls these from threads of its own, with no lock held."""

    def taken(self, number: int, source: Json) -> None: ...
    def refused(self, number: int, code: str, message: str) -> None: ...
    def answered(self, number: int, result: Json) -> None: ...
    def heard(self, number: int, event: Json) -> None: ...
    def broken(self, error: SandqError) -> None: ...
    def is_waiting(self) -> bool: ...
    def waiting_jobs(self) -> dict[int, Json]:
        """The source of each job that was taken and has no result, by its number."""


class Transport(Protocol):
    ready: Future[None]

    def send(self, outgoing: Outgoing) -> None:
        """Never blocks, and keeps the order."""

    def end_batch(self, batch: Batch) -> None:
        """Says that it gets no more jobs."""

    def close(self) -> None:
        """Sends what is left, cancels included."""


MakeTransport = Callable[[Listener], Transport]
