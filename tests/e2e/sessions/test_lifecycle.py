"""Sessions, through Kafka and with no server alike."""

import uuid

import pytest

from harness import wait_until
from harness.jobs.samples import TRUE, code_of, count_in


class Tenant:
    """Sends jobs as a tenant of its own, so that a test sees only its own sessions."""

    def __init__(self, service):
        self.service = service
        self.name = uuid.uuid4().hex

    def submit(self, *jobs):
        return self.service.submit_all({"session": "s", **job, "tenant": self.name} for job in jobs)

    def run(self, *jobs):
        results = self.service.values(self.submit(*jobs))
        return results if len(jobs) > 1 else results[0]

    def list(self, **fields):
        return self.run({"op": "session.list", "session": None, **fields})["data"]

    def wait_busy(self):
        wait_until(
            lambda: [each for each in self.list()["sessions"] if each["state"] == "busy"], "a busy session"
        )


@pytest.fixture
def tenant(service):
    return Tenant(service)


CREATE, GET, RENEW, DESTROY, KILL = (
    {"op": f"session.{op}"} for op in ("create", "get", "renew", "destroy", "kill")
)
LONG = {"command": "sleep 200", "limits": {"timeout_ms": 250_000}}


def outcomes(results):
    return list(map(code_of, results))


@pytest.mark.core
def test_the_first_job_creates_the_session_and_the_rest_find_its_state(tenant):
    results = tenant.run(*[count_in("s")] * 3)
    assert [result["stdout"] for result in results] == ["1\n", "2\n", "3\n"]
    assert [result.get("session_created") for result in results] == [True, None, None]


def test_any_text_names_a_session_and_tenants_do_not_share_one(tenant):
    names = ["a/b", "a%2Fb", "a\0b", "a\0c", "{x}:* ü\n", "é" * 128]
    for owner in (tenant, Tenant(tenant.service)):
        results = owner.run(*map(count_in, names))
        assert [(result["session"], result["stdout"]) for result in results] == [
            (name, "1\n") for name in names
        ]
    assert {each["session"] for each in tenant.list()["sessions"]} == set(names)


def test_only_some_operations_create_a_session(tenant):
    results = tenant.run(GET, RENEW, {**TRUE, "create": False}, DESTROY, KILL, TRUE)
    assert outcomes(results) == ["session_not_found"] * 3 + ["ok"] * 3


def test_a_destroyed_session_stays_closed_until_it_is_created_afresh(tenant):
    results = tenant.run(count_in("s"), DESTROY, DESTROY, TRUE, GET, RENEW, CREATE, count_in("s"), CREATE)
    assert outcomes(results) == ["ok"] * 3 + ["session_closed"] * 3 + ["ok"] * 3
    assert (results[6]["data"]["created"], results[7]["stdout"], results[8]["data"]["created"]) == (
        True,
        "1\n",
        False,
    )


def test_a_refused_job_leaves_no_session_behind(tenant):
    bad_file = {**CREATE, "files": [{"path": "/usr/x", "content": ""}]}
    results = tenant.run({**TRUE, "limits": {"pids": 10**9}}, bad_file, GET)
    assert outcomes(results) == ["limit_exceeded", "read_only", "session_not_found"]


def test_create_sets_the_language_files_and_default_limits(tenant):
    create = {
        **CREATE,
        "language": "SH",
        "limits": {"output_bytes": 3},
        "files": [{"path": "f", "content": "12345"}],
    }
    again = {**CREATE, "files": [{"path": "f", "content": "other"}]}
    created, _, wide, narrow = tenant.run(
        create, again, {"code": "cat f", "limits": {"output_bytes": 9}}, {"code": "cat f"}
    )
    assert (created["data"]["language"], created["data"]["limits"]["output_bytes"]) == ("sh", 3)
    assert (wide["stdout"], narrow["stdout"]) == ("12345", "123")


@pytest.mark.runtimes("native")  # an engine cannot resize a disk
def test_the_limits_of_a_job_that_creates_a_session_are_its_own(tenant):
    fill = "head -c 3000000 /dev/zero >f"
    small, default, described = tenant.run(
        {"command": fill, "limits": {"disk_mib": 2}}, {"command": fill}, GET
    )
    assert outcomes([small, default]) == ["failed", "ok"]
    assert described["data"]["limits"]["disk_mib"] == 256


@pytest.mark.runtimes("native")  # an engine cannot resize a disk
def test_limits_that_cannot_shrink_conflict_only_when_they_are_named(tenant):
    fill = {"command": "head -c 8000000 /dev/zero >f", "limits": {"disk_mib": 16}}
    results = tenant.run(
        {**CREATE, "limits": {"disk_mib": 2}}, fill, {**TRUE, "limits": {"disk_mib": 4}}, {"command": "rm f"}
    )
    assert outcomes(results) == ["ok", "ok", "session_conflict", "ok"]


def test_a_sandbox_that_differs_conflicts_and_the_session_lives_on(tenant):
    sandbox = {"workdir": "/app", "env": {"A": "1"}}
    others = [{"workdir": "/app/"}, {"env": {"A": "1", "B": None}}, {"workdir": "/b"}, {"env": {}}]
    _, *results, last = tenant.run(
        {**CREATE, "sandbox": sandbox},
        *({**TRUE, "sandbox": each} for each in others),
        {"command": "echo $PWD $A"},
    )
    assert outcomes(results) == ["ok", "ok", "session_conflict", "session_conflict"]
    assert [result["error"]["field"] for result in results[2:]] == ["sandbox.workdir", "sandbox.env"]
    assert last["stdout"] == "/app 1\n"


