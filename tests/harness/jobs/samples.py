"""Small jobs that many tests use."""

from datetime import datetime, timedelta, timezone
from typing import Any

from ..daemons.service import Job, Service

TRUE: Job = {"argv": ["true"]}

# Prints the name of every process in the sandbox, where an image has no `ps`. Its own is "cat".
LIST_PROCESSES = "exec cat /proc/[0-9]*/comm"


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
