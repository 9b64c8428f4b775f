"""The transport to a cluster.

One thread does all that may block: it connects, starts reading the topics that a job's answers will come on,
and reads them. A job that needs none of that is produced by its caller. With nothing to wait for, the thread
stops reading and sleeps until the next job, so an idle client neither polls nor reads others' results.
"""

import functools
import json
import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from .._settings import Settings
from .._transport import Batch, Listener, Outgoing, resolve
from ..errors import ClientClosed, ConnectionFailed, SandqError
from .batches import BatchRecord
from .broker import REFUSALS, AccessRefused, Broker
from .inboxes import INBOXES, header_prefix, without_prefix
from .losses import CLOCK_SKEW_S, LossCheck
from .murmur import partition_of
from .reader import Reader

JOB_TOPICS = {"interactive": "jobs", "bulk": "jobs.bulk", "control": "control"}
TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
CORRELATION = "sandq-correlation"
POLL_S = 0.02
CHECK_S = 1.0  # how often a waiting client checks that Kafka answers
LINGER_S = 2.0  # how long reading goes on after the last result, in case another job follows
CLOSE_S = 5.0


class KafkaTransport:
    def __init__(self, settings: Settings, listener: Listener) -> None:
        self._listener = listener
        self._broker = Broker(settings)
        self._reader = Reader(self._broker)
        self._prefix = secrets.token_hex(16).encode() + b"."
        self._partitions: dict[str, int] = {}  # the counts at the start, so that a key never moves
        self._batches: dict[Batch, BatchRecord] = {}
        self._changed = threading.Condition()
        self._backlog: deque[Outgoing | Batch] = deque()  # a Batch marks the end of that batch
        self._close_by: float | None = None
        # The jobs that Kafka has neither taken nor refused. The producer's length counts its events too.
        self._in_flight: set[int] = set()
        self._progress = self._checked = self._answered = 0.0
        self.ready: Future[None] = Future()
        self.ready.set_running_or_notify_cancel()
        self._thread = threading.Thread(target=self._serve, name="sandq-kafka", daemon=True)
        self._thread.start()

    def send(self, outgoing: Outgoing) -> None:
        with self._changed:
            if not self._backlog and self._may_go_at_once(outgoing):
                with suppress(BufferError, KafkaException):  # the thread tries again, and reports
                    self._produce(outgoing)
                    return
            self._backlog.append(outgoing)
            self._changed.notify()

    def end_batch(self, batch: Batch) -> None:
        with self._changed:
            if self._close_by is None:
                self._backlog.append(batch)
                self._changed.notify()
                return
        resolve(batch.recorded, ClientClosed("the client was closed before the batch was recorded"))

    def close(self) -> None:
        with self._changed:
            self._close_by = time.monotonic() + CLOSE_S
            self._broker.stopping = not self.ready.done()
            self._changed.notify()
        if threading.current_thread() is not self._thread:
            # The last request may take its full time, and closing the consumer may never end.
            self._thread.join(CLOSE_S + self._broker.timeout_s)

    def _may_go_at_once(self, outgoing: Outgoing) -> bool:
        followed = self._reader.followed
        simple = not outgoing.batch and self._close_by is None
        return simple and all(topic in followed for topic in self._topics_to_read(outgoing))

    def _result_topics(self, outgoing: Outgoing) -> list[str]:
        reply_to = outgoing.job.get("reply_to")
        other = [reply_to] if isinstance(reply_to, str) and TOPIC_NAME.fullmatch(reply_to) else []
        return [self._broker.topic("results"), *other]

    def _topics_to_read(self, outgoing: Outgoing) -> list[str]:
        events = [self._broker.topic("events")] if outgoing.job.get("live_output") else []
        return self._result_topics(outgoing) + events

    def _correlation_of(self, outgoing: Outgoing, record: BatchRecord | None) -> bytes:
        own = self._reader.inbox
        inbox = own if record is None or record.inbox is None else record.inbox
        prefix = header_prefix(inbox, own is not None and bool(outgoing.job.get("live_output")))
        return b"%s%s%d%s" % (prefix, self._prefix, outgoing.number, record.mark if record else b"")

    def _produce(self, outgoing: Outgoing, record: BatchRecord | None = None) -> None:
        topic = self._broker.topic(JOB_TOPICS[outgoing.queue])
        name = outgoing.job.get("session", outgoing.job.get("reuse_key"))
        key = name.encode(errors="replace") if isinstance(name, str) else None
        with self._changed:  # the report must not come before the job is counted
            if not self._in_flight:
                self._progress = time.monotonic()
            self._broker.producer.produce(
                topic,
                outgoing.text,
                key,
                partition=-1 if key is None else partition_of(key, self._partitions[topic]),
                on_delivery=functools.partial(self._on_delivery, outgoing.number, record),
                headers=[(CORRELATION, self._correlation_of(outgoing, record))],
            )
            self._in_flight.add(outgoing.number)
        if record:
            record.in_flight += 1

    def _on_delivery(self, number: int, record: BatchRecord | None, error: Any, message: Any) -> None:
        with self._changed:
            self._in_flight.discard(number)
        self._progress = time.monotonic()
        if record:
            record.in_flight -= 1
        if error:
            self._refuse(number, error)
            return
        source = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
        if record:
            record.count(**source)
        self._listener.on_taken(number, source)

    def _refuse(self, number: int, error: Any) -> None:
        codes = {KafkaError.MSG_SIZE_TOO_LARGE: "too_large", **dict.fromkeys(REFUSALS, "not_allowed")}
        message = f"Kafka at {self._broker.settings.kafka} did not take the job: {error.str()}"
        self._listener.on_refused(number, codes.get(error.code(), "internal"), message)

    def _serve(self) -> None:
        self._attempt(self._connect)
        while self._wait_for_work():
            self._attempt(self._work if self._has_work() else self._broker.poll_idle)
        self._drop_backlog(ClientClosed("the client was closed before the batch was recorded"))
        self._broker.close()

    def _drop_backlog(self, error: SandqError) -> None:
        with self._changed:
            batches = [*self._batches, *(item for item in self._backlog if isinstance(item, Batch))]
            self._backlog.clear()
            self._in_flight.clear()
            self._reader.stop()
        self._batches.clear()
        for batch in batches:
            resolve(batch.recorded, error)

    def _attempt(self, step: Callable[[], None]) -> None:
        """A failure fails every waiting job, and the next job starts afresh."""
        try:
            step()
        except Exception as cause:
            error = cause if isinstance(cause, SandqError) else ConnectionFailed(f"Kafka failed: {cause!r}")
            self._drop_backlog(error)
            self._reader.renew_consumer()
            self._broker.replace_producer()
            if not self.ready.done():
                self.ready.set_exception(error)
            self._listener.on_failure(error)

    def _connect(self) -> None:
        broker = self._broker
        topics = map(broker.topic, [*JOB_TOPICS.values(), "results", "events"])
        self._partitions = broker.ensure_all(topics, broker.settings.partitions, {})
        self._reader.follow(broker.topic("results"))
        if not self.ready.done():
            self.ready.set_result(None)

    def _is_busy(self) -> bool:
        return bool(self._backlog or self._in_flight)

    def _has_work(self) -> bool:
        return bool(self._reader.followed or self._backlog or self._close_by)

    def _wait_for_work(self) -> bool:
        """Returns False when the thread must end."""
        with self._changed:
            self._changed.wait_for(self._has_work, self._broker.idle_poll_s)
            return self._close_by is None or (self._is_busy() and time.monotonic() < self._close_by)

    def _work(self) -> None:
        if not self._partitions:
            self._connect()
        self._answered = self._checked = needed = time.monotonic()
        loss_check = LossCheck(self._broker, self._reader, self._listener)
        while True:
            self._send_backlog()
            self._broker.producer.poll(0)
            for record in self._reader.read(POLL_S):
                self._take(record)
            if self._reader.distrusts_inbox and self._reader.inbox is not None:
                self._reader.leave_inbox(int(1000 * (self._listener.oldest_sent_at() - CLOCK_SKEW_S)))
            now = time.monotonic()
            with self._changed:
                if self._close_by and (now > self._close_by or not self._is_busy()):
                    return
                if self._is_busy() or self._batches or self._listener.is_waiting():
                    needed = now
                elif now - needed > LINGER_S or self._reader.may_try_inbox():
                    self._reader.stop()
                    return
            if now - self._checked > min(CHECK_S, self._broker.timeout_s / 4):
                self._check(now)
                if self._answered == now:
                    loss_check.step()

    def _send_backlog(self) -> None:
        """A job leaves the backlog only once it is sent, so that none overtakes it."""
        while self._backlog and self._send_now(self._backlog[0]):
            with self._changed:
                self._backlog.popleft()

    def _send_now(self, item: Outgoing | Batch) -> bool:
        if isinstance(item, Batch):
            return self._finish_batch(item)
        try:
            for topic in self._topics_to_read(item):
                self._reader.follow(topic)
            record = self._record_for(item)
            job_topic = self._broker.topic(JOB_TOPICS[item.queue])
            if record and not record.cover(job_topic, self._result_topics(item)):
                return False
            if record and record.failure:
                self._listener.on_refused(item.number, "superseded", str(record.failure))
            elif item.withdrawn:
                self._listener.on_refused(item.number, "internal", "the job was withdrawn")
            else:
                self._produce(item, record)
        except BufferError:
            return False
        except AccessRefused as error:
            if item.batch in self._batches and self._batches[item.batch].is_unwritten():
                del self._batches[item.batch]
            self._listener.on_refused(item.number, "not_allowed", str(error))
        except KafkaException as error:
            self._refuse(item.number, error.args[0])
        return True

    def _record_for(self, outgoing: Outgoing) -> BatchRecord | None:
        batch = outgoing.batch
        if not batch or outgoing.job.get("tenant", "default") != batch.tenant:
            return None
        return self._record_of(batch)

    def _record_of(self, batch: Batch) -> BatchRecord:
        if batch not in self._batches:
            self._batches[batch] = BatchRecord(self._broker, self._reader, batch)
        return self._batches[batch]

    def _finish_batch(self, batch: Batch) -> bool:
        """An input without jobs is a batch too, or a reader would be given the label's previous use."""
        record = self._record_of(batch) if batch.is_empty else self._batches.get(batch)
        if record and not record.finish():
            return False
        self._batches.pop(batch, None)
        resolve(batch.recorded, record.failure if record else None)
        return True

    def _take_batch_record(self, message: Any) -> None:
        for batch, record in self._batches.items():
            if record.key == message.key():
                record.observe(message.value())
                batch.is_superseded = bool(record.failure)

    def _take(self, record: Any) -> None:
        """Other clients' records are dropped without being parsed."""
        if self._batches and record.topic() == self._broker.topic("batches"):
            self._take_batch_record(record)
        headers = dict(record.headers() or ())
        correlation = without_prefix(headers.get(CORRELATION) or b"")
        if not correlation.startswith(self._prefix):
            return
        if not record.value():  # the result was too large to be copied
            self._reader.distrusts_inbox = True
            return
        try:
            number = int(correlation[len(self._prefix) :].partition(b";")[0])
            fields = json.loads(record.value())
        except (TypeError, ValueError):
            return
        if "sandq-status" in headers:
            self._listener.on_result(number, fields)
        elif record.topic() in map(self._broker.topic, ("events", INBOXES)):
            self._listener.on_event(number, fields)

    def _check(self, now: float) -> None:
        timeout_s = self._broker.timeout_s
        try:
            self._reader.follow_added_partitions(min(timeout_s / 4, 3))
            self._answered = now
        except KafkaException:
            if now - self._answered > timeout_s:
                raise self._broker.unreachable(f"it has not answered for {timeout_s:g} s") from None
        self._checked = time.monotonic()
        if self._in_flight and now - self._progress > timeout_s:
            raise self._broker.unreachable(f"it has taken no job for {timeout_s:g} s")
