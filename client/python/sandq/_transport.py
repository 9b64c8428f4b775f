"""The interface between a connection and any transport."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from .errors import SandqError

Json = dict[str, Any]
Queue = Literal["interactive", "bulk", "control"]
T = TypeVar("T")


def resolve(future: Future[T], outcome: T | SandqError) -> None:
    with suppress(InvalidStateError):  # it is done already, or was cancelled
        if isinstance(outcome, SandqError):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


@dataclass(eq=False)
class Batch:
    """Jobs whose start and size are recorded, so that others can find their results."""

    tenant: str
    label: str
    is_empty: bool = False  # its input ended without a job
    is_superseded: bool = False  # another client sends it now
    recorded: Future[None] = field(default_factory=Future)  # done some time after `end_batch`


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

    def on_taken(self, number: int, source: Json) -> None: ...
    def on_refused(self, number: int, code: str, message: str) -> None: ...
    def on_result(self, number: int, result: Json) -> None: ...
    def on_event(self, number: int, event: Json) -> None: ...
    def on_failure(self, error: SandqError) -> None: ...
    def is_waiting(self) -> bool: ...
    def oldest_sent_at(self) -> float:
        """The Unix time at which the oldest job without a result was sent, or else now."""

    def waiting_jobs(self) -> dict[int, Json]:
        """The source of each job that was taken and has no result, by its number."""


class Transport(Protocol):
    ready: Future[None]

    def send(self, outgoing: Outgoing) -> None:
        """Never blocks, and keeps the order."""

    def end_batch(self, batch: Batch) -> None:
        """Says that the batch gets no more jobs."""

    def close(self) -> None:
        """Sends the remaining jobs and cancels, and stops."""


MakeTransport = Callable[[Listener], Transport]
