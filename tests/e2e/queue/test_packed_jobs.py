"""The stateless jobs of a backlog share hashes in Redis, and keep every guarantee in that form."""

import re

import pytest

from harness import TIMEOUT, HeldJob, wait_until
from harness.daemons.queue_state import wait_committed
from harness.jobs.samples import TRUE, code_of
from harness.servers import lua

COUNT = 8  # the fewest jobs that are packed


@pytest.fixture
def cluster(private_redis, make_cluster):
    cluster = make_cluster(dispatchers=0, workers=0, redis=private_redis.address, partitions=1, slots=COUNT)
    cluster.kafka.create_topic(cluster.topic("jobs"))
    return cluster


def count_packed(cluster, part):
    return cluster.redis.hlen(f"{cluster.namespace}:job:packed-{part}")


def admit_packed(cluster, jobs):
    """The dispatcher starts after the jobs are in Kafka, and so admits them with one call."""
    sources = cluster.submit_all({**job, "id": index} for index, job in enumerate(jobs))
    cluster.add_dispatcher()
    wait_until(lambda: count_packed(cluster, "fields") == COUNT, "the jobs to be packed")
    return sources


def wait_all_running(cluster, held):
    wait_until(lambda: len(held.runs()) == COUNT, "every job to run")
    assert count_packed(cluster, "holders") == COUNT


def cancel(cluster, target):
    return cluster.result(cluster.send({"op": "cancel", "target": target}, "control")).value["data"]


def assert_finished_once(cluster, sources):
    wait_committed(cluster, COUNT)
    wait_until(lambda: not re.search(":(job:|held:|running)", str(cluster.keys())), "the jobs' keys to go")
    cluster.catch_up()
    assert [len(cluster.results_so_far(source)) for source in sources] == [1] * COUNT


@pytest.mark.long
def test_the_jobs_of_a_killed_worker_run_again_if_they_have_an_attempt_left(cluster):
    held = HeldJob(cluster)
    sources = admit_packed(cluster, [held.job, {**held.job, "max_attempts": 1}] * (COUNT // 2))
    worker = cluster.add_worker(lease_ms=3000)
    wait_all_running(cluster, held)

    worker.kill()
    held.wait_gone()
    cluster.add_worker()

    assert {code_of(result) for result in cluster.values(sources[1::2])} == {"worker_lost"}
    wait_until(lambda: len(held.runs()) == COUNT // 2, "the other jobs to run again")
    held.release()
    results = cluster.values(sources[::2])
    assert {(each["stdout"], each["worker"], each["attempt"]) for each in results} == {
        ("released\n", "w2", 2)
    }
    assert_finished_once(cluster, sources)


def test_a_claim_whose_reply_is_lost_uses_no_attempt(cluster, redis_relay):
    worker = cluster.add_worker(redis=f"redis://{redis_relay.address}", lease_ms=600_000)
    worker.freeze()
    sources = admit_packed(cluster, [{**TRUE, "max_attempts": 1}] * COUNT)
    point = redis_relay.set_breakpoint(lua.digest("claim"), delivers=True)
    worker.resume()
    assert point.answered.wait(TIMEOUT)
    assert count_packed(cluster, "holders") == COUNT

    redis_relay.cut()
    redis_relay.restore()

    assert {(result["status"], result["attempt"]) for result in cluster.values(sources)} == {("ok", 1)}
    assert_finished_once(cluster, sources)


def test_a_waiting_job_is_cancelled_alone(cluster):
    sources = admit_packed(cluster, [TRUE] * COUNT)

    assert cancel(cluster, 0) == {"running": 0, "queued": 1, "unread": 0}

    assert count_packed(cluster, "fields") == COUNT - 1
    cluster.add_worker()
    assert [result["status"] for result in cluster.values(sources)] == ["cancelled"] + ["ok"] * (COUNT - 1)
    assert_finished_once(cluster, sources)


def test_a_running_job_is_cancelled_alone(cluster):
    held = HeldJob(cluster)
    sources = admit_packed(cluster, [held.job] * COUNT)
    cluster.add_worker()
    wait_all_running(cluster, held)

    assert cancel(cluster, 0) == {"running": 1, "queued": 0, "unread": 0}

    assert cluster.result(sources[0]).value["status"] == "cancelled"
    wait_until(lambda: len(held.runs()) == COUNT - 1, "the cancelled job to be gone")
    held.release()
    assert {result["stdout"] for result in cluster.values(sources[1:])} == {"released\n"}
    assert_finished_once(cluster, sources)


@pytest.mark.long
def test_an_outcome_that_a_killed_worker_had_only_recorded_is_published(cluster, redis_relay):
    sources = admit_packed(cluster, [{"argv": ["cat", "/proc/sys/kernel/random/uuid"]}] * COUNT)
    cluster.dispatchers[0].freeze()  # Its sweep would unpack the outcome once the worker's lease has run out.
    point = redis_relay.set_breakpoint(lua.digest("record"), delivers=True)
    worker = cluster.add_worker(wait=False, redis=f"redis://{redis_relay.address}", slots=1, lease_ms=3000)
    assert point.answered.wait(TIMEOUT)
    [recorded] = cluster.redis.hvals(f"{cluster.namespace}:job:packed-outcomes")

    worker.kill()
    cluster.dispatchers[0].resume()
    cluster.add_worker()

    first, *others = cluster.values(sources)
    assert (first["status"], first["worker"], first["attempt"]) == ("ok", "w1", 1)
    assert cluster.result(sources[0]).raw in recorded
    assert {(result["status"], result["worker"]) for result in others} == {("ok", "w2")}
    assert_finished_once(cluster, sources)
