"""What a client, its sessions and their processes send their jobs through."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ._exchange import Exchange, JobFuture
from ._jobs import Job, copy_job, inline_contents, queue_for
from ._modes import Mode
from ._transport import Batch, Json, Queue
from .errors import JobError
from .results import Data, Result


@dataclass(frozen=True)
class Link:
    exchange: Exchange
    mode: Mode
    defaults: Job  # fields that every job gets

    def within(self, **fields: object) -> Link:
        return replace(self, defaults={**self.defaults, **fields})

    def without_session(self) -> Link:
        return self.within(session=None, create=None)

    def submit(
        self,
        job: Job,
        queue: Queue = "interactive",
        raises: bool = True,
        on_event: Callable[[Json], None] | None = None,
        batch: Batch | None = None,
    ) -> JobFuture:
        whole = inline_contents(copy_job(job, self.defaults))
        return self.exchange.submit(whole, queue_for(whole, queue), raises, on_event, batch)

    def post(self, job: Job) -> None:
        whole = copy_job(job, self.defaults)
        self.exchange.post(whole, queue_for(whole, "interactive"))

    async def call(self, job: Job) -> Result:
        return await self.mode.wait(self.submit(job))

    async def ask(self, op: str, **fields: object) -> Data:
        return await self.data_of(self.submit({"op": op, **fields}))

    async def data_of(self, future: JobFuture) -> Data:
        result = await self.mode.wait(future)
        if not result.ok:
            raise JobError(result)
        return result.data

    async def list_all(self, op: str, name: str, **fields: object) -> list[Data]:
        found: list[Data] = []
        cursor = None
        while True:
            page = await self.ask(op, cursor=cursor, **fields)
            found += getattr(page, name)
            if not (cursor := page.get("cursor")):
                return found
