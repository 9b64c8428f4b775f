"""What holds for every record: guarantees 1, 2, 6 and 7."""

import math
from collections.abc import Iterator

from .evidence import Evidence, Job, Result, Violation

REFUSALS = {"invalid_json", "invalid_job", "unsupported_version"}
NEVER_RUN = {"limit_exceeded", "expired", "no_capacity"}


def _is_answered(evidence: Evidence, job: Job) -> Iterator[Violation]:
    if not job.results:
        if not job.record.deleted:
            yield Violation(1, "lost", f"{job} has no result")
        return
    waited = evidence.timeline.calm(job.record.sent_at, job.results[0].read_at)
    if waited > evidence.history.patience:
        yield Violation(1, "stall", f"{job} waited {waited:.0f} s with no fault going on")


def _has_one_outcome(evidence: Evidence, job: Job) -> Iterator[Violation]:
    if len(job.results) < 2:
        return
    outcomes = ", ".join(result.outcome for result in job.results)
    losses = evidence.timeline.losses_of(job.record, job.results[-1].read_at)
    if len(job.results) > 1 + len(losses):
        yield Violation(2, "two outcomes", f"{job} has {outcomes}, and Redis lost it {len(losses)} times")
    elif "session" in job.fields and len(job.firm_results) > 1:
        yield Violation(6, "two outcomes", f"{job} has {outcomes}, where only may_have_run can follow a loss")


def _is_copied(evidence: Evidence, job: Job) -> Iterator[Violation]:
    """A loss of data can come between a result and its copy, and the job's next result is then copied."""
    expected = {result.raw for result in job.results if job.record.names_inbox}
    if job.record.names_inbox and evidence.timeline.losses_of(job.record, math.inf):
        is_right = bool(job.copies & expected) or job.record.deleted
    else:
        is_right = job.copies == expected
    if not is_right:
        yield Violation(2, "wrong copy", f"{job} has {len(job.copies)} copies, which differ from its results")


def _allowed_outcomes(job: Job) -> set[str]:
    if not job.expected:
        return REFUSALS
    if "session" in job.fields:
        return {job.expected, "session_lost", "may_have_run"}
    if job.expected in ("expired", "no_capacity") or job.fields.get("op") == "cancel":
        return {job.expected}  # No worker ever has such a job.
    return {job.expected, "worker_lost", *(["cancelled"] if job.cancels else [])}


def _tells_the_truth(job: Job, result: Result) -> Iterator[Violation]:
    fields = result.fields
    if result.outcome not in _allowed_outcomes(job) or (job.fields and fields["id"] != job.fields["id"]):
        yield Violation(1, "wrong result", f"{job} got {result.raw:.500}")
    elif result.outcome == "ok" and "command" in job.fields:
        told = [(run.output, run.worker) for run in job.runs if run.end_line is not None]
        if (fields["stdout"], fields["worker"]) not in told:
            yield Violation(1, "wrong result", f"{job} got {fields['stdout']!r}, which no run of it printed")
    if fields.get("unenforced"):
        yield Violation(7, "limit broken", f"{job} ran without {fields['unenforced']}")


def _was_confined(job: Job) -> Iterator[Violation]:
    for run in job.runs:
        if run.init != "sandq-agent" or ("session" not in job.fields and run.count != 1):
            yield Violation(7, "no sandbox", f"{job} ran outside a sandbox of its own")
        if job.expected in NEVER_RUN or (job.expected == "timeout" and run.end_line is not None):
            yield Violation(7, "limit broken", f"{job} ran on, where it should get {job.expected}")


def check(evidence: Evidence) -> Iterator[Violation]:
    for job in evidence.jobs:
        yield from _is_answered(evidence, job)
        yield from _has_one_outcome(evidence, job)
        yield from _was_confined(job)
        if not evidence.history.mishaps:  # A run that was broken off has not read the inbox.
            yield from _is_copied(evidence, job)
        for result in job.results:
            yield from _tells_the_truth(job, result)
