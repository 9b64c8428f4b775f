"""What a tenant's quota and its cancels promise."""

from collections import defaultdict
from collections.abc import Iterator

from .evidence import Evidence, Job, Run, Violation


def _obeys_cancels(evidence: Evidence, job: Job) -> Iterator[Violation]:
    """A job that a worker took just before the cancel has a lease to start. Lost data may undo a cancel."""
    timeline = evidence.timeline
    for cancel in job.cancels:
        for run in job.runs if cancel.results else []:
            late = timeline.calm(cancel.results[0].read_at, run.started_at)
            if late > evidence.history.lease and not timeline.losses_of(job.record, run.started_at):
                yield Violation(1, "cancel ignored", f"{job} started {late:.0f} s after {cancel} was done")


def _counted_runs(job: Job) -> list[Run]:
    """The runs that gave a result. Any other may have gone on after its slot was taken back."""
    printed = {result.fields.get("stdout") for result in job.results if result.outcome == "ok"}
    return [run for run in job.runs if run.end_line is not None and run.output in printed]


def _keeps_quota(evidence: Evidence, jobs: list[Job], quota: int) -> Iterator[Violation]:
    runs = sorted(((run, job) for job in jobs for run in _counted_runs(job)), key=lambda x: x[0].start_line)
    running: list[Run] = []
    for run, job in runs:
        running = [*(other for other in running if (other.end_line or 0) > run.start_line), run]
        # While Redis loses data, two servers may each count a part of the jobs.
        is_losing = any(run.started_at <= fault.end for fault in evidence.timeline.losses(run.started_at))
        if len(running) > quota and not is_losing:
            yield Violation(
                7, "quota broken", f"{job} ran as one of {len(running)}, and the quota is {quota}"
            )


def check(evidence: Evidence) -> Iterator[Violation]:
    by_tenant = defaultdict(list)
    for job in evidence.jobs:
        yield from _obeys_cancels(evidence, job)
        by_tenant[job.fields.get("tenant")].append(job)
    for tenant, quota in evidence.history.quotas.items():
        yield from _keeps_quota(evidence, by_tenant[tenant], quota)
