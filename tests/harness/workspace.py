"""One session, for tests that work on its files."""

import base64
import uuid
from typing import Any

from .service import Result, Service


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Workspace:
    """Created with `fields`, and destroyed by close()."""

    def __init__(self, service: Service, **fields: Any) -> None:
        self.service = service
        self.name = uuid.uuid4().hex
        self.ok("session.create", **fields)

    def run(self, op: str, **fields: Any) -> Result:
        return self.service.run({"op": op, "session": self.name, **fields})

    def ok(self, op: str, **fields: Any) -> Any:
        """The `data` of an operation that must work."""
        result = self.run(op, **fields)
        assert result["status"] == "ok", result
        return result.get("data")

    def refusal(self, op: str, **fields: Any) -> Any:
        """The `error` of one that must be rejected."""
        result = self.run(op, **fields)
        assert result["status"] == "rejected", f"{result!s:.1000}"
        return result["error"]

    def code(self, op: str, **fields: Any) -> str:
        return str(self.refusal(op, **fields)["code"])

    def shell(self, command: str, **fields: Any) -> str:
        result = self.run("exec", command=command, **fields)
        assert result["status"] == "ok", result
        return str(result["stdout"])

    def python(self, code: str) -> str:
        return self.shell("python3 -", stdin=code)

    def read(self, path: str) -> bytes:
        return self._all_pages("file.read", path=path)

    def blob(self, name: str) -> bytes:
        return self._all_pages("blob.get", blob=name)

    def close(self) -> None:
        self.ok("session.destroy")

    def _all_pages(self, op: str, **fields: Any) -> bytes:
        content = b""
        while True:
            page = self.ok(op, offset=len(content), **fields)
            content += base64.b64decode(page["content_base64"])
            if page["eof"]:
                return content
