"""What a sandbox reaches through the worker's proxy. Each worker here is in a private network."""

import hashlib
import json
import os
import socket
import threading

import pytest

from harness import wait_until
from harness.jobs.samples import succeed
from harness.jobs.sessions import Session
from harness.network.namespace import OWN_ADDRESS
from harness.network.web import TcpServer, WebServer

HOSTS = {
    "a.test": "11.0.0.1",
    "b.test": "11.0.0.2",
    "www.c.test": "11.0.0.3",
    "c.test": "11.0.0.3",
    "redis.test": "11.0.0.9",
    "inner.test": "10.0.0.1",
    "both.test": "10.0.0.1 11.0.0.4",
}

# Every job below starts with these functions.
CLIENT = r"""
import hashlib, json, os, socket, struct, threading, urllib.error, urllib.parse, urllib.request

def get(url, data=None):
    try:
        with urllib.request.urlopen(url, data) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode().strip()}"

def proxy(variable="https_proxy"):
    url = urllib.parse.urlsplit(os.environ[variable])
    return socket.create_connection((url.hostname, url.port))

def head(connection):
    text = b""
    while not text.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        text += byte
    return text.decode()

def connect(target):
    connection = proxy()
    connection.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
    return connection, head(connection).splitlines()[0].removeprefix("HTTP/1.1 ")

def status(target):
    return connect(target)[1]

def socks(host, port=80):
    connection = proxy("ALL_PROXY")
    connection.sendall(b"\5\1\0")
    assert connection.recv(2) == b"\5\0"
    connection.sendall(bytes([5, 1, 0, 3, len(host)]) + host.encode() + struct.pack("!H", port))
    return connection, connection.recv(10, socket.MSG_WAITALL)[1]
"""


def job(code, network="full", **fields):
    return {"code": CLIENT + code, "sandbox": {"network": network}, **fields}


def evaluate(worker, expression, network="full"):
    return json.loads(succeed(worker, job(f"print(json.dumps({expression}))", network)))


@pytest.fixture
def web(serve):
    return serve(WebServer, 80, {"/": b"hello"})


@pytest.fixture
def start(netns, any_runtime):
    return lambda network="full", **flags: netns.call(any_runtime, network=network, **flags)


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


@pytest.mark.core
def test_an_allowed_host_is_reached_and_another_refused(start, web):
    answers = evaluate(
        start("allow"),
        '[get("http://a.test/"), get("http://b.test/"), status("a.test:80"), status("b.test:80"),'
        ' socks("a.test")[1], socks("b.test")[1], status("11.0.0.1:80")]',
        {"allow": ["a.test"]},
    )
    refusal = "403 sandq: {}:80 is not in the sandbox's allow list".format
    assert answers == [
        "hello",
        refusal("b.test"),
        "200 Connected",
        refusal("b.test"),
        0,
        2,
        refusal("11.0.0.1"),
    ]
    assert [request.address for request in web.requests] == ["11.0.0.1"]


@pytest.mark.core
def test_special_addresses_are_refused_however_they_are_named(start, web):
    expected = {
        "10.0.0.1": "is a private address",
        "inner.test": "resolves to a private address",
        "0xa000001": "is a private address",
        "012.1": "is a private address",
        "[::ffff:10.0.0.1]": "is a private address",
        "[64:ff9b::a00:1]": "is a private address",
        "169.254.7.7": "is a link-local address",
        "127.0.0.1": "is a loopback address",
        "localhost": "resolves to a loopback address",
        "0": "is a reserved address",
        OWN_ADDRESS: "is an address of the worker's own",
    }
    worker = start()
    answers = evaluate(worker, f'[status(host + ":80") for host in {list(expected)}]')
    for answer, cause in zip(answers, expected.values(), strict=True):
        assert answer.startswith("403") and cause in answer
    assert evaluate(worker, 'socks("inner.test")[1]') == 2
    assert evaluate(worker, 'get("http://inner.test/")', {"allow": ["inner.test"]}).startswith("403")
    assert web.requests == []

    assert evaluate(worker, 'get("http://both.test/")') == "hello"
    assert [request.address for request in web.requests] == ["11.0.0.4"]


def test_patterns_take_subdomains_ports_and_any_case(start, web):
    allow = {"allow": ["*.C.test", "a.test:81", "11.0.0.2"]}
    targets = ["WWW.c.test.:80", "c.test:80", "a.test:80", "a.test:81", "11.0.0.2:80", "no.c.test:80"]
    answers = evaluate(start(), f"[status(target) for target in {targets}]", allow)
    assert [answer[:3] for answer in answers] == ["200", "403", "403", "502", "200", "502"]
    assert answers[3].endswith("Connection refused")
    assert "cannot be looked up" in answers[5]


