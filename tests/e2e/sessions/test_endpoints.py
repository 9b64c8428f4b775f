"""HTTP and WebSocket to a port in a session's sandbox."""

import hashlib
import json
import re
import resource
import selectors
import socket
import subprocess
from contextlib import closing, suppress
from http.client import IncompleteRead
from urllib.parse import quote, urlencode

import pytest

from harness import MIB, TIMEOUT, LocalWorker, wait_until
from harness.jobs.endpoint import APP_PORT, Endpoint, WebApp, endpoint_flags, read_until
from harness.system.resources import memory

BLOCK = bytes(range(256)) * 4096
UPGRADE = ("Upgrade: websocket", "Connection: keep-alive, Upgrade", "Sec-WebSocket-Key: a2V5")


@pytest.fixture(scope="module")
def worker():
    with closing(LocalWorker(endpoint_flags())) as started:
        yield started


@pytest.fixture(scope="module")
def app(worker):
    """Tests share this app, so they must neither close its endpoint nor call its /release."""
    return WebApp(worker)


@pytest.fixture
def many_descriptors(cleanup):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))


def open_socket(endpoint):
    peer = endpoint.send(endpoint.head("socket", *UPGRADE))
    assert read_until(peer, b"\r\n\r\n").startswith(b"HTTP/1.1 101 ")
    return peer


def check_echo(peer):
    peer.sendall(b"\x81\x82\0\0\0\0hi")
    assert read_until(peer, b"HI") == b"\x81\x02HI"


def readable(peers, seconds=TIMEOUT):
    with selectors.DefaultSelector() as selector:
        for peer in peers:
            selector.register(peer, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(seconds)]


def statuses(data):
    return [int(code) for code in re.findall(rb"HTTP/1\.1 (\d{3}) ", data)]


@pytest.mark.core
def test_http_and_websocket_reach_the_sandbox(any_runtime):
    app = WebApp(any_runtime(**endpoint_flags()))
    seen = app.ask("echo?a=%2F", "PUT", b"body", Custom="kept").value
    assert (seen["method"], seen["path"], seen["Custom"]) == ("PUT", "/echo?a=%2F", "kept")
    assert seen["sha256"] == hashlib.sha256(b"body").hexdigest()
    with open_socket(app) as peer:
        check_echo(peer)
        assert app.do({"command": "echo beside"})["stdout"] == "beside\n"
        check_echo(peer)


def test_an_ordinary_users_worker_reaches_a_server_on_ipv6(local):
    app = WebApp(local(rootless=True, **endpoint_flags()), host="::1")
    assert b"A session's app" in app.ask().body


def test_through_kafka_the_url_names_the_sessions_worker(make_cluster):
    cluster = make_cluster(workers=0)
    for _ in range(2):
        cluster.add_worker(endpoints="127.0.0.1:0")
    apps = [WebApp(cluster) for _ in range(2)]
    assert apps[0].port != apps[1].port
    assert apps[0].ask(apps[1].path).status == 404
    assert not any(app.token in log for app in apps for log in cluster.logs().values())


def test_sandq_local_serves_while_its_input_is_open(make_cli):
    cli = make_cli()
    jobs = [
        {"session": "s", "op": "process.start", "command": "echo hi >a; exec python3 -m http.server 8000"},
        {"session": "s", "op": "endpoint.open", "port": 8000},
    ]
    command = cli.command("--local", "--endpoints", "127.0.0.1:0", "submit", "--ordered", "-")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=cli.env, bufsize=0
    ) as child:
        for job in jobs:
            child.stdin.write(json.dumps(job).encode() + b"\n")
            assert readable([child.stdout])
            result = json.loads(child.stdout.readline())
        wait_until(lambda: Endpoint(result["data"]["url"]).ask("a").body == b"hi\n", "the file")
    assert child.returncode == 0


def test_without_the_flag_the_refusal_names_it(root_sandbox):
    session = {"session": "without-endpoints"}
    root_sandbox.run({**session, "op": "session.create"})
    error = root_sandbox.run({**session, "op": "endpoint.open", "port": 80})["error"]
    assert error["code"] == "not_allowed" and "--endpoints" in error["message"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--endpoints", "8080"], "--endpoints must be HOST:PORT"),
        (["--endpoints-url", "http://a"], "--endpoints-url needs --endpoints"),
        (["--endpoints", "127.0.0.1:0", "--endpoints-url", "a.b"], "--endpoints-url: 'a.b' is not http"),
    ],
)
def test_a_bad_setting_stops_the_worker(make_cli, flags, complaint):
    done = make_cli()("--stdio", *flags, program="sandq-worker")
    assert done.returncode != 0 and complaint in done.stderr


