"""Small jobs that many tests use."""

from datetime import datetime, timedelta, timezone

from .service import Job

TRUE: Job = {"argv": ["true"]}


def count_in(session: str) -> Job:
    """Prints how many times it has run in the session's sandbox, this time included."""
    return {"session": session, "command": "echo >>count; wc -l <count"}


def deadline_in(seconds: float) -> str:
    return (datetime.now(timezone.utc) + timedelta(seconds=seconds)).isoformat()
