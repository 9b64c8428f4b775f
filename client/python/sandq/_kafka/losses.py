"""Finds the jobs whose results will never come, as client/lib/transport/loss_check.h does."""

import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, TopicPartition

from .._transport import Json, Listener
from .broker import Broker, offsets_at, offsets_in
from .inboxes import SILENCE_S
from .reader import Reader

FIRST_PAUSE_S = 2.0  # the pause between checks doubles from this
MAX_PAUSE_S = 10.0
STUCK_S = 3.0
CLOCK_SKEW_S = 60.0  # a result's timestamp is from another machine's clock
REQUEST_S = 3.0
RECREATED_GRACE_S = 60.0  # a job that was admitted before its topic went still runs

FINISHED = "Kafka deleted the job's result before this client read it, or re-created a topic"
DELETED = "Kafka's retention deleted the job before it had a result"
TOPIC_RECREATED = "the job's topic was deleted before the job had a result"


@dataclass
class JobOffsets:
    starts: list[int]
    commits: list[int]  # empty if this client may not see them, and negative where a partition has none
    ends: list[int]

    def loss_cause(self, partition: int, offset: int) -> str | None:
        """Why the job's result will not come unless Kafka has it by now. None for an unfinished job."""
        if not self.ends or len(self.starts) != len(self.ends):
            return None  # a broker that has just started may not know the topic yet
        if partition >= len(self.ends) or offset >= self.ends[partition]:
            return TOPIC_RECREATED
        # A job that a dispatcher had read still runs, and holds the commit back until it has its result.
        commit = self.commits[partition] if self.commits else -1
        if commit > self.ends[partition] or 0 <= commit <= offset:
            return None
        if offset < self.starts[partition]:
            return DELETED
        return FINISHED if commit >= 0 else None


class OffsetReader:
    """A new consumer, with no stale metadata, that reads the dispatchers' commits but never joins them."""

    def __init__(self, broker: Broker) -> None:
        own = {"group.id": broker.topic("dispatchers"), "isolation.level": "read_uncommitted"}
        self._consumer: Any = broker.new_consumer(own)
        self._timeout_s = min(broker.timeout_s / 4, REQUEST_S)

    def close(self) -> None:
        self._consumer.close()

    def offsets_at(self, topic: str, when: int) -> list[int]:
        count = len(self._consumer.list_topics(topic, self._timeout_s).topics[topic].partitions)
        return offsets_at(self._consumer, topic, range(count), when, self._timeout_s)

    def job_offsets(self, topic: str) -> JobOffsets:
        starts = self.offsets_at(topic, OFFSET_BEGINNING)
        return JobOffsets(starts, self._commits(topic, len(starts)), self.offsets_at(topic, OFFSET_END))

    def _commits(self, topic: str, count: int) -> list[int]:
        """librdkafka reports a refusal on the consumer's queue, and lets the request itself time out."""
        wanted = [TopicPartition(topic, index) for index in range(count)]
        for timeout_s in (self._timeout_s / 8, self._timeout_s):
            try:
                return offsets_in(self._consumer.committed(wanted, timeout_s)) if count else []
            except KafkaException as error:
                failure = error
            errors = [failure.args[0], *(event.error() for event in self._consumer.consume(100, 0))]
            if any(error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED for error in errors):
                return []
        raise failure


@dataclass
class Findings:
    causes: dict[int, str]  # by the number of each job that is lost unless its result is before `ends`
    since: dict[str, list[int]]  # by result topic: where it was when the oldest job was sent
    starts: dict[str, list[int]]
    ends: dict[str, list[int]]
    is_of_inbox: bool  # the reader had its inbox when the offsets were read
    lacks_commits: bool  # Kafka hides them from this client
    asked_at: float  # on the wall clock, as is the time of `since`
    since_at: float
    unread: int = -1
    progress_at: float = 0.0
    has_rewound: bool = False


