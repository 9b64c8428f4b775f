"""The Python SDK's sessions, files, blobs and processes, through Kafka and on a local worker."""

import asyncio
import hashlib
import io
import itertools
import random
import uuid
from contextlib import closing, suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

import sandq
from harness import TIMEOUT, wait_until
from harness.clients.sdk import cluster_with_services, connect, settings_for, worker_script
from harness.system.account import Account

LARGE = random.Random(7).randbytes(2_500_000)
DIGEST = hashlib.sha256(LARGE).hexdigest()


@pytest.fixture(scope="module")
def sdk_cluster(kafka_address, redis_url):
    with cluster_with_services(kafka_address, redis_url) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def remote(sdk_cluster):
    with connect(sdk_cluster, tenant="team") as client:
        yield client


@pytest.fixture(scope="module")
def own_worker():
    flags = {"endpoints": "127.0.0.1:0", "max_record_bytes": 400_000}
    with closing(Account()) as account, sandq.Client.local(worker=worker_script(account), **flags) as client:
        yield client


@pytest.fixture(params=["remote", "own_worker"])
def client(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def session(client):
    with client.session() as opened:
        yield opened


def names(client):
    return [description.session for description in client.sessions()]


def test_a_session_ends_with_the_block_that_created_it_and_with_no_other(client):
    with client.session(sandbox={"env": {"A": "b"}}, files={"f": "kept"}) as created:
        with client.attach(created.name) as attached:
            assert attached.exec("cat f; echo $A").stdout == "keptb\n"
        with client.session(created.name) as joined:
            assert not joined.created
        assert created.name in names(client) and created.describe().sandbox.env == {"A": "b"}
        assert created.renew(ttl_ms=123_000).ttl_ms == 123_000
    assert created.name not in names(client)
    with pytest.raises(sandq.SessionClosed):
        created.exec("true")
    with pytest.raises(sandq.SessionNotFound):
        client.attach(uuid.uuid4().hex)


def test_an_exception_ends_the_session_without_waiting_for_its_job(client):
    with pytest.raises(KeyError), client.session() as session:
        job = client.submit(
            {"session": session.name, "command": "sleep 240", "limits": {"timeout_ms": 250_000}}
        )
        wait_until(lambda: session.renew().state == "busy", "the job to start")
        raise KeyError
    assert job.result(TIMEOUT).status == "cancelled" and session.name not in names(client)


def test_a_context_keeps_its_variables(session):
    session.run("x = 20", context="main")
    assert session.run("x + 22", context="main").value == "42"
    assert session.run("1 / 0", context="main").exception.type == "ZeroDivisionError"


def test_file_operations(session):
    session.mkdir("d/e")
    assert session.write_file("d/a", "é", mode="640") == 2
    assert session.write_file("d/a", b"!", append=True) == 3
    session.move("d/a", "d/b")
    session.link("d/c", "b")
    session.chmod("d/b", "600")
    assert session.read_text("d/c") == "é!" and session.stat("d/c", follow=True).mode.endswith("600")
    assert [(entry.name, entry.type) for entry in session.list_files("d")] == [
        ("b", "file"),
        ("c", "symlink"),
        ("e", "dir"),
    ]
    assert session.resolve("d/../x") == "/workspace/x"
    session.remove("d", recursive=True)
    with pytest.raises(sandq.NotFound):
        session.read_file("d/b")
    session.exec("seq 10100 | xargs touch")
    assert len(session.list_files()) == 10100


@pytest.mark.long
def test_large_files_go_both_ways_in_chunks(session, tmp_path):
    (tmp_path / "large").write_bytes(LARGE)
    assert session.write_file("f", tmp_path / "large", mode="444") == len(LARGE)
    assert session.exec("sha256sum f; stat -c %a f").stdout == f"{DIGEST}  f\n444\n"
    session.read_file("f", into := io.BytesIO())
    assert into.getvalue() == LARGE
    with pytest.raises(sandq.ReadOnly):
        session.write_file("/usr/f", LARGE)


@pytest.mark.long
def test_a_large_file_replaces_the_old_one_only_once_it_is_whole(session):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > len(LARGE):
                raise OSError("the source failed")
            return super().read(size)

    session.write_file("whole/f", "old", mode="750")
    with pytest.raises(OSError, match="the source failed"):
        session.write_file("whole/f", Failing(LARGE * 2))
    assert session.exec("ls -A whole; cat whole/f").stdout == "f\nold"
    assert session.write_file("whole/f", LARGE) == session.write_file("whole/new", LARGE) == len(LARGE)
    assert session.exec("ls -A whole; stat -c %a whole/*").stdout == "f\nnew\n750\n644\n"
    assert session.read_file("whole/f") == LARGE


@pytest.mark.parametrize("size", [0, 720 << 10, len(LARGE)])
def test_blobs_of_any_size(client, size):
    blob = client.put_blob(io.BytesIO(LARGE[:size]))
    assert (
        blob == f"sha256:{hashlib.sha256(LARGE[:size]).hexdigest()}" and client.get_blob(blob) == LARGE[:size]
    )


@pytest.mark.long
def test_what_does_not_fit_a_record_travels_as_a_blob(client):
    result = client.exec(
        "sha256sum; cat small", stdin=LARGE, files={"f": LARGE, "small": "s"}, collect=["f"], tenant="other"
    )
    assert result.stdout == f"{DIGEST}  -\ns" and result.files[0].blob
    with pytest.raises(sandq.NotFound):
        client.get_blob(f"sha256:{'0' * 64}")
    (result,) = client.map([{"command": "cat >f", "stdin": "x" * 1_500_000, "collect": ["f"]}])
    assert client.download(result.files[0]) == b"x" * 1_500_000


def test_without_a_store_a_large_job_is_refused_with_the_cause(cluster):
    with connect(cluster) as client:
        with pytest.raises(sandq.NotAllowed, match="stdin does not fit"):
            client.exec("cat", stdin=LARGE)
        (result,) = client.map([{"id": "mine", "command": "cat", "stdin": LARGE}])
        assert (result.id, result.error.code) == ("mine", "not_allowed")


def test_bundles_and_scopes(session):
    session.add_bundle("/mnt/skills", {"how.md": "so", "large": LARGE})
    with pytest.raises(sandq.ReadOnly):
        session.write_file("/mnt/skills/how.md", "")
    scope = uuid.uuid4().hex
    imported = session.import_files(scope, [{"id": "1", "name": "in.bin", "content": b"\xff"}])
    session.exec(f"cp {imported.items[0].path} /mnt/skills/large {imported.outbox}")
    exported = session.export_files(scope, [f"{imported.outbox}/{name}" for name in ("in.bin", "large")])
    assert [session.download(file) for file in exported.items] == [b"\xff", LARGE]
    session.remove_bundle("/mnt/skills")
    assert not session.stat("/mnt/skills").exists


def test_processes(session):
    digest = session.start(["sha256sum"])
    digest.write(LARGE, close=True)
    assert digest.wait().exit_code == 0 and "".join(digest.output()) == f"{DIGEST}  -\n"

    terminal = session.start("read line; stty size; exec sleep 240", name="t", pty=(80, 24))
    terminal.resize(100, 30)
    terminal.write("\n")
    assert any("30 100" in text for text in itertools.accumulate(terminal.output()))
    assert terminal.read().output.strip() == ""
    assert [process.process for process in session.processes() if process.running] == ["t"]
    session.process("t").signal("KILL")
    assert terminal.wait().signal == 9


def test_an_endpoint_reaches_a_server(session):
    session.write_file("index.html", "hello")
    server = session.start("python3 -u -m http.server 8000")
    next(server.output())
    url, opener = session.open_endpoint(8000), build_opener(ProxyHandler({}))
    assert opener.open(url, timeout=TIMEOUT).read() == b"hello"
    session.close_endpoint(8000)
    with pytest.raises(HTTPError):
        opener.open(url, timeout=TIMEOUT)


def test_cases_are_judged_also_when_they_do_not_fit_a_record(client):
    text = "y\n" * 600_000
    cases = [
        {"name": "large", "stdin": text, "expected_stdout": text},
        {"stdin": b"\xff", "expected_stdout": b"\xff"},
        {"stdin": "a", "expected_stdout": "b"},
    ]
    result = client.run("cat", "sh", cases=cases, compare="exact", limits={"output_bytes": 100})
    assert [case.status for case in result.cases] == ["ok", "ok", "wrong_answer"]
    assert (result.status, result.cases[0].name, result.cases[2].stdout) == ("wrong_answer", "large", "a")


def test_the_asyncio_form_has_the_same_methods(sdk_cluster):
    async def main():
        async with sandq.AsyncClient(**settings_for(sdk_cluster)) as client:
            async with client.session() as session:
                await session.write_file("f", LARGE)
                attached = await client.attach(session.name)
                assert await attached.read_file("f") == LARGE
                process = await session.start("echo started")
                assert [text async for text in process.output()] == ["started\n"]
                pieces = asyncio.Queue()
                await session.exec("echo live", on_output=pieces.put)
                assert pieces.get_nowait().text == "live\n"
            with pytest.raises(sandq.SessionClosed):
                await client.submit({"session": session.name, "command": "true"})

    asyncio.run(asyncio.wait_for(main(), 2 * TIMEOUT))


def test_a_task_that_is_cancelled_while_it_creates_a_session_leaves_none(sdk_cluster):
    async def main():
        async with sandq.AsyncClient(tenant="hasty", **settings_for(sdk_cluster)) as client:
            opening = asyncio.ensure_future(client.session())
            await asyncio.sleep(0)
            # This call blocks the event loop, so the task cannot go on.
            sdk_cluster.wait_event(type="session.created", tenant="hasty")
            opening.cancel()
            with suppress(asyncio.CancelledError):
                await opening
        sdk_cluster.wait_event(type="session.destroyed", tenant="hasty")

    asyncio.run(main())
