"""A plain Kafka client, which shares no code with sandq."""

import socket
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from ..waiting import TIMEOUT, wait_until
from .service import Record, Source


class Outgoing(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | str | None = None
    partition: int | None = None
    headers: Mapping[str, bytes | str] | None = None


class Kafka:
    def __init__(self, address: str) -> None:
        self.address = address
        self._config = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self._config)
        self._producer = Producer(
            {
                **self._config,
                "partitioner": "murmur2_random",
                "max.in.flight": 1,  # keeps the order, and unlike idempotence survives a re-created topic
                "linger.ms": 1,
                "message.max.bytes": 16 << 20,
                "socket.nagle.disable": True,
            }
        )

    def topics(self) -> dict[str, int]:
        """The number of partitions of each topic."""
        found = self.admin.list_topics(timeout=TIMEOUT).topics
        return {name: len(topic.partitions) for name, topic in found.items() if not topic.error}

    def create_topic(self, name: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> None:
        topic = NewTopic(name, partitions, 1, config=dict(config or {}))
        self.admin.create_topics([topic])[name].result(TIMEOUT)
        wait_until(lambda: name in self.topics(), f"the topic {name} to appear")

    def delete_topics(self, names: list[str]) -> None:
        if names:
            for deletion in self.admin.delete_topics(names).values():
                deletion.result(TIMEOUT)

    def produce(self, records: Iterable[Outgoing]) -> list[Source]:
        reports: dict[int, Any] = {}
        for index, record in enumerate(records):
            self._producer.produce(
                record.topic,
                record.value,
                record.key,
                partition=-1 if record.partition is None else record.partition,
                headers=dict(record.headers or {}),
                on_delivery=lambda _, message, index=index: reports.update({index: message}),
            )
        assert self._producer.flush(TIMEOUT) == 0, "Kafka did not take every record"
        messages = [reports[index] for index in range(len(reports))]
        for message in messages:
            assert not message.error(), message.error()
        return [Source(message.topic(), message.partition(), message.offset()) for message in messages]

    def transactional_producer(self, name: str) -> Any:
        producer = Producer({**self._config, "transactional.id": name})
        producer.init_transactions(TIMEOUT)
        return producer

    def consumer(self, group: str) -> Any:
        """A consumer for the caller to assign partitions to. It never joins the group or commits."""
        quick = {"fetch.wait.max.ms": 50, "fetch.error.backoff.ms": 50, "socket.nagle.disable": True}
        return Consumer({**self._config, **quick, "group.id": group, "enable.auto.commit": False})

    def committed(self, group: str, topic: str, partition: int) -> int:
        """The group's committed offset; negative if it has none."""
        with closing(self.consumer(group)) as consumer:
            return int(consumer.committed([TopicPartition(topic, partition)], TIMEOUT)[0].offset)


class ResultReader:
    """Reads a topic of results, or of events, from its start."""

    def __init__(self, kafka: Kafka, topic: str, kind: str = "result") -> None:
        count = wait_until(lambda: kafka.topics().get(topic), f"the topic {topic} to appear")
        self._consumer = kafka.consumer("sandq-test-reader")
        self._consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(count)])
        self._read_up_to = dict.fromkeys(range(count), 0)
        self._topic = topic
        self._kind = kind

    def arrived(self) -> Iterator[Record]:
        while (message := self._consumer.poll(0)) is not None:
            if not message.error():  # the client recovers from a broker's outage by itself
                self._read_up_to[message.partition()] = message.offset() + 1
                yield Record(message.value(), message.key(), dict(message.headers() or []), self._kind)

    def is_at_end(self) -> bool:
        return all(
            offset >= self._consumer.get_watermark_offsets(TopicPartition(self._topic, index), TIMEOUT)[1]
            for index, offset in self._read_up_to.items()
        )

    def close(self) -> None:
        self._consumer.close()


_DELETE_RECORDS, _VERSION = 21, 1


def delete_records(kafka: Kafka, topic: str, below: int, partition: int = 0) -> None:
    """Deletes a partition's oldest records, as retention would. Debian 12's client has no such call."""
    metadata = kafka.admin.list_topics(topic, TIMEOUT)
    leader = metadata.brokers[metadata.topics[topic].partitions[partition].leader]
    header = struct.pack(">hhih", _DELETE_RECORDS, _VERSION, 0, 0)
    topics = struct.pack(f">ih{len(topic)}siiq", 1, len(topic), topic.encode(), 1, partition, below)
    request = header + topics + struct.pack(">i", int(TIMEOUT * 1000))
    with socket.create_connection((leader.host, leader.port), TIMEOUT) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        with connection.makefile("rb") as answers:
            answer = answers.read(int.from_bytes(answers.read(4), "big"))
    assert struct.unpack(">qh", answer[-10:]) == (below, 0), answer
