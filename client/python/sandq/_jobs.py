"""Turns jobs as callers write them into the protocol's JSON."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypedDict, get_args

from ._transport import Json, Queue
from .errors import ConfigError

Job = Mapping[str, Any]
Content = str | bytes | Path
Files = Mapping[str, Content] | Sequence[Mapping[str, Any]]
Command = str | Sequence[str]

CONTROL_OPS = (
    *("cancel", "cluster.status", "session.renew", "session.kill", "session.list"),
    *("process.write", "process.read", "process.resize", "process.signal", "process.list"),
)

# The fields of a job, a file and a case that hold content, and the field for each one's blob.
BLOB_FIELDS = {"stdin": "stdin_blob", "content": "blob", "expected_stdout": "expected_blob"}
HOLDER_LISTS = ("files", "attachments", "cases")

MAX_LABEL_BYTES = 256


class Limits(TypedDict, total=False):
    timeout_ms: int
    cpu_ms: int
    memory_mib: int
    cpus: float
    pids: int
    disk_mib: int
    output_bytes: int
    compile_timeout_ms: int
    compile_memory_mib: int


class JobOptions(TypedDict, total=False):
    id: str | int
    session: str
    create: bool
    tenant: str
    batch: str
    meta: Any
    reply_to: str
    deadline: str | datetime
    max_attempts: int
    limits: Limits
    sandbox: Mapping[str, Any]


class ExecOptions(JobOptions, total=False):
    stdin: Content
    stdin_blob: str
    stdin_process: str
    live_output: bool | Literal["all"]
    env: Mapping[str, str]
    cwd: str
    files: Files
    collect: Sequence[str]


class RunOptions(ExecOptions, total=False):
    args: Sequence[str]
    packages: Sequence[str]
    context: str
    cases: Sequence[Mapping[str, Any]]
    compare: Literal["trim", "exact", "tokens"] | Mapping[str, Any]
    stop_on_failure: bool


class SessionOptions(TypedDict, total=False):
    reuse_key: str
    language: str
    limits: Limits
    sandbox: Mapping[str, Any]
    files: Files
    ttl_ms: int | Literal["never"]


def command_fields(command: Command) -> Json:
    return {"command": command} if isinstance(command, str) else {"argv": list(command)}


def check_label(name: str, label: object) -> None:
    """Checks a tenant or a batch label that many jobs will get. None is allowed."""
    if label is not None and not (
        isinstance(label, str) and 0 < len(label.encode(errors="replace")) <= MAX_LABEL_BYTES
    ):
        raise ConfigError(f"{name}: must be a text of 1 to {MAX_LABEL_BYTES} bytes")


def queue_for(job: Json, otherwise: Queue) -> Queue:
    if otherwise not in get_args(Queue):
        raise ConfigError(f"queue: {otherwise!r} is neither 'interactive' nor 'bulk'")
    return "control" if isinstance(job, dict) and job.get("op") in CONTROL_OPS else otherwise


def copy_job(job: Job, defaults: Job) -> Json:
    """A copy whose contents may be changed, with `files` as a list. A non-mapping is rejected later."""
    if not isinstance(job, Mapping):
        return job
    made = {name: value for fields in (defaults, job) for name, value in fields.items() if value is not None}
    if isinstance(made.get("files"), Mapping):
        made["files"] = [{"path": path, "content": content} for path, content in made["files"].items()]
    for name in HOLDER_LISTS:
        if isinstance(made.get(name), list | tuple):
            made[name] = [dict(item) if isinstance(item, Mapping) else item for item in made[name]]
    return made


def contents(job: Json) -> list[tuple[Json, str]]:
    """Each object of the job that holds content, with the name of that field."""
    if not isinstance(job, dict):
        return []
    lists = [job[name] for name in HOLDER_LISTS if isinstance(job.get(name), list)]
    holders = [job, *(item for items in lists for item in items if isinstance(item, dict))]
    return [
        (holder, name) for holder in holders for name in BLOB_FIELDS if isinstance(holder.get(name), Content)
    ]


def inline_contents(job: Json) -> Json:
    """Turns bytes and local files into text, or into base64 where they are not UTF-8."""
    for holder, name in contents(job):
        content = holder[name]
        if not isinstance(content, str):
            raw = content.read_bytes() if isinstance(content, Path) else content
            del holder[name]
            holder.update(bytes_field(name, raw))
    return job


def bytes_field(name: str, raw: bytes) -> Json:
    if name != "content":
        try:
            return {name: raw.decode()}
        except UnicodeDecodeError:
            pass
    return {f"{name.removesuffix('_stdout')}_base64": base64.b64encode(raw).decode()}


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone().isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def encode_json(value: object) -> bytes:
    """A lone surrogate becomes its escape, which the protocol reads as U+FFFD."""
    return _encoder.encode(value).encode(errors="backslashreplace")


def encode_job(job: object) -> bytes:
    if not isinstance(job, dict):
        raise TypeError(f"it is a {type(job).__name__}, not a mapping")
    return encode_json(job)
