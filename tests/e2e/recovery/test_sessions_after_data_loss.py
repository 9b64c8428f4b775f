"""Which sessions come back after Redis has lost data, and which must not."""

import time

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import wait_committed
from harness.jobs.samples import TRUE, count_in
from harness.servers.kafka_and_redis import RedisServer

pytestmark = pytest.mark.long

CREATE = {"op": "session.create", "session": "s"}


def relayed(redis_relay):
    return f"redis://{redis_relay.address}"


def count_to_two(cluster):
    assert cluster.run_all([count_in("s")] * 2)[-1]["stdout"] == "2\n"
    wait_committed(cluster, 2)


def wait_joined_anew(daemon):
    wait_until(lambda: "connected to Redis" in daemon.log.partition("has lost data")[2], "a new generation")


def test_a_stale_end_in_an_old_snapshot_does_not_end_a_later_session(cleanup, make_cluster):
    server = cleanup.closing(RedisServer("--appendonly", "no"))
    cluster = make_cluster(redis=server.address, workers=1, partitions=1)
    cluster.run_all([CREATE, {"op": "session.destroy", "session": "s"}])
    server.client.save()
    assert cluster.run_all([CREATE, count_in("s")])[1]["stdout"] == "1\n"

    server.process.kill()
    server.start()
    for daemon in cluster.daemons:
        wait_joined_anew(daemon)

    assert cluster.run(count_in("s"))["stdout"] == "2\n"


def test_a_session_that_was_reported_lost_does_not_come_back_with_a_flush(
    private_redis, redis_relay, make_cluster
):
    cluster = make_cluster(redis=private_redis.address, workers=0, partitions=1, lease_ms=3000)
    stale = cluster.add_worker(redis=relayed(redis_relay))
    count_to_two(cluster)
    redis_relay.cut()
    assert cluster.run(count_in("s"))["error"]["code"] == "session_lost"
    other = cluster.add_worker()
    assert cluster.run(CREATE)["data"]["created"]
    assert other.stop() == 0

    private_redis.client.flushall()
    wait_joined_anew(cluster.dispatchers[0])
    redis_relay.restore()
    wait_joined_anew(stale)

    assert cluster.run(count_in("s"))["error"]["code"] == "session_lost"


def test_a_worker_that_missed_a_flush_does_not_bring_back_what_was_replaced(
    private_redis, redis_relay, make_cluster
):
    cluster = make_cluster(redis=private_redis.address, workers=0, partitions=1, lease_ms=3000)
    stale = cluster.add_worker(redis=relayed(redis_relay))
    count_to_two(cluster)
    other = cluster.add_worker()
    redis_relay.cut()
    private_redis.client.flushall()
    wait_joined_anew(cluster.dispatchers[0])
    assert cluster.run(CREATE)["data"]["created"]
    assert other.stop() == 0

    redis_relay.restore()
    wait_joined_anew(stale)

    assert cluster.run(count_in("s"))["error"]["code"] == "session_lost"


def test_an_outage_just_after_a_flush_leaves_workers_their_time_to_assert(
    private_redis, redis_relay, make_cluster
):
    cluster = make_cluster(redis=private_redis.address, workers=0, partitions=1, lease_ms=5000)
    cluster.add_worker(redis=relayed(redis_relay))
    count_to_two(cluster)
    redis_relay.cut()
    private_redis.client.flushall()
    wait_joined_anew(cluster.dispatchers[0])
    cluster.add_worker(wait=False)

    private_redis.process.stop()
    time.sleep(5.5)  # The fault is an outage that outlasts the lease, so this wait is for time itself.
    private_redis.start()
    cluster.workers[1].wait_ready()
    source = cluster.submit(count_in("s"))
    wait_until(lambda: cluster.redis.keys("*:job:*") or cluster.results_so_far(source), "its admission")
    redis_relay.restore()

    assert cluster.result(source).value["stdout"] == "3\n"


def test_a_flush_just_after_an_outage_ends_no_session(private_redis, redis_relay, make_cluster):
    cluster = make_cluster(redis=private_redis.address, workers=0, partitions=1, lease_ms=5000)
    cluster.add_worker(redis=relayed(redis_relay))
    count_to_two(cluster)
    redis_relay.cut()
    private_redis.process.stop()
    time.sleep(5.5)  # The fault is an outage that outlasts the lease, so this wait is for time itself.
    private_redis.start()
    cluster.status()  # The dispatcher is back, and has renewed its lease.

    private_redis.client.flushall()
    wait_joined_anew(cluster.dispatchers[0])
    redis_relay.restore()

    assert cluster.run(count_in("s"))["stdout"] == "3\n"


def test_a_job_sent_after_the_recovery_is_not_doubted_behind_a_backlog(private_redis, make_cluster):
    cluster = make_cluster(redis=private_redis.address, workers=1, partitions=1, window_jobs=1, lease_ms=5000)
    [dispatcher], held = cluster.dispatchers, HeldJob(cluster)
    count_to_two(cluster)
    dispatcher.kill()
    cluster.submit_all([held.job, TRUE])
    private_redis.client.flushall()
    dispatcher.restart()
    held.wait_running()

    assert dispatcher.stop() == 0
    source = cluster.submit(count_in("s"))
    dispatcher.restart()
    held.release()

    assert cluster.result(source).value["stdout"] == "3\n"
