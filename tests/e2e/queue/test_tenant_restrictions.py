"""A scope stays bound to one session, and an operator can confine a tenant to one session."""

import uuid

import pytest

from harness import wait_until
from harness.jobs.samples import TRUE, code_of


@pytest.fixture(params=["kafka", "local"])
def front(request, shared_workers):
    return request.getfixturevalue("cluster") if request.param == "kafka" else shared_workers("root")


def test_a_scope_stays_bound_to_its_first_session(front):
    tenant = uuid.uuid4().hex

    def run(op, session, **fields):
        return front.run({"op": op, "session": session, "tenant": tenant, **fields})

    def bring(session, **fields):
        attachments = [{"id": "1", "name": "a", "content": "x"}]
        return run("file.import", session, **{"scope": "run/1", "attachments": attachments, **fields})

    assert code_of(bring("absent", create=False)) == "session_not_found"
    assert code_of(bring("first")) == "ok"
    refused = bring("second")
    assert (code_of(refused), refused["error"]["field"]) == ("scope_bound", "scope")
    assert code_of(run("session.get", "second")) == "session_not_found"
    assert code_of(bring("second", scope="run/2")) == "ok"
    assert code_of(run("file.export", "second", scope="run/1", paths=["/workspace/a"])) == "scope_bound"
    assert code_of(bring("first")) == "ok"
    assert code_of(bring("second", tenant=tenant + "2")) == "ok"

    run("session.destroy", "first")
    assert code_of(bring("second")) == "scope_bound"
    run("session.destroy", "second")
    run("session.destroy", "second", tenant=tenant + "2")


def test_redis_forgets_a_scope_only_with_its_session(make_cluster):
    cluster = make_cluster(workers=1, partitions=1)
    for name in ("live", "gone"):
        job = {"op": "file.import", "session": name, "scope": name}
        cluster.run({**job, "attachments": [{"id": "1", "name": "a", "content": ""}]})
    cluster.run({"op": "session.destroy", "session": "gone"})

    prefix = cluster.namespace
    cluster.redis.zadd(f"{prefix}:ended-at", {"default/gone": 0})
    cluster.redis.zadd(f"{prefix}:scopes-at", {"default/gone": 0, "default/live": 0})

    wait_until(lambda: cluster.redis.hkeys(f"{prefix}:scopes") == [b"default/live"], "one scope to go")
    assert cluster.redis.zscore(f"{prefix}:scopes-at", "default/live") > 0


@pytest.mark.parametrize("kind", ["kafka", "local"])
def test_a_tenant_is_confined_to_the_session_of_its_key(make_cluster, local, kind):
    flags = {"required_reuse_key": ["other=x", "t=the=key"]}
    service = make_cluster(workers=1, partitions=1, **flags) if kind == "kafka" else local(**flags)

    def run(**job):
        return service.run({"tenant": "t", **job})

    assert run(op="cluster.status")["data"]["required_reuse_key"] == "the=key"
    assert run(op="cluster.status", tenant="free")["data"]["required_reuse_key"] is None
    session = run(op="session.create", reuse_key="the=key")["data"]["session"]
    assert code_of(run(**TRUE, session=session)) == "ok"

    for job in (
        {"op": "session.create", "reuse_key": "x"},
        {"op": "session.create"},
        {**TRUE, "session": "s"},
        TRUE,
    ):
        error = run(**job)["error"]
        assert (error["code"], error["details"]) == ("not_allowed", {"required_reuse_key": "the=key"})
    assert code_of(run(**TRUE, session="s", tenant="free")) == "ok"


@pytest.mark.parametrize("program", ["sandq-dispatcher", "sandq-worker"])
@pytest.mark.parametrize("values", [["t"], ["t="], ["=k"], ["t=a", "t=b"]])
def test_a_bad_confinement_is_refused_at_start(make_cli, program, values):
    ended = make_cli()(*(f"--required-reuse-key={value}" for value in values), program=program)
    assert ended.returncode == 2 and "--required-reuse-key" in ended.stderr


def test_a_local_worker_removes_what_it_has_exported_before_it_exits(local, tmp_path):
    tmp_path.chmod(0o777)
    (tmp_path / "a").write_text("exported")
    worker = local(mount=f"{tmp_path}:/workspace")
    export = {"op": "file.export", "session": "s", "scope": "run", "paths": ["/workspace/a"]}
    sources = worker.submit_all([{"op": "session.create", "session": "s"}, export])

    assert worker.finish() == 0
    assert code_of(worker.records[-1].value) == "ok" and len(worker.records) == len(sources)
    assert not (tmp_path / "a").exists()
