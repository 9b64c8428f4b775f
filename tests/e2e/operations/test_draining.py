"""Adding, draining and restarting daemons while jobs run."""

import pytest

from harness import HeldJob, wait_until
from harness.jobs.samples import TRUE, count_in
from harness.system.ports import free_port


@pytest.fixture
def drain(make_cli):
    def run(cluster, redis, *words):
        flags = ["--redis", redis, "--namespace", cluster.namespace]
        return make_cli()("drain", *words, *flags, program="sandq-worker")

    return run


def test_a_new_worker_takes_waiting_jobs(make_cluster):
    cluster = make_cluster(workers=1, slots=1)
    held = HeldJob(cluster)
    held.start()
    waiting = cluster.submit_all([TRUE] * 4)
    fresh = cluster.add_worker()
    assert {result["worker"] for result in cluster.values(waiting)} == {fresh.name}
    held.release()


@pytest.mark.long
def test_a_draining_worker_serves_its_sessions_alone_and_stops_when_they_end(
    make_cluster, private_redis, drain
):
    cluster = make_cluster(workers=1, redis=private_redis.address, lease_ms=2000, partitions=1)
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    [old] = cluster.workers

    done = drain(cluster, private_redis.address, old.name)
    assert done.returncode == 0 and "its sessions (1)" in done.stdout, done
    newcomers = cluster.submit_all([TRUE] * 4 + [count_in("new")])
    assert cluster.run(count_in("s"))["stdout"] == "2\n"
    seen = cluster.status()
    assert (seen["available"], seen["reason"]) == (False, "every worker is draining")
    assert seen["capacity"]["remaining"] == 0 and "drain_deadline" in seen["workers"][0]

    fresh = cluster.add_worker()
    assert {(each["status"], each["worker"]) for each in cluster.values(newcomers)} == {("ok", fresh.name)}
    old.wait_unready("draining")

    private_redis.client.flushall()
    wait_until(lambda: len(cluster.status()["workers"]) == 2, "both workers to be back")
    assert {each["id"]: each["draining"] for each in cluster.status()["workers"]} == {"w1": True, "w2": False}
    assert {result["worker"] for result in cluster.run_all([TRUE] * 8)} == {fresh.name}
    assert cluster.run(count_in("s"))["stdout"] == "3\n"

    old.expect_exit()
    assert cluster.run({"op": "session.destroy", "session": "s"})["status"] == "ok"
    assert old.wait() == 0


def test_at_the_deadline_a_running_job_finishes_and_its_session_is_lost(make_cluster, redis_url, drain):
    cluster = make_cluster(workers=2)
    held = HeldJob(cluster, session="s")
    source = cluster.submit(held.job)
    owner = held.wait_running()

    owner.expect_exit()
    assert drain(cluster, redis_url, owner.name, "--deadline-ms", "200").returncode == 0
    owner.wait_unready("stopping")
    held.release()
    assert cluster.result(source).value["status"] == "ok"
    assert owner.wait() == 0
    assert cluster.run(count_in("s"))["error"]["code"] == "session_lost"


def test_drain_says_what_is_wrong(cluster, redis_url, drain):
    unknown = drain(cluster, redis_url, "nobody")
    assert unknown.returncode == 1 and "has no worker 'nobody'" in unknown.stderr
    unreachable = drain(cluster, f"redis://127.0.0.1:{free_port()}", "w1")
    assert unreachable.returncode == 1 and "cannot reach Redis" in unreachable.stderr
    nameless = drain(cluster, redis_url)
    assert nameless.returncode == 2 and "needs a worker's ID" in nameless.stderr


@pytest.mark.long
def test_through_a_rolling_restart_every_job_is_ok_at_its_first_attempt(make_cluster):
    cluster = make_cluster(dispatchers=2, workers=2, slots=2)
    job = {"command": "sleep 0.05", "max_attempts": 1}
    sources = []
    for daemon in cluster.daemons:
        wave = cluster.submit_all([job] * 10) + cluster.submit_all([job] * 30, "jobs.bulk")
        cluster.result(wave[0])
        assert daemon.stop() == 0
        sources += wave + cluster.submit_all([job] * 5)
        daemon.restart()

    assert {(result["status"], result["attempt"]) for result in cluster.values(sources)} == {("ok", 1)}
    cluster.catch_up()
    assert len(cluster.records) == len(sources)
