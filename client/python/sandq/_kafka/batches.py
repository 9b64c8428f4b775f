"""A batch's record in NS.batches (docs/reference/protocol.md)."""

import json
import secrets
import time
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any

from .._jobs import encode_json
from .._transport import Batch
from ..errors import BatchSuperseded
from .broker import Broker
from .inboxes import INBOXES
from .murmur import partition_of
from .reader import Reader

TOPIC_CONFIG = {"cleanup.policy": "compact", "segment.ms": "3600000"}


def _parse(text: bytes | None) -> dict[str, Any]:
    """A text that is not a record gives no fields."""
    try:
        record = json.loads(text or b"")
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}


def _replaces(record: dict[str, Any], current: dict[str, Any]) -> bool:
    """Whether `record` replaces `current`, as in client/lib/batches/batch_record.c."""
    revision, current_revision = record.get("revision"), current.get("revision")
    if not isinstance(revision, int) or not current:
        return True
    if record.get("id") != current.get("id"):
        return revision == 0
    if revision == current_revision:
        return bool(record.get("sender") == current.get("sender"))
    return not isinstance(current_revision, int) or revision > current_revision


class BatchRecord:
    """The batch is this client's until another client's record replaces this client's own."""

    def __init__(self, broker: Broker, reader: Reader, batch: Batch) -> None:
        self._broker = broker
        self._reader = reader
        self._batch = batch
        self._id = secrets.token_hex(16)
        self._sender = secrets.token_hex(8)
        self._started_at = (
            datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        )
        self._starts: dict[str, dict[str, list[int]]] = {"jobs": {}, "results": {}}
        self._job_ends: dict[str, list[int]] = {}
        self._size = 0
        self._is_finished = False
        self._written = self._read_back = -1  # revisions
        self._written_at = 0.0
        self._current = b""  # the current record, once this client's first has been read back
        self.key = f"{len(batch.tenant.encode(errors='replace'))}:{batch.tenant}:{batch.label}".encode(
            errors="replace"
        )
        self.mark = f";batch={self._id}.0".encode()
        self.inbox = reader.inbox  # where all of the batch's results are copied
        self._inbox_field: dict[str, Any] = {}
        if self.inbox is not None:
            offset = broker.end_of(broker.topic(INBOXES), self.inbox)
            self._inbox_field = {"inbox": {"partition": self.inbox, "offset": offset, "sender": self._sender}}
        self.failure: BatchSuperseded | None = None
        self.in_flight = 0  # jobs that Kafka has neither taken nor refused

    def cover(self, job_topic: str, result_topics: Iterable[str]) -> bool:
        """Makes the record cover a job that is about to be sent. False while the job must wait."""
        wanted = [("jobs", job_topic), *(("results", topic) for topic in result_topics)]
        new = [(kind, topic) for kind, topic in wanted if topic not in self._starts[kind]]
        if new and not self.failure:
            if not self._is_read_back():
                return False
            for kind, topic in new:
                self._starts[kind][topic] = self._broker.ends(topic)
            self._job_ends.setdefault(job_topic, list(self._starts["jobs"][job_topic]))
            self._write({"size": None})
        return self._written == 0 or self._is_read_back()  # a first record always wins

    def is_unwritten(self) -> bool:
        return self._written < 0

    def count(self, topic: str, partition: int, offset: int) -> None:
        ends = self._job_ends[topic]
        ends += [0] * (partition + 1 - len(ends))
        ends[partition] = max(ends[partition], offset + 1)
        self._size += 1

    def finish(self) -> bool:
        """False until it is known whether the batch's size has been recorded."""
        if self.in_flight or not self._is_read_back():
            return False
        if not self._is_finished and not self.failure:
            self._write({"size": self._size, "job_ends": self._job_ends})
        self._is_finished = True
        return self._is_read_back()

    def observe(self, text: bytes | None) -> None:
        """Takes in each record of the batch's key, in order."""
        record = _parse(text)
        is_own = record.get("sender") == self._sender
        if not is_own and self._read_back < 0:
            return
        if _replaces(record, _parse(self._current)):
            self._current = text or b""
            if text and not is_own:
                label = self._batch.label
                self.failure = BatchSuperseded(f"another client is sending the batch '{label}' now")
        elif is_own and self.failure:
            self._append(self._current)  # compaction keeps only a key's last record
        if is_own:
            self._read_back = max(self._read_back, record["revision"])

    def _is_read_back(self) -> bool:
        if self._read_back < self._written and time.monotonic() - self._written_at > self._broker.timeout_s:
            raise self._broker.unreachable(f"cannot read {self._broker.topic('batches')}")
        return self._read_back == self._written

    def _write(self, more: dict[str, Any]) -> None:
        named = {"v": 1, "id": self._id, "tenant": self._batch.tenant, "label": self._batch.label}
        owned = {
            "sender": self._sender,
            "revision": self._written + 1,
            "sender_size": more["size"],
            "unmarked_ends": {},
        } | self._inbox_field
        self._append(encode_json(named | {"started_at": self._started_at} | owned | self._starts | more))
        self._written += 1
        self._written_at = time.monotonic()

    def _append(self, text: bytes) -> None:
        topic = self._broker.topic("batches")
        partition = partition_of(self.key, self._broker.ensure(topic, 1, TOPIC_CONFIG))
        self._reader.follow(topic)
        self._broker.write(topic, partition, self.key, text)
