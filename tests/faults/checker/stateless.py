"""Guarantee 5: a stateless job runs again, soon, and only because it lost its worker."""

import math
from collections.abc import Iterator

from .evidence import Evidence, Job, Result, Violation

TAKEOVER_LEASES = 2


def _stateless_jobs(evidence: Evidence) -> list[Job]:
    return [job for job in evidence.jobs if job.fields and "session" not in job.fields]


def _max_attempts(job: Job) -> int:
    return int(job.fields.get("max_attempts", 3))


def _counts_attempts(evidence: Evidence, job: Job, result: Result) -> Iterator[Violation]:
    timeline, attempt = evidence.timeline, result.fields.get("attempt") or 0
    gave_up = result.outcome == "worker_lost"
    if attempt > _max_attempts(job) or (gave_up and attempt < _max_attempts(job)):
        yield Violation(5, "attempts", f"{job} got {result.outcome} at attempt {attempt}")
    # A worker that stops in order can still fail to hand its last outcomes over, through another fault.
    accidents = sum(
        len(fault.silences)
        for fault in timeline.silencing(None, job.record.sent_at, result.read_at)
        if not (fault.orderly and timeline.is_alone(fault, fault.start, fault.end))
    )
    if attempt - 1 + gave_up > accidents:
        yield Violation(5, "attempts", f"{job} got {result.outcome} at attempt {attempt}, for no fault")


def _runs_once_an_attempt(evidence: Evidence, job: Job) -> Iterator[Violation]:
    losses = len(evidence.timeline.losses_of(job.record, math.inf))
    attempts = max((result.fields.get("attempt") or 0 for result in job.results), default=_max_attempts(job))
    if len(job.runs) > attempts + losses * _max_attempts(job):
        yield Violation(5, "double run", f"{job} ran {len(job.runs)} times in {attempts} attempts")


def takeovers(evidence: Evidence) -> Iterator[tuple[Job, float]]:
    """The seconds from each kill that no other fault was near to the next start of a job that it ended."""
    lease, timeline = evidence.history.lease, evidence.timeline
    for fault in timeline.faults:
        killed_at = fault.killed_at
        if killed_at and timeline.is_alone(fault, killed_at - lease, killed_at + TAKEOVER_LEASES * lease):
            for job in _stateless_jobs(evidence):
                for run, again in zip(job.runs, job.runs[1:], strict=False):
                    was_running = killed_at - lease < run.started_at < killed_at < again.started_at
                    if was_running and run.worker in fault.silences:
                        yield job, again.started_at - killed_at


def check(evidence: Evidence) -> Iterator[Violation]:
    for job in _stateless_jobs(evidence):
        yield from _runs_once_an_attempt(evidence, job)
        for result in job.results:
            yield from _counts_attempts(evidence, job, result)
    for job, seconds in takeovers(evidence):
        if seconds > TAKEOVER_LEASES * evidence.history.lease:
            yield Violation(
                5, "slow takeover", f"{job} ran again {seconds:.1f} s after its worker was killed"
            )
