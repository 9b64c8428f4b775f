"""The methods that a client and a session both have."""

from __future__ import annotations

from typing import TYPE_CHECKING, BinaryIO

from . import _transfer
from ._jobs import Command, ExecOptions, Job, RunOptions, command_fields
from ._live_output import OnOutput, call_live
from ._modes import method
from ._rpc import Rpc
from .results import File, Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Runner:
    _rpc: Rpc

    @method
    async def run(
        self,
        code: str,
        language: str | None = None,
        *,
        on_output: OnOutput | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Runs source code. `on_output` is given its output as that appears."""
        return await self._call({"op": "run", "code": code, "language": language, **options}, on_output)

    @method
    async def exec(
        self, command: Command, *, on_output: OnOutput | None = None, **options: Unpack[ExecOptions]
    ) -> Result:
        """Runs a line of shell, or a program with a list of arguments."""
        return await self._call({"op": "exec", **command_fields(command), **options}, on_output)

    @method
    async def call(self, job: Job, *, on_output: OnOutput | None = None) -> Result:
        """Sends any job of the protocol, and waits for its result."""
        return await self._call(job, on_output)

    @method
    async def download(self, file: File, into: BinaryIO | None = None) -> bytes:
        """The bytes of a collected or exported file, whether it came in its result or as a blob."""
        return await _transfer.receive(self._rpc, _transfer.returned_pages(self._rpc, file), into)

    async def _call(self, job: Job, on_output: OnOutput | None = None) -> Result:
        fitted = await _transfer.fit_record(self._rpc, job)
        return await (call_live(self._rpc, fitted, on_output) if on_output else self._rpc.call(fitted))
