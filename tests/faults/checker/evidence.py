"""A history, sorted by job: its record, its distinct results, and the runs of its program."""

import contextlib
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..history import History, JobRecord, ResultRecord
from .timeline import Timeline


class Violation(NamedTuple):
    guarantee: int
    rule: str
    detail: str

    def __str__(self) -> str:
        return f"guarantee {self.guarantee}, {self.rule}: {self.detail}"


@dataclass
class Result:
    raw: str
    fields: dict[str, Any]
    read_at: float

    @property
    def outcome(self) -> str:
        """The status or the error's code, or "may_have_run" for a session_lost that says so."""
        error = self.fields.get("error", {})
        if error.get("code") == "session_lost" and error.get("details", {}).get("may_have_run"):
            return "may_have_run"
        return str(error.get("code", self.fields.get("status")))


@dataclass
class Run:
    token: str
    sandbox: str
    count: int
    worker: str
    init: str  # the name of its first process
    started_at: float
    start_line: int  # all programs append to one file, so lines order them exactly
    end_line: int | None = None
    ended_at: float | None = None

    @property
    def output(self) -> str:
        return f"{self.token} {self.count}\n"


@dataclass
class Job:
    record: JobRecord
    fields: dict[str, Any]  # empty for a record that is no job
    results: list[Result] = field(default_factory=list)  # the distinct ones, as they came
    deliveries: int = 0
    copies: set[str] = field(default_factory=set)  # its results in the inbox
    runs: list[Run] = field(default_factory=list)
    cancels: list["Job"] = field(default_factory=list)  # those that name its batch, and were sent after it

    def __str__(self) -> str:
        record = self.record
        names = " of ".join(self.fields[name] for name in ("id", "session") if name in self.fields)
        return (
            f"{names or 'the record'} ({record.topic.partition('.')[2]}:{record.partition}@{record.offset})"
        )

    @property
    def expected(self) -> str | None:
        expected: str | None = self.fields.get("meta", {}).get("expect")
        return expected

    @property
    def firm_results(self) -> list[Result]:
        """The results other than may_have_run, which leaves the outcome open."""
        return [result for result in self.results if result.outcome != "may_have_run"]


def _parse_job(value: str | None) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        fields = json.loads(value or "")
        if isinstance(fields, dict) and "meta" in fields:
            return fields
    return {}


def _parse_result(value: str) -> Any:
    return json.loads(value.encode("latin-1").decode())


class Evidence:
    def __init__(self, history: History) -> None:
        self.history = history
        self.timeline = Timeline(history.faults, history.lease)
        self.jobs = [Job(record, _parse_job(record.value)) for record in history.jobs]
        self.strays: list[Violation] = []
        self._by_id = {job.fields["id"]: job for job in self.jobs if job.fields}
        self._by_source = {
            (job.record.topic, job.record.partition, job.record.offset, job.record.timestamp): job
            for job in self.jobs
        }
        for job in self.jobs:
            if job.fields.get("op") == "cancel":
                self._add_cancel(job)
        for record in history.results:
            self._add_result(record)
        for copy in history.copies:
            if answered := self._job_answered_by(copy):
                answered.copies.add(copy)
        for number, line in enumerate(history.effects):
            self._add_effect(number, line)

    def _add_cancel(self, cancel: Job) -> None:
        target = cancel.fields.get("tenant"), cancel.fields["target_batch"]
        for job in self.jobs:
            is_earlier = job.record.timestamp <= cancel.record.timestamp
            if is_earlier and (job.fields.get("tenant"), job.fields.get("batch")) == target:
                job.cancels.append(cancel)

    def _job_answered_by(self, result: str) -> Job | None:
        try:
            source = _parse_result(result)["source"]
            return self._by_source[
                source["topic"], source["partition"], source["offset"], source["timestamp"]
            ]
        except (ValueError, LookupError):
            self.strays.append(Violation(1, "stray result", f"no record has {result:.300}"))
            return None

    def _add_result(self, record: ResultRecord) -> None:
        if not (job := self._job_answered_by(record.value)):
            return
        job.deliveries += 1
        if all(result.raw != record.value for result in job.results):
            job.results.append(Result(record.value, _parse_result(record.value), record.read_at))

    def _add_effect(self, number: int, line: str) -> None:
        event, job_id, token, sandbox, count, worker, init, uptime = line.split()
        job, time = self._by_id.get(job_id), self.history.booted_at + float(uptime)
        if not job:
            self.strays.append(Violation(1, "stray run", f"no record has {line}"))
        elif event == "start":
            job.runs.append(Run(token, sandbox, int(count), worker, init, time, number))
        else:
            run = next(run for run in job.runs if run.token == token)
            run.end_line, run.ended_at = number, time
