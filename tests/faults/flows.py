"""A load of many flows. A flow is a tenant's stateless jobs with the same needs, or a session."""

from random import Random
from typing import Any

from .workload import SANDBOX, Draft, Workload

LABELS = [f"label-{index}" for index in range(12)]  # Every worker has all of these.
QUOTAS = {"capped": 2, "fickle": 2}
TENANTS = ["t1", "t2", "t3", "t4", "capped"]

Flow = list[dict[str, Any]]


def _needing(label: str) -> dict[str, Any]:
    return {"sandbox": {**SANDBOX, "labels": [label]}}


class FlowWorkload(Workload):
    """Adds backlogs to the usual mix, which it spreads over several tenants."""

    def __init__(self, seed: int, lease: float, partitions: int, window: int) -> None:
        super().__init__(seed, lease, partitions, TENANTS)
        self._window = window
        self._backlogs = 0
        self._chance = Random(f"flows {seed}")

    def backlog(self) -> tuple[list[Draft], list[Draft]]:
        self._backlogs += 1
        flows = [
            *(self._stateless_flow(tenant) for tenant in self._chance.sample(TENANTS, 2)),
            *self._flows_of_many_needs(),
            *(self._session_flow(f"quick-{index}", 0) for index in range(2)),
            self._session_flow("slow", 0.3),
            self._unplaceable_flow(),
        ]
        places = [self._place() for _ in range(2)]
        placed = [(self._chance.choice(places), flow) for flow in flows]
        # The bulk topic is never re-created, so the cancel and its jobs always mean the same offsets.
        batch = {"tenant": "fickle", "batch": f"batch-{self._backlogs}"}
        placed += [(("jobs.bulk", 0), flow) for flow in self._cancelled_and_kept(batch)]
        cancel = {"op": "cancel", "tenant": batch["tenant"], "target_batch": batch["batch"]}
        return self._interleave(placed), [Draft("control", 0, self._encode(cancel))]

    def _stateless_flow(self, tenant: str) -> Flow:
        return [{**self._program(), "tenant": tenant} for _ in range(4 * self._window)]

    def _flows_of_many_needs(self) -> list[Flow]:
        tenant = self._chance.choice(TENANTS)
        return [[{**self._program(0), **_needing(label), "tenant": tenant}] * 3 for label in LABELS]

    def _session_flow(self, name: str, seconds: float) -> Flow:
        session = {"session": f"{name}-{self._backlogs}", "tenant": self._chance.choice(TENANTS)}
        jobs = [*[self._program(seconds)] * (3 * self._window), {"op": "session.destroy"}]
        return [{**job, **session} for job in jobs]

    def _unplaceable_flow(self) -> Flow:
        """The tenant has no other jobs, since past its bound on flows they could wait behind these."""
        tenant = f"careless-{self._backlogs}"
        job = {
            **self._program(0),
            **_needing("nobody's"),
            "tenant": tenant,
            "meta": {"expect": "no_capacity"},
        }
        return [job] * (self._window + 2)

    def _cancelled_and_kept(self, batch: dict[str, str]) -> list[Flow]:
        """At its quota the batch would run for three leases, so a cancel that is not obeyed shows."""
        count = 4 * self._window
        seconds = 3 * self._lease * QUOTAS[batch["tenant"]] / count
        kept = {**self._program(0), "tenant": batch["tenant"]}
        return [[{**self._program(seconds), **batch}] * count, [kept] * self._window]

    def _interleave(self, placed: list[tuple[tuple[str, int], Flow]]) -> list[Draft]:
        """Mixes the flows at random, and keeps the order within each."""
        turns = [index for index, (_, flow) in enumerate(placed) for _ in flow]
        self._chance.shuffle(turns)
        return [Draft(*placed[index][0], self._encode(placed[index][1].pop(0))) for index in turns]
