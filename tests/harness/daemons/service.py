"""What a cluster and a local worker have in common: jobs go in, and results and events come out."""

import base64
import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jsonschema

from ..paths import ROOT
from ..waiting import TIMEOUT, wait_until

Job = dict[str, Any]
Result = dict[str, Any]
Event = dict[str, Any]

# A worker's first job in one of these languages waits while the toolchain's cache is built.
CACHED_LANGUAGES = ("cpp", "go", "java")
CACHE_BUILD_SECONDS = 600


def may_await_cache(job: Job) -> bool:
    compare = job.get("compare") if isinstance(job, dict) else None  # some tests send other values
    checker = compare.get("checker") if isinstance(compare, dict) else None
    return any(isinstance(part, dict) and part.get("language") in CACHED_LANGUAGES for part in (job, checker))


class Source(NamedTuple):
    """Where a job's record is. A local worker gives only an offset, the index of the job's line."""

    topic: str | None
    partition: int | None
    offset: int


@functools.cache
def _validator(kind: str) -> Any:
    schema = json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
    return jsonschema.validators.validator_for(schema)(schema)


def _parse(raw: bytes | str, kind: str) -> dict[str, Any]:
    value: dict[str, Any] = json.loads(raw.decode() if isinstance(raw, bytes) else raw)
    error = jsonschema.exceptions.best_match(_validator(kind).iter_errors(value))
    assert not error, f"the {kind} schema fails at {list(error.path)}: {error.message:.300}\n{raw!r:.2000}"
    return value


def parse_result(raw: bytes | str) -> Result:
    """Fails unless this is UTF-8 JSON that the result schema accepts."""
    return _parse(raw, "result")


def event_bytes(event: Event) -> bytes:
    """Exactly what an `output` event carries."""
    return base64.b64decode(event["base64"]) if "base64" in event else str(event["text"]).encode()


@dataclass
class Record:
    """A result or an event as it was delivered."""

    raw: bytes
    key: bytes | None = None
    headers: dict[str, bytes] = field(default_factory=dict)
    kind: str = "result"
    value: Result = field(init=False)

    def __post_init__(self) -> None:
        self.value = _parse(self.raw, self.kind)


class Service(ABC):
    def __init__(self) -> None:
        self.records: list[Record] = []  # Both lists are in the order of reading.
        self.event_records: list[Record] = []
        self._by_source: dict[Source, list[Record]] = {}

    @abstractmethod
    def submit_all(self, jobs: Iterable[Job]) -> list[Source]:
        """Sends the jobs in order, and does not wait for their results."""

    @abstractmethod
    def send(self, value: bytes) -> Source:
        """Sends any bytes as one record."""

    @abstractmethod
    def _receive(self) -> None:
        """Passes whatever has arrived to `_add`, without waiting."""

    @abstractmethod
    def _receive_events(self) -> None:
        """Appends whatever has arrived to `event_records`, without waiting."""

    def submit(self, job: Job) -> Source:
        return self.submit_all([job])[0]

    def run(self, job: Job) -> Result:
        return self.run_all([job])[0]

    def run_all(self, jobs: Iterable[Job]) -> list[Result]:
        """Sends all the jobs at once, and returns their results in the same order."""
        jobs = list(jobs)
        timeout = TIMEOUT + CACHE_BUILD_SECONDS * any(map(may_await_cache, jobs))
        return self.values(self.submit_all(jobs), timeout)

    def status(self) -> Any:
        """The `data` of a cluster.status."""
        return self.run({"op": "cluster.status"})["data"]

    def values(self, sources: Iterable[Source], timeout: float = TIMEOUT) -> list[Result]:
        return [self.result(source, timeout).value for source in sources]

    def result(self, source: Source, timeout: float = TIMEOUT) -> Record:
        """Waits for the first result of a job."""
        return wait_until(lambda: self.results_so_far(source), f"the result of {source}", timeout)[0]

    def results_so_far(self, source: Source) -> list[Record]:
        self._receive()
        return self._by_source.get(source, [])

    def events(self, **fields: Any) -> list[Event]:
        """The events so far that have these fields, in order."""
        self._receive_events()
        return [each.value for each in self.event_records if fields.items() <= each.value.items()]

    def wait_event(self, **fields: Any) -> Event:
        return wait_until(lambda: self.events(**fields), f"an event with {fields}")[0]

    def live_output(self, stream: str = "stdout", **fields: Any) -> bytes:
        """What the `output` events so far with these fields carry."""
        return b"".join(map(event_bytes, self.events(type="output", stream=stream, **fields)))

    def wait_output(self, wanted: bytes, stream: str = "stdout", **fields: Any) -> None:
        wait_until(lambda: wanted in self.live_output(stream, **fields), f"{wanted!r:.80} as live output")

    def _add(self, source: Source, record: Record) -> None:
        self.records.append(record)
        self._by_source.setdefault(source, []).append(record)
