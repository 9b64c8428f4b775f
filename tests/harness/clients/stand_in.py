"""Lets a test answer a client's jobs itself, to repeat, delay, lose or spoil results and events."""

from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from ..daemons.cluster import Cluster
from ..waiting import wait_until


class StandIn:
    """Stands in for the daemons of a cluster that has none."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        topics = [cluster.topic(name) for name in ("jobs", "jobs.bulk", "control", "results", "events")]
        for topic in topics:
            cluster.kafka.create_topic(topic, partitions=2)
        self._consumer = cluster.kafka.consumer("sandq-test-stand-in")
        self._consumer.assign([TopicPartition(t, p, OFFSET_BEGINNING) for t in topics[:3] for p in range(2)])

    def take(self) -> Any:
        """The next record on any job topic."""

        def arrived() -> list[Any]:
            record = self._consumer.poll(0)
            return [] if record is None or record.error() else [record]

        return wait_until(arrived, "a job")[0]

    def answer(self, job: Any, result: bytes | dict[str, Any], partition: int | None = None) -> None:
        headers = {**dict(job.headers()), "sandq-status": "ok"}
        self._cluster.send(result, "results", partition=partition, headers=headers)

    def publish(self, job: Any, event: bytes | dict[str, Any]) -> None:
        """Publishes one of the job's events. All go to one partition, so they keep their order."""
        self._cluster.send(event, "events", partition=0, headers=dict(job.headers()))

    def close(self) -> None:
        self._consumer.close()
