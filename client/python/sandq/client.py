"""The two forms of the client. What they share is written once, as `_modes` explains."""

from __future__ import annotations

import asyncio
import functools
import os
import uuid
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Literal

from . import _transfer
from ._connection import Connection
from ._jobs import Job, SessionOptions, check_label
from ._kafka.transport import KafkaTransport
from ._local import LocalTransport, worker_command
from ._map import map_jobs
from ._modes import AsyncioMode, Awaiting, Blocking, BlockingMode, Mode, method, run_blocking, stream
from ._rpc import Rpc
from ._runner import Runner
from ._settings import Settings, load_settings
from ._transport import MakeTransport
from .errors import SandqError
from .results import Data, Result
from .session import AsyncSession, Session

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

JobQueue = Literal["interactive", "bulk"]


class BaseClient(Runner):
    _mode: ClassVar[Mode]

    def __init__(self, kafka: str | None = None, *, tenant: str | None = None, **settings: object) -> None:
        """Settings are named as the command's flags, with `_`. They override SANDQ_* and the file."""
        loaded = load_settings({"kafka": kafka, **settings})
        self._open(functools.partial(KafkaTransport, loaded), loaded, tenant)

    @classmethod
    def local(
        cls, *, worker: str | os.PathLike[str] = "sandq-worker", tenant: str | None = None, **flags: object
    ) -> Self:
        """Starts a worker of its own in place of a cluster. `flags` are the worker's settings."""
        loaded = load_settings({name: flags.pop(name, None) for name in ("config", "max_record_bytes")})
        command = worker_command(os.fspath(worker), loaded, flags)
        client = cls.__new__(cls)
        client._open(functools.partial(LocalTransport, command), loaded, tenant)
        return client

    @stream
    def map(
        self,
        jobs: Iterable[Job] | AsyncIterable[Job],
        *,
        ordered: bool = True,
        window: int = 1024,
        batch: str | None = None,
        queue: JobQueue = "bulk",
    ) -> AsyncGenerator[Result, None]:
        """Gives one result for each job, of any status, with at most `window` jobs taken ahead."""
        return map_jobs(self._rpc, jobs, queue, window, ordered, batch)

    @method
    async def cancel(self, id: str | int | None = None, *, batch: str | None = None) -> Data:
        """Cancels the tenant's jobs with that id or batch, whoever sent them."""
        return await self._rpc.ask("cancel", target=id, target_batch=batch)

    @method
    async def status(self) -> Data:
        return await self._rpc.ask("cluster.status")

    @method
    async def sessions(self) -> list[Data]:
        return await self._rpc.list_all("session.list", "sessions")

    @method
    async def put_blob(self, content: _transfer.Readable) -> str:
        """Stores text, bytes, a local `Path` or an open file. Returns the blob's name."""
        return await _transfer.put_blob(self._rpc, content)

    @method
    async def get_blob(self, blob: str, into: BinaryIO | None = None) -> bytes:
        """With `into`, the bytes are written there and not returned."""
        return await _transfer.receive(self._rpc, _transfer.blob_pages(self._rpc, blob), into)

    @method
    async def close(self) -> None:
        """Cancels the jobs that have no result yet."""
        await self._mode.offload(self._rpc.connection.close)

    def _open(self, make_transport: MakeTransport, settings: Settings, tenant: str | None) -> None:
        check_label("tenant", tenant)
        self._rpc = Rpc(Connection(make_transport, settings.max_record_bytes), self._mode, {"tenant": tenant})

    async def _await_connection(self) -> None:
        try:
            await self._mode.wait(self._rpc.connection.transport.ready)
        except BaseException:
            await self._mode.offload(self._rpc.connection.close)
            raise

    async def _create(self, name: str | None, options: SessionOptions) -> tuple[Rpc, str, bool]:
        new_name = None if name is not None or options.get("reuse_key") is not None else str(uuid.uuid4())
        job = await _transfer.fit_record(
            self._rpc, {"op": "session.create", "session": new_name or name, **options}
        )
        try:
            description = await self._rpc.data_of(self._rpc.submit(job))
        except BaseException as error:
            if new_name and not isinstance(error, SandqError):  # interrupted, and perhaps too late
                self._rpc.post({"op": "session.destroy", "session": new_name})
            raise
        return self._rpc, description.session, description.created

    async def _join(self, name: str) -> tuple[Rpc, str, bool]:
        await self._rpc.ask("session.renew", session=name)  # unlike session.get, it waits for no job
        return self._rpc, name, False


class Client(BaseClient, Blocking):
    """The blocking form. Any number of threads may share one."""

    _mode = BlockingMode()

    def submit(self, job: Job, *, queue: JobQueue = "interactive") -> Future[Result]:
        """Sends a job and does not wait. Cancelling the future cancels the job."""
        return self._rpc.submit(job, queue)

    def session(self, name: str | None = None, **options: Unpack[SessionOptions]) -> Session:
        """Creates a session, or joins the one of that name or `reuse_key`."""
        return Session(*run_blocking(self._create(name, options)))

    def attach(self, name: str) -> Session:
        """Joins a session that exists, and leaves it alive."""
        return Session(*run_blocking(self._join(name)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, make_transport: MakeTransport, settings: Settings, tenant: str | None) -> None:
        super()._open(make_transport, settings, tenant)
        run_blocking(self._await_connection())


class AsyncClient(BaseClient, Awaiting):
    """The asyncio form. It connects in the background, and `async with` waits for that."""

    _mode = AsyncioMode()

    def submit(self, job: Job, *, queue: JobQueue = "interactive") -> asyncio.Future[Result]:
        """Sends a job and does not wait. Cancelling the future cancels the job."""
        loop = asyncio.get_running_loop()
        return asyncio.wrap_future(self._rpc.submit(job, queue), loop=loop)

    def session(self, name: str | None = None, **options: Unpack[SessionOptions]) -> SessionOpener:
        """Creates a session, or joins the one of that name or `reuse_key`."""
        return SessionOpener(lambda: self._create(name, options))

    def attach(self, name: str) -> SessionOpener:
        """Joins a session that exists, and leaves it alive."""
        return SessionOpener(lambda: self._join(name))

    async def __aenter__(self) -> Self:
        await self._await_connection()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class SessionOpener:
    """Gives an AsyncSession to `await` or to `async with`."""

    def __init__(self, begin: Callable[[], Coroutine[Any, Any, tuple[Rpc, str, bool]]]) -> None:
        self._begin = begin

    def __await__(self) -> Generator[Any, None, AsyncSession]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncSession:
        self._session = AsyncSession(*await self._begin())
        return self._session

    async def __aexit__(self, kind: object, *_: object) -> None:
        await self._session.__aexit__(kind)
