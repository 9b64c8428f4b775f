"""A session that serves web_app/, and plain HTTP to its endpoint."""

import json
import socket
import uuid
from contextlib import closing
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..daemons.service import Job, Result, Service
from ..system.ports import free_port
from ..waiting import TIMEOUT, wait_until

APP_PORT = 8000


def endpoint_flags(host: str | None = None) -> dict[str, str]:
    """The flags of a worker with endpoints on loopback. Their URLs name `host`, if it is given."""
    port = free_port()
    return {"endpoints": f"127.0.0.1:{port}", **({"endpoints_url": f"http://{host}:{port}"} if host else {})}


@dataclass
class Reply:
    status: int
    fields: Message
    body: bytes

    @property
    def value(self) -> Any:
        return json.loads(self.body)


class Endpoint:
    """Whatever host the URL names, the connection goes to loopback."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.url, self.host, self.port, self.path = url, parts.netloc, parts.port or 0, parts.path
        self.token = self.path.split("/")[-2]

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)

    def ask(self, target: str = "", method: str = "GET", body: Any = None, **fields: str) -> Reply:
        """`target` is within the endpoint unless it starts with a slash."""
        with closing(self.connect()) as connection:
            path = target if target.startswith("/") else self.path + target
            connection.request(method, path, body, {"Host": self.host, **fields})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def send(self, data: bytes) -> socket.socket:
        peer = socket.create_connection(("127.0.0.1", self.port), TIMEOUT)
        peer.sendall(data)
        return peer

    def head(self, target: str, *lines: str, method: str = "GET") -> bytes:
        return "\r\n".join(
            [f"{method} {self.path}{target} HTTP/1.1", f"Host: {self.host}", *lines, "\r\n"]
        ).encode()


class WebApp(Endpoint):
    def __init__(self, service: Service, host: str = "127.0.0.1", **create: Any) -> None:
        self.service, self.session = service, f"app-{uuid.uuid4()}"
        sources = Path(__file__).with_name("web_app").glob("*.*")
        files = [{"path": each.name, "content": each.read_text()} for each in sources]
        self.do({"op": "session.create", "files": files, **create})
        self.do({"op": "process.start", "argv": ["python3", "server.py", host, str(APP_PORT)]})
        super().__init__(self.open(APP_PORT))
        wait_until(lambda: self.ask("counts").status == 200, "the app to listen")

    def do(self, job: Job) -> Result:
        result = self.service.run({"session": self.session, **job})
        assert result["status"] == "ok", result
        return result

    def open(self, port: int) -> str:
        return str(self.do({"op": "endpoint.open", "port": port})["data"]["url"])

    def count(self, name: str) -> int:
        return int(self.ask("counts").value[name])


def read_until(peer: socket.socket, wanted: bytes | None = None) -> bytes:
    """Reads until `wanted` has come or, without it, to the end of the connection."""
    data = b""
    while not (wanted and wanted in data):
        piece = peer.recv(1 << 16)
        if not piece:
            assert not wanted, f"the connection ended without {wanted!r}: {data!r:.2000}"
            break
        data += piece
    return data
