"""A TCP relay on loopback, with which a test cuts one program off from a server that others still reach."""

import contextlib
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from ..system.ports import free_port
from .namespace import NetworkNamespace


@dataclass
class Breakpoint:
    """Stalls its relay at the first request that holds `pattern`, so that a test can choose a moment."""

    pattern: bytes
    delivers: bool  # If set, the server gets the request, and only its answer is held back.
    one_connection: bool  # If set, the relay's other connections go on.
    hit: threading.Event = field(default_factory=threading.Event)
    answered: threading.Event = field(default_factory=threading.Event)


class Relay:
    """Kafka's clients use the address that the broker advertises, so they need `KafkaServer.relays`."""

    def __init__(
        self,
        target_port: int,
        network: NetworkNamespace | None = None,
        rewrite_answer: Callable[[bytes], bytes] = bytes,
    ) -> None:
        """With a `network`, the relay listens there and at the server's own port, so any broker will do."""
        self._network = network
        self._rewrite_answer = rewrite_answer
        self.port = target_port if network else free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.target_port = target_port
        self._flowing = threading.Event()
        self._listener: socket.socket | None = None
        self._connections: set[socket.socket] = set()
        self._breakpoint: Breakpoint | None = None
        self._released = threading.Event()  # A connection that has hit a breakpoint waits for this.
        self._watches: dict[bytes, threading.Event] = {}
        self._due: dict[socket.socket, threading.Event] = {}  # The client's next request sets its event.
        self.bytes_to_clients = 0
        self._counting = threading.Lock()
        self.restore()

    def restore(self) -> None:
        """Ends a cut or a stall. The bytes that a stall has held back are now delivered."""
        self._breakpoint = None
        self._let_flow()
        if not self._listener:
            listen = partial(socket.create_server, ("127.0.0.1", self.port))
            self._listener = self._network.call(listen) if self._network else listen()
            self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
            self._acceptor.start()

    def cut(self) -> None:
        """Drops every connection, with what it had not delivered, and refuses new ones."""
        if self._listener:
            _hang_up(self._listener)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        for connection in list(self._connections):
            _hang_up(connection)
        self._let_flow()

    def stall(self) -> None:
        """Delivers nothing and tells neither end, like a network that drops packets."""
        self._flowing.clear()

    def set_breakpoint(
        self, pattern: bytes, delivers: bool = False, one_connection: bool = False
    ) -> Breakpoint:
        return self.share_breakpoint(Breakpoint(pattern, delivers, one_connection))

    def share_breakpoint(self, point: Breakpoint) -> Breakpoint:
        """Several relays can have the same breakpoint, for a request that may take any of them."""
        self._breakpoint = point
        return point

    def watch_for_answer(self, pattern: bytes) -> threading.Event:
        """The event is set when a client that was sent `pattern` has read it and makes its next request."""
        return self._watches.setdefault(pattern, threading.Event())

    def _let_flow(self) -> None:
        self._flowing.set()
        self._released.set()

    def _hit(self, point: Breakpoint) -> None:
        self._breakpoint = None
        self._released.clear()
        if not point.one_connection:
            self.stall()

    def _check_watches(self, client: socket.socket, asks: bool, data: bytes) -> None:
        if asks and client in self._due:
            self._due.pop(client).set()
        for pattern, event in list(self._watches.items()):
            if not asks and pattern in data:
                self._due[client] = event

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                server = socket.socket()
                self._connections |= {client, server}
                # If this fails, the first read or write fails too.
                server.connect_ex(("127.0.0.1", self.target_port))
                threading.Thread(target=self._serve, args=(client, server), daemon=True).start()

    def _serve(self, client: socket.socket, server: socket.socket) -> None:
        caught: list[Breakpoint] = []
        answers = threading.Thread(target=self._copy, args=(server, client, False, caught), daemon=True)
        answers.start()
        self._copy(client, server, True, caught)
        answers.join()
        self._connections -= {client, server}
        client.close()
        server.close()

    def _copy(self, source: socket.socket, sink: socket.socket, asks: bool, caught: list[Breakpoint]) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._check_watches(source if asks else sink, asks, data)
                point = self._breakpoint
                if asks and point and point.pattern in data:
                    self._hit(point)
                    caught.append(point)
                    if point.delivers:
                        sink.sendall(data)
                        data = b""
                    point.hit.set()
                elif not asks:
                    with self._counting:
                        self.bytes_to_clients += len(data)
                    for hit in caught:
                        hit.answered.set()
                if caught:
                    self._released.wait()
                    caught.clear()
                self._flowing.wait()
                sink.sendall(data if asks else self._rewrite_answer(data))
        self._flowing.wait()
        _hang_up(sink)


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
