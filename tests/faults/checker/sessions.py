"""Guarantees 3 and 4. Each session's jobs are taken in Kafka's order, as its user would read them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from .evidence import Evidence, Job, Result, Run, Violation
from .timeline import Timeline


def _runs_once(job: Job) -> Iterator[Violation]:
    if len(job.runs) > 1:
        yield Violation(4, "double run", f"{job} ran {len(job.runs)} times")
    if job.runs and any(result.outcome == "session_lost" for result in job.results):
        yield Violation(4, "denied run", f"{job} ran, and its result does not say that it may have")


def _keep_order(ran: list[Job]) -> Iterator[Violation]:
    """Only a job that got may_have_run can go on beside later jobs, and only in its old sandbox."""
    last_firm: Job | None = None
    for before, job in pairwise(ran):
        last_firm = before if before.firm_results else last_firm
        run = job.runs[0]
        earlier = before if before.runs[0].sandbox == run.sandbox else last_firm
        if earlier and run.start_line < earlier.runs[0].start_line:
            yield Violation(3, "order", f"{job} started before {earlier}")
        elif earlier and run.start_line < (earlier.runs[0].end_line or 0):
            yield Violation(3, "overlap", f"{job} started while {earlier} ran")


def _keep_state(ran: list[Job]) -> Iterator[Violation]:
    seen: set[str] = set()
    last: Run | None = None
    for job in ran:
        run = job.runs[0]
        if last and last.sandbox == run.sandbox:
            # A program that was stopped may not have come to count itself.
            counts = {last.count + 1} if last.end_line is not None else {last.count, last.count + 1}
            if run.worker != last.worker:
                yield Violation(3, "two owners", f"{job} ran on {run.worker}, in a sandbox of {last.worker}")
        else:
            counts = {1}
            if run.sandbox in seen:
                yield Violation(3, "two owners", f"{job} ran in a sandbox that another had replaced")
        if run.count not in counts:
            yield Violation(4, "wrong state", f"{job} counted {run.count}, not {max(counts)}")
        seen.add(run.sandbox)
        last = run


class _Reader:
    """What the results so far have told of one session, and whether the faults account for the next."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._worker: str | None = None  # This worker has the session, if a result has shown it alive.
        self._sandbox: str | None = None  # The user relies on this sandbox's state.
        self._seen_well_at = 0.0
        self._may_be_gone = False
        self._is_new = True

    def read(self, job: Job) -> Iterator[Violation]:
        if not job.firm_results:
            yield from self._read_doubt(job)
        elif job.firm_results[0].outcome == "ok":
            yield from self._read_success(job, job.firm_results[0])
        elif not self._may_be_gone:
            if not self._was_silenced(self._seen_well_at, job.firm_results[0].read_at):
                yield Violation(6, "needless loss", f"{job} got session_lost, and its worker had no fault")
            self._worker, self._may_be_gone = None, True

    def _was_silenced(self, start: float, end: float) -> bool:
        return bool(self._timeline.silencing(self._worker, start, end))

    def _read_doubt(self, job: Job) -> Iterator[Violation]:
        """Where Redis has lost data, a job may be in doubt while its session lives on."""
        read_at = job.results[0].read_at if job.results else math.inf
        was_silenced = self._was_silenced(max(self._seen_well_at, job.record.sent_at), read_at)
        if job.results and not was_silenced and not self._timeline.casts_doubt_on(job.record, read_at):
            yield Violation(6, "needless loss", f"{job} got may_have_run, and no fault accounts for it")
        if not self._worker or self._was_silenced(self._seen_well_at, read_at):
            self._worker, self._may_be_gone = None, True

    def _read_success(self, job: Job, result: Result) -> Iterator[Violation]:
        if job.fields.get("op") == "session.destroy":
            return
        run = job.runs[0] if job.runs else None
        if result.fields.get("session_created"):
            if self._worker and not self._was_silenced(self._seen_well_at, result.read_at):
                yield Violation(6, "needless loss", f"{job} started afresh, and its worker had no fault")
            if run and not self._is_new and not self._timeline.losses(result.read_at):
                yield Violation(4, "silent loss", f"{job} started afresh, where it should be refused")
            self._sandbox = None
        elif self._may_be_gone:
            self._sandbox = None
        elif run and self._sandbox not in (None, run.sandbox):
            yield Violation(4, "silent loss", f"{job} ran in a new sandbox, and no result said so")
        if run:
            self._sandbox = run.sandbox
        self._worker, self._may_be_gone, self._is_new = result.fields["worker"], False, False
        self._seen_well_at = run.started_at if run else max(self._seen_well_at, job.record.sent_at)


def check(evidence: Evidence) -> Iterator[Violation]:
    sessions = defaultdict(list)
    for job in sorted(evidence.jobs, key=lambda job: (job.record.timestamp, job.record.offset)):
        if "session" in job.fields:
            sessions[job.fields["session"]].append(job)
    for jobs in sessions.values():
        reader = _Reader(evidence.timeline)
        for job in jobs:
            yield from _runs_once(job)
            yield from reader.read(job)
        ran = [job for job in jobs if job.runs]
        yield from _keep_order(ran)
        yield from _keep_state(ran)
