"""What a worker does when its engine, a container or the worker itself goes away."""

import json
import uuid

import pytest

from harness import wait_until
from harness.jobs.samples import TRUE

IN_SESSION = {**TRUE, "session": "s"}


def container_of(service):
    return service.run({"op": "session.create", "session": "s"})["data"]["container"]


def names(engine, label):
    return {each["Names"][0].lstrip("/") for each in engine.containers(label)}


def labels_of(engine, container):
    return engine.api("GET", f"/containers/{container}/json")["Config"]["Labels"]


def leave_container(engine, labels):
    """Creates a container and does not start it, like a worker that is killed between the two steps."""
    name = f"sandq-{uuid.uuid4().hex}"
    config = {"Image": engine.need("tiny"), "Cmd": ["/hello"], "Labels": labels}
    engine.api("POST", f"/containers/create?name={name}", config)
    return name


@pytest.mark.core
def test_with_no_engine_the_worker_says_why_and_runs_nothing(engine_name, make_cli, tmp_path):
    words = ["--runtime", engine_name, "--engine", f"unix://{tmp_path}/absent.sock"]
    done = make_cli()("--stdio", *words, program="sandq-worker", stdin=json.dumps(TRUE))
    assert (done.returncode, done.stdout) == (1, "") and "absent.sock" in done.stderr
    done = make_cli()("doctor", *words, program="sandq-worker")
    assert done.returncode == 1 and "NOT WORKING" in done.stdout


@pytest.mark.core
def test_a_container_removed_from_outside_loses_its_session(engine, local):
    worker = local(**engine.flags)
    engine.remove(container_of(worker))
    assert worker.run(IN_SESSION)["error"]["code"] == "session_lost"
    assert worker.run(TRUE)["status"] == "ok"


def test_a_killed_worker_leaves_no_container(engine, local):
    worker_id = uuid.uuid4().hex
    worker = local(**engine.flags, id=worker_id)
    agent = engine.api("GET", f"/containers/{container_of(worker)}/json")["State"]["Pid"]
    worker.submit({"command": "sleep 250", "session": "s"})
    wait_until(lambda: engine.run("cat", f"/proc/{agent}/task/{agent}/children"), "the job to start")
    worker.worker.kill()
    wait_until(lambda: not engine.containers(f"sandq.worker={worker_id}"), "the container to go")


def test_a_starting_worker_removes_its_own_leftovers_alone(engine, local, cleanup, tmp_path):
    namespace = uuid.uuid4().hex
    flags = {**engine.flags, "namespace": namespace, "state_dir": tmp_path / "state"}
    first = local(**flags, id="first")
    labels = {**labels_of(engine, container_of(first)), namespace: ""}
    assert first.finish() == 0

    leave_container(engine, labels)
    others = {
        leave_container(engine, {**labels, key: "another"}) for key in ("sandq.owner", "sandq.namespace")
    }
    for name in others:
        cleanup.callback(engine.remove, name)
    assert local(**flags, id="second").finish() == 0
    assert names(engine, namespace) == others


def test_a_worker_waits_for_an_engine_that_is_down_or_silent(private_engine, make_cluster):
    engine = private_engine()
    engine.stop()
    cluster = make_cluster(workers=0, **engine.flags)
    worker = cluster.add_worker(wait=False)
    worker.wait_unready(f"cannot reach the engine at {engine.url}")
    waiting = cluster.submit(IN_SESSION)
    engine.start()
    assert cluster.result(waiting).value["status"] == "ok"

    engine.freeze()
    try:
        worker.wait_unready("does not answer")
    finally:
        engine.resume()
    worker.wait_ready()
    assert cluster.run(IN_SESSION)["status"] == "ok"


@pytest.mark.parametrize("how", [pytest.param("stop", marks=pytest.mark.core), "kill"])
def test_an_engine_restart_loses_no_stateless_job(private_engine, make_cluster, how):
    engine = private_engine()
    cluster = make_cluster(slots=2, **engine.flags)
    container_of(cluster)
    sources = cluster.submit_all({"command": f"sleep 0.5; echo {number}"} for number in range(10))
    cluster.result(sources[0])
    getattr(engine, how)()
    engine.start()

    results = [cluster.result(source).value for source in sources]
    assert [result.get("stdout") for result in results] == [f"{number}\n" for number in range(10)], results
    assert max(result["attempt"] for result in results) <= 2
    assert cluster.run(IN_SESSION)["error"]["code"] == "session_lost"
    for worker in cluster.workers:
        worker.stop()
    assert not engine.containers()


def lose_engine(engine, worker):
    """Stops the engine under a session. Returns the labels of the worker's containers."""
    labels = labels_of(engine, container_of(worker))
    engine.stop()
    assert worker.run({"op": "session.destroy", "session": "s"})["status"] in ("ok", "rejected")
    return labels


@pytest.mark.core
def test_a_stopping_worker_cleans_an_engine_that_has_just_come_back(private_engine, local):
    engine = private_engine()
    worker = local(**engine.flags)
    labels = lose_engine(engine, worker)
    worker.worker.freeze()
    try:
        engine.start()
        leave_container(engine, labels)
        worker.end_input()
    finally:
        worker.worker.resume()
    assert worker.finish() == 0
    assert not engine.containers()
    assert "may remain" not in worker.worker.log


def test_a_worker_that_stops_without_its_engine_says_what_may_remain(private_engine, local):
    engine = private_engine()
    worker = local(**engine.flags, id="orphan")
    lose_engine(engine, worker)
    assert worker.finish() == 0
    assert "containers with the label sandq.worker=orphan may remain" in worker.worker.log


def test_the_agents_volume_comes_back_after_a_prune(private_engine, local):
    engine = private_engine()
    worker = local(**engine.flags, prewarm=0)
    assert worker.run(TRUE)["status"] == "ok"
    wait_until(lambda: not engine.containers(), "the container to go")
    assert "sandq-agent-" in engine.cli("volume", "ls")
    engine.cli("volume", "rm", *engine.cli("volume", "ls", "--quiet").split())
    assert worker.run(TRUE)["status"] == "ok"


@pytest.mark.core
@pytest.mark.runtimes("docker")
def test_an_engine_over_tls(private_engine, local, make_cli):
    engine = private_engine(tls=True)
    text = "0123456789" * 60_000
    result = local(**engine.flags).run(
        {"command": "cat", "stdin": text, "limits": {"output_bytes": len(text)}}
    )
    assert result["stdout"] == text

    done = make_cli()("--stdio", "--runtime", engine.name, "--engine", engine.url, program="sandq-worker")
    assert done.returncode == 1 and engine.url in done.stderr
