"""A background process of a session (docs/reference/sessions.md)."""

from __future__ import annotations

import base64
from collections.abc import AsyncGenerator
from typing import Literal

from ._modes import Awaiting, Blocking, method, stream
from ._rpc import Rpc
from ._transfer import Readable, chunks
from .results import Data

WAIT_MS = 30_000
PAST_THE_END = 1 << 52

Stream = Literal["stdout", "stderr"]


class BaseProcess:
    def __init__(self, rpc: Rpc, name: str) -> None:
        self._rpc = rpc.within(process=name)
        self._offsets = {"stdout": 0, "stderr": 0}
        self.name = name
        self.dropped_bytes = 0  # output that was no longer kept when it was read

    @method
    async def write(self, content: Readable = b"", *, close: bool = False) -> None:
        """Writes to the process's standard input, and with `close` then closes it."""
        async for _, chunk, last in chunks(self._rpc, content):
            encoded = base64.b64encode(chunk).decode()
            await self._rpc.ask("process.write", stdin_base64=encoded, close=close and last)

    @method
    async def read(self, stream: Stream = "stdout", *, wait_ms: int = 0) -> Data:
        """The next page: `output`, `output_base64`, `eof`, `running`, `exit_code` and `signal`."""
        return await self._read(stream, wait_ms)

    @stream
    async def output(self, stream: Stream = "stdout") -> AsyncGenerator[str, None]:
        """The text that has not been read yet, as it appears, until the process has ended."""
        eof = False
        while not eof:
            page = await self._read(stream, WAIT_MS)
            eof = page.eof
            if page.output:
                yield page.output

    @method
    async def wait(self) -> Data:
        """Waits for the end, and gives `exit_code` and `signal`. The output can still be read."""
        while (page := await self._rpc.ask("process.read", offset=PAST_THE_END, wait_ms=WAIT_MS)).running:
            pass
        return page

    @method
    async def signal(self, signal: int | str = "TERM") -> None:
        await self._rpc.ask("process.signal", signal=signal)

    @method
    async def resize(self, cols: int, rows: int) -> None:
        await self._rpc.ask("process.resize", pty={"cols": cols, "rows": rows})

    async def _read(self, stream: Stream, wait_ms: int) -> Data:
        page = await self._rpc.ask(
            "process.read", stream=stream, offset=self._offsets[stream], wait_ms=wait_ms
        )
        self._offsets[stream] = page.offset
        self.dropped_bytes += page.get("dropped_bytes", 0)
        return page


class Process(BaseProcess, Blocking):
    pass


class AsyncProcess(BaseProcess, Awaiting):
    pass
