"""Reads result and event topics from where they ended when they were first needed."""

from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from .broker import Broker

RECORDS_PER_READ = 500

Offsets = dict[str, list[int]]


class Reader:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.followed: dict[str, int] = {}  # how many partitions of each topic are being read
        self._positions: dict[tuple[str, int], int] = {}  # the offset after the last record that was read

    def follow(self, topic: str) -> None:
        """By itself, librdkafka would look the ends up after the job is sent, and miss a quick result."""
        if topic not in self.followed:
            self._start(topic, 0, self._broker.ends(topic))

    def follow_added_partitions(self, timeout_s: float) -> None:
        """A new partition may have had a result before anyone noticed it."""
        for topic, known in self.followed.items():
            added = self._broker.describe(topic, timeout_s) - known
            self._start(topic, known, [OFFSET_BEGINNING] * added)

    def stop(self) -> None:
        self.followed, self._positions = {}, {}
        self._broker.consumer.unassign()

    def renew_consumer(self) -> None:
        """librdkafka 2.3 and later keep a deleted topic's leader epoch, and never read its replacement."""
        old = self._broker.consumer
        self._broker.consumer = self._broker.new_consumer()
        old.close()

    def rewind(self, offsets_by_topic: Offsets) -> None:
        """Goes back to those offsets, with a new consumer."""
        self.renew_consumer()
        for topic, count in self.followed.items():
            offsets = [self._positions[topic, index] for index in range(count)]
            for index, offset in enumerate(offsets_by_topic.get(topic, [])[:count]):
                offsets[index] = min(offsets[index], offset)
            self._start(topic, 0, offsets)

    def count_unread(self, starts: Offsets, ends: Offsets) -> int:
        """How many records that Kafka still has lie between the reader and those ends."""
        return sum(
            max(end - max(start, self._positions.get((topic, index), 0)), 0)
            for topic in ends.keys() & self.followed.keys()
            for index, (start, end) in enumerate(zip(starts[topic], ends[topic], strict=False))
        )

    def read(self, timeout_s: float) -> list[Any]:
        first = self._broker.consumer.poll(timeout_s)
        if first is None:
            return []
        records = [first, *self._broker.consumer.consume(RECORDS_PER_READ, 0)]
        records = [record for record in records if not record.error()]  # librdkafka recovers by itself
        self._positions.update(((each.topic(), each.partition()), each.offset() + 1) for each in records)
        return records

    def _start(self, topic: str, first: int, offsets: list[int]) -> None:
        if offsets:
            starts = [TopicPartition(topic, index, offset) for index, offset in enumerate(offsets, first)]
            self._broker.consumer.incremental_assign(starts)
            self._positions.update(((topic, start.partition), max(start.offset, 0)) for start in starts)
        self.followed[topic] = first + len(offsets)
