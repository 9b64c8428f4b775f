"""Sends jobs as calls, with the default fields of a client, a session or a process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ._connection import Connection, JobFuture
from ._jobs import Job, copy_job, inline_contents, queue_for
from ._modes import Mode
from ._transport import Batch, Json, Queue
from .errors import JobError
from .results import Data, Result


@dataclass(frozen=True)
class Rpc:
    connection: Connection
    mode: Mode
    defaults: Job  # fields that every job gets

    def within(self, **fields: object) -> Rpc:
        return replace(self, defaults={**self.defaults, **fields})

    def without_session(self) -> Rpc:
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
        return self.connection.submit(whole, queue_for(whole, queue), raises, on_event, batch)

    def post(self, job: Job) -> None:
        whole = copy_job(job, self.defaults)
        self.connection.post(whole, queue_for(whole, "interactive"))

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
