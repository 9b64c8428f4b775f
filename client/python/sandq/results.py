"""The protocol's JSON objects, with their fields as attributes."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar


class Record:
    """Every field is an attribute, also one that this release does not know. `record[name]` is its JSON."""

    # What a field's objects become, where that is not Data. With `dict` they stay as they are.
    _kinds: ClassVar[Mapping[str, type]] = {}

    def __init__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            vars(self)[name] = _wrap(value, self._kinds.get(name, Data))
        self._fields = fields

    def to_dict(self) -> dict[str, Any]:
        return self._fields

    def get(self, name: str, default: Any = None) -> Any:
        return self._fields.get(name, default)

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def __eq__(self, other: object) -> bool:
        return self._fields == (other._fields if isinstance(other, Record) else other)

    def __hash__(self) -> int:
        return hash(frozenset(self._fields))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields.items())
        return f"{type(self).__name__}({fields})"


def _wrap(value: Any, kind: type) -> Any:
    if isinstance(value, list):
        return [_wrap(item, kind) for item in value]
    return kind(value) if isinstance(value, dict) else value


class Data(Record):
    """An object whose fields depend on the operation."""

    _kinds = {"env": dict, "headers": dict}

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no field '{name}'")


class Usage(Record):
    wall_ms: float | None = None
    cpu_user_ms: float | None = None
    cpu_system_ms: float | None = None
    memory_peak_bytes: int | None = None
    read_bytes: int | None = None
    write_bytes: int | None = None


class Timing(Record):
    queue_ms: float | None = None
    setup_ms: float | None = None
    finished_at: str | None = None


class Source(Record):
    topic: str
    partition: int
    offset: int
    timestamp: int | None = None


class Problem(Record):
    _kinds = {"details": dict}
    code: str
    message: str
    retryable: bool = False
    field: str | None = None
    details: dict[str, Any] | None = None


class Thrown(Record):
    """What a context's cell did not catch."""

    type: str
    message: str
    traceback: str


class File(Record):
    """A collected or exported file. `download()` of a client or a session gives its bytes."""

    path: str
    size: int
    sha256: str | None = None
    content_base64: str | None = None
    blob: str | None = None
    media_type: str | None = None
    omitted: str | None = None
    id: str | None = None
    name: str | None = None


class Export(Record):
    _kinds = {"items": File}
    items: Sequence[File] = ()
    duplicates: Sequence[str] = ()
    warning: str | None = None


class Outcome(Record):
    """How one program ended: a job's, a compiler's or a case's."""

    _kinds: ClassVar[Mapping[str, type]] = {"usage": Usage}
    status: str
    exit_code: int | None = None
    signal: int | None = None
    limit_hit: str | None = None
    limits_reached: Sequence[str] = ()
    usage: Usage = Usage({})
    stdout: str = ""
    stdout_base64: str | None = None
    stdout_truncated: bool = False
    stdout_bytes: int | None = None
    stdout_tail: str | None = None
    stderr: str = ""
    stderr_base64: str | None = None
    stderr_truncated: bool = False
    stderr_bytes: int | None = None
    stderr_tail: str | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def raw_stdout(self) -> bytes:
        return exact_bytes(self.stdout, self.stdout_base64)

    @property
    def raw_stderr(self) -> bytes:
        return exact_bytes(self.stderr, self.stderr_base64)


def exact_bytes(text: str, encoded: str | None) -> bytes:
    return text.encode() if encoded is None else base64.b64decode(encoded)


class Case(Outcome):
    name: str | None = None
    checker_output: str | None = None


class Compile(Outcome):
    cached: bool = False


class Result(Outcome):
    _kinds = {
        "usage": Usage,
        "timing": Timing,
        "source": Source,
        "error": Problem,
        "compile": Compile,
        "cases": Case,
        "files": File,
        "exception": Thrown,
        "meta": dict,
    }
    v: int = 1
    id: str | int | None = None
    op: str | None = None
    error: Problem | None = None
    compile: Compile | None = None
    cases: Sequence[Case] = ()
    cases_truncated: bool = False
    files: Sequence[File] = ()
    files_truncated: bool = False
    value: str | None = None
    value_truncated: bool = False
    exception: Thrown | None = None
    context_reset: bool = False
    vnc_url: str | None = None
    events: int = 0
    data: Data = Data({})
    session_created: bool = False
    unenforced: Sequence[str] = ()
    timing: Timing = Timing({})
    worker: str | None = None
    attempt: int = 0
    source: Source
    session: str | None = None
    tenant: str | None = None
    batch: str | None = None
    meta: Any = None
    reply_error: str | None = None
