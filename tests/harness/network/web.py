"""Small HTTP and TCP servers. All but Site listen on every address, so make them in a NetworkNamespace."""

import select
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

POLL_SECONDS = 0.01


@dataclass
class Request:
    address: str  # The server's address that the client connected to.
    line: str
    headers: dict[str, str]
    body: bytes


class _QuietHandler(BaseHTTPRequestHandler):
    def as_request(self, body: bytes = b"") -> Request:
        headers = {name.lower(): value for name, value in self.headers.items()}
        return Request(self.connection.getsockname()[0], self.requestline, headers, body)

    def log_message(self, *_: object) -> None:
        pass


class Server:
    def __init__(
        self, server: socketserver.ThreadingTCPServer | ThreadingHTTPServer, tls: ssl.SSLContext | None = None
    ) -> None:
        self._server = server
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.daemon_threads = True
        server.socket.listen(1024)
        threading.Thread(target=server.serve_forever, args=[POLL_SECONDS], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class TcpServer(Server):
    """Calls `serve` with each connection, on a thread of its own."""

    def __init__(self, port: int, serve: Callable[[socket.socket], None]) -> None:
        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with suppress(ConnectionError):
                    serve(self.request)

        super().__init__(socketserver.ThreadingTCPServer(("", port), Handler))


class WebServer(Server):
    """Serves `pages` by path, and keeps every connection alive whatever the client says."""

    def __init__(self, port: int, pages: Mapping[str, bytes], tls: ssl.SSLContext | None = None) -> None:
        requests: list[Request] = []
        self.requests = requests

        class Handler(_QuietHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
                requests.append(self.as_request(body))
                page = pages.get(self.path, b"")
                self.send_response(200 if self.path in pages else 404)
                self.send_header("Content-Type", "text/html")
                self.send_header("Content-Length", str(len(page)))
                self.send_header("Connection", "keep-alive")
                self.end_headers()
                self.wfile.write(page)

            def do_POST(self) -> None:
                self.do_GET()

        super().__init__(ThreadingHTTPServer(("", port), Handler), tls)


Route = Callable[[BaseHTTPRequestHandler], None]


def page(body: bytes = b"", status: int = 200, **headers: str) -> Route:
    """A route with a fixed answer. Keywords become headers, and content_length may differ from the body's."""

    def answer(request: BaseHTTPRequestHandler) -> None:
        request.send_response(status)
        for name, value in {"content_length": str(len(body)), **headers}.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()
        if request.command != "HEAD":
            request.wfile.write(body)

    return answer


class Site(Server):
    """An HTTP server on a free port of loopback. `routes` has the answer for each path, or else for "*"."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        routes: dict[str, Route] = {}
        requests: list[Request] = []
        self.routes, self.requests = routes, requests

        class Handler(_QuietHandler):
            def do_GET(self) -> None:
                requests.append(self.as_request())
                with suppress(ConnectionError):
                    routes.get(self.path, routes.get("*", page(status=404)))(self)

            def do_HEAD(self) -> None:
                self.do_GET()

            def do_PUT(self) -> None:
                self.rfile.read(int(self.headers["Content-Length"]))
                self.do_GET()

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = server.server_port
        self.host = f"127.0.0.1:{self.port}"
        super().__init__(server, tls)

    def url(self, path: str, route: Route) -> str:
        self.routes[path] = route
        return f"http://{self.host}{path}"


class Stall:
    """A route that sends half of its body, and the rest once it is released."""

    def __init__(self) -> None:
        self.reached, self.released, self.hung_up = threading.Event(), threading.Event(), threading.Event()

    def __call__(self, request: BaseHTTPRequestHandler) -> None:
        page(b"slow", content_length="8")(request)
        self.reached.set()
        while not self.released.is_set():
            if select.select([request.connection], [], [], POLL_SECONDS)[0]:
                self.hung_up.set()
                return
        request.wfile.write(b"done")
