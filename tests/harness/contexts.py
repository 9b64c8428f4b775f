"""A context in a session of its own."""

import uuid
from typing import Any

from .service import Job, Result, Service


class Context:
    def __init__(self, service: Service, language: str) -> None:
        self.service = service
        self.session = uuid.uuid4().hex
        self.fields = {"session": self.session, "context": "main", "language": language}

    def job(self, code: str, **fields: Any) -> Job:
        return {**self.fields, "code": code, **fields}

    def run(self, code: str, **fields: Any) -> Result:
        return self.service.run(self.job(code, **fields))

    def ok(self, code: str, **fields: Any) -> Result:
        """Runs a cell that must succeed in the interpreter that was there."""
        result = self.run(code, **fields)
        assert result["status"] == "ok" and "context_reset" not in result, result
        return result

    def value(self, code: str, **fields: Any) -> Any:
        return self.ok(code, **fields)["value"]

    def prints(self, code: str, **fields: Any) -> Any:
        return self.ok(code, **fields)["stdout"]

    def cancel_once_started(self, code: str) -> Result:
        """The code must print "started"."""
        name = uuid.uuid4().hex
        source = self.service.submit(self.job(code, id=name, live_output=True))
        self.service.wait_output(b"started", id=name)
        self.service.run({"op": "cancel", "target": name})
        return self.service.result(source).value

    def beside(self, **fields: Any) -> Result:
        """Runs another job in the session."""
        return self.service.run({"session": self.session, **fields})

    def close(self) -> None:
        self.beside(op="session.destroy")
