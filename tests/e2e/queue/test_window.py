"""A backlog stays in Kafka, and only finished work is committed."""

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import admitted, committed, group, marked, wait_admitted, wait_committed
from harness.jobs.samples import TRUE


def assert_all_ok(cluster, sources):
    assert [result["status"] for result in cluster.values(sources)] == ["ok"] * len(sources)


def let_the_dispatcher_read_on(cluster):
    """A dispatcher that has answered a later record has had the chance to admit more than it should."""
    assert cluster.result(cluster.send(b"no job", "control")).value["status"] == "rejected"


@pytest.mark.long
def test_the_window_bounds_the_jobs_in_redis(make_cluster):
    cluster = make_cluster(workers=0, partitions=1, window_jobs=5)
    sources = cluster.submit_all(marked("backlog", 60, TRUE))

    wait_admitted(cluster, "backlog", 5)
    let_the_dispatcher_read_on(cluster)
    assert admitted(cluster, "backlog") == set(range(5))

    cluster.add_worker()
    assert_all_ok(cluster, sources)
    wait_until(lambda: not admitted(cluster, "backlog"), "Redis to forget the finished jobs")


def test_the_window_bounds_the_bytes_in_redis(make_cluster):
    cluster = make_cluster(workers=0, partitions=1, window_bytes=35_000)
    sources = cluster.submit_all(marked("backlog", 20, {**TRUE, "stdin": "x" * 10_000}))

    wait_admitted(cluster, "backlog", 4)  # the last that is let in may go past the bound
    let_the_dispatcher_read_on(cluster)
    assert admitted(cluster, "backlog") == set(range(4))

    cluster.add_worker()
    assert_all_ok(cluster, sources)


def test_a_job_larger_than_the_window_still_runs(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, window_bytes=1024)
    results = cluster.run_all([{"command": "wc -c", "stdin": "x" * 50_000}] * 2)
    assert [result["stdout"] for result in results] == ["50000\n"] * 2


def test_one_long_job_holds_up_only_the_commit(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, window_jobs=4, slots=2)
    held = HeldJob(cluster)
    sources = cluster.submit_all([TRUE] * 3 + [held.job] + [TRUE] * 40)
    long_job = sources.pop(3)

    assert_all_ok(cluster, sources)
    wait_committed(cluster, long_job.offset)
    assert cluster.dispatchers[0].stop() == 0  # It makes its last commit as it stops.
    assert committed(cluster) == long_job.offset

    cluster.dispatchers[0].restart()
    held.release()
    wait_committed(cluster, sources[-1].offset + 1)


@pytest.mark.long
def test_a_job_longer_than_the_poll_interval_causes_no_rebalance(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, slots=1, window_jobs=1, max_poll_interval_ms=6000)
    assert cluster.run(TRUE)["status"] == "ok"
    members = [member.id for member in group(cluster).members]

    # Nothing is read while the first job runs.
    results = cluster.run_all([{"argv": ["sleep", "9"]}, TRUE])

    assert [(result["status"], result["attempt"]) for result in results] == [("ok", 1)] * 2
    assert [member.id for member in group(cluster).members] == members
    assert len(members) == 1
