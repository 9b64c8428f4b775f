"""`Client.map`: streams any number of jobs, with a bounded number under way."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping
from concurrent.futures import Future

from ._connection import ECHOED, JobFuture
from ._jobs import Job, check_label, copy_job
from ._modes import Wakeup, item_fetcher
from ._rpc import Rpc
from ._transfer import fit_record
from ._transport import Batch, Queue
from .errors import JobError
from .results import Result

MAX_WINDOW_BYTES = 64 << 20


class Window:
    """The jobs whose results the caller has not had yet."""

    def __init__(self, wakeup: Wakeup, most: int, ordered: bool) -> None:
        self._wakeup = wakeup
        self._most = most
        self._ordered = ordered
        self._bytes = 0
        self._order: deque[JobFuture] = deque()  # in the order of the input, or of finishing
        self.futures: set[JobFuture] = set()

    def has_room(self) -> bool:
        return len(self.futures) < self._most and self._bytes < MAX_WINDOW_BYTES

    def add(self, future: JobFuture) -> None:
        self.futures.add(future)
        self._bytes += future.size
        if self._ordered:
            self._order.append(future)
        else:
            future.add_done_callback(lambda _: self._order.append(future))
        future.add_done_callback(self._wakeup.notify)

    def take(self) -> Result | None:
        if not (self._order and self._order[0].done()):
            return None
        future = self._order.popleft()
        self.futures.remove(future)
        self._bytes -= future.size
        return future.result()


async def _send(rpc: Rpc, job: Job, queue: Queue, batch: Batch | None) -> JobFuture:
    if batch and isinstance(job, Mapping):
        job = {**job, "batch": batch.label}
    try:
        return rpc.submit(await fit_record(rpc, job), queue, raises=False, batch=batch)
    except JobError as error:  # its blobs could not be put, so that is the job's result
        whole = copy_job(job, rpc.defaults)
        fields = {name: value for name, value in error.result.to_dict().items() if name not in ECHOED}
        future = JobFuture(-1)
        future.set_result(Result(fields | {name: whole[name] for name in ECHOED if name in whole}))
        return future


async def map_jobs(
    rpc: Rpc,
    jobs: Iterable[Job] | AsyncIterable[Job],
    queue: Queue,
    most: int,
    ordered: bool,
    label: str | None,
) -> AsyncGenerator[Result, None]:
    if most < 1:
        raise ValueError("window must be at least 1")
    check_label("batch", label)
    wakeup = Wakeup(rpc.mode)
    window = Window(wakeup, most, ordered)
    batch = Batch(rpc.defaults.get("tenant") or "default", label) if label else None
    ask = item_fetcher(jobs)
    asked: Future[list[Job]] | None = None
    more, had_job = True, False
    try:
        while more or window.futures:
            if result := window.take():
                yield result
            elif more and batch and batch.is_superseded:
                # The jobs under way are not cancelled, since the other client may be waiting for them.
                more = False
                rpc.connection.transport.end_batch(batch)
            elif more and asked and asked.done():
                taken, asked = asked.result(), None
                if more := bool(taken):
                    had_job = True
                    window.add(await _send(rpc, taken[0], queue, batch))
                elif batch:
                    batch.is_empty = not had_job
                    rpc.connection.transport.end_batch(batch)
            elif more and not asked and window.has_room():
                asked = ask()
                asked.add_done_callback(wakeup.notify)
            else:
                await wakeup.wait()
        if batch:
            await rpc.mode.wait(batch.recorded)
    finally:
        if batch and more:
            rpc.connection.transport.end_batch(batch)
        if asked:
            asked.cancel()
        for future in window.futures:
            future.cancel()
