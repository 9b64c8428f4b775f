"""Small jobs that many tests send, and what they read from results."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from ..daemons.service import Job, Result, Service

TRUE: Job = {"argv": ["true"]}

# Prints the name of every process in the sandbox, where an image has no `ps`. Its own is "cat".
LIST_PROCESSES = "exec cat /proc/[0-9]*/comm"


def files_of(contents: Mapping[str, str] | None) -> list[dict[str, str]]:
    """A job's `files`, from their text by path."""
    return [{"path": path, "content": content} for path, content in (contents or {}).items()]


def as_lines(jobs: Iterable[Job | str]) -> str:
    return "".join((job if isinstance(job, str) else json.dumps(job)) + "\n" for job in jobs)


def count_in(session: str) -> Job:
    """Prints how many times it has run in the session's sandbox, this time included."""
    return {"session": session, "command": "echo >>count; wc -l <count"}


def deadline_in(seconds: float) -> str:
    return (datetime.now(timezone.utc) + timedelta(seconds=seconds)).isoformat()


def install(language: str, *packages: str, **fields: object) -> dict[str, object]:
    return {"op": "install", "session": "s", "language": language, "packages": list(packages), **fields}


def succeed(service: Service, job: dict[str, Any]) -> Any:
    """Returns the job's standard output."""
    result = service.run(job)
    assert result["status"] == "ok", result
    return result["stdout"]


def code_of(result: Result) -> str:
    """The error's code, or the status of a result that has no error."""
    return str(result.get("error", {}).get("code", result["status"]))


def cpu_ms(result: Result) -> float:
    return float(result["usage"]["cpu_user_ms"] + result["usage"]["cpu_system_ms"])