def test_opening_needs_a_session_and_is_repeatable_and_bounded(worker):
    job = {"session": "many-ports", "op": "endpoint.open"}
    assert worker.run({**job, "port": 1})["error"]["code"] == "session_not_found"
    worker.run({"session": "many-ports", "op": "session.create"})
    *opened, refused, again = worker.run_all({**job, "port": port} for port in [*range(1, 66), 1])
    assert len({each["data"]["url"] for each in opened}) == 64
    assert refused["error"]["code"] == "limit_exceeded"
    assert again["data"] == opened[0]["data"] and again["data"]["headers"] == {}

    reply = Endpoint(again["data"]["url"]).ask()
    assert (reply.status, reply.body) == (502, b"sandq: nothing listens on port 1 of the sandbox\n")


def test_each_request_of_a_connection_needs_its_own_token(worker, app):
    other = Endpoint(app.open(1))
    wrong = app.head("echo").replace(app.token.encode(), b"0" * 32)
    smuggled = app.head("echo", f"Content-Length: {len(wrong)}", method="PUT") + wrong
    heads = [app.head("echo"), wrong, b"GET /echo HTTP/1.1\r\n\r\n", other.head(""), smuggled]
    with app.send(b"".join(heads) + app.head("", "Connection: close", method="HEAD")) as peer:
        data = read_until(peer)
    assert statuses(data) == [200, 404, 404, 502, 200, 200] and data.endswith(b"\r\n\r\n")
    assert app.token not in worker.logs()["worker"]


def test_closing_cuts_connections_and_retires_the_token(worker):
    app = WebApp(worker)
    with open_socket(app) as peer:
        assert app.do({"op": "endpoint.close", "port": APP_PORT})["data"] == {"closed": True}
        assert read_until(peer) == b""
    assert app.do({"op": "endpoint.close", "port": APP_PORT})["data"] == {"closed": False}
    assert Endpoint(app.open(APP_PORT)).ask().status == 200
    assert app.ask().status == 404


@pytest.mark.parametrize(
    "ending", [{"op": "session.destroy"}, {"op": "session.kill"}, {"op": "session.renew", "ttl_ms": 100}]
)
def test_an_endpoint_ends_with_its_session(worker, ending):
    app = WebApp(worker)
    with open_socket(app) as peer:
        app.do(ending)
        assert read_until(peer) == b""
    app.do({"op": "session.create"})
    assert app.ask().status == 404


def test_a_missing_slash_and_the_apps_redirects_lead_into_the_endpoint(app):
    reply = app.ask(app.path[:-1] + "?a=1")
    assert (reply.status, reply.fields["Location"]) == (307, app.path + "?a=1")
    for location in ("/next", f"http://localhost:{APP_PORT}/next"):
        assert app.ask("echo?" + urlencode({"Location": location})).fields["Location"] == app.path + "next"


def test_the_base_url_may_have_a_path(local):
    flags = endpoint_flags("proxy.example")
    app = WebApp(local(**{**flags, "endpoints_url": flags["endpoints_url"] + "/w1/"}))
    assert re.fullmatch(r"http://proxy\.example:\d+/w1/[0-9a-f]{32}/", app.url)
    assert app.ask(f"/{app.token}/echo").value["X-Forwarded-Prefix"] == f"/w1/{app.token}"


def test_large_bodies_arrive_whole(app):
    digest = hashlib.sha256(BLOCK * 32).hexdigest()
    assert app.ask("echo", "PUT", BLOCK * 32).value["sha256"] == digest
    assert app.ask("echo", "PUT", iter([BLOCK] * 32)).value["sha256"] == digest
    assert hashlib.sha256(app.ask("flood?32").body).hexdigest() == digest


def test_events_arrive_as_they_are_sent_and_the_connection_goes_on(worker):
    app = WebApp(worker)
    with app.send(app.head("events")) as peer:
        assert b"last" not in read_until(peer, b"data: first")
        app.ask("release")
        assert b"data: last" in read_until(peer, b"0\r\n\r\n")
        peer.sendall(app.head("echo", "Expect: 100-continue", "Content-Length: 1", method="PUT"))
        assert statuses(read_until(peer, b"\r\n\r\n")) == [100]
        peer.sendall(b"x")
        assert statuses(read_until(peer, b"}")) == [200]


def test_the_app_learns_that_its_client_has_left(app):
    with app.send(app.head("watch")) as peer:
        read_until(peer, b"\r\n\r\n")
    wait_until(lambda: app.count("left"), "the app to notice")