def test_create_names_a_session_by_its_reuse_key_or_anew(tenant):
    unnamed = {**CREATE, "session": None}
    first, again, other, *anonymous = (
        tenant.run({**unnamed, "reuse_key": key})["data"] for key in ("k", "k", "l", None, None)
    )
    assert (first["session"], again["created"]) == (again["session"], False)
    assert len({each["session"] for each in (first, other, *anonymous)}) == 4
    assert tenant.run({**TRUE, "session": first["session"], "create": False})["status"] == "ok"


def test_get_describes_and_adds_up_usage_but_does_not_renew(tenant):
    *ran, first = tenant.run(TRUE, TRUE, GET)
    second = tenant.run(GET)
    assert first["data"] == second["data"]
    assert (first["data"]["state"], first["data"]["worker"]) == ("idle", ran[0]["worker"])
    assert first["data"]["usage"]["wall_ms"] == pytest.approx(
        sum(result["usage"]["wall_ms"] for result in ran)
    )


def test_renew_moves_the_expiry_and_may_change_the_ttl(tenant):
    created = tenant.run({**CREATE, "ttl_ms": 600_000})["data"]
    wait_until(lambda: tenant.run(RENEW)["data"]["expires_at"] > created["expires_at"], "a later expiry")
    same, never = (result["data"] for result in tenant.run(RENEW, {**RENEW, "ttl_ms": "never"}))
    assert (same["ttl_ms"], never["ttl_ms"], never["expires_at"]) == (600_000, "never", None)


@pytest.mark.long
def test_a_session_expires_when_idle_but_never_while_busy(tenant):
    results = tenant.run({**CREATE, "ttl_ms": 1000}, {"command": "sleep 1.5"}, TRUE)
    assert outcomes(results) == ["ok"] * 3
    wait_until(lambda: not tenant.list()["sessions"], "the session to expire")
    assert outcomes(tenant.run(TRUE, CREATE, TRUE)) == ["session_expired", "ok", "ok"]


def test_renew_does_not_wait_for_a_running_job(tenant):
    [running] = tenant.submit(LONG)
    tenant.wait_busy()
    assert tenant.run(RENEW)["data"]["state"] == "busy"
    assert not tenant.service.results_so_far(running)
    tenant.run(KILL)


@pytest.mark.core
def test_kill_cancels_the_running_job_and_the_queued_ones(tenant):
    sources = tenant.submit(LONG, TRUE, CREATE)
    tenant.wait_busy()
    sources += tenant.submit(KILL, TRUE, CREATE, count_in("s"))
    results = tenant.service.values(sources)
    assert outcomes(results) == ["cancelled"] * 3 + ["ok", "session_closed", "ok", "ok"]


def test_a_session_that_is_killed_before_it_starts_is_closed_too(tenant):
    assert outcomes(tenant.run(LONG, KILL, KILL, TRUE)) == ["cancelled", "ok", "ok", "session_closed"]


def test_list_pages_through_the_tenants_sessions_in_order(tenant):
    names = [f"s{index}" for index in range(5)]
    tenant.run(*({**CREATE, "session": name} for name in names))
    pages = [tenant.list(limit=2)]
    while "cursor" in pages[-1]:
        pages.append(tenant.list(limit=2, cursor=pages[-1]["cursor"]))
    assert [[each["session"] for each in page["sessions"]] for page in pages] == [
        names[:2],
        names[2:4],
        names[4:],
    ]
    assert "cursor" not in tenant.list(limit=5)


def test_a_page_ends_where_the_record_is_full(tenant):
    create = {**CREATE, "sandbox": {"env": {"A": "a" * 65000}}}
    tenant.run(*({**create, "session": f"s{index}"} for index in range(20)))
    first = tenant.list()
    second = tenant.list(cursor=first["cursor"])
    assert len({each["session"] for each in first["sessions"] + second["sessions"]}) == 20


def test_a_local_worker_with_no_room_waits_and_then_says_so(local):
    tenant = Tenant(local(max_sessions=1, placement_wait_ms=1000))
    other = {**TRUE, "session": "other"}
    assert outcomes(tenant.run(TRUE, other)) == ["ok", "no_capacity"]
    assert outcomes(tenant.run(other, DESTROY)) == ["ok", "ok"]


@pytest.mark.core
def test_a_session_describes_the_disk_that_its_jobs_get(tenant):
    size = {"command": "df -BM --output=size . | tail -n 1"}
    _, measured, described = tenant.run({**TRUE, "limits": {"disk_mib": 2}}, size, GET)
    assert measured["stdout"].strip() == f"{described['data']['limits']['disk_mib']}M"


@pytest.mark.core
def test_a_limit_that_one_sandbox_cannot_have_is_listed(any_sandbox):
    result = any_sandbox.run(
        {
            **TRUE,
            "sandbox": {
                "read_only_rootfs": False,
                "image": any_sandbox.engine and any_sandbox.engine.need("small"),
            },
        }
    )
    assert (result["status"], result.get("unenforced")) == (
        "ok",
        ["disk_mib"] if any_sandbox.engine else None,
    )
