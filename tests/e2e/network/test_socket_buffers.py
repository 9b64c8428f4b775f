"""What the kernel holds for a connection whose reader has stopped, on every hop of its way."""

import socket
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from harness import MIB, TIMEOUT, wait_until
from harness.jobs.endpoint import Endpoint, endpoint_flags
from harness.jobs.sessions import Session
from harness.network.web import TcpServer

KIB = 1 << 10
HOSTS = {"a.test": "11.0.0.1"}
MOST_BYTES = 768 * KIB  # docs/reference/bounds.md

# The kernel enlarges the buffers of a connection that is read quickly, so the readers here begin that way.
WARM_UP_BYTES = 16 * MIB
PEER = f"""
import socket, sys, time
if sys.argv[1] == "endpoint":
    peer = socket.create_server(("127.0.0.1", 9000)).accept()[0]
else:
    peer = socket.create_connection(("127.0.0.1", 61080))
    peer.sendall(b"CONNECT a.test:80 HTTP/1.1\\r\\n\\r\\n")
while sys.argv[2] == "writes":
    peer.sendall(b"HTTP/1.1 200 OK\\r\\n\\r\\n" + bytes({MIB}))
peer.recv({WARM_UP_BYTES}, socket.MSG_WAITALL)
time.sleep(600)
"""


def queued_bytes(table, is_counted=lambda port, remote_port: True):
    """The send and receive queues in the text of /proc/net/tcp."""
    total = 0
    for _, address, remote, _, queues, *_ in map(str.split, table.splitlines()[1:]):
        if is_counted(int(address[-4:], 16), int(remote[-4:], 16)):
            total += sum(int(size, 16) for size in queues.split(":"))
    return total


def flood(peer):
    with suppress(OSError):
        while True:
            peer.sendall(bytes(MIB))


def warm_up(peer):
    peer.setblocking(True)
    assert len(peer.recv(WARM_UP_BYTES, socket.MSG_WAITALL)) == WARM_UP_BYTES


def held_once_stalled(session, is_workers):
    """The bytes in the sandbox's sockets and the worker's, once their number has stopped changing."""
    host_table = Path(f"/proc/{session.service.worker.pid}/net/tcp")
    seen = []

    def is_still():
        inside = queued_bytes(session.shell("cat /proc/net/tcp")["stdout"])
        outside = queued_bytes(host_table.read_text(), is_workers)
        seen.append(inside + outside if inside and outside else None)
        return seen[-1] and seen[-3:] == seen[-1:] * 3

    wait_until(is_still, "the connection to stall")
    return seen[-1]


@pytest.mark.core
def test_a_stalled_request_holds_little(any_runtime):
    worker = any_runtime(**endpoint_flags())
    for app_does in ("writes", "reads"):
        session = Session(worker)
        session.start(["python3", "-c", PEER, "endpoint", app_does])
        wait_until(lambda s=session: ":2328 " in s.shell("cat /proc/net/tcp")["stdout"], "the app to listen")
        endpoint = Endpoint(session.data("endpoint.open", port=9000)["url"])
        length = 0 if app_does == "writes" else 1 << 40
        with endpoint.send(endpoint.head("", f"Content-Length: {length}", method="PUT")) as peer:
            if app_does == "writes":
                warm_up(peer)
            else:
                threading.Thread(target=flood, args=[peer], daemon=True).start()
            ours = (endpoint.port, peer.getsockname()[1])
            held = held_once_stalled(session, lambda *ports, ours=ours: ports == ours)
            assert held < MOST_BYTES, app_does
            session.close()


@pytest.mark.parametrize("program_does", ["writes", "reads"])
def test_a_stalled_connection_through_the_proxy_holds_little(
    netns, serve, any_runtime, cleanup, program_does
):
    ended = threading.Event()
    cleanup.callback(ended.set)
    serve(TcpServer, 80, flood if program_does == "reads" else lambda peer: (warm_up(peer), ended.wait()))
    session = Session(netns.call(any_runtime, network="full"))
    session.data("session.create", sandbox={"network": "full"})
    session.start(["python3", "-c", PEER, "proxy", program_does])
    held = held_once_stalled(session, lambda _, remote_port: remote_port == 80)
    assert held < MOST_BYTES


def test_a_sandbox_without_tunnels_keeps_the_usual_buffers(local):
    worker = local(network="full", **endpoint_flags())
    show = {"command": "cat /proc/sys/net/ipv4/tcp_notsent_lowat"}
    jobs = [show, show, {**show, "sandbox": {"network": "full"}}, show]
    assert [int(worker.run(job)["stdout"]) == 64 * KIB for job in jobs] == [False, False, True, False]


def test_the_operators_port_does_not_read_on_while_its_responses_go_unread(cluster):
    (dispatcher,) = cluster.dispatchers
    with socket.create_connection(("127.0.0.1", dispatcher.http_port), TIMEOUT) as peer:
        peer.setblocking(False)
        sent = 0
        for _ in range(100):
            with suppress(BlockingIOError):
                sent += peer.send(b"GET /page.js HTTP/1.1\r\nHost: a\r\n\r\n" * 32768)
            assert dispatcher.get("/healthz")[0] == 200
        assert sent < 8 * MIB
