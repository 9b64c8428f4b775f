"""Placement against a model, with seeded sets of workers and seeded sequences of sessions and jobs."""

import random
from dataclasses import dataclass, field
from fractions import Fraction

import pytest

from harness import wait_until

LABELS = ["a", "b", "zone=c d"]


@dataclass
class Worker:
    labels: list
    slots: int
    room: int
    sessions: set = field(default_factory=set)

    def serves(self, labels):
        return set(labels) <= set(self.labels)

    @property
    def load(self):
        return Fraction(len(self.sessions), self.slots)


def some_labels(chance, most):
    return chance.sample(LABELS, chance.randint(0, most))


def judge(result, able):
    """Checks a result. Returns the worker that ran the job, or None if no worker could take it."""
    if not able:
        assert result.get("error", {}).get("code") == "no_capacity", result
        return None
    assert result["status"] == "ok" and result["worker"] in able, (result, able)
    return able[result["worker"]]


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 9))]
)
@pytest.mark.long
def test_each_job_goes_to_an_able_worker_and_each_session_to_the_least_loaded(make_cluster, seed):
    chance = random.Random(seed)
    cluster = make_cluster(workers=0, placement_wait_ms=0)
    fleet = {}
    for _ in range(4):
        worker = Worker(some_labels(chance, 3), chance.randint(1, 4), chance.randint(0, 5))
        fleet[cluster.add_worker(label=worker.labels, slots=worker.slots, max_sessions=worker.room).name] = (
            worker
        )

    for step in range(40):
        # A worker says that a slot is free again with its next claim, which comes before this.
        wait_until(lambda: not any(":held:" in key for key in cluster.keys()), "the last job to be done")
        labels = some_labels(chance, 2)
        able = {name: worker for name, worker in fleet.items() if worker.serves(labels)}
        living = sorted((session, name) for name, worker in fleet.items() for session in worker.sessions)
        move = chance.choice(["create", "create", "run", "use", "destroy"] if living else ["create", "run"])
        if move == "run":
            judge(cluster.run({"command": "true", "sandbox": {"labels": labels}}), able)
        elif move == "create":
            able = {name: worker for name, worker in able.items() if len(worker.sessions) < worker.room}
            job = {"op": "session.create", "session": f"s{step}", "sandbox": {"labels": labels}}
            if chosen := judge(cluster.run(job), able):
                assert chosen.load == min(worker.load for worker in able.values()), (step, fleet)
                chosen.sessions.add(job["session"])
        else:
            session, owner = chance.choice(living)
            op = {"command": "true"} if move == "use" else {"op": "session.destroy"}
            judge(cluster.run({"session": session, **op}), {owner: fleet[owner]})
            if move == "destroy":
                fleet[owner].sessions.remove(session)
