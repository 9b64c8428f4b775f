"""A job goes to a worker that has what it needs, and hears why if none has."""

import itertools
import json
import re

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import marked, wait_admitted
from harness.jobs.samples import TRUE


def wanting(job=TRUE, **sandbox):
    return {**job, "sandbox": sandbox}


def workers_of(cluster, job):
    jobs = [job] * 4 + [{**job, "session": f"{index}-{job['sandbox']}"} for index in range(4)]
    results = cluster.run_all(jobs)
    assert [result["status"] for result in results] == ["ok"] * len(jobs)
    return {result["worker"] for result in results}


def test_each_need_finds_the_one_worker_that_offers_it(make_cluster, tmp_path):
    tmp_path.chmod(0o755)
    cluster = make_cluster(workers=1)
    cluster.add_worker(label="zone=a,fast", volume=f"data={tmp_path}", network="allow")
    for sandbox in (
        {"labels": {"zone": "a"}},
        {"labels": ["fast", "zone=a"]},
        {"volumes": [{"name": "data", "path": "/data"}]},
        {"network": {"allow": ["example.test"]}},
    ):
        assert workers_of(cluster, wanting(**sandbox)) == {"w2"}
    listed = cluster.status()["workers"]
    assert sorted(worker["labels"] for worker in listed) == [[], ["zone=a", "fast"]]


def test_a_label_that_nobody_has_is_waited_for(make_cluster):
    cluster = make_cluster(workers=1)
    waiting = cluster.submit_all([wanting(labels=["late"]), {**wanting(labels=["late"]), "session": "s"}])
    assert cluster.run(TRUE)["status"] == "ok"
    cluster.add_worker(label="late")
    assert [(result["status"], result["worker"]) for result in cluster.values(waiting)] == [("ok", "w2")] * 2


def test_the_wait_for_a_label_or_a_gpu_has_a_bound(make_cluster):
    cluster = make_cluster(workers=1, placement_wait_ms=300)
    results = cluster.run_all(
        [wanting(labels=["never"]), wanting(gpus="all"), {**wanting(gpus=[0]), "session": "s"}]
    )
    assert [result["error"]["code"] for result in results] == ["no_capacity"] * 3


@pytest.mark.parametrize(
    ("sandbox", "code", "field"),
    [
        ({"image": "localhost/absent"}, "image_unavailable", "sandbox.image"),
        ({"volumes": [{"name": "absent", "path": "/data"}]}, "not_allowed", "sandbox.volumes.0.name"),
        ({"network": "full"}, "not_allowed", "sandbox.network"),
        ({"shm_mib": 10**9}, "limit_exceeded", "sandbox.shm_mib"),
    ],
)
def test_what_no_worker_has_heard_of_is_refused_without_a_wait(service, sandbox, code, field):
    error = service.run(wanting(**sandbox))["error"]
    assert (error["code"], error["field"]) == (code, field)


def test_the_operator_can_restrict_images_to_a_list(local):
    worker = local(allow_image="team/*")
    results = worker.run_all(wanting(image=image) for image in ("other", "team/absent", "host"))
    assert [result.get("error", {}).get("code") for result in results] == [
        "not_allowed",
        "image_unavailable",
        None,
    ]


def test_a_volume_is_no_more_writable_than_the_operator_made_it(local, tmp_path):
    tmp_path.chmod(0o755)
    worker = local(volume=f"data={tmp_path}:ro")
    volume = {"name": "data", "path": "/data"}
    writable, twice = worker.run_all(
        [wanting(volumes=[{**volume, "read_only": False}]), wanting(volumes=[volume] * 2)]
    )
    assert (writable["error"]["code"], writable["error"]["field"]) == (
        "not_allowed",
        "sandbox.volumes.0.read_only",
    )
    assert (twice["error"]["code"], twice["error"]["field"]) == ("invalid_job", "sandbox.volumes.1.path")


def test_a_session_says_where_its_workdir_is_on_the_host(local, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "runs/one").mkdir(parents=True)
    volumes = [{"name": "data", "path": "/data/", "subpath": "./runs"}]
    create = wanting({"op": "session.create", "session": "s"}, workdir="/data/one", volumes=volumes)
    other = {**wanting(volumes=[]), "session": "s"}
    created, again, conflict = local(volume=f"data={tmp_path}").run_all([create, create, other])
    assert created["data"]["host_workdir"] == str(tmp_path / "runs/one")
    assert (again["status"], conflict["error"]["field"]) == ("ok", "sandbox.volumes")


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--volume", "data", "is not NAME=DIR[:ro]"),
        ("--volume", "data=/no/such/folder", "/no/such/folder: No such file"),
        ("--mount", "/usr:relative", "is not HOST:GUEST[:ro]"),
    ],
)
def test_a_wrong_declaration_stops_start_up(make_cli, flag, value, cause):
    done = make_cli()("--stdio", flag, value, program="sandq-worker")
    assert (done.returncode, cause in done.stderr) == (1, True)


GPUS = ["example.com/gpu=a", "example.com/gpu=b"]


@pytest.fixture
def gpu_flags(tmp_path):
    """Two GPUs that are /dev/zero underneath."""
    nodes = [{"path": f"/dev/dri/{name}", "hostPath": "/dev/zero"} for name in "ab"]
    devices = [{"name": node["path"][-1], "containerEdits": {"deviceNodes": [node]}} for node in nodes]
    (tmp_path / "spec.json").write_text(
        json.dumps({"cdiVersion": "0.5.0", "kind": "example.com/gpu", "devices": devices})
    )
    return {"cdi_dir": tmp_path, "gpu": ",".join(GPUS)}