def test_a_client_that_has_ended_its_side_is_still_answered(app):
    with app.send(f"GET {app.path}echo HTTP/1.0\n\n".encode()) as peer:
        peer.shutdown(socket.SHUT_WR)
        assert statuses(read_until(peer)) == [200]


def test_an_answer_that_comes_before_the_upload_ends_is_delivered(app):
    assert app.ask("absent", "PUT", BLOCK * 8).status == 404


@pytest.mark.parametrize(
    ("lines", "body", "status"),
    [
        (["Long: " + "x" * 40_000], b"", 431),
        (["Content-Length: 1", "Transfer-Encoding: chunked"], b"", 400),
        (["Transfer-Encoding: chunked"], b"zz\r\n", 400),
    ],
    ids=["long", "ambiguous", "chunks"],
)
def test_a_bad_request_is_refused_and_ends_its_connection(app, lines, body, status):
    with app.send(app.head("echo", *lines, method="PUT") + body + app.head("echo")) as peer:
        assert statuses(read_until(peer)) == [status]


@pytest.mark.parametrize(
    "answer", ["", "SSH-2.0\r\n\r\n", "HTTP/1.1 101 Unasked\r\n\r\n", "HTTP/1.1 200 OK\r\nA: b\rC: d\r\n\r\n"]
)
def test_a_bad_response_is_502(app, answer):
    assert app.ask("raw?" + quote(answer)).status == 502


def test_a_response_ends_where_its_head_says(app):
    empty = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    heads = app.head("raw?" + quote(empty + "HTTP/1.1 418 Extra\r\n\r\n")) + app.head("", "Connection: close")
    with app.send(heads) as peer:
        assert statuses(read_until(peer)) == [200, 200]
    assert app.ask("raw?" + quote("HTTP/1.0 200 OK\r\n\r\nto the end")).body == b"to the end"
    with pytest.raises(IncompleteRead):
        app.ask("raw?" + quote("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort"))


def test_a_stalled_side_holds_back_the_other_and_nobody_else(worker, app):
    stalled = WebApp(worker)
    before = memory(worker.worker.pid, "VmRSS")
    upload = stalled.head("hold", f"Content-Length: {1024 * MIB}", method="PUT")
    with stalled.send(stalled.head("flood?1024")) as reader, stalled.send(upload) as writer:
        read_until(reader, b"\r\n\r\n")
        writer.setblocking(False)
        sent = 0
        for _ in range(100):
            with suppress(BlockingIOError):
                sent += writer.send(BLOCK)
            assert app.ask("echo").status == 200
        assert stalled.do({"command": "echo alive"})["stdout"] == "alive\n"
        assert sent < 32 * MIB and stalled.count("flooded_mib") < 32
        assert memory(worker.worker.pid, "VmRSS") - before < 64 * MIB


def test_requests_past_the_sandboxs_connections_wait_and_then_are_refused(
    worker, app, cleanup, many_descriptors
):
    busy = WebApp(worker, limits={"pids": 256})
    control = cleanup.enter_context(open_socket(busy))
    peers = [cleanup.enter_context(busy.send(busy.head("hold"))) for _ in range(512)]
    (refused,) = readable(peers)
    assert statuses(read_until(refused, b"\r\n\r\n")) == [503]
    assert app.ask("echo").status == 200
    check_echo(control)

    busy.do({"code": f"import urllib.request as r; r.urlopen('http://127.0.0.1:{APP_PORT}/release')"})
    peers.remove(refused)
    assert all(statuses(read_until(peer, b"}")) == [200] for peer in peers)


def test_silent_connections_are_cut(local):
    worker = local(**endpoint_flags(), endpoint_idle_ms=1500)
    app = WebApp(worker)

    def opens_and_is_cut():
        with app.send(app.head("socket", *UPGRADE)) as peer:
            return statuses(read_until(peer)) == [101]

    with app.send(b"GET /") as unfinished, app.send(app.head("hold")) as unanswered:
        wait_until(opens_and_is_cut, "a silent WebSocket to be cut")
        assert read_until(unfinished) == b""
        assert statuses(read_until(unanswered)) == [504]


def test_connections_without_a_token_make_way(app, cleanup, many_descriptors):
    working = cleanup.enter_context(open_socket(app))
    oldest, *_, newest = [cleanup.enter_context(app.send(b"")) for _ in range(4096)]
    assert app.ask("echo").status == 200
    check_echo(working)
    assert readable([oldest, newest], 0) == [oldest]
