"""Trouble on one worker's machine: a sandbox that dies, a wrong clock, a full state folder."""

import os
import signal
import time

import pytest

from harness import TIMEOUT, HeldJob, wait_until
from harness.jobs.samples import TRUE, count_in, deadline_in
from harness.servers import lua
from harness.system.launchers import SmallTmpfs, wrong_clock
from harness.system.resources import agent_of


def start(cluster, **fields):
    """Returns a held job that runs, its source, and the agent of its sandbox."""
    held = HeldJob(cluster, **fields)
    source = held.start()
    [pid] = held.runs()
    return held, source, agent_of(pid)


@pytest.fixture
def relayed(private_redis, redis_relay, make_cluster):
    """A cluster whose one worker reaches Redis through the relay, with a lease that outlasts the test."""
    cluster = make_cluster(redis=private_redis.address, workers=0, partitions=1)
    cluster.add_worker(redis=f"redis://{redis_relay.address}", lease_ms=600_000)
    return cluster


def test_a_worker_whose_runtime_failed_a_job_leaves_it_to_others_for_a_while(make_cluster):
    cluster = make_cluster(workers=1)
    held, source, agent = start(cluster)
    first_run = held.runs().keys()

    failed_at = time.monotonic()
    os.kill(agent, signal.SIGKILL)
    wait_until(lambda: held.runs().keys() - first_run, "the job to run again")

    assert time.monotonic() - failed_at > 0.45
    held.release()
    assert cluster.result(source).value["attempt"] == 2


@pytest.mark.parametrize("last_outcome", ["recorded", "waiting"])
@pytest.mark.long
def test_a_sandbox_that_dies_during_an_outage_ends_its_session(relayed, redis_relay, last_outcome):
    held, source, agent = start(relayed, session="s")
    if last_outcome == "recorded":
        held.release()
        relayed.result(source)
        redis_relay.cut()
    else:
        point = redis_relay.set_breakpoint(lua.digest("record"))
        held.release()
        assert point.hit.wait(TIMEOUT)
        redis_relay.cut()

    os.kill(agent, signal.SIGKILL)
    relayed.workers[0].wait_logged("lost its sandbox")
    redis_relay.restore()

    assert relayed.result(source).value["stdout"] == "released\n"
    wait_until(lambda: relayed.run({"op": "session.list"})["data"]["sessions"] == [], "the session to end")
    assert relayed.run(count_in("s"))["error"]["code"] == "session_lost"
    assert relayed.run({"op": "session.create", "session": "s"})["data"]["created"]


def test_a_job_that_is_given_back_while_its_worker_joins_again_is_not_stranded(relayed, redis_relay):
    held, source, agent = start(relayed)
    redis_relay.cut()
    redis_relay.restore()
    point = redis_relay.set_breakpoint(lua.digest("join"), delivers=True)
    assert point.answered.wait(TIMEOUT)

    os.kill(agent, signal.SIGKILL)
    relayed.workers[0].wait_logged("the sandbox died")
    held.wait_gone()
    redis_relay.restore()

    held.release()
    assert relayed.result(source).value["stdout"] == "released\n"


@pytest.mark.parametrize("hours", [26, -26])
@pytest.mark.long
def test_a_worker_whose_clock_is_wrong_works_as_any_other(make_cluster, hours):
    cluster = make_cluster(workers=1)
    [worker] = cluster.workers
    assert worker.stop() == 0
    worker.command = [*wrong_clock(3600 * hours, worker.account.folder), *worker.command]
    worker.restart()

    jobs = [{**TRUE, "deadline": deadline_in(600)}, count_in("s"), count_in("s"), {"command": "date +%s"}]
    *results, date = cluster.run_all(jobs)

    assert [(each["status"], each["stdout"]) for each in results] == [
        ("ok", ""),
        ("ok", "1\n"),
        ("ok", "2\n"),
    ]
    finished_at = time.mktime(time.strptime(date["timing"]["finished_at"][:19] + "UTC", "%Y-%m-%dT%X%Z"))
    assert abs(finished_at - int(date["stdout"])) > 10 * 3600, "the clock was not wrong"


def test_a_worker_starts_and_works_with_a_full_state_folder(make_cluster, cleanup, tmp_path):
    folder = cleanup.closing(SmallTmpfs(tmp_path / "state"))
    cluster = make_cluster(workers=0)
    worker = cluster.add_worker(state_dir=folder.path)
    assert worker.stop() == 0
    worker.command = [*folder.launcher, *worker.command]
    worker.restart()
    assert worker.stop() == 0

    folder.fill()
    worker.restart()

    results = cluster.run_all([{"code": "print(1)"}, count_in("s")])
    assert [result["stdout"] for result in results] == ["1\n", "1\n"]