def test_a_job_waits_for_a_leased_gpu_without_taking_a_slot(make_cluster, gpu_flags):
    cluster = make_cluster(workers=1, slots=2, partitions=1, placement_wait_ms=0, **gpu_flags)
    held = HeldJob(cluster, sandbox={"gpus": GPUS[:1]})
    held.start()
    waiting = cluster.submit_all(wanting({"command": "ls /dev/dri"}, gpus=gpus) for gpus in (GPUS[:1], "all"))

    assert cluster.run(wanting({"command": "ls /dev/dri"}, gpus=GPUS[1:]))["stdout"] == "b\n"
    cluster.catch_up()
    assert not any(map(cluster.results_so_far, waiting))
    held.release()
    assert [result["stdout"] for result in cluster.values(waiting)] == ["a\n", "a\nb\n"]


def test_sessions_that_want_one_gpu_go_to_different_workers(make_cluster, gpu_flags):
    cluster = make_cluster(workers=2, partitions=1, placement_wait_ms=1000, **gpu_flags)
    first, second, third = cluster.run_all({**wanting(gpus="all"), "session": name} for name in "abc")
    assert {first["worker"], second["worker"]} == {"w1", "w2"}
    assert third["error"]["code"] == "no_capacity"

    cluster.run({"op": "session.destroy", "session": "a"})
    assert cluster.run({**wanting(gpus="all"), "session": "c"})["worker"] == first["worker"]


def test_a_profiles_gpu_is_leased_like_a_jobs(make_cluster, gpu_flags, tmp_path):
    profiles = tmp_path / "profiles"
    profiles.write_text(json.dumps({"gpu": {"sandbox": {"gpus": GPUS[:1]}}}))
    cluster = make_cluster(workers=1, partitions=1, placement_wait_ms=1000, profiles=profiles, **gpu_flags)
    cluster.run_all({**TRUE, "session": name} for name in "xyz")  # so that w2 stays the less loaded
    cluster.add_worker()
    job = wanting({"command": "ls /dev/dri"}, profile="gpu")
    results = cluster.run_all({**job, "session": name} for name in "ab")
    assert {(result["stdout"], result["worker"]) for result in results} == {("a\n", "w1"), ("a\n", "w2")}


def test_a_local_worker_gives_a_gpu_to_one_sandbox_at_a_time(local, gpu_flags):
    worker = local(slots=4, placement_wait_ms=0, **gpu_flags)
    timed = wanting({"command": "date +%s%N; sleep 0.2; date +%s%N"}, gpus=GPUS[:1])
    spans = sorted(tuple(map(int, result["stdout"].split())) for result in worker.run_all([timed] * 3))
    assert all(earlier[1] < later[0] for earlier, later in itertools.pairwise(spans))

    assert worker.run({**wanting(gpus="all"), "session": "s"})["status"] == "ok"
    assert worker.run(timed)["error"]["code"] == "no_capacity"


def test_the_backlog_of_a_worker_that_is_restarted_waits_for_it(make_cluster, tmp_path):
    cluster = make_cluster(workers=1, partitions=1)
    only = cluster.add_worker(volume=f"data={tmp_path}")
    assert only.stop() == 0
    waiting = cluster.submit(wanting(volumes=[{"name": "data", "path": "/data"}]))
    assert cluster.run(TRUE)["worker"] == "w1"
    only.restart()
    assert cluster.result(waiting).value["status"] == "ok"


def test_jobs_that_each_need_something_else_are_set_aside_and_all_answered(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, placement_wait_ms=1500)
    hopeless = cluster.submit_all(wanting(labels=[f"l{index}"]) for index in range(250))
    assert cluster.run(TRUE)["status"] == "ok"
    assert {result["error"]["code"] for result in cluster.values(hopeless)} == {"no_capacity"}
    wait_until(
        lambda: not re.search(":(ready|classes|checks|served)", str(cluster.keys())), "their keys to go"
    )


def test_a_new_session_prefers_a_free_slot_and_leaves_a_worker_that_is_stopping(make_cluster):
    cluster = make_cluster(workers=1, slots=1, partitions=1)
    cluster.run_all({**TRUE, "session": name} for name in "ab")
    busy = cluster.add_worker(label="busy")
    holds = [HeldJob(cluster, sandbox={"labels": ["busy"]}), HeldJob(cluster)]
    holds[0].start()
    assert cluster.run({**TRUE, "session": "c"})["worker"] == "w1"

    holds[1].start()
    waiting = cluster.submit({**TRUE, "session": "d"})
    wait_until(lambda: cluster.redis.exists(f"{cluster.namespace}:session:default/d"), "the lease")
    busy.terminate()
    holds[1].release()
    assert cluster.result(waiting).value["worker"] == "w1"
    holds[0].release()
    assert busy.wait() == 0


def test_a_renewal_on_the_control_topic_overtakes_jobs_that_wait_for_a_slot(make_cluster):
    cluster = make_cluster(workers=1, slots=1, partitions=1)
    cluster.run({**TRUE, "session": "s"})
    held = HeldJob(cluster)
    held.start()
    cluster.submit_all(
        [{"op": "session.get", "session": "s"}, *marked("queued", 1, {**TRUE, "session": "s"})]
    )
    wait_admitted(cluster, "queued", 1)

    renewal = cluster.send({"op": "session.renew", "session": "s"}, topic="control")
    assert cluster.result(renewal).value["status"] == "ok"
    held.release()
