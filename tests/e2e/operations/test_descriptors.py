"""Daemons with few file descriptors take only what they can hold, and refuse the rest with the reason."""

import base64
import json
import os
import re
import resource
import socket
import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from harness import TIMEOUT, LocalWorker, wait_until
from harness.jobs.endpoint import WebApp, endpoint_flags, read_until
from harness.jobs.samples import code_of
from harness.jobs.sessions import Session
from harness.network.web import Site, Stall, TcpServer
from harness.paths import BUILD
from harness.system.launchers import descriptor_limit
from harness.system.process import clean_environment

LIMIT = 256
HOSTS = {"a.test": "11.0.0.1"}
UPGRADE = ("Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Key: a2V5")

# Prints how the proxy answers 64 connections, and keeps them.
CONNECTOR = r"""
import json, socket, sys
peers = [socket.create_connection(("127.0.0.1", 61080)) for _ in range(64)]
for peer in peers:
    peer.sendall(b"CONNECT a.test:80 HTTP/1.1\r\n\r\n")
print(json.dumps([peer.recv(999).decode().splitlines()[0] for peer in peers]), flush=True)
sys.stdin.read()
"""

SILENT_CONNECTOR = """
import socket
input()
peers = [socket.create_connection(("127.0.0.1", 61080)) for _ in range(64)]
print("connected", flush=True)
input()
"""


@pytest.fixture
def limited(cleanup):
    def start(engine=None, limit=LIMIT, **flags):
        worker = LocalWorker(
            {"placement_wait_ms": 0, **flags}, engine=engine, launcher=descriptor_limit(limit)
        )
        return cleanup.closing(worker)

    return start


def room(worker, kind):
    (described,) = worker.status()["workers"]
    return described[kind]["limit"]


def outcomes(results):
    return Counter(map(code_of, results))


def create_sessions(service, count, prefix="s"):
    return service.run_all({"op": "session.create", "session": f"{prefix}{n}"} for n in range(count))


def connect(stack, port, count):
    return [stack.enter_context(socket.create_connection(("127.0.0.1", port), TIMEOUT)) for _ in range(count)]


def open_count(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


@contextmanager
def free_descriptors(process, count):
    """Lowers the limit of a running process, so that only `count` numbers beneath it are free."""
    taken = set(map(int, os.listdir(f"/proc/{process.pid}/fd")))
    free = [number for number in range(len(taken) + count + 1) if number not in taken]
    before = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (free[count], before[1]))
    try:
        yield
    finally:
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, before)


def test_sessions_and_slots_are_lowered_to_what_fits(limited, runtime, shared_engines):
    worker = limited(None if runtime == "native" else shared_engines(runtime), slots=300)
    sessions, slots = room(worker, "sessions"), room(worker, "slots")
    assert sessions >= (50 if runtime == "native" else 8) and 2 <= slots < 20
    assert f"--slots is lowered from 300 to {slots}" in worker.worker.log

    assert outcomes(create_sessions(worker, sessions + 5)) == {"ok": sessions, "no_capacity": 5}
    jobs = [{"command": "true", "max_attempts": 1}] * (3 * slots) + [{"session": "s0", "command": "true"}]
    assert outcomes(worker.run_all(jobs)) == {"ok": len(jobs)}


def test_warm_templates_are_lowered_to_what_the_helper_can_hold(limited):
    worker = limited(limit=102, warm_templates=1024)
    assert outcomes(worker.run_all({"code": "pass", "tenant": f"t{n}"} for n in range(4))) == {"ok": 4}
    assert "--warm-templates is lowered from 1024 to 2" in worker.worker.log


def test_every_use_can_be_at_its_bound_at_once(limited, netns, serve, cleanup, tmp_path):
    serve(TcpServer, 80, lambda connection: connection.recv(1))
    site = cleanup.closing(netns.call(Site))
    flags = {"network": "full", "blobs": f"file://{tmp_path}/blobs", "fetch_host": [site.host]}
    worker = netns.call(limited, slots=300, **flags, **endpoint_flags())
    apps = [netns.call(WebApp, worker, sandbox={"network": "full"}) for _ in range(2)]
    sessions = room(worker, "sessions") - len(apps)
    assert outcomes(create_sessions(worker, sessions + 1)) == {"ok": sessions, "no_capacity": 1}

    connector = apps[0].do({"op": "process.start", "argv": ["python3", "-c", CONNECTOR]})["data"]["process"]
    read = {"op": "process.read", "process": connector, "wait_ms": 5000}
    output = wait_until(lambda: apps[0].do(read)["data"]["output_base64"], "the proxy's answers")
    assert set(json.loads(base64.b64decode(output))) == {
        "HTTP/1.1 200 Connected",
        "HTTP/1.1 503 sandq: the worker has as many connections as it can hold",
    }

    def upgrade_many(app):
        peers = [cleanup.enter_context(app.send(app.head("socket", *UPGRADE))) for _ in range(150)]
        return {
            re.sub(r"has \d+", "has N", read_until(peer, b"\r\n").decode().splitlines()[0]) for peer in peers
        }

    assert [netns.call(upgrade_many, app) - {"HTTP/1.1 101 Switching Protocols"} for app in apps] == [
        {"HTTP/1.1 503 sandq: the session has N requests under way already"},
        {"HTTP/1.1 503 sandq: the worker has as many requests under way as it can hold"},
    ]

    stall = Stall()
    fetching = {"command": "cat f", "files": [{"path": "f", "url": site.url("/f", stall)}], "max_attempts": 1}
    sources = worker.submit_all([fetching, {"op": "blob.put", "content_base64": "aGk="}] * 10)
    assert stall.reached.wait(TIMEOUT)
    stall.released.set()
    assert outcomes(worker.result(source).value for source in sources) == {"ok": 20}

    apps[0].do({"op": "process.signal", "process": connector, "signal": "KILL"})
    reach = {"argv": ["python3", "-c", CONNECTOR]}
    wait_until(lambda: "200 Connected" in apps[1].do(reach)["stdout"], "the proxy to have room again")


