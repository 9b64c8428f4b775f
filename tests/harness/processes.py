"""A session, and its background processes."""

import base64
import uuid
from typing import Any

from .service import Job, Result, Service
from .waiting import wait_until

WAIT_MS = 5000


class Session:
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

    def start(self, command: str | list[str], **fields: Any) -> "Background":
        fields["command" if isinstance(command, str) else "argv"] = command
        return Background(self, self.data("process.start", **fields)["process"])

    def sleepers(self) -> list[int]:
        """The argument of every `sleep` in the sandbox, in order."""
        listing = self.shell("cat /proc/[0-9]*/cmdline 2>/dev/null")["stdout"].split("\0")
        return sorted(int(listing[at + 1]) for at, word in enumerate(listing) if word == "sleep")

    def wait_for_sleepers(self, *wanted: int) -> None:
        wait_until(lambda: self.sleepers() == sorted(wanted), f"the sleepers {wanted}")

    def close(self) -> None:
        self.ask("session.kill")


class Background:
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
        """Until it has ended, without reading."""
        return wait_until(lambda: None if (state := self.state())["running"] else state, "a process's end")
