"""`sandq session` and `sandq status`."""

import re
import uuid

import pytest


@pytest.fixture
def mine(cli):
    """`sandq` for a tenant that no other test has."""
    tenant = uuid.uuid4().hex
    return lambda *words: cli("--tenant", tenant, *words)


def fields(done):
    assert done.returncode == 0, done.stderr
    return dict(line.split(maxsplit=1) for line in done.stdout.splitlines())


def test_a_session_from_start_to_end(mine):
    made = mine("session", "create", "-l", "bash", "-e", "WHO=me", "--memory-mib", 64, "--ttl-ms", 60000)
    [name] = made.stdout.splitlines()
    assert mine("run", "-s", name, "-c", 'echo "$WHO" > kept').returncode == 0
    assert mine("exec", "-s", name, "cat", "kept").stdout == "me\n"

    shown = fields(mine("session", "show", name))
    assert [shown[field] for field in ("session", "ttl_ms", "limits.memory_mib")] == [name, "60000", "64"]
    assert fields(mine("session", "renew", name, "--ttl-ms", "never"))["ttl_ms"] == "never"
    heading, row = [line.split() for line in mine("session", "list").stdout.splitlines()]
    assert heading == ["SESSION", "STATE", "WORKER", "EXPIRES"]
    assert (row[0], row[2], row[3]) == (name, shown["worker"], "never")

    assert mine("session", "destroy", name, "was-never-there").returncode == 0
    closed = mine("session", "show", name)
    assert closed.returncode == 126 and "(session_closed)" in closed.stderr
    assert mine("session", "list", "--json").results[0]["data"]["sessions"] == []


def test_a_reuse_key_gives_the_same_session(mine):
    first = mine("session", "create", "--reuse-key", "k").stdout
    [again] = mine("session", "create", "--reuse-key", "k", "--json").results
    assert (again["data"]["session"] + "\n", again["data"]["created"]) == (first, False)


def test_kill_cancels_the_job_that_runs(cli, start):
    name = uuid.uuid4().hex
    client = start(cli, "submit", "-")
    client.write({"session": name, "command": "true"}, {"session": name, "command": "sleep 600"})
    client.wait_results(1)
    assert cli("session", "kill", name).returncode == 0
    assert client.wait_results(2)[1]["status"] == "cancelled"


def test_names_stay_text_and_columns_stay_aligned(mine):
    hostile = "a\x1b[2J\n\x9b\u202e"
    for name in (hostile, "日本語"):
        assert mine("session", "create", name).stdout == name + "\n"
    listed = mine("session", "list").stdout
    assert listed.replace("\n", "").isprintable()
    assert r"a\x1b[2J\x0a\x9b\u{202e}  " in listed
    [wide] = [line for line in listed.replace("日本語", "------").splitlines() if line.startswith("-")]
    assert re.search("idle|busy", wide).start() == listed.index("STATE")
    shown, refused = mine("session", "show", hostile).stdout, mine("session", "show", hostile + "?").stderr
    assert r"a\x1b[2J" in shown and shown.replace("\n", "").isprintable()
    assert "(session_not_found)" in refused and refused.rstrip("\n").isprintable()


def test_status_shows_the_workers(cli):
    done = cli("status")
    assert done.returncode == 0
    assert re.search(r"^available +yes$", done.stdout, re.MULTILINE)
    for worker in ("w1", "w2"):
        assert re.search(
            rf"^{worker} +\S+ +native +yes +\d+/\d+ +\d+/\d+ .*python", done.stdout, re.MULTILINE
        )
    [result] = cli("status", "--json").results
    assert sorted(worker["id"] for worker in result["data"]["workers"]) == ["w1", "w2"]


def test_status_without_a_worker_gives_the_reason(make_cluster, make_cli):
    done = make_cli(make_cluster(workers=0))("status")
    assert done.returncode == 0
    assert re.search(r"^available +no \(.+\)$", done.stdout, re.MULTILINE)
