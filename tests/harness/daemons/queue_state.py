"""What Kafka and Redis hold of a cluster's queue, found without relying on the layout of its keys."""

import re
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException

from ..waiting import TIMEOUT, wait_until
from .cluster import Cluster
from .kafka_client import Kafka
from .service import Job


def group(cluster: Cluster) -> Any:
    """The dispatchers' consumer group, once it has settled."""

    def settled() -> list[Any]:
        groups = cluster.kafka.admin.list_groups(timeout=TIMEOUT)
        ours = [each for each in groups if each.id.startswith(cluster.namespace)]
        return [each for each in ours if each.state in ("Stable", "Empty")]

    return wait_until(settled, "the dispatchers' group to settle")[0]


def committed(cluster: Cluster, topic: str = "jobs", partition: int = 0) -> int:
    return cluster.kafka.committed(group(cluster).id, cluster.topic(topic), partition)


def wait_committed(cluster: Cluster, offset: int) -> None:
    wait_until(lambda: committed(cluster) == offset, f"the commit of jobs:0 to be {offset}")


def marked(name: str, count: int, job: Job) -> list[Job]:
    """Copies of a job that `admitted` can find."""
    return [{**job, "id": f"<{name}-{index}>"} for index in range(count)]


def admitted(cluster: Cluster, name: str) -> set[int]:
    """The indexes of the `marked` jobs that Redis holds."""
    readers = {
        b"string": cluster.redis.get,
        b"hash": cluster.redis.hgetall,
        b"list": lambda key: cluster.redis.lrange(key, 0, -1),
        b"set": cluster.redis.smembers,
        b"zset": lambda key: cluster.redis.zrange(key, 0, -1),
        b"stream": cluster.redis.xrange,
        b"none": lambda _: None,
    }
    contents = [readers[cluster.redis.type(key)](key) for key in cluster.keys()]
    return set(map(int, re.findall(rf"<{name}-(\d+)>", repr(contents))))


def wait_admitted(cluster: Cluster, name: str, count: int) -> None:
    wait_until(lambda: len(admitted(cluster, name)) >= count, f"Redis to hold {count} jobs marked {name}")


def recreate_jobs_topic(cluster: Cluster) -> None:
    cluster.kafka.delete_topics([cluster.topic("jobs")])
    with suppress(KafkaException):  # A running daemon may create it first.
        cluster.kafka.create_topic(cluster.topic("jobs"))
    cluster.kafka = Kafka(cluster.kafka.address)  # The old client remembers the old topic.
