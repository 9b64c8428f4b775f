"""Reads result and event topics from where they ended when they were first needed.

While the reader has an inbox, it reads that in place of NS.results and NS.events.
"""

import threading
import time
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from .broker import REFUSALS, AccessRefused, Broker
from .inboxes import INBOXES, choose_inbox

RECORDS_PER_READ = 500
FIRST_INBOX_PAUSE_S = 2.0  # each inbox that fails delays a result, so the pause before the next try grows
INBOX_PAUSE_GROWTH = 4
MAX_INBOX_PAUSE_S = 3600.0

Offsets = dict[str, list[int]]


class Reader:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.followed: dict[str, int] = {}  # how many partitions of each topic are being read
        self._positions: dict[tuple[str, int], int] = {}  # the offset after the last record that was read
        self._inbox_topic = broker.topic(INBOXES)
        self.inbox: int | None = None
        self.distrusts_inbox = False  # it may lack a record, so the transport calls `leave_inbox`
        self._last_inbox: tuple[int, int] | None = None  # with the reader's position when it stopped
        self._heard_at = 0.0  # when a record last came from an inbox, on the wall clock
        self._inbox_pause_s = FIRST_INBOX_PAUSE_S
        self._inbox_retry_at = 0.0

    def follow(self, topic: str) -> None:
        """By itself, librdkafka would look the ends up after the job is sent, and miss a quick result."""
        if not self.followed and self.may_try_inbox():
            self._open_inbox()
        if topic not in self.followed:
            self._start(topic, 0, [] if self._is_in_inbox(topic) else self._broker.ends(topic))

    def may_try_inbox(self) -> bool:
        """Whether the reader has no inbox, and would look for one if it were stopped and started."""
        return self.inbox is None and time.monotonic() >= self._inbox_retry_at

    def inbox_has_moved(self, starts: Offsets, ends: Offsets, asked_at: float) -> bool:
        """Whether the offsets, requested at that time, show deleted unread records or a re-created topic."""
        position = self._positions.get((self._inbox_topic, self.inbox or 0), 0)
        is_past_end = position > self._of_inbox(ends) and self._heard_at < asked_at
        return is_past_end or position < self._of_inbox(starts)

    def inbox_is_silent(self, since: Offsets, ends: Offsets, since_at: float) -> bool:
        """The offsets of that time alone would mislead a client whose clock is ahead of the cluster's."""
        return self._of_inbox(since) >= self._of_inbox(ends) and self._heard_at < since_at

    def leave_inbox(self, since_ms: int) -> None:
        """Reads the topics that the inbox stood for, from that Unix time."""
        self._inbox_pause_s = min(INBOX_PAUSE_GROWTH * self._inbox_pause_s, MAX_INBOX_PAUSE_S)
        self._inbox_retry_at = time.monotonic() + self._inbox_pause_s
        covered = [topic for topic in self.followed if self._is_in_inbox(topic)]
        self._positions = {at: offset for at, offset in self._positions.items() if at[0] != self._inbox_topic}
        self.rewind({})
        starts = {topic: self._broker.offsets_since(topic, since_ms) for topic in covered}
        self.inbox = None
        for topic, offsets in starts.items():
            self._start(topic, 0, offsets)

    def topics_read(self) -> list[str]:
        inboxes = [] if self.inbox is None else [self._inbox_topic]
        return inboxes + [topic for topic in self.followed if not self._is_in_inbox(topic)]

    def follow_added_partitions(self, timeout_s: float) -> None:
        """A new partition may have had a result before anyone noticed it."""
        for topic, known in self.followed.items():
            added = self._broker.describe(topic, timeout_s) - known
            if not self._is_in_inbox(topic):
                self._start(topic, known, [OFFSET_BEGINNING] * added)

    def stop(self) -> None:
        if self.inbox is not None:
            self._last_inbox = self.inbox, self._positions.get((self._inbox_topic, self.inbox), -1)
        self.followed, self._positions, self.inbox = {}, {}, None
        self._broker.consumer.unassign()

    def renew_consumer(self) -> None:
        """librdkafka 2.3 and later keep a deleted topic's leader epoch, and never read its replacement."""
        old = self._broker.consumer
        self._broker.consumer = self._broker.new_consumer()
        # librdkafka 2.0 can wait for ever to close a consumer whose partition was deleted.
        threading.Thread(target=old.close, name="sandq-kafka-close", daemon=True).start()

    def rewind(self, offsets_by_topic: Offsets) -> None:
        """Goes back to those offsets, with a new consumer."""
        self.renew_consumer()
        starts = []
        for (topic, index), position in self._positions.items():
            earlier = offsets_by_topic.get(topic, [])[index : index + 1]
            starts.append(TopicPartition(topic, index, min([position, *earlier])))
        self._assign(starts)

    def count_unread(self, starts: Offsets, ends: Offsets) -> int:
        """How many records that Kafka still has lie between the reader and those ends."""
        return sum(
            max(end - max(start, self._positions.get((topic, index), 0)), 0)
            for topic in ends.keys() & self.topics_read()
            for index, (start, end) in enumerate(zip(starts[topic], ends[topic], strict=False))
            if topic != self._inbox_topic or index == self.inbox
        )

    def read(self, timeout_s: float) -> list[Any]:
        first = self._broker.consumer.poll(timeout_s)
        if first is None:
            return []
        records = [first, *self._broker.consumer.consume(RECORDS_PER_READ, 0)]
        self.distrusts_inbox |= any(map(self._is_refusal_of_inbox, records))
        records = [record for record in records if not record.error()]  # librdkafka recovers by itself
        for record in records:
            self._move_past(record)
        return records

    def _move_past(self, record: Any) -> None:
        """An inbox's offsets have a gap only if unread records were deleted or the topic was re-created."""
        at = record.topic(), record.partition()
        if at[0] == self._inbox_topic:
            self._heard_at = time.time()
            self.distrusts_inbox |= record.offset() != self._positions.get(at)
        self._positions[at] = record.offset() + 1

    def _of_inbox(self, offsets: Offsets) -> int:
        found = offsets.get(self._inbox_topic, [])
        return found[self.inbox] if self.inbox is not None and self.inbox < len(found) else 0

    def _is_in_inbox(self, topic: str) -> bool:
        return self.inbox is not None and topic in map(self._broker.topic, ("results", "events"))

    def _is_refusal_of_inbox(self, record: Any) -> bool:
        error = record.error()
        return bool(error) and error.code() in REFUSALS and record.topic() == self._inbox_topic

    def _open_inbox(self) -> None:
        """A client that wakes keeps its inbox, unless someone else has used that meanwhile."""
        topic = self._inbox_topic
        try:
            count = self._broker.count_partitions(topic)
        except AccessRefused:
            count = 0
        if not count:
            self._inbox_retry_at = time.monotonic() + self._inbox_pause_s
            return
        inbox, end = self._last_inbox or (count, 0)
        if inbox >= count or self._broker.end_of(topic, inbox) != end:
            inbox = choose_inbox(self._broker.consumer, topic, count)
            end = self._broker.end_of(topic, inbox)
        self._assign([TopicPartition(topic, inbox, end)])
        self.inbox, self.distrusts_inbox = inbox, False

    def _assign(self, starts: list[Any]) -> None:
        if starts:
            self._broker.consumer.incremental_assign(starts)
            self._positions.update(((each.topic, each.partition), max(each.offset, 0)) for each in starts)

    def _start(self, topic: str, first: int, offsets: list[int]) -> None:
        self._assign([TopicPartition(topic, index, offset) for index, offset in enumerate(offsets, first)])
        self.followed[topic] = first + len(offsets)
