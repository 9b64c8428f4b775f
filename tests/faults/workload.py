"""The seeded mix of records. Each job's `meta` says what should become of it where no fault is in the way."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

_LINES = Path(__file__).with_name("program.sh").read_text().splitlines()
PROGRAM = "\n".join(line for line in _LINES if not line.startswith("#"))
SANDBOX = {"volumes": [{"name": "ledger", "path": "/ledger"}]}
NO_JOBS = [None, b"", b"\xff\xfe{", b'{"command": "tr', b"[]", b'{"comand": "true"}', b'{"v": 99}']
OPEN_SESSIONS = 8
MARK = "job"


class Draft(NamedTuple):
    topic: str
    partition: int
    value: bytes | None


@dataclass
class _Session:
    """A session's jobs all go to one partition, since order holds only within one."""

    name: str
    topic: str
    partition: int
    tenant: str
    jobs_left: int


class Workload:
    def __init__(
        self, seed: int, lease: float, partitions: int, tenants: Sequence[str] = ("default",)
    ) -> None:
        self._tenants = tenants
        self.partitions = {"jobs": partitions, "jobs.bulk": partitions}
        self._random = Random(f"workload {seed}")
        self._lease = lease
        self._count = 0
        self._sessions: list[_Session] = []

    def next(self) -> Draft:
        draw, tenant = self._random.random(), self._random.choice(self._tenants)
        if draw < 0.4:
            return self._in_session(tenant)
        if draw < 0.44:
            return Draft(*self._place(), self._random.choice(NO_JOBS))
        return Draft(*self._place(), self._encode({**self._stateless(), "tenant": tenant}))

    def backlog(self) -> tuple[list[Draft], list[Draft]]:
        """What to send before each episode of faults, and what to send once Kafka has all of that."""
        return [], []

    def probes(self) -> list[Draft]:
        """A short job for each partition, of a tenant that has no backlog."""
        return [
            Draft(topic, index, self._encode({**self._program(0), "tenant": "probe"}))
            for topic, count in self.partitions.items()
            for index in range(count)
        ]

    def long_job(self) -> Draft:
        """A job that lasts half a lease, so that the next fault finds it running."""
        return Draft(*self._place(), self._encode(self._program(self._lease / 2)))

    def _place(self) -> tuple[str, int]:
        topic = self._random.choice(list(self.partitions))
        return topic, int(self._random.random() * self.partitions[topic])

    def _encode(self, job: dict[str, Any]) -> bytes:
        """Gives the job its id, and a mark by which `admitted` finds it anywhere in Redis."""
        self._count += 1
        name = f"j{self._count}"
        meta = {"expect": "ok", "mark": f"<{MARK}-{self._count}>", **job.get("meta", {})}
        told = {"env": {**job["env"], "id": name}} if "env" in job else {}
        return json.dumps({"id": name, **job, **told, "meta": meta}).encode()

    def _program(self, seconds: float | None = None) -> dict[str, Any]:
        if seconds is None:
            seconds = self._random.choices([0, 0.1, 1, 1.5 * self._lease], [86, 10, 3, 1])[0]
        env = {"seconds": f"{seconds:g}"}
        return {"command": PROGRAM, "env": env, "sandbox": SANDBOX, "limits": {"timeout_ms": 600_000}}

    def _stateless(self) -> dict[str, Any]:
        draw = self._random.random()
        if draw < 0.01:
            return {**self._program(30), "limits": {"timeout_ms": 300}, "meta": {"expect": "timeout"}}
        if draw < 0.02:
            return {**self._program(), "limits": {"pids": 1 << 20}, "meta": {"expect": "limit_exceeded"}}
        if draw < 0.03:
            return {**self._program(), "deadline": "2001-01-01T00:00:00Z", "meta": {"expect": "expired"}}
        return {**self._program(), "max_attempts": self._random.choice([1, 2, 3, 3, 3])}

    def _in_session(self, tenant: str) -> Draft:
        is_new = len(self._sessions) < OPEN_SESSIONS
        if is_new:
            length = self._random.randint(5, 60)
            self._sessions.append(_Session(f"s{self._count + 1}", *self._place(), tenant, length))
        session = self._sessions[-1] if is_new else self._random.choice(self._sessions)
        session.jobs_left -= 1
        if session.jobs_left == 0:
            self._sessions.remove(session)
            job: dict[str, Any] = {"op": "session.destroy"}
        elif self._random.random() < (0.5 if is_new else 0.15):
            job = {"op": "session.create", "sandbox": SANDBOX}  # which starts a lost one afresh
        else:
            job = self._program()
        job |= {"session": session.name, "tenant": session.tenant}
        return Draft(session.topic, session.partition, self._encode(job))
