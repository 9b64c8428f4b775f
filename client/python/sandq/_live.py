"""Joins a job's events and its result into its output, each byte once (docs/events.md)."""

import inspect
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ._jobs import Job
from ._link import Link
from ._modes import Bell
from ._transport import Json
from .results import Result, exact_bytes

MAX_WAITING_EVENTS = 1024  # of up to 24 KiB each
LATE_EVENTS_S = 2.0


@dataclass(frozen=True)
class Output:
    """A piece of a program's output. `dropped_bytes` were left out just before it."""

    stream: str
    data: bytes
    dropped_bytes: int = 0

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


OnOutput = Callable[[Output], object]


class Joiner:
    def __init__(self) -> None:
        self._shown = {"stdout": 0, "stderr": 0}

    def from_event(self, event: Json) -> Iterator[Output]:
        if event.get("type") == "output" and event["stream"] in self._shown:
            data = exact_bytes(event["text"], event.get("base64"))
            yield from self._past_shown(event["stream"], event["offset"], data)

    def from_result(self, result: Result) -> Iterator[Output]:
        yield from self._past_shown("stdout", 0, result.raw_stdout)
        yield from self._past_shown("stderr", 0, result.raw_stderr)

    def expects_more(self, result: Result) -> bool:
        """Only events can have the rest of a stream that the result has cut."""
        cut = any(shown < result.get(f"{stream}_bytes", 0) for stream, shown in self._shown.items())
        return cut and result.events > 0

    def _past_shown(self, stream: str, offset: int, data: bytes) -> Iterator[Output]:
        known = self._shown[stream] - offset
        if known < len(data) and data:
            self._shown[stream] = offset + len(data)
            yield Output(stream, data[max(known, 0) :], max(-known, 0))


async def call_live(link: Link, job: Job, on_output: OnOutput) -> Result:
    """`on_output` runs in the caller's thread or task, so a slow one holds up no other job."""
    events: deque[Json] = deque()
    bell, joiner = Bell(link.mode), Joiner()

    def on_event(event: Json) -> None:
        if len(events) < MAX_WAITING_EVENTS:
            events.append(event)
        bell.ring()

    async def show(pieces: Iterator[Output]) -> None:
        for piece in pieces:
            if inspect.isawaitable(returned := on_output(piece)):
                await returned

    async def show_events_until(done: Callable[[], bool]) -> None:
        while events or not done():
            await (show(joiner.from_event(events.popleft())) if events else bell.wait())

    def give_up() -> None:
        patience.cancel()  # sets `finished` before the waiter looks
        bell.ring()

    patience = threading.Timer(LATE_EVENTS_S, give_up)
    future = link.submit({**job, "live_output": True}, on_event=on_event)
    try:
        future.add_done_callback(bell.ring)
        await show_events_until(future.done)
        result = future.result()
        await show(joiner.from_result(result))
        if joiner.expects_more(result):
            patience.start()
            await show_events_until(lambda: patience.finished.is_set() or not joiner.expects_more(result))
        return result
    finally:
        patience.cancel()
        future.cancel()
        link.exchange.stop_watching(future)