def test_the_operator_opens_private_addresses(start, web, serve):
    serve(TcpServer, 7, echo)
    targets = ["inner.test:80", "10.0.0.1:7", "10.0.0.200:80", "169.254.7.7:7"]
    worker = start(network_private=["10.0.0.0/25:80", "169.254.7.7"])
    assert evaluate(worker, f"[status(t)[:3] for t in {targets}]") == ["200", "403", "403", "200"]


def test_the_clusters_servers_must_be_opened_by_their_ports(start, web, serve):
    serve(TcpServer, 6379, echo)
    serve(TcpServer, 9092, echo)
    servers = {"redis": "redis://redis.test", "kafka": "10.0.0.7:9092,10.0.0.8:9092"}
    worker = start(network_private=["10.0.0.0/24", "10.0.0.8:9092"], **servers)
    targets = ["11.0.0.9:6379", "redis.test:80", "10.0.0.7:9092", "10.0.0.7:80", "10.0.0.8:9092"]
    answers = evaluate(worker, f"[status(target) for target in {targets}]")
    assert all("the cluster's own servers" in answer for answer in answers[:3])
    assert answers[3:] == ["200 Connected"] * 2


def test_a_job_chooses_within_the_operators_policy(start, web):
    def refusal(worker, network):
        error = worker.run(job("", network))["error"]
        return error["code"], error["field"]

    assert refusal(start(None), {"allow": ["a.test"]}) == ("not_allowed", "sandbox.network")
    assert refusal(start("allow"), "full") == ("not_allowed", "sandbox.network")

    worker = start(network_host=["a.test:80", "*.c.test"])
    assert refusal(worker, {"allow": ["a.test", "b.test"]}) == ("not_allowed", "sandbox.network.allow.1")
    assert refusal(worker, {"allow": ["http://a.test"]}) == ("invalid_job", "sandbox.network.allow.0")
    assert evaluate(worker, '[status("a.test:80")[:3], status("a.test:81")[:3]]', {"allow": ["a.test"]}) == [
        "200",
        "403",
    ]
    assert evaluate(worker, 'get("http://www.c.test/")') == "hello"
    assert "not among the hosts that the operator allows" in evaluate(worker, 'get("http://b.test/")')


@pytest.mark.parametrize("flag", ["--network-host", "--network-private", "--pip-index", "--npm-registry"])
def test_a_bad_setting_stops_the_worker(make_cli, flag):
    ended = make_cli()("--stdio", flag, "not/this", program="sandq-worker")
    assert ended.returncode != 0
    assert flag in ended.stderr


def test_without_a_network_there_is_no_proxy_and_with_one_no_other_way(start, web):
    worker = start()
    look = """[sorted(name for name in os.environ if "proxy" in name.lower()),
               len(open("/proc/net/tcp").readlines()) - 1,
               socket.socket().connect_ex(("11.0.0.1", 80)) != 0]"""
    assert evaluate(worker, look, "none") == [[], 0, True]
    names, listeners, unreachable = evaluate(worker, look)
    usual = {"http_proxy", "https_proxy", "all_proxy", "no_proxy"}
    assert set(names) >= usual | {name.upper() for name in usual}
    assert (listeners, unreachable) == (1, True)


def test_a_kept_connection_cannot_switch_hosts(start, web):
    code = r"""
connection = proxy()
connection.sendall(b"POST http://a.test/?q HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\n"
                   b"Content-Length: 4\r\n\r\nbody")
print(head(connection))
connection.sendall(b"GET http://b.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n")
head(connection)
"""
    result = start().run(job(code, {"allow": ["a.test"]}))
    assert "Connection: close" in result["stdout"] and "keep-alive" not in result["stdout"]
    first = web.requests[0]
    assert (first.line, first.body) == ("POST /?q HTTP/1.1", b"body")
    assert first.headers == {"host": "a.test", "content-length": "4", "connection": "close"}
    assert [request.address for request in web.requests] == ["11.0.0.1"] * 2


def test_a_bad_request_is_told_why(start):
    code = r"""
endless = b"GET http://a.test/ HTTP/1.1\r\nA: " + b"a" * 1000000
for request in [b"GET / HTTP/1.1\r\n\r\n", b"\x16\3\1", endless]:
    connection = proxy()
    connection.sendall(request)
    print(head(connection).splitlines()[0])
"""
    assert start().run(job(code))["stdout"].splitlines() == [
        "HTTP/1.1 400 sandq: this is a proxy, which takes CONNECT or a whole http:// URL",
        "HTTP/1.1 400 sandq: this proxy speaks plain HTTP and SOCKS5",
        "HTTP/1.1 400 sandq: the request's head is longer than 32 KiB",
    ]


