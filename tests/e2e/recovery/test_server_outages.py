"""Redis or Kafka goes away, or loses what it had."""

import time

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import marked, recreate_jobs_topic, wait_admitted, wait_committed
from harness.jobs.samples import TRUE, count_in
from harness.system.ports import free_port


@pytest.mark.long
def test_a_redis_outage_longer_than_the_lease_ends_no_session_or_job(private_redis, make_cluster):
    cluster = make_cluster(redis=private_redis.address, lease_ms=2000)
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    outlasting, ending = HeldJob(cluster), HeldJob(cluster, session="s")
    sources = cluster.submit_all([outlasting.job, ending.job])
    outlasting.wait_running()
    ending.wait_running()

    private_redis.process.stop()
    ending.release()
    sent_meanwhile = cluster.submit(count_in("s"))
    time.sleep(4)  # The fault is an outage of two leases, so this wait is for time itself.
    private_redis.start()

    assert cluster.result(sent_meanwhile).value["stdout"] == "2\n"
    outlasting.release()
    assert [(each["stdout"], each["attempt"]) for each in cluster.values(sources)] == [("released\n", 1)] * 2


def test_a_flushed_redis_loses_no_job_and_runs_no_session_job_twice(private_redis, make_cluster):
    cluster = make_cluster(redis=private_redis.address, workers=1, slots=1, partitions=1, lease_ms=2000)
    assert cluster.run(count_in("idle"))["stdout"] == "1\n"
    held = HeldJob(cluster, session="busy")
    started = held.start()
    queued = cluster.submit_all(marked("queued", 10, TRUE))
    wait_admitted(cluster, "queued", 10)

    private_redis.client.flushall()

    lost = cluster.result(started).value["error"]
    assert (lost["code"], lost["details"]["may_have_run"]) == ("session_lost", True)
    held.release_if_running()
    assert [result["status"] for result in cluster.values(queued)] == ["ok"] * 10
    assert cluster.run(count_in("idle"))["stdout"] == "2\n"
    assert not held.runs()


def test_a_worker_cut_off_from_redis_loses_its_job_and_comes_back(private_redis, make_cluster, redis_relay):
    cluster = make_cluster(redis=private_redis.address, workers=0, lease_ms=2000)
    cut_off = cluster.add_worker(redis=f"redis://{redis_relay.address}")
    held = HeldJob(cluster)
    source = held.start()
    other = cluster.add_worker()

    redis_relay.cut()
    held.wait_running(other_than=cut_off)
    held.release()
    cluster.result(source)
    redis_relay.restore()

    assert other.stop() == 0
    assert cluster.run(TRUE)["worker"] == cut_off.name
    cluster.catch_up()
    assert [record.value["worker"] for record in cluster.results_so_far(source)] == [other.name]


def served_by_every_partition(cluster):
    sources = [cluster.send(TRUE, partition=index) for index in range(2)]
    return [result["status"] for result in cluster.values(sources)] == ["ok", "ok"]


@pytest.mark.long
def test_a_dispatcher_cut_off_from_redis_gives_up_its_partitions(private_redis, make_cluster, redis_relay):
    cluster = make_cluster(redis=private_redis.address, workers=1, lease_ms=2000)
    (other,) = cluster.dispatchers
    cut_off = cluster.add_dispatcher(redis=f"redis://{redis_relay.address}")
    assert served_by_every_partition(cluster)

    redis_relay.cut()
    assert served_by_every_partition(cluster)
    # A rebalance may swap the two partitions, so that the other serves both before this one has left.
    cut_off.wait_logged("leaving its partitions")
    assert served_by_every_partition(cluster)

    redis_relay.restore()
    assert other.stop() == 0
    assert served_by_every_partition(cluster)


@pytest.mark.long
def test_a_dispatcher_that_never_reached_redis_takes_no_partition(make_cluster):
    cluster = make_cluster(workers=1)
    stray = cluster.add_dispatcher(redis=f"redis://127.0.0.1:{free_port()}", wait=False)
    wait_until(lambda: stray.log.count("cannot reach Redis") > 1, "it to have tried for a while")
    assert served_by_every_partition(cluster)
    assert "assigned" not in stray.log


def test_a_result_outlasts_a_broker_restart(private_kafka, make_cluster):
    cluster = make_cluster(kafka=private_kafka.address, workers=1, lease_ms=2000)
    held = HeldJob(cluster, session="s")
    source = held.start()

    private_kafka.process.stop()
    held.release()
    private_kafka.start()

    assert cluster.result(source).value["stdout"] == "released\n"
    assert cluster.run(count_in("s"))["stdout"] == "1\n"


@pytest.mark.parametrize("dispatcher", ["running", "stopped"])
@pytest.mark.parametrize("new_jobs", [2, 8])
@pytest.mark.long
def test_the_records_of_a_recreated_topic_are_not_taken_for_replays(make_cluster, dispatcher, new_jobs):
    cluster = make_cluster(workers=1, partitions=1)
    cluster.run_all([TRUE] * 5)
    wait_committed(cluster, 5)
    if dispatcher == "stopped":
        assert cluster.dispatchers[0].stop() == 0

    recreate_jobs_topic(cluster)
    jobs = marked("new", new_jobs, TRUE)
    assert cluster.submit_all(jobs)[0].offset == 0
    if dispatcher == "stopped":
        cluster.dispatchers[0].restart()

    def answered():
        cluster.catch_up()
        return {record.value["id"] for record in cluster.records if record.value["status"] == "ok"}

    wait_until(lambda: answered() >= {job["id"] for job in jobs}, "every new job's result")
