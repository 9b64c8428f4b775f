"""What the exchange and a transport, Kafka's or the local worker's, ask of each other."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from .errors import SandqError

Json = dict[str, Any]
Queue = Literal["interactive", "bulk", "control"]


@dataclass(eq=False)
class Batch:
    """Jobs whose start and size are recorded, so that others can find their results."""

    tenant: str
    label: str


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


class Transport(Protocol):
    ready: Future[None]

    def send(self, outgoing: Outgoing) -> None:
        """Never blocks, and keeps the order."""

    def end_batch(self, batch: Batch) -> None:
        """Says that it gets no more jobs."""

    def close(self) -> None:
        """Sends what is left, cancels included."""


MakeTransport = Callable[[Listener], Transport]