@pytest.mark.core
def test_bytes_and_their_end_cross_both_ways_on_more_connections_than_fit(start, serve):
    serve(TcpServer, 7, echo)
    code = """
from concurrent.futures import ThreadPoolExecutor

def exchange(size):
    data = os.urandom(size)
    with socks("a.test", 7)[0] as connection:
        def send():
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
        threading.Thread(target=send).start()
        return connection.makefile("rb").read() == data

with ThreadPoolExecutor(100) as pool:
    print(sum(pool.map(exchange, [20_000_000] + [100_000] * 199)))
"""
    result = start().run(job(code, limits={"pids": 512}))
    assert result["stdout"] == "200\n", result


def test_a_large_page_and_a_large_upload_arrive_whole(start, serve):
    page = os.urandom(1_500_000).hex().encode()
    web = serve(WebServer, 80, {"/": page})
    digest = evaluate(start(), 'hashlib.sha256(get("http://a.test/", b"x" * 3000000).encode()).hexdigest()')
    assert digest == hashlib.sha256(page).hexdigest()
    assert web.requests[0].body == b"x" * 3000000


def test_a_peer_that_does_not_read_holds_up_only_its_own_connection(start, web, serve):
    sent, dropped = [], threading.Event()

    def flood_without_reading(connection):
        try:
            while sum(sent) < 1 << 28:
                sent.append(connection.send(bytes(1 << 20)))
        finally:
            dropped.set()

    serve(TcpServer, 9, flood_without_reading)
    code = """
connection = connect("a.test:9")[0]
connection.settimeout(0.5)
sent = 0
try:
    while sent < 1 << 28:
        sent += connection.send(bytes(1 << 20))
except TimeoutError:
    print(sent, get("http://a.test/"), "x" * 100000)
"""
    worker = start()
    count, page, filler = worker.run(job(code, session="s"))["stdout"].split()
    assert (page, len(filler)) == ("hello", 100000)
    wait_until(dropped.is_set, "the connection to end with its job")
    # What got through is in the kernel's socket buffers.
    assert int(count) < 1 << 26 and sum(sent) < 1 << 26
    assert worker.run(job('print(get("http://a.test/"))', session="s"))["stdout"] == "hello\n"


def test_the_workers_own_proxy_is_asked_for_the_checked_address(start, web, serve):
    requests = []

    def upstream_proxy(connection: socket.socket):
        requests.append(connection.recv(4096).decode())
        refuses = "11.0.0.2" in requests[-1]
        connection.sendall(b"HTTP/1.1 407 No\r\n\r\n" if refuses else b"HTTP/1.1 200 OK\r\n\r\nbanner")

    serve(TcpServer, 3128, upstream_proxy)
    os.environ.update(https_proxy="http://me:s%40cret@inner.test:3128", no_proxy=".c.test")
    banner, refused, private, direct = evaluate(
        start(),
        '[connect("a.test:25")[0].recv(6).decode(), status("b.test:25"), status("inner.test:3128"),'
        ' get("http://www.c.test/")]',
    )
    assert (banner, private[:3], direct) == ("banner", "403", "hello")
    assert refused.endswith("the worker's own proxy answered 407")
    assert len(requests) == 2
    assert requests[0].startswith("CONNECT 11.0.0.1:25 HTTP/1.1\r\n")
    assert "Proxy-Authorization: Basic bWU6c0BjcmV0\r\n" in requests[0]


@pytest.mark.runtimes("native")
@pytest.mark.parametrize("options", ["", "--proxytunnel", '--proxy "$ALL_PROXY"'])
def test_curl_finds_its_way(start, web, options):
    result = start().run({"command": f"curl -sS {options} http://a.test/", "sandbox": {"network": "full"}})
    assert (result["stdout"], result["stderr"]) == ("hello", "")


@pytest.mark.long
def test_java_finds_its_way(start, web):
    code = """public class Main { public static void main(String[] args) throws Exception {
        System.out.write(new java.net.URL("http://a.test/").openStream().readAllBytes());
        System.out.flush(); } }"""
    result = start().run({"language": "java", "code": code, "sandbox": {"network": "full"}})
    assert result.get("stdout") == "hello", result


def test_a_process_keeps_its_connections_and_its_way_out_between_jobs(start, serve, web):
    serve(TcpServer, 7, echo)
    session = Session(start())
    code = (
        'connection = connect("a.test:7")[0]; print("connected"); input(); connection.sendall(b"still");'
        'print(connection.recv(5).decode(), get("http://a.test/"))'
    )
    process = session.start(["python3", "-c", CLIENT + code], sandbox={"network": "full"})
    process.expect(b"connected")
    assert session.ask("run", code=CLIENT + 'print(get("http://a.test/"))')["stdout"] == "hello\n"
    process.data("write", stdin="\n")
    process.expect(b"still hello")
