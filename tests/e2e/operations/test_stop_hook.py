"""What a supervisor uses to stop and restart a worker: `sandq-worker drain --wait`, and /livez."""

import os
import signal
import subprocess

import pytest

from harness import TIMEOUT, HeldJob, wait_until
from harness.jobs.samples import TRUE, count_in
from harness.paths import BUILD
from harness.system.ports import free_port
from harness.system.process import clean_environment

DESTROY = {"op": "session.destroy", "session": "s"}


@pytest.fixture
def drain(cleanup):
    def start(state_dir, *words):
        command = [BUILD / "bin/sandq-worker", "drain", "--wait", f"--state-dir={state_dir}", *words]
        return cleanup.popen(command, stderr=subprocess.PIPE, text=True, env=clean_environment())

    return start


def state_of(worker):
    worker.expect_exit()
    return worker.account.folder / "state"


def test_it_drains_only_its_own_worker_and_waits_for_its_sessions_and_jobs(make_cluster, drain):
    cluster = make_cluster(workers=1, id="twin")
    [old] = cluster.workers
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    held = HeldJob(cluster)
    running = held.start()
    twin = cluster.add_worker()

    command = drain(state_of(old))
    old.wait_unready("draining")
    assert (state_of(old) / "drain.sock").stat().st_mode & 0o777 == 0o600
    assert cluster.run(count_in("s"))["stdout"] == "2\n"
    assert cluster.run(DESTROY)["status"] == "ok"
    old.wait_unready("stopping")
    assert command.poll() is None

    held.release()
    assert (command.wait(TIMEOUT), old.wait()) == (0, 0)
    assert cluster.result(running).value["attempt"] == 1
    assert cluster.run(TRUE)["status"] == "ok" and twin.get("/readyz")[0] == 200


def test_a_drain_that_begins_without_redis_keeps_the_sessions(
    make_cluster, private_redis, redis_relay, drain
):
    cluster = make_cluster(workers=0, redis=private_redis.address, lease_ms=60_000)
    worker = cluster.add_worker(redis=f"redis://{redis_relay.address}")
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    redis_relay.cut()
    worker.wait_unready("Redis")

    command = drain(state_of(worker))
    worker.wait_unready("draining")
    redis_relay.restore()
    assert cluster.run(count_in("s"))["stdout"] == "2\n"
    assert cluster.status()["workers"][0]["draining"]
    cluster.run(DESTROY)
    assert (command.wait(TIMEOUT), worker.wait()) == (0, 0)


def test_the_deadline_holds_without_redis(make_cluster, private_redis, redis_relay, drain):
    cluster = make_cluster(workers=0, redis=private_redis.address)
    worker = cluster.add_worker(redis=f"redis://{redis_relay.address}")
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    redis_relay.cut()
    command = drain(state_of(worker), "--deadline-ms=1")
    assert (command.wait(TIMEOUT), worker.wait()) == (0, 0)


def test_a_worker_that_is_still_starting_and_never_reaches_redis_stops_at_once(bare_cluster, drain, tmp_path):
    state = tmp_path / ("longer than the address of a socket " * 4)
    state.mkdir()
    command = drain(state)
    worker = bare_cluster.add_worker(wait=False, state_dir=state, redis=f"redis://127.0.0.1:{free_port()}")
    assert (command.wait(TIMEOUT), worker.wait()) == (0, 0)


def test_it_fails_if_the_worker_is_killed_and_works_after_a_restart(make_cluster, drain):
    cluster = make_cluster(workers=1)
    [worker] = cluster.workers
    cluster.run(count_in("s"))
    command = drain(state_of(worker))
    worker.wait_unready("draining")
    worker.kill()
    assert command.wait(TIMEOUT) == 1 and "ended before it was drained" in command.stderr.read()

    worker.restart()
    assert (drain(state_of(worker)).wait(TIMEOUT), worker.wait()) == (0, 0)


def test_it_says_what_is_wrong(drain, make_cli, tmp_path):
    absent = drain(tmp_path / "absent")
    assert absent.wait(TIMEOUT) == 1 and "cannot open the state folder" in absent.stderr.read()
    for words in ([], ["w1", f"--state-dir={tmp_path}"]):
        done = make_cli()("drain", "--wait", *words, program="sandq-worker")
        assert done.returncode == 2 and "takes no ID, and needs the --state-dir" in done.stderr


def test_livez_fails_once_only_a_restart_can_help(make_cluster):
    [worker] = make_cluster(dispatchers=0, workers=1).workers
    os.kill(*worker.pids_named("sandq-helper"), signal.SIGKILL)
    wait_until(lambda: worker.get("/livez") == (503, '{"alive":false}\n'), "/livez to fail")
