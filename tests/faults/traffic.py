"""Sends the workload and reads the topics, with plain Kafka clients."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from harness import TIMEOUT, Cluster, wait_until

from .history import History, JobRecord, ResultRecord
from .workload import Draft, Workload

TRICKLE_SECONDS = 0.1
# The sender pauses at this many unanswered jobs, so that a slow machine is not taken for a stall.
LONGEST_BACKLOG = 150
INBOX = 1  # Every second record names it.


def _config(cluster: Cluster) -> dict[str, Any]:
    """The short timeout makes a client leave a frozen broker for its successor."""
    prompt = {"reconnect.backoff.max.ms": 500, "socket.timeout.ms": 10_000}
    return {"bootstrap.servers": cluster.kafka.address, "log_level": 0, **prompt}


def _reader(cluster: Cluster, topic: str, **config: Any) -> tuple[Any, int]:
    """A consumer that is at the start of each partition, and the number of partitions."""
    count = wait_until(lambda: cluster.kafka.topics().get(cluster.topic(topic)), f"the topic {topic}")
    consumer = Consumer({**_config(cluster), "group.id": "faults", "enable.auto.commit": False, **config})
    consumer.assign([TopicPartition(cluster.topic(topic), index, OFFSET_BEGINNING) for index in range(count)])
    return consumer, count


def _record_of(message: Any) -> JobRecord:
    place = message.topic(), message.partition(), message.offset(), message.timestamp()[1]
    value = message.value()
    text = None if value is None else value.decode("latin-1")
    return JobRecord(*place, text, names_inbox=bool(message.headers()))


def read_jobs(cluster: Cluster, topic: str) -> list[JobRecord]:
    return list(map(_record_of, _read_all(cluster, topic)))


def read_copies(cluster: Cluster) -> list[str]:
    messages = _read_all(cluster, "results-inboxes")
    return [
        each.value().decode("latin-1") for each in messages if each.partition() == INBOX and each.headers()
    ]


def _read_all(cluster: Cluster, topic: str) -> list[Any]:
    """Every record that the topic has now."""
    consumer, count = _reader(cluster, topic, **{"enable.partition.eof": True, "fetch.wait.max.ms": 20})
    records, ended = [], set()

    def at_end() -> bool:
        while (message := consumer.poll(0)) is not None:
            if not message.error():
                records.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                ended.add(message.partition())
        return len(ended) == count

    with contextlib.closing(consumer):
        wait_until(at_end, f"the end of {topic}")
    return records


class Sender:
    """A steady trickle, and bursts on demand. Nothing is sent while another thread holds `lock`."""

    def __init__(self, cluster: Cluster, workload: Workload, listener: "ResultListener") -> None:
        self.workload = workload
        self._listener = listener
        self._written_off = 0
        self.lock = threading.RLock()
        self.sent = 0
        self._cluster = cluster
        self.forget_topics()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._trickle, daemon=True)
        self._thread.start()

    def forget_topics(self) -> None:
        """Idempotence, without which a job could be in Kafka twice, does not survive a re-created topic."""
        patient = {"enable.idempotence": True, "message.timeout.ms": 0}
        self._producer = Producer({**_config(self._cluster), **patient})

    def write_off(self, jobs: list[JobRecord]) -> None:
        self._written_off += sum(not self._listener.has_answered(job) for job in jobs)

    def has_room(self) -> bool:
        return self.sent - self._written_off - self._listener.answered < LONGEST_BACKLOG

    def burst(self, count: int, long_jobs: int = 0) -> None:
        with self.lock:
            self._send(self.workload.long_job() for _ in range(long_jobs))
            self._send(self.workload.next() for _ in range(count))

    def send_backlog(self) -> None:
        with self.lock:
            jobs, cancels = self.workload.backlog()
            self._send(jobs)
            if cancels:
                self.flush()
                self._send(cancels)

    def probe(self) -> Callable[[], bool]:
        """Sends a job to each partition, and returns the condition that all of them have results."""
        delivered: list[JobRecord] = []
        with self.lock:
            drafts = self.workload.probes()
            self._send(drafts, lambda _, message: delivered.append(_record_of(message)))

        def are_answered() -> bool:
            self._producer.poll(0)
            return sum(map(self._listener.has_answered, delivered)) == len(drafts)

        return are_answered

    def flush(self) -> None:
        assert self._producer.flush(TIMEOUT) == 0, "Kafka did not take every job"

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _send(self, drafts: Iterable[Draft], on_delivery: Callable[[Any, Any], None] | None = None) -> None:
        for draft in drafts:
            topic = self._cluster.topic(draft.topic)
            headers = {"sandq-correlation": f"inbox={INBOX};{self.sent}"} if self.sent % 2 else {}
            self._producer.produce(
                topic, draft.value, partition=draft.partition, on_delivery=on_delivery, headers=headers
            )
            self.sent += 1
        self._producer.poll(0)

    def _trickle(self) -> None:
        while not self._stopped.wait(TRICKLE_SECONDS):
            if self.has_room():
                self.burst(1)


class ResultListener:
    """Adds each result to the history as it comes, give or take half a second."""

    def __init__(self, cluster: Cluster, history: History) -> None:
        self._history = history
        self._answered: set[tuple[str, int, int, int]] = set()
        self._consumer, count = _reader(cluster, "results", **{"fetch.min.bytes": 1 << 20})
        self._next = {TopicPartition(cluster.topic("results"), index): 0 for index in range(count)}
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    @property
    def answered(self) -> int:
        return len(self._answered)

    def has_answered(self, job: JobRecord) -> bool:
        return (job.topic, job.partition, job.offset, job.timestamp) in self._answered

    def catch_up(self) -> None:
        ends = {each: self._consumer.get_watermark_offsets(each, TIMEOUT)[1] for each in self._next}
        wait_until(lambda: all(self._next[each] >= end for each, end in ends.items()), "the last results")

    def close(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._consumer.close()

    def _listen(self) -> None:
        while not self._stopped.is_set():
            message = self._consumer.poll(0.2)
            if message is None or message.error():  # the client recovers from an outage by itself
                continue
            self._history.results.append(ResultRecord(message.value().decode("latin-1"), time.time()))
            with contextlib.suppress(ValueError, LookupError):  # which the checker reports
                source = json.loads(message.value())["source"]
                self._answered.add(
                    (source["topic"], source["partition"], source["offset"], source["timestamp"])
                )
            self._next[TopicPartition(message.topic(), message.partition())] = message.offset() + 1
