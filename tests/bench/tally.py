"""Follows a cluster's results as cheaply as it can, since the jobs need the machine's cores."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from harness import Cluster, Result

from .contenders import WrongResultError


class Published(NamedTuple):
    at_ms: int
    result: Result


class Tally:
    """Every result must be `ok` under every limit, and no job may have two."""

    def __init__(self, cluster: Cluster) -> None:
        self.by_tenant: dict[str, list[Published]] = defaultdict(list)
        self._cluster = cluster
        self._sources: set[tuple[object, ...]] = set()
        topic = cluster.topic("results")
        self._consumer = cluster.kafka.consumer("sandq-bench")
        partitions = range(cluster.kafka.topics()[topic])
        self._consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in partitions])

    def read_until(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            for daemon in self._cluster.daemons:
                daemon.assert_alive()
            for message in self._consumer.consume(10_000, 0.1):
                if not message.error():
                    self._add(Published(message.timestamp()[1], json.loads(message.value())))

    def close(self) -> None:
        self._consumer.close()

    def _add(self, published: Published) -> None:
        result = published.result
        source = tuple(result["source"].values())
        if result["status"] != "ok" or result.get("unenforced") or source in self._sources:
            raise WrongResultError(f"a job was not ok, once, under every limit: {result!s:.2000}")
        self._sources.add(source)
        self.by_tenant[result.get("tenant", "default")].append(published)
