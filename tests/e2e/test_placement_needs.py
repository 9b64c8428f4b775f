"""A job goes to a worker that has what it needs, and hears why if none has."""

import pytest

from harness.jobs import TRUE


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
    listed = cluster.run({"op": "cluster.status"})["data"]["workers"]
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
        ({"image": "absent"}, "image_unavailable", "sandbox.image"),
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
