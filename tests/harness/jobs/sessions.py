"""Sessions for tests to work in: on their files, their background processes or a context."""

import base64
import uuid
from typing import Any

from ..daemons.service import Job, Result, Service
from ..waiting import wait_until


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Workspace:
    """A session for tests of files. It is created with `fields`, and destroyed by close()."""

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
        """The `error` of an operation that must be rejected."""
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


WAIT_MS = 5000


class Session:
    """A session for tests of background processes. Its first job creates it, and close() kills it."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.name = uuid.uuid4().hex

    def job(self, op: str, **fields: Any) -> Job:
        return {"op": op, "session": self.name, **fields}

    def ask(self, op: str, **fields: Any) -> Result:
        return self.service.run(self.job(op, **fields))

    def data(self, op: str, **fields: Any) -> Any:
        result = self.ask(op, **fields)
        assert result["status"] == "ok", result
        return result.get("data")

    def shell(self, command: str, **fields: Any) -> Result:
        return self.ask("exec", command=command, **fields)

    def start(self, command: str | list[str], **fields: Any) -> "BackgroundProcess":
        fields["command" if isinstance(command, str) else "argv"] = command
        return BackgroundProcess(self, self.data("process.start", **fields)["process"])

    def sleepers(self) -> list[int]:
        """The argument of every `sleep` in the sandbox, in order."""
        listing = self.shell("cat /proc/[0-9]*/cmdline 2>/dev/null")["stdout"].split("\0")
        return sorted(int(listing[at + 1]) for at, word in enumerate(listing) if word == "sleep")

    def wait_for_sleepers(self, *wanted: int) -> None:
        wait_until(lambda: self.sleepers() == sorted(wanted), f"the sleepers {wanted}")

    def close(self) -> None:
        self.ask("session.kill")


class BackgroundProcess:
    def __init__(self, session: Session, name: str) -> None:
        self.session = session
        self.name = name
        self.output = b""  # what `read_on` has read
        self.offset = 0

    def job(self, verb: str, **fields: Any) -> Job:
        return self.session.job(f"process.{verb}", process=self.name, **fields)

    def ask(self, verb: str, **fields: Any) -> Result:
        return self.session.service.run(self.job(verb, **fields))

    def data(self, verb: str, **fields: Any) -> Any:
        return self.session.data(f"process.{verb}", process=self.name, **fields)

    def read_on(self) -> Any:
        page = self.data("read", offset=self.offset, wait_ms=WAIT_MS)
        self.offset = page["offset"]
        self.output += base64.b64decode(page["output_base64"])
        return page

    def expect(self, wanted: bytes) -> None:
        def has_come() -> bool:
            if wanted not in self.output:
                assert not self.read_on()["eof"] or wanted in self.output, self.output[-2000:]
            return wanted in self.output

        wait_until(has_come, f"{wanted!r} from a process")

    def finish(self) -> Any:
        """Reads all of its output, and returns the last page."""
        return wait_until(lambda: page if (page := self.read_on())["eof"] else None, "a process's end")

    def state(self) -> Any:
        listed = self.session.data("process.list")["processes"]
        return next(each for each in listed if each["process"] == self.name)

    def wait(self) -> Any:
        """Waits until the process has ended, and reads none of its output."""
        return wait_until(lambda: None if (state := self.state())["running"] else state, "a process's end")


class Context:
    """A context in a session of its own."""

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
        """Runs a cell, cancels it once it has printed "started", and returns its result."""
        name = uuid.uuid4().hex
        source = self.service.submit(self.job(code, id=name, live_output=True))
        self.service.wait_output(b"started", id=name)
        self.service.run({"op": "cancel", "target": name})
        return self.service.result(source).value

    def run_in_session(self, **fields: Any) -> Result:
        """Runs another job in the session."""
        return self.service.run({"session": self.session, **fields})

    def close(self) -> None:
        self.run_in_session(op="session.destroy")
