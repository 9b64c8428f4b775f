"""What the programs say when something that they need is down."""

import os
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.jobs.samples import TRUE
from harness.system.ports import free_port


def wait_unready(daemon, *words):
    daemon.wait_unready(*words)
    assert daemon.get("/healthz")[0] == 200


def wait_logged(daemon, *words):
    def logged():
        return any(all(word in line for word in words) for line in daemon.log.splitlines())

    wait_until(logged, f"{daemon.name} to log {words}")


def test_a_healthy_daemon_says_so(cluster):
    for daemon in cluster.daemons:
        assert [daemon.get(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]


@pytest.mark.parametrize("name", ["Kafka", "Redis"])
@pytest.mark.long
def test_daemons_name_a_server_that_is_down_and_recover(request, make_cluster, name):
    server = request.getfixturevalue(f"private_{name.lower()}")
    address = f"127.0.0.1:{server.port}"
    cluster = make_cluster(workers=1, **{name.lower(): server.address})

    server.process.stop()
    cluster.add_dispatcher(wait=False)  # these two have never seen it up
    cluster.add_worker(wait=False)

    for daemon in cluster.daemons:
        wait_unready(daemon, name, address)
        wait_logged(daemon, name, address)
    server.start()
    for daemon in cluster.daemons:
        daemon.wait_ready()
    assert cluster.run(TRUE)["status"] == "ok"


@pytest.mark.long
def test_a_redis_that_does_not_answer_counts_as_down(private_redis, make_cluster):
    cluster = make_cluster(workers=1, redis=private_redis.address, lease_ms=2000)

    private_redis.process.freeze()
    try:
        for daemon in cluster.daemons:
            wait_unready(daemon, "Redis")
    finally:
        private_redis.process.resume()
    assert cluster.run(TRUE)["status"] == "ok"


def test_a_worker_whose_runtime_is_down_says_so_and_takes_no_job(make_cluster):
    cluster = make_cluster()
    broken = cluster.worker("w1")
    [helper] = Path(f"/proc/{broken.pid}/task/{broken.pid}/children").read_text().split()

    os.kill(int(helper), signal.SIGKILL)

    wait_unready(broken, "runtime")
    results = cluster.run_all([{**TRUE, "max_attempts": 1}] * 20)
    assert {(result["status"], result["worker"]) for result in results} == {("ok", "w2")}


@pytest.mark.parametrize("add", ["add_dispatcher", "add_worker"])
@pytest.mark.long
def test_daemons_stop_cleanly_while_both_servers_are_down(make_cluster, add):
    cluster = make_cluster(dispatchers=0, workers=0)
    nowhere = {"kafka": f"127.0.0.1:{free_port()}", "redis": f"redis://127.0.0.1:{free_port()}"}
    daemon = getattr(cluster, add)(wait=False, **nowhere)
    wait_unready(daemon)
    assert daemon.stop() == 0


@pytest.mark.long
def test_the_client_names_an_unreachable_kafka_and_gives_up(make_cli):
    address = f"127.0.0.1:{free_port()}"
    done = make_cli()("run", "-c", "1", env={"SANDQ_KAFKA": address}, timeout=30)
    assert done.returncode != 0
    assert "Kafka" in done.stderr
    assert address in done.stderr


@pytest.mark.parametrize("add", ["add_dispatcher", "add_worker"])
def test_start_up_refuses_a_redis_that_could_evict_its_keys(private_redis, make_cluster, add):
    private_redis.client.config_set("maxmemory", "1gb")
    private_redis.client.config_set("maxmemory-policy", "allkeys-lru")
    cluster = make_cluster(dispatchers=0, workers=0, redis=private_redis.address)

    daemon = getattr(cluster, add)(wait=False)

    assert daemon.wait() != 0
    assert "allkeys-lru" in daemon.log
    assert "noeviction" in daemon.log