class LossCheck:
    def __init__(self, broker: Broker, reader: Reader, listener: Listener) -> None:
        self._broker = broker
        self._reader = reader
        self._listener = listener
        self._pause_s = FIRST_PAUSE_S
        self._due = time.monotonic() + FIRST_PAUSE_S
        self._first_seen: dict[int, float] = {}  # on the wall clock
        self._lost_at: dict[int, float] = {}  # for each job whose topic has been re-created
        self._findings: Findings | None = None

    def step(self) -> None:
        if self._findings:
            self._conclude(self._findings)
        elif time.monotonic() >= self._due:
            self._begin()

    def _schedule(self, pause_s: float) -> None:
        self._findings = None
        self._pause_s = min(pause_s, MAX_PAUSE_S)
        self._due = time.monotonic() + self._pause_s

    def _begin(self) -> None:
        waiting, now = self._listener.waiting_jobs(), time.time()
        sources = {number: source for number, source in waiting.items() if number in self._first_seen}
        self._first_seen = {number: self._first_seen.get(number, now) for number in waiting}
        if not sources:
            self._schedule(FIRST_PAUSE_S)
            return
        since_ms = int(1000 * (min(self._first_seen.values()) - MAX_PAUSE_S - CLOCK_SKEW_S))
        try:
            with closing(OffsetReader(self._broker)) as offset_reader:
                self._findings = self._read_offsets(offset_reader, sources, since_ms)
        except KafkaException:  # the transport's own requests notice an outage
            self._schedule(self._pause_s)

    def _read_offsets(self, offset_reader: OffsetReader, sources: dict[int, Json], since_ms: int) -> Findings:
        """The result topics' ends are read last, so that they include the results of the finished jobs."""
        asked_at = time.time()
        offsets = {
            topic: offset_reader.job_offsets(topic) for topic in {at["topic"] for at in sources.values()}
        }
        causes = {
            number: cause
            for number, at in sources.items()
            if (cause := offsets[at["topic"]].loss_cause(at["partition"], at["offset"]))
        }
        now = time.monotonic()
        self._lost_at = {
            number: self._lost_at.get(number, now + RECREATED_GRACE_S)
            for number, cause in causes.items()
            if cause == TOPIC_RECREATED
        }
        causes = {number: cause for number, cause in causes.items() if self._lost_at.get(number, now) <= now}
        since, starts, ends = (
            {topic: offset_reader.offsets_at(topic, when) for topic in self._reader.topics_read()}
            for when in (since_ms, OFFSET_BEGINNING, OFFSET_END)
        )
        for topic, found in since.items():
            since[topic] = [end if at < 0 else at for at, end in zip(found, ends[topic], strict=False)]
        lacks_commits = any(len(each.commits) < len(each.starts) for each in offsets.values())
        is_of_inbox = self._reader.inbox is not None
        return Findings(causes, since, starts, ends, is_of_inbox, lacks_commits, asked_at, since_ms / 1000)

    def _inbox_looks_broken(self, findings: Findings) -> bool:
        """A dispatcher that reads a job writes to its inbox, so silence suggests that no copy will come."""
        is_overdue = findings.asked_at - self._listener.oldest_sent_at() >= SILENCE_S
        return self._reader.inbox_has_moved(findings.starts, findings.ends, findings.asked_at) or (
            is_overdue and self._reader.inbox_is_silent(findings.since, findings.ends, findings.since_at)
        )

    def _conclude(self, findings: Findings) -> None:
        """A re-created result topic can leave the reader stuck, or past results that it never saw."""
        unread, now = self._reader.count_unread(findings.starts, findings.ends), time.monotonic()
        if unread != findings.unread:
            findings.unread, findings.progress_at = unread, now
        if unread and now - findings.progress_at < STUCK_S:
            return
        waiting = self._listener.waiting_jobs()
        lost = {number: cause for number, cause in findings.causes.items() if number in waiting}
        if findings.is_of_inbox and (not unread or findings.has_rewound):
            # An older daemon makes no copies, and Kafka may refuse or delete one. The commits always show
            # that, but any tenant's backlog holds them back.
            is_in_doubt = bool(unread or lost or findings.lacks_commits or self._inbox_looks_broken(findings))
            self._reader.distrusts_inbox |= is_in_doubt
            self._schedule(FIRST_PAUSE_S if is_in_doubt else 2 * self._pause_s)
            return
        if not findings.has_rewound and (unread or FINISHED in lost.values()):
            findings.has_rewound, findings.unread = True, -1
            self._reader.rewind(findings.since)
            return
        self._schedule(2 * self._pause_s)
        for number, cause in lost.items() if not unread else ():
            place = "{topic}, partition {partition}, offset {offset}".format(**waiting[number])
            self._listener.on_refused(number, "record_deleted", f"{cause} ({place})")
