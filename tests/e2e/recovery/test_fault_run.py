"""A short run of tests/faults. `tests/faults/run` does longer ones."""

import pytest

from faults.checker import judge
from faults.plan import KINDS, make_plan
from faults.scenario import Scenario
from faults.testbed import start_brokers
from faults.trial import RunSettings, run_trial
from harness import TIMEOUT
from harness.paths import BUILD

SHORT = [
    "kill-busy-worker",
    "kill-worker-after-record",
    "kill-worker-after-produce",
    "kill-dispatcher",
    "freeze-worker",
    "kill-redis",
    "flush-redis",
]


def run_cleanly(cleanup, name, scenario, kinds):
    kafka = cleanup.closing(start_brokers(scenario.three_brokers))
    folder = BUILD / name
    folder.mkdir(exist_ok=True)
    settings = RunSettings(jobs=300, faults=len(kinds), kinds=kinds, lease=5, patience=TIMEOUT)

    report = judge(run_trial(kafka, 1, scenario, settings, folder))

    assert not report.violations, f"see {folder}:\n" + "\n".join(map(str, report.violations[:10]))
    assert report.jobs >= 300 and set(report.faults) == set(kinds)
    return report


@pytest.mark.long
def test_a_short_run_keeps_every_guarantee(cleanup):
    report = run_cleanly(cleanup, "short-fault-run", Scenario(), SHORT)
    assert report.takeovers and report.counts["session_lost"], report.counts


@pytest.mark.slow
def test_a_run_with_three_brokers_sentinel_and_many_flows_keeps_every_guarantee(cleanup):
    kinds = ["kill-job-leader", "kill-master-of-lagging-replica", "kill-dispatcher"]
    report = run_cleanly(cleanup, "full-fault-run", Scenario(True, True, True), kinds)
    assert report.counts["cancelled"] and report.counts["no_capacity"], report.counts


def test_a_seed_gives_the_same_plan_again_and_fifty_have_every_scenario_and_fault():
    assert make_plan(7, 10, Scenario()) == make_plan(7, 10, Scenario()) != make_plan(8, 10, Scenario())
    assert len({Scenario.of(seed) for seed in range(1, 51)}) == 8
    plans = [make_plan(seed, 10, Scenario.of(seed)) for seed in range(1, 51)]
    assert {planned.kind for plan in plans for episode in plan for planned in episode.faults} == set(KINDS)
