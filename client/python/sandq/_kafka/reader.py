"""Reads result and event topics from where they ended when they were first needed."""

from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from .broker import Broker

RECORDS_IN_A_TURN = 500


class Reader:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.followed: dict[str, int] = {}  # how many partitions of each topic are being read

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
        self.followed = {}
        self._broker.consumer.unassign()

    def read(self, timeout_s: float) -> list[Any]:
        first = self._broker.consumer.poll(timeout_s)
        if first is None:
            return []
        records = [first, *self._broker.consumer.consume(RECORDS_IN_A_TURN, 0)]
        return [record for record in records if not record.error()]  # librdkafka recovers by itself

    def _start(self, topic: str, first: int, offsets: list[int]) -> None:
        if offsets:
            starts = [TopicPartition(topic, index, offset) for index, offset in enumerate(offsets, first)]
            self._broker.consumer.incremental_assign(starts)
        self.followed[topic] = first + len(offsets)
