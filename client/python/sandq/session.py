"""A sandbox that lasts from job to job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, Literal, TypeVar

from . import _transfer
from ._jobs import Command, Files, JobOptions, command_fields
from ._live_output import OnOutput
from ._modes import Awaiting, Blocking, method, run_blocking
from ._rpc import Rpc
from ._runner import Runner
from .errors import JobError, SandqError
from .process import AsyncProcess, BaseProcess, Process
from .results import Data, Export, Result

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

ProcessT = TypeVar("ProcessT", bound=BaseProcess)


class BaseSession(Runner, Generic[ProcessT]):
    _process_class: type[ProcessT]

    def __init__(self, rpc: Rpc, name: str, created: bool) -> None:
        self._rpc = rpc.within(session=name, create=False)
        self.name = name
        self.created = created  # leaving `with` ends only a session that this object created

    @method
    async def install(
        self,
        *packages: str | Sequence[str],
        language: str | None = None,
        on_output: OnOutput | None = None,
        **options: Unpack[JobOptions],
    ) -> Result:
        """Installs packages with pip or npm."""
        names = [name for given in packages for name in ([given] if isinstance(given, str) else given)]
        return await self._call(
            {"op": "install", "language": language, "packages": names, **options}, on_output
        )

    @method
    async def describe(self) -> Data:
        return await self._rpc.ask("session.get")

    @method
    async def renew(self, ttl_ms: int | Literal["never"] | None = None) -> Data:
        return await self._rpc.ask("session.renew", ttl_ms=ttl_ms)

    @method
    async def destroy(self) -> None:
        """Ends the session after the jobs that it has been sent."""
        await self._rpc.ask("session.destroy")

    @method
    async def kill(self) -> None:
        """Ends the session at once, and cancels its jobs."""
        await self._rpc.ask("session.kill")

    @method
    async def write_file(
        self, path: str, content: _transfer.Readable, *, mode: str | None = None, append: bool = False
    ) -> int:
        """Writes text, bytes, a local `Path` or an open file, of any size. Returns the file's size."""
        return await _transfer.write_file(self._rpc, path, content, mode, append)

    @method
    async def read_file(self, path: str, into: BinaryIO | None = None) -> bytes:
        """With `into`, the bytes are written there and not returned."""
        return await _transfer.receive(self._rpc, _transfer.file_pages(self._rpc, path), into)

    @method
    async def read_text(self, path: str, encoding: str = "utf-8") -> str:
        content = await _transfer.receive(self._rpc, _transfer.file_pages(self._rpc, path), None)
        return content.decode(encoding)

    @method
    async def stat(self, path: str, *, follow: bool = False) -> Data:
        return await self._rpc.ask("file.stat", path=path, follow=follow)

    @method
    async def list_files(self, path: str = ".") -> list[Data]:
        return await self._rpc.list_all("file.list", "entries", path=path)

    @method
    async def mkdir(self, path: str, *, parents: bool = True, exist_ok: bool = True) -> None:
        await self._rpc.ask("file.mkdir", path=path, parents=parents, exist_ok=exist_ok)

    @method
    async def chmod(self, path: str, mode: str) -> None:
        await self._rpc.ask("file.chmod", path=path, mode=mode)

    @method
    async def remove(self, path: str, *, recursive: bool = False) -> None:
        await self._rpc.ask("file.remove", path=path, recursive=recursive)

    @method
    async def move(self, path: str, to: str) -> None:
        await self._rpc.ask("file.move", path=path, to=to)

    @method
    async def link(self, path: str, target: str) -> None:
        await self._rpc.ask("file.link", path=path, target=target)

    @method
    async def resolve(self, path: str) -> str:
        return str((await self._rpc.ask("file.resolve", path=path)).path)

    @method
    async def add_bundle(self, path: str, files: Files, *, writable: bool | None = None) -> None:
        await self._ask_with_contents({"op": "mount.add", "path": path, "files": files, "writable": writable})

    @method
    async def remove_bundle(self, path: str) -> None:
        await self._rpc.ask("mount.remove", path=path)

    @method
    async def import_files(self, scope: str, attachments: Sequence[Mapping[str, Any]]) -> Data:
        """Each attachment has `id`, `name` and `content`. Gives `items` and `outbox`."""
        return await self._ask_with_contents(
            {"op": "file.import", "scope": scope, "attachments": attachments}
        )

    @method
    async def export_files(self, scope: str, paths: Sequence[str], *, remove: bool = True) -> Export:
        return Export((await self._rpc.ask("file.export", scope=scope, paths=paths, remove=remove)).to_dict())

    @method
    async def start(
        self,
        command: Command,
        *,
        name: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        pty: tuple[int, int] | None = None,
    ) -> ProcessT:
        """Starts a background process. `pty` is a terminal's columns and rows."""
        terminal = pty and {"cols": pty[0], "rows": pty[1]}
        fields = {"process": name, "env": env, "cwd": cwd, "pty": terminal, **command_fields(command)}
        return self.process((await self._rpc.ask("process.start", **fields)).process)

    def process(self, name: str) -> ProcessT:
        """A process that was started earlier, perhaps by another client."""
        return self._process_class(self._rpc, name)

    @method
    async def processes(self) -> list[Data]:
        return list((await self._rpc.ask("process.list")).processes)

    @method
    async def open_endpoint(self, port: int) -> str:
        """The URL that leads to that port of the sandbox."""
        return str((await self._rpc.ask("endpoint.open", port=port)).url)

    @method
    async def close_endpoint(self, port: int) -> None:
        await self._rpc.ask("endpoint.close", port=port)

    async def _ask_with_contents(self, job: Mapping[str, Any]) -> Data:
        return await self._rpc.data_of(self._rpc.submit(await _transfer.fit_record(self._rpc, job)))

    async def _leave(self, failing: bool) -> None:
        """After an exception it does not wait for the session's jobs, and raises nothing of its own."""
        if not self.created:
            return
        try:
            await self._rpc.ask("session.kill" if failing else "session.destroy")
        except SandqError as error:
            gone = isinstance(error, JobError) and error.code.startswith("session_")
            if not (failing or gone):
                raise
        except BaseException:
            self._rpc.post({"op": "session.kill"})
            raise


class Session(BaseSession[Process], Blocking):
    _process_class = Process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        run_blocking(self._leave(kind is not None))


class AsyncSession(BaseSession[AsyncProcess], Awaiting):
    _process_class = AsyncProcess

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        await self._leave(kind is not None)