@pytest.mark.parametrize("kind", ["worker", "dispatcher"])
@pytest.mark.long
def test_silent_connections_keep_nobody_from_the_operators_port(make_cluster, kind):
    cluster = make_cluster(**{"dispatchers": 1, "workers": 1, f"{kind}s": 0})
    daemon = getattr(cluster, f"add_{kind}")(launcher=descriptor_limit(LIMIT))
    with ExitStack() as stack:
        oldest, *_ = connect(stack, daemon.http_port, 2 * LIMIT)
        assert daemon.get("/readyz")[0] == daemon.get("/metrics")[0] == 200
        assert oldest.recv(1) == b"" and open_count(daemon) < LIMIT / 2
        assert cluster.run({"command": "true", "max_attempts": 1})["status"] == "ok"
    assert "accept" not in daemon.log


def test_a_worker_that_runs_out_all_the_same_stands_back_and_keeps_its_sessions(make_cluster, tmp_path):
    cluster = make_cluster(workers=1, blobs=f"file://{tmp_path}/blobs", log_level="debug")
    (worker,) = cluster.workers
    assert cluster.run({"session": "kept", "command": "echo state >f"})["status"] == "ok"
    put = {"op": "file.read", "session": "kept", "path": "f", "to_blob": True}
    blob = cluster.run(put)["data"]["blob"]

    with free_descriptors(worker, 8):
        status, reason = worker.get("/readyz")
        assert status == 503 and "file descriptors are free" in reason
        waiting = cluster.submit({"command": "true", "max_attempts": 1})
        with free_descriptors(worker, 0), ExitStack() as stack:
            connect(stack, worker.http_port, 3)
            worker.wait_logged("cannot accept")
            result = cluster.run({"session": "kept", "command": "cat", "stdin_blob": blob})
            assert result["error"]["code"] == "no_capacity"
            assert cluster.run({"session": "kept", "command": "cat f"})["stdout"] == "state\n"
    assert cluster.result(waiting).value["status"] == "ok"
    worker.wait_ready()
    assert worker.log.count("cannot accept") < 500


def test_sessions_leave_room_for_jobs_under_a_limit_that_was_lowered_later(local):
    worker = local(slots=1)
    assert worker.run({"command": "true"})["status"] == "ok"
    with free_descriptors(worker.worker, 36):
        results = create_sessions(worker, 40)
        assert set(outcomes(results)) == {"ok", "no_capacity"}
        assert "file descriptors are free" in results[-1]["error"]["message"]
        assert worker.run({"command": "true"})["status"] == "ok"


def test_a_sessions_processes_and_connections_leave_descriptors_for_its_jobs(limited):
    session = Session(limited(limit=128, network="full"))
    session.data("session.create", limits={"pids": 256}, sandbox={"network": "full"})
    connector = session.start(["python3", "-c", SILENT_CONNECTOR])
    started = session.service.run_all([session.job("process.start", argv=["sleep", "600"])] * 63)
    assert set(outcomes(started)) == {"ok", "limit_exceeded"}
    connector.data("write", stdin="go\n")
    connector.expect(b"connected")
    for _ in range(10):
        assert session.shell("echo alive")["stdout"] == "alive\n"


@pytest.mark.parametrize("program", ["sandq-worker", "sandq-dispatcher"])
def test_a_limit_that_nothing_fits_is_named_at_the_start(program):
    nowhere = ["--kafka", "127.0.0.1:1", "--redis", "redis://127.0.0.1:1"]
    command = [*descriptor_limit(16), BUILD / "bin" / program, *nowhere]
    ended = subprocess.run(
        command, check=False, capture_output=True, text=True, env=clean_environment(), timeout=TIMEOUT
    )
    assert ended.returncode == 2 and re.search(r"16 .*\(ulimit -n\)", ended.stderr), ended.stderr
