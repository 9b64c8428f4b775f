"""Judges a history by the guarantees. It knows the protocol, and nothing of how sandq keeps it."""

from collections import Counter
from dataclasses import dataclass

from ..history import History
from . import results, sessions, stateless, tenants
from .evidence import Evidence, Job, Violation


@dataclass
class Report:
    seed: int
    violations: list[Violation]
    jobs: int
    faults: Counter[str]
    counts: Counter[str]  # The jobs' outcomes show whether the faults had any effect.
    takeovers: list[float]  # in leases


def _tally(jobs: list[Job]) -> Counter[str]:
    counts = Counter[str]()
    for job in jobs:
        counts[job.results[0].outcome if job.results else "none, as the record was deleted"] += 1
        counts["(a result repeated byte for byte)"] += job.deliveries > len(job.results)
        counts["(a second result after Redis lost data)"] += len(job.results) > 1
        counts["(a stateless job ran again)"] += len(job.runs) > 1
    return counts


def judge(history: History) -> Report:
    evidence = Evidence(history)
    violations = [
        *(Violation(1, "mishap", mishap) for mishap in history.mishaps),
        *evidence.strays,
        *results.check(evidence),
        *sessions.check(evidence),
        *stateless.check(evidence),
        *tenants.check(evidence),
    ]
    takeovers = [seconds / history.lease for _, seconds in stateless.takeovers(evidence)]
    faults = Counter(fault.kind for fault in history.faults)
    return Report(history.seed, violations, len(history.jobs), faults, _tally(evidence.jobs), takeovers)
