"""The web app that the endpoint tests serve from a sandbox.

usage: server.py HOST PORT
"""

import base64
import hashlib
import json
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
BLOCK = bytes(range(256)) * 4096

released = threading.Event()
counts = {"flooded_mib": 0, "left": 0}
counts_lock = threading.Lock()


def count(name: str) -> None:
    with counts_lock:
        counts[name] += 1


class Handler(SimpleHTTPRequestHandler):
    """/NAME?QUERY is the method serve_NAME, or else a file of the working directory."""

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        path, _, self.query = self.path.partition("?")
        with suppress(ConnectionError):
            getattr(self, "serve_" + path.strip("/"), super().do_GET)()

    def do_PUT(self) -> None:
        self.do_GET()

    def log_message(self, *_: object) -> None:
        pass

    def begin(self, fields: dict[str, str], status: int = 200) -> None:
        self.send_response(status)
        for name, value in fields.items():
            self.send_header(name, value)
        self.end_headers()

    def answer(self, value: object, fields: dict[str, str] | None = None, status: int = 200) -> None:
        body = json.dumps(value).encode()
        self.begin({"Content-Length": str(len(body)), **(fields or {})}, status)
        self.wfile.write(body)

    def body(self) -> Iterator[bytes]:
        left = int(self.headers["Content-Length"] or 0)
        while left and (piece := self.rfile.read(min(left, len(BLOCK)))):
            left -= len(piece)
            yield piece
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            yield self.rfile.read(size + 2)[:-2]

    def serve_echo(self) -> None:
        """Describes the request, and answers with the query as its fields."""
        digest = hashlib.sha256()
        for piece in self.body():
            digest.update(piece)
        fields = dict(parse_qsl(self.query))
        seen = {"method": self.command, "path": self.path, "sha256": digest.hexdigest(), **self.headers}
        self.answer(seen, fields, 302 if "Location" in fields else 200)

    def serve_raw(self) -> None:
        self.wfile.write(unquote(self.query).encode())

    def serve_flood(self) -> None:
        self.begin({"Content-Length": str(int(self.query) * len(BLOCK))})
        for _ in range(int(self.query)):
            self.wfile.write(BLOCK)
            count("flooded_mib")

    def serve_events(self) -> None:
        self.begin({"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.wfile.write(b"d\r\ndata: first\n\n\r\n")
        released.wait()
        self.wfile.write(b"c\r\ndata: last\n\n\r\n0\r\n\r\n")

    def serve_hold(self) -> None:
        """Reads nothing until it is released."""
        released.wait()
        self.serve_echo()

    def serve_watch(self) -> None:
        self.begin({})
        self.rfile.read()
        count("left")

    def serve_release(self) -> None:
        released.set()
        self.answer(None)

    def serve_counts(self) -> None:
        self.answer(counts)

    def serve_socket(self) -> None:
        """A WebSocket that answers each short message in capitals."""
        key = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
        accept = base64.b64encode(key).decode()
        self.begin({"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept}, 101)
        while len(head := self.rfile.read(6)) == 6:
            message = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([head[0], len(message)]) + message.upper())
        self.close_connection = True


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    request_queue_size = 256


Server((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
