"""Content of any size, in chunks that fit a record."""

import base64
import functools
import hashlib
import io
import posixpath
import secrets
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from pathlib import Path
from typing import BinaryIO

from ._connection import JobFuture
from ._jobs import BLOB_FIELDS, Content, Job, bytes_field, contents, copy_job, encode_json
from ._rpc import Rpc
from ._transport import Json
from .errors import JobError, TransferFailed
from .results import Data, File

MAX_CHUNK_BYTES = 720 << 10  # fits the default record, which is all that the cluster may take
ENVELOPE_BYTES = 32 << 10  # a chunk's other fields, a path of escapes included
BLOB_NAME_BYTES = 96  # with the name of its field
WINDOW = 8

Readable = Content | BinaryIO


@contextmanager
def _opened(content: Readable) -> Iterator[BinaryIO]:
    if isinstance(content, Path):
        with content.open("rb") as file:
            yield file
    elif isinstance(content, str):
        yield io.BytesIO(content.encode(errors="replace"))
    else:
        yield io.BytesIO(content) if isinstance(content, bytes) else content


def _read_fully(file: BinaryIO, size: int) -> bytes:
    chunk = b""
    while len(chunk) < size and (more := file.read(size - len(chunk))):
        chunk += more
    return chunk


async def chunks(rpc: Rpc, content: Readable) -> AsyncGenerator[tuple[int, bytes, bool], None]:
    """Yields each chunk with its offset, and whether it is the last. The last may be empty."""
    size = min((rpc.connection.max_record_bytes - ENVELOPE_BYTES) // 4 * 3, MAX_CHUNK_BYTES)
    with _opened(content) as file:
        read = functools.partial(_read_fully, file, size)
        offset, last = 0, False
        while not last:
            chunk = read() if isinstance(file, io.BytesIO) else await rpc.mode.offload(read)
            last = len(chunk) < size
            yield offset, chunk, last
            offset += len(chunk)


async def _send_chunks(rpc: Rpc, jobs: AsyncGenerator[tuple[Json, bool], None]) -> Data:
    """The first chunk goes alone, so that a refusal costs only one. The last waits for all the others."""
    sent: deque[JobFuture] = deque()
    room = 0
    try:
        async with aclosing(jobs):
            async for job, last in jobs:
                while len(sent) > (0 if last else room):
                    await rpc.data_of(sent.popleft())
                    room = WINDOW - 1
                sent.append(rpc.submit(job))
        return await rpc.data_of(sent.popleft())
    finally:
        for future in sent:
            future.cancel()


async def put_blob(rpc: Rpc, content: Readable) -> str:
    async def jobs() -> AsyncGenerator[tuple[Json, bool], None]:
        upload, digest = secrets.token_hex(16), hashlib.sha256()
        async for offset, chunk, last in chunks(rpc, content):
            digest.update(chunk)
            job = {"op": "blob.put", **bytes_field("content", chunk)}
            if offset or not last:
                job |= {"upload": upload, "offset": offset}
            if offset and last:
                job |= {"last": True, "sha256": digest.hexdigest()}
            yield job, last

    return str((await _send_chunks(rpc.without_session(), jobs())).blob)


async def write_file(rpc: Rpc, path: str, content: Readable, mode: str | None, append: bool) -> int:
    """A file of several chunks is written under another name, so that a failure leaves the old one."""
    target = path

    async def jobs() -> AsyncGenerator[tuple[Json, bool], None]:
        nonlocal target, mode
        async for offset, chunk, last in chunks(rpc, content):
            if not (offset or last or append):
                target = posixpath.join(posixpath.dirname(path), f".sandq-{secrets.token_hex(8)}")
            if last and target != path and not mode:
                old = await rpc.ask("file.stat", path=path)
                mode = old.mode if old.get("type") == "file" else "644"
            # Only the last chunk has the mode, which may forbid writing.
            early_mode = "600" if mode or target != path else None
            place = {"append": True} if append else {"offset": offset or None}
            job = {"op": "file.write", "path": target, "mode": mode if last else early_mode, **place}
            yield job | bytes_field("content", chunk), last

    try:
        size = int((await _send_chunks(rpc, jobs())).size)
        if target != path:
            await rpc.ask("file.move", path=target, to=path)
    except BaseException:
        if target != path:
            rpc.post({"op": "file.remove", "path": target})
        raise
    return size


async def _pages(rpc: Rpc, op: str, **fields: object) -> AsyncGenerator[bytes, None]:
    offset, eof = 0, False
    while not eof:
        page = await rpc.ask(op, offset=offset, **fields)
        chunk = base64.b64decode(page.content_base64)
        offset, eof = offset + len(chunk), page.eof
        yield chunk


def file_pages(rpc: Rpc, path: str) -> AsyncGenerator[bytes, None]:
    return _pages(rpc, "file.read", path=path)


async def blob_pages(rpc: Rpc, blob: str) -> AsyncGenerator[bytes, None]:
    digest = hashlib.sha256()
    async for chunk in _pages(rpc.without_session(), "blob.get", blob=blob):
        digest.update(chunk)
        yield chunk
    if f"sha256:{digest.hexdigest()}" != blob.lower():
        raise TransferFailed(f"the bytes of {blob} do not match its name")


async def returned_pages(rpc: Rpc, file: File) -> AsyncGenerator[bytes, None]:
    if file.blob:
        async for chunk in blob_pages(rpc, file.blob):
            yield chunk
    elif file.content_base64 is not None:
        yield base64.b64decode(file.content_base64)
    else:
        raise TransferFailed(f"{file.path} was left out of its result ({file.omitted})")


async def receive(rpc: Rpc, pages: AsyncGenerator[bytes, None], into: BinaryIO | None) -> bytes:
    """Returns the bytes, or writes them to `into` and returns none."""
    if into is None:
        return b"".join([chunk async for chunk in pages])
    async for chunk in pages:
        await rpc.mode.offload(functools.partial(into.write, chunk))
    return b""


def _inline_size(name: str, content: Content, limit: int) -> int:
    if isinstance(content, Path):
        if (size := content.stat().st_size) > limit:
            return size
        content = content.read_bytes()
    if len(content) > limit:
        return len(content)
    return len(encode_json({name: content} if isinstance(content, str) else bytes_field(name, content)))


async def fit_record(rpc: Rpc, job: Job) -> Json:
    """Sends the job's largest contents ahead as blobs, until the rest fits a record."""
    made = copy_job(job, rpc.defaults)
    limit = rpc.connection.max_record_bytes
    held = [(holder, name, holder.pop(name)) for holder, name in contents(made)]
    if not held:
        return made
    sizes = [_inline_size(name, content, limit) + 1 for _, name, content in held]
    try:
        total = len(encode_json(made)) + sum(sizes)
    except (TypeError, ValueError):
        total = 0  # the connection rejects it
    store = rpc.within(tenant=made.get("tenant"))
    for size, (holder, name, content) in sorted(zip(sizes, held, strict=True), key=lambda pair: -pair[0]):
        if total <= limit or size <= BLOB_NAME_BYTES:
            holder[name] = content
            continue
        try:
            holder[BLOB_FIELDS[name]] = await put_blob(store, content)
        except JobError as error:
            error.message = f"{name} does not fit in the job, and cannot go as a blob: {error.message}"
            raise
        total -= size - BLOB_NAME_BYTES
    return made
