"""Which faults can explain a delay, a lost lease or a repeated job."""

from ..history import Fault, JobRecord

# How long Kafka may wait for a dispatcher that has gone, before it gives its partitions to another.
REGROUP_SECONDS = 6


class Timeline:
    def __init__(self, faults: list[Fault], lease: float) -> None:
        self.faults = sorted(faults, key=lambda fault: fault.start)
        self._lease = lease

    def calm(self, start: float, end: float) -> float:
        """The seconds between the two in which no fault was going on."""
        total = 0.0
        for fault in self.faults:
            total += max(min(fault.start, end) - start, 0)
            start = max(start, fault.end)
        return total + max(end - start, 0)

    def is_alone(self, fault: Fault, start: float, end: float) -> bool:
        return all(other is fault or other.end < start or other.start > end for other in self.faults)

    def silencing(self, worker: str | None, start: float, end: float) -> list[Fault]:
        """The faults that could have cost that worker, or any, its lease between the two."""
        return [
            fault
            for fault in self.faults
            if (worker in fault.silences if worker else fault.silences)
            and fault.start <= end
            and start <= fault.end + self._lease
        ]

    def losses(self, end: float) -> list[Fault]:
        """The times that Redis has lost data before then."""
        return [fault for fault in self.faults if fault.lost_data_above is not None and fault.start <= end]

    def losses_of(self, job: JobRecord, end: float) -> list[Fault]:
        """The faults in which Redis can have lost this job: it had been sent, and no commit had passed it."""
        return [fault for fault in self._uncommitted_in(job, end) if job.sent_at <= fault.end]

    def casts_doubt_on(self, job: JobRecord, end: float) -> bool:
        """As `losses_of`, but a new dispatcher cannot tell a job that came just after the loss."""

        def is_near(fault: Fault) -> bool:
            is_alone = self.is_alone(fault, fault.start - REGROUP_SECONDS, job.sent_at)
            return self.calm(fault.end, job.sent_at) <= self._lease + (0 if is_alone else REGROUP_SECONDS)

        return any(map(is_near, self._uncommitted_in(job, end)))

    def _uncommitted_in(self, job: JobRecord, end: float) -> list[Fault]:
        def is_open(fault: Fault) -> bool:
            commit = (fault.lost_data_above or {}).get(f"{job.topic}:{job.partition}", 0)
            # A commit from before the record was sent may be that of an earlier topic with this name.
            return job.offset >= commit or job.sent_at > fault.start or job.deleted

        return list(filter(is_open, self.losses(end)))
