"""Joins a job's events and its result into its output, each byte once (docs/reference/protocol.md)."""

import inspect
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ._jobs import Job
from ._modes import Wakeup
from ._rpc import Rpc
from ._transport import Json
from .results import Result, exact_bytes

MAX_WAITING_EVENTS = 1024  # of up to 24 KiB each
LATE_EVENTS_S = 2.0
LATE_LOSSLESS_EVENTS_S = 30.0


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


class OutputMerger:
    def __init__(self) -> None:
        self._shown = {"stdout": 0, "stderr": 0}
        self._last = (0, 0)  # the newest attempt, and how many events it has had

    def from_event(self, event: Json) -> Iterator[Output]:
        if event.get("type") == "output" and event["stream"] in self._shown:
            self._last = max(self._last, (event.get("attempt", 1), event.get("seq", 0) + 1))
            data = exact_bytes(event["text"], event.get("base64"))
            yield from self._past_shown(event["stream"], event["offset"], data)

    def from_result(self, result: Result) -> Iterator[Output]:
        yield from self._past_shown("stdout", 0, result.raw_stdout)
        yield from self._past_shown("stderr", 0, result.raw_stderr)

    def expects_more(self, result: Result) -> bool:
        """Only events can have the rest of a stream that the result has cut."""
        cut = any(shown < result.get(f"{stream}_bytes", 0) for stream, shown in self._shown.items())
        return cut and result.events > 0 and self._last < (result.get("attempt", 1), result.events)

    def missing(self, result: Result) -> Iterator[Output]:
        for stream, shown in self._shown.items():
            if (rest := result.get(f"{stream}_bytes", 0) - shown) > 0:
                yield Output(stream, b"", rest)

    def _past_shown(self, stream: str, offset: int, data: bytes) -> Iterator[Output]:
        known = self._shown[stream] - offset
        if known < len(data) and data:
            self._shown[stream] = offset + len(data)
            yield Output(stream, data[max(known, 0) :], max(-known, 0))


async def call_live(rpc: Rpc, job: Job, on_output: OnOutput) -> Result:
    """`on_output` runs in the caller's thread or task, so a slow one holds up no other job."""
    events: deque[Json] = deque()
    wakeup, merger = Wakeup(rpc.mode), OutputMerger()
    is_lossless = job.get("live_output") == "all"

    def on_event(event: Json) -> None:
        if is_lossless or len(events) < MAX_WAITING_EVENTS:
            events.append(event)
        wakeup.notify()

    async def show(pieces: Iterator[Output]) -> None:
        for piece in pieces:
            if inspect.isawaitable(returned := on_output(piece)):
                await returned

    async def show_events_until(done: Callable[[], bool]) -> None:
        while events or not done():
            await (show(merger.from_event(events.popleft())) if events else wakeup.wait())

    async def await_event(seconds: float) -> bool:
        def expire() -> None:
            timer.cancel()  # sets `finished` before the waiter looks
            wakeup.notify()

        timer = threading.Timer(seconds, expire)
        timer.start()
        try:
            while not events and not timer.finished.is_set():
                await wakeup.wait()
        finally:
            timer.cancel()
        return bool(events)

    future = rpc.submit({**job, "live_output": "all" if is_lossless else True}, on_event=on_event)
    try:
        future.add_done_callback(wakeup.notify)
        await show_events_until(future.done)
        result = future.result()
        await show(merger.from_result(result))
        wait_s = LATE_LOSSLESS_EVENTS_S if is_lossless else LATE_EVENTS_S
        while merger.expects_more(result) and await await_event(wait_s):
            await show_events_until(lambda: True)
        if is_lossless:
            await show(merger.missing(result))
        return result
    finally:
        future.cancel()
        rpc.connection.stop_watching(future)
