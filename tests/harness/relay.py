"""A TCP relay on loopback that parts one program from a server that others still reach."""

import contextlib
import socket
import threading
from dataclasses import dataclass, field

from .ports import free_port


@dataclass
class Trap:
    """Stalls its relay at the first request that holds `pattern`, so that a test can choose a moment."""

    pattern: bytes
    delivers: bool  # the server gets that request, and only its answer is held back
    spares_others: bool  # it stalls that one connection
    sprung: threading.Event = field(default_factory=threading.Event)
    answered: threading.Event = field(default_factory=threading.Event)


class Relay:
    """A Kafka client goes on to the address that the broker advertises: see `KafkaServer.relays`."""

    def __init__(self, target_port: int) -> None:
        self.port = free_port()
        self._target = ("127.0.0.1", target_port)
        self._flowing = threading.Event()
        self._listener: socket.socket | None = None
        self._connections: set[socket.socket] = set()
        self._trap: Trap | None = None
        self._trapped = threading.Event()  # what the connection that sprang a trap waits for
        self.restore()

    def restore(self) -> None:
        """What a stall has held back now arrives, late."""
        self._trap = None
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

    def set_trap(self, pattern: bytes, delivers: bool = False, spares_others: bool = False) -> Trap:
        self._trap = Trap(pattern, delivers, spares_others)
        return self._trap

    def _let_flow(self) -> None:
        self._flowing.set()
        self._trapped.set()

    def _spring(self, trap: Trap) -> None:
        self._trap = None
        self._trapped.clear()
        if not trap.spares_others:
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
        caught: list[Trap] = []
        answers = threading.Thread(target=self._copy, args=(server, client, False, caught), daemon=True)
        answers.start()
        self._copy(client, server, True, caught)
        answers.join()
        self._connections -= {client, server}
        client.close()
        server.close()

    def _copy(self, source: socket.socket, sink: socket.socket, asks: bool, caught: list[Trap]) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                trap = self._trap
                if asks and trap and trap.pattern in data:
                    self._spring(trap)
                    caught.append(trap)
                    if trap.delivers:
                        sink.sendall(data)
                        data = b""
                    trap.sprung.set()
                elif not asks:
                    for sprung in caught:
                        sprung.answered.set()
                if caught:
                    self._trapped.wait()
                    caught.clear()
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _hang_up(sink)


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
