"""What Redis holds differs from what a daemon believes: a lost answer, an old snapshot, a full server."""

import signal
import time

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import admitted, marked, wait_admitted
from harness.jobs.samples import TRUE, count_in
from harness.servers import lua
from harness.servers.kafka_and_redis import RedisServer


def test_a_claim_whose_answer_is_lost_is_undone(private_redis, make_cluster, redis_relay):
    cluster = make_cluster(redis=private_redis.address, workers=0, partitions=1, lease_ms=60_000)
    worker = cluster.add_worker(redis=f"redis://{redis_relay.address}", slots=2)
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    wait_until(lambda: not cluster.redis.keys("*:job:*"), "the first job to be done")

    # The test claims both jobs in the frozen worker's name, so the worker never sees the answer.
    worker.freeze()
    sources = cluster.submit_all([*marked("lost", 1, count_in("s")), {**TRUE, "max_attempts": 1}])
    wait_until(lambda: len(cluster.redis.keys("*:job:*")) == 2, "both jobs to be admitted")
    assert len(call_as(cluster, worker, "job_steps", "claim", 2, 1, 1, 1024, 512, 512, "")[0][2]) == 2
    redis_relay.cut()
    redis_relay.restore()
    worker.resume()

    results = cluster.values(sources)
    assert [(result["status"], result["attempt"]) for result in results] == [("ok", 1)] * 2
    assert results[0]["stdout"] == "2\n"


def call_as(cluster, daemon, script, *arguments):
    prefix = f"{cluster.namespace}:"
    [key] = [
        key
        for key in cluster.redis.keys(f"{prefix}member:*")
        if cluster.redis.hget(key, "id") == daemon.name.encode()
    ]
    fence = [
        cluster.redis.hget(f"{prefix}meta", "generation"),
        key.split(b":")[-1],
        cluster.redis.hget(key, "link"),
    ]
    return cluster.redis.eval(lua.source(script), 0, prefix, *fence, *arguments)[2]


def test_an_old_snapshot_does_not_run_a_sessions_job_again(cleanup, make_cluster):
    server = cleanup.closing(RedisServer("--appendonly", "no"))
    cluster = make_cluster(redis=server.address, workers=1, partitions=1, lease_ms=2000)
    held = HeldJob(cluster, session="s")
    held.start()
    [counted] = cluster.submit_all(marked("queued", 1, count_in("s")))
    wait_admitted(cluster, "queued", 1)
    server.client.save()
    held.release()
    assert cluster.result(counted).value["stdout"] == "1\n"

    server.process.kill()
    server.start()

    wait_until(
        lambda: all("has lost data" in daemon.log for daemon in cluster.daemons), "the loss to be noticed"
    )
    assert cluster.run(count_in("s"))["stdout"] == "2\n"


def test_a_full_redis_drains_and_admits_again_when_it_has_room(private_redis, make_cluster):
    cluster = make_cluster(redis=private_redis.address, workers=1, slots=1, partitions=1, lease_ms=2000)
    held = HeldJob(cluster, session="s")
    before = cluster.submit_all([held.job, *marked("before", 3, TRUE)])
    held.wait_running()
    wait_admitted(cluster, "before", 3)

    private_redis.client.config_set("maxmemory", 1)
    after = cluster.submit_all(marked("after", 3, count_in("s")))
    cluster.dispatchers[0].wait_unready("is full")
    held.release()
    assert [result["status"] for result in cluster.values(before)] == ["ok"] * 4
    assert not admitted(cluster, "after")

    private_redis.client.config_set("maxmemory", 0)
    assert [result["stdout"] for result in cluster.values(after)] == ["1\n", "2\n", "3\n"]


def test_a_second_signal_gives_a_stateless_job_back_with_no_attempt_used(make_cluster):
    cluster = make_cluster(workers=2)
    held = HeldJob(cluster, max_attempts=1)
    source = cluster.submit(held.job)
    first = held.wait_running()
    first.terminate()
    first.wait_unready("stopping")
    first.child.send_signal(signal.SIGTERM)
    assert first.wait() == 0

    held.wait_running(other_than=first)
    held.release()
    result = cluster.result(source).value
    assert (result["status"], result["attempt"]) == ("ok", 1)


def test_the_url_carries_a_password_and_a_database_and_a_wrong_one_is_named(private_redis, make_cluster):
    private_redis.client.config_set("requirepass", "p@ss")
    cluster = make_cluster(redis=f"redis://:p%40ss@127.0.0.1:{private_redis.port}/3", workers=1)
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    assert list(cluster.redis.info("keyspace")) == ["db3"]

    wrong = cluster.add_worker(redis=f"redis://:secret@127.0.0.1:{private_redis.port}", wait=False)
    wrong.wait_unready("WRONGPASS")
    assert "secret" not in wrong.log


def test_a_format_of_a_later_release_is_left_alone(private_redis, make_cluster):
    cluster = make_cluster(redis=private_redis.address, dispatchers=0, workers=0)
    cluster.redis.hset(f"{cluster.namespace}:meta", "format", "3")
    dispatcher = cluster.add_dispatcher(wait=False)
    assert dispatcher.wait() == 1
    assert "in format 3" in dispatcher.log
    assert cluster.redis.hgetall(f"{cluster.namespace}:meta") == {b"format": b"3"}


@pytest.mark.long
def test_a_snapshot_that_nobody_lived_to_contradict_is_not_trusted(cleanup, make_cluster):
    server = cleanup.closing(RedisServer("--appendonly", "no"))
    cluster = make_cluster(redis=server.address, workers=1, partitions=1, lease_ms=2000)
    cluster.run(TRUE)
    server.client.save()
    held = HeldJob(cluster, session="s")
    source = held.start()

    for process in [*cluster.daemons, server.process]:
        process.kill()
    server.start()
    for daemon in cluster.daemons:
        daemon.restart()

    assert cluster.result(source).value["error"]["details"] == {"may_have_run": True}


@pytest.mark.long
def test_an_outage_does_not_count_as_waiting_for_a_worker(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, lease_ms=1000, placement_wait_ms=2500)
    labelled = cluster.add_worker(label="rare", slots=1)
    held = HeldJob(cluster, sandbox={"labels": ["rare"]})
    held.start()
    [waiting] = cluster.submit_all(marked("waiting", 1, {**TRUE, "sandbox": {"labels": ["rare"]}}))
    wait_admitted(cluster, "waiting", 1)

    for daemon in cluster.daemons:
        daemon.freeze()
    time.sleep(3)  # The fault is an outage that outlasts placement_wait_ms, so this wait is for time itself.
    for daemon in cluster.daemons[:-1]:
        daemon.resume()
    assert cluster.run(TRUE)["worker"] == "w1"
    labelled.resume()

    wait_until(lambda: held.release_if_running() or cluster.results_so_far(waiting), "the job that waited")
    assert cluster.result(waiting).value["status"] == "ok"
