"""A short run of tests/faults. `tests/faults/run` does longer ones."""

import pytest

from faults.checker import judge
from faults.plan import KINDS, make_plan
from faults.testbed import DAEMONS
from faults.trial import RunSettings, run_trial
from harness import TIMEOUT
from harness.paths import BUILD
from harness.servers.kafka_and_redis import KafkaServer

SHORT = [
    "kill-busy-worker",
    "kill-worker-after-record",
    "kill-worker-after-produce",
    "kill-dispatcher",
    "freeze-worker",
    "kill-redis",
    "flush-redis",
]


@pytest.mark.long
def test_a_short_run_keeps_every_guarantee(cleanup):
    kafka = cleanup.closing(KafkaServer(relays=len(DAEMONS)))
    folder = BUILD / "short-fault-run"
    folder.mkdir(exist_ok=True)
    settings = RunSettings(jobs=300, faults=len(SHORT), kinds=SHORT, lease=5, patience=TIMEOUT)

    report = judge(run_trial(kafka, 1, settings, folder))

    assert not report.violations, f"see {folder}:\n" + "\n".join(map(str, report.violations[:10]))
    assert report.jobs >= 300 and set(report.faults) == set(SHORT)
    assert report.takeovers and report.counts["session_lost"], report.counts


def test_a_seed_gives_the_same_plan_again_and_fifty_have_every_fault():
    assert make_plan(7, 10) == make_plan(7, 10) != make_plan(8, 10)
    plans = [make_plan(seed, 10) for seed in range(1, 51)]
    assert {planned.kind for plan in plans for episode in plan for planned in episode.faults} == set(KINDS)
