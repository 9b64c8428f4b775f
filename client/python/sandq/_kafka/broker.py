"""A producer and a consumer, and the questions that a client asks Kafka. Every call may block."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from .._settings import Settings
from ..errors import AuthenticationFailed, ConfigError, ConnectionFailed
from .properties import common_properties, consumer_properties, producer_properties

BATCH_OVERHEAD_BYTES = 48588  # what Kafka's own default leaves above 1,000,000
QUESTION_S = 1.0  # at first; a slow link gets more
RETRY_S = 0.02
REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
REFUSALS_OF_REPLICAS = (
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_CONFIG,
    KafkaError.POLICY_VIOLATION,
)
SAFE_REPLICAS = 3
BROKERS_DEFAULT = -1  # as a number of replicas

T = TypeVar("T")


class AccessRefused(ConnectionFailed):
    pass


def _refuses_certificate(trouble: Any) -> bool:
    """With TLS 1.3 that comes after the handshake, and so as a failure to read."""
    return bool(trouble) and trouble.code() == KafkaError._TRANSPORT and "SSL alert number" in trouble.str()


def _is_refusal(trouble: Any) -> bool:
    """A connection that merely breaks during the handshake has the same codes."""
    if _refuses_certificate(trouble):
        return True
    about_security = trouble and trouble.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
    return bool(about_security) and not re.search("transport|disconnect|reset by peer", trouble.str(), re.I)


class Broker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.patience_s = settings.connect_timeout_ms / 1000
        self.stopping = False
        self._trouble: Any = None  # what librdkafka complained of last
        try:
            self.producer: Any = self._new_producer()
            self.consumer: Any = Consumer(consumer_properties(settings))
        except KafkaException as error:
            cause = re.sub(r'value ".*" for', "value for", error.args[0].str())  # it may be a secret
            raise ConfigError(f"cannot start a Kafka client: {cause}") from None

    def topic(self, name: str) -> str:
        return f"{self.settings.namespace}.{name}"

    def unreachable(self, otherwise: str) -> ConnectionFailed:
        trouble, self._trouble = self._trouble, None
        # librdkafka's text starts with the broker's name, and ends with a time that differs at each try.
        cause = trouble.str().split(": ", 1)[-1].split(" (after ")[0] if trouble else otherwise
        if _refuses_certificate(trouble):
            cause += " (the broker may want a kafka-cert and kafka-key that it trusts)"
        if _is_refusal(trouble) and trouble.code() != KafkaError._AUTHENTICATION:
            return ConnectionFailed(f"cannot set up TLS with Kafka at {self.settings.kafka}: {cause}")
        if _is_refusal(trouble):
            return AuthenticationFailed(f"cannot log in to Kafka at {self.settings.kafka}: {cause}")
        return ConnectionFailed(f"cannot reach Kafka at {self.settings.kafka}: {cause}")

    def describe(self, topic: str, timeout_s: float) -> int:
        """Asks once. Returns how many partitions the topic has, or 0 if it is missing."""
        found = self.producer.list_topics(topic, timeout_s).topics[topic]
        self._trouble = None
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise KafkaException(found.error)
        return len(found.partitions)

    def count_partitions(self, topic: str) -> int:
        return self._insist(topic, lambda timeout_s: self.describe(topic, timeout_s))

    def ensure(self, topic: str, partitions: int, config: Mapping[str, str]) -> int:
        """Creates the topic if need be, and returns how many partitions it has."""
        if count := self.count_partitions(topic):
            return count
        if not self.settings.create_topics:
            missing = f"Kafka at {self.settings.kafka} has no topic {topic}"
            raise ConnectionFailed(f"{missing}, and create-topics is off")
        self._create(topic, partitions, config)

        def appeared(timeout_s: float) -> int:
            if count := self.describe(topic, timeout_s):
                return count
            raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))

        return self._insist(topic, appeared)

    def ends(self, topic: str) -> list[int]:
        """The offset that each partition's next record will have. A missing topic has none."""

        def ask(timeout_s: float) -> list[int]:
            # As a time, OFFSET_END means "the latest", and all of a broker's partitions share one request.
            wanted = [TopicPartition(topic, index, OFFSET_END) for index in range(count)]
            found = self.consumer.offsets_for_times(wanted, timeout_s)
            for end in found:
                if end.error or end.offset < 0:
                    raise KafkaException(end.error or KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            return [end.offset for end in sorted(found, key=lambda end: end.partition)]

        count = self.count_partitions(topic)
        return self._insist(topic, ask) if count else []

    def write(self, topic: str, partition: int, key: bytes, value: bytes) -> None:
        """Returns once Kafka has the record."""
        reports: list[Any] = []
        self.producer.produce(topic, value, key, partition, lambda error, _: reports.append(error))
        deadline = time.monotonic() + self.patience_s
        while not reports and time.monotonic() < deadline:
            self.producer.poll(RETRY_S)
        if not reports:
            raise self.unreachable(f"it did not take a record for {topic}")
        if reports[0]:
            kind = AccessRefused if reports[0].code() in REFUSALS else ConnectionFailed
            raise kind(f"cannot write to {topic} on Kafka at {self.settings.kafka}: {reports[0].str()}")

    def replace_producer(self) -> None:
        """Drops what is unsent. An idempotent producer that has lost its sequence never recovers."""
        self.producer = self._new_producer()

    def close(self) -> None:
        self.consumer.close()
        del self.producer, self.consumer  # the producer's threads end with the object

    def _new_producer(self) -> Any:
        return Producer(producer_properties(self.settings) | {"error_cb": self._note})

    def _note(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN and not _is_refusal(self._trouble):
            self._trouble = error

    def _insist(self, topic: str, ask: Callable[[float], T]) -> T:
        deadline = time.monotonic() + self.patience_s
        timeout_s = QUESTION_S
        while True:
            try:
                return ask(max(min(timeout_s, deadline - time.monotonic()), RETRY_S))
            except KafkaException as error:
                failure = error.args[0]
            if failure.code() in REFUSALS:
                raise AccessRefused(f"Kafka at {self.settings.kafka} refuses access to topic {topic}")
            self.producer.poll(0)
            if _is_refusal(self._trouble) or self.stopping or time.monotonic() >= deadline:
                raise self.unreachable(failure.str())
            timeout_s = min(timeout_s * 1.5, 4 * QUESTION_S)
            time.sleep(RETRY_S)

    def _create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        """Only the controller can say how many replicas fit: metadata leaves out a restarting broker."""
        largest = {"max.message.bytes": str(self.settings.max_record_bytes + BATCH_OVERHEAD_BYTES)}
        admin = AdminClient(common_properties(self.settings, {}))
        chosen = self.settings.replication_factor
        for replicas in [chosen] if chosen else [SAFE_REPLICAS, 2, BROKERS_DEFAULT]:
            in_sync = {"min.insync.replicas": "2"} if replicas >= SAFE_REPLICAS else {}
            wish = NewTopic(topic, partitions, replicas, config={**largest, **in_sync, **config})
            try:
                admin.create_topics([wish], request_timeout=self.patience_s)[topic].result()
                return
            except KafkaException as error:
                refusal = error.args[0]
            if refusal.code() == KafkaError.TOPIC_ALREADY_EXISTS:
                return
            if refusal.code() not in REFUSALS_OF_REPLICAS:
                break
        raise ConnectionFailed(f"Kafka at {self.settings.kafka} cannot create topic {topic}: {refusal.str()}")
