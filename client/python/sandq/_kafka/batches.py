"""A batch's record in NS.batches (docs/batches.md)."""

import secrets
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any

from .._jobs import encode_json
from .._transport import Batch
from .broker import Broker
from .murmur import partition_of

TOPIC_CONFIG = {"cleanup.policy": "compact", "segment.ms": "3600000"}


class BatchRecord:
    def __init__(self, broker: Broker, batch: Batch) -> None:
        self._broker = broker
        self._batch = batch
        self._id = secrets.token_hex(16)
        self._started_at = (
            datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        )
        self._starts: dict[str, dict[str, list[int]]] = {"jobs": {}, "results": {}}
        self._job_ends: dict[str, list[int]] = {}
        self._size = 0
        self.unsettled = 0  # jobs that Kafka has neither taken nor refused

    def cover(self, job_topic: str, result_topics: Iterable[str]) -> None:
        """Comes before each job is sent."""
        wanted = [("jobs", job_topic), *(("results", topic) for topic in result_topics)]
        if new := [(kind, topic) for kind, topic in wanted if topic not in self._starts[kind]]:
            for kind, topic in new:
                self._starts[kind][topic] = self._broker.ends(topic)
            self._job_ends.setdefault(job_topic, list(self._starts["jobs"][job_topic]))
            self._write({"size": None})

    def count(self, topic: str, partition: int, offset: int) -> None:
        ends = self._job_ends[topic]
        ends += [0] * (partition + 1 - len(ends))
        ends[partition] = max(ends[partition], offset + 1)
        self._size += 1

    def finish(self) -> None:
        self._write({"size": self._size, "job_ends": self._job_ends})

    def _write(self, more: dict[str, Any]) -> None:
        broker, tenant, label = self._broker, self._batch.tenant, self._batch.label
        topic = broker.topic("batches")
        key = f"{len(tenant.encode(errors='replace'))}:{tenant}:{label}".encode(errors="replace")
        named = {"v": 1, "id": self._id, "tenant": tenant, "label": label, "started_at": self._started_at}
        partition = partition_of(key, broker.ensure(topic, 1, TOPIC_CONFIG))
        broker.write(topic, partition, key, encode_json(named | self._starts | more))
