"""What the tests of batches, and of records that Kafka deletes, share."""

import json
import re
from contextlib import closing
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from ..daemons.cluster import Cluster
from ..daemons.kafka_client import Kafka
from ..daemons.service import Job, Record
from ..waiting import TIMEOUT, wait_until

CHEAP = {"op": "session.list"}  # The dispatcher answers both of these, so they need no sandbox.
EXPIRED = {"code": "", "deadline": "2020-01-01T00:00:00Z"}  # The SDK sends this one to a job topic.


INBOXES = "results-inboxes"


def cheap(*ids: str | int) -> list[Job]:
    return [{**CHEAP, "id": each} for each in ids]


def records(cluster: Cluster, name: str) -> list[Any]:
    """All that a topic holds now."""
    topic = cluster.topic(name)
    with closing(cluster.kafka.consumer("sandq-test-batches")) as consumer:
        starts = [
            TopicPartition(topic, i, OFFSET_BEGINNING) for i in range(cluster.kafka.topics().get(topic, 0))
        ]
        bounds = [consumer.get_watermark_offsets(start, TIMEOUT) for start in starts]
        count = sum(end - start for start, end in bounds)
        consumer.assign(starts)
        return list(consumer.consume(count, TIMEOUT)) if count else []


def copies(cluster: Cluster) -> list[Any]:
    """The inboxes' records, without the dispatchers' notices."""
    return [record for record in records(cluster, INBOXES) if record.headers()]


def publish_again(cluster: Cluster, result: Record) -> None:
    """Repeats a client's result as a member would: in the result topic, and in the client's inbox."""
    inbox = re.findall(rb"^inbox=(\d+)", result.headers["sandq-correlation"])[0]
    for topic, partition in ("results", None), (INBOXES, int(inbox)):
        cluster.send(result.value, topic, result.key, partition, result.headers)


def sent(cluster: Cluster, label: str) -> list[Job]:
    jobs = [
        json.loads(record.value())
        for record in records(cluster, "jobs.bulk")
        if label.encode() in record.value()
    ]
    return [job for job in jobs if job["batch"] == label]


def batch_records(cluster: Cluster, label: str) -> list[Any]:
    return [json.loads(each.value()) for each in records(cluster, "batches") if label.encode() in each.key()]


def recreate(cluster: Cluster, name: str) -> None:
    """Deletes a topic and creates it with one partition. A running daemon could create it first."""
    topic = cluster.topic(name)
    cluster.kafka.delete_topics([topic])
    cluster.kafka = Kafka(cluster.kafka.address)  # The old client remembers the old topic.
    wait_until(lambda: topic not in cluster.kafka.topics(), "the topic to go")
    cluster.kafka.create_topic(topic)
