"""A TCP relay on loopback that parts one program from a server that others still reach."""

import contextlib
import socket
import threading
from dataclasses import dataclass, field

from ..system.ports import free_port


@dataclass
class Breakpoint:
    """Stalls its relay at the first request that holds `pattern`, so that a test can choose a moment."""

    pattern: bytes
    delivers: bool  # the server gets that request, and only its answer is held back
    one_connection: bool  # it stalls that one connection
    hit: threading.Event = field(default_factory=threading.Event)
    answered: threading.Event = field(default_factory=threading.Event)


class Relay:
    """A Kafka client goes on to the address that the broker advertises: see `KafkaServer.relays`."""

    def __init__(self, target_port: int) -> None:
        self.port = free_port()
        self._target = ("127.0.0.1", target_port)
        self._flowing = threading.Event()
        self._listener: socket.socket | None = None
        self._connections: set[socket.socket] = set()
        self._breakpoint: Breakpoint | None = None
        self._released = threading.Event()  # what the connection that sprang a trap waits for
        self.restore()

    def restore(self) -> None:
        """What a stall has held back now arrives, late."""
        self._breakpoint = None
        self._let_flow()
        if not self._listener:
            self._listener = socket.create_server(("127.0.0.1", self.port))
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
        """Delivers nothing, and tells neither end: a network that drops packets."""
        self._flowing.clear()

    def set_breakpoint(
        self, pattern: bytes, delivers: bool = False, one_connection: bool = False
    ) -> Breakpoint:
        self._breakpoint = Breakpoint(pattern, delivers, one_connection)
        return self._breakpoint

    def _let_flow(self) -> None:
        self._flowing.set()
        self._released.set()

    def _hit(self, point: Breakpoint) -> None:
        self._breakpoint = None
        self._released.clear()
        if not point.one_connection:
            self.stall()

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                server = socket.socket()
                self._connections |= {client, server}
                server.connect_ex(self._target)  # if this fails, so does the first copy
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
                point = self._breakpoint
                if asks and point and point.pattern in data:
                    self._hit(point)
                    caught.append(point)
                    if point.delivers:
                        sink.sendall(data)
                        data = b""
                    point.hit.set()
                elif not asks:
                    for hit in caught:
                        hit.answered.set()
                if caught:
                    self._released.wait()
                    caught.clear()
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _hang_up(sink)


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
