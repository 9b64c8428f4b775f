"""A producer and a consumer, and the requests that a client makes of Kafka. Every call may block."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from .._settings import Settings
from ..errors import AuthenticationFailed, ConfigError, ConnectionFailed
from .properties import common_properties, consumer_properties, producer_properties
from .token import GRACE_S, STATED_LIFE_S, TokenFile
from .topics import Plan, TopicSearch, new_topic

REQUEST_S = 1.0  # a request's first timeout, which grows for a slow link
RETRY_S = 0.02
REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
CREATE_TRIES = 4  # a broker hangs up on each connection whose login has lapsed

T = TypeVar("T")


class AccessRefused(ConnectionFailed):
    pass


def _refuses_certificate(error: Any) -> bool:
    """TLS 1.3 refuses a certificate after the handshake, so the refusal looks like a failed read."""
    return bool(error) and error.code() == KafkaError._TRANSPORT and "SSL alert number" in error.str()


def _is_refusal(error: Any) -> bool:
    """The text must be checked, because a broken handshake has the same codes as a refused one."""
    if _refuses_certificate(error):
        return True
    about_security = error and error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
    return bool(about_security) and not re.search("transport|disconnect|reset by peer", error.str(), re.I)


def offsets_in(partitions: list[Any]) -> list[int]:
    for each in partitions:
        if each.error:
            raise KafkaException(each.error)
    return [each.offset for each in sorted(partitions, key=lambda each: each.partition)]


def offsets_at(consumer: Any, topic: str, partitions: range, when: int, timeout_s: float) -> list[int]:
    """`when` is a time, OFFSET_BEGINNING or OFFSET_END. An offset is negative if no record is that late."""
    wanted = [TopicPartition(topic, index, when) for index in partitions]
    offsets = offsets_in(consumer.offsets_for_times(wanted, timeout_s)) if wanted else []
    if when < 0 and min(offsets, default=0) < 0:
        raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
    return offsets


class Broker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.timeout_s = settings.connect_timeout_ms / 1000
        self.stopping = False
        self._last_error: Any = None  # librdkafka's latest error
        self._warnings: dict[str, list[str]] = {}  # the topics that each warning is about
        common_properties(settings, {})  # a wrong setting is reported before any wait for the token
        path = settings.kafka_token_file
        self._token_file = TokenFile(path, settings) if path else None
        self.idle_poll_s = STATED_LIFE_S if path else None  # how often an idle client must call `poll_idle`
        try:
            self.producer: Any = self._new_producer()
            self.consumer: Any = self.new_consumer()
        except KafkaException as error:
            cause = re.sub(r'value ".*" for', "value for", error.args[0].str())  # it may be a secret
            raise ConfigError(f"cannot start a Kafka client: {cause}") from None

    def topic(self, name: str) -> str:
        return f"{self.settings.namespace}.{name}"

    def new_consumer(self, own: Mapping[str, Any] | None = None) -> Any:
        return self._new_handle(Consumer, consumer_properties(self.settings) | dict(own or {}))

    def poll_idle(self) -> None:
        """Most releases of confluent-kafka renew a handle's token only while the handle is polled."""
        self.producer.poll(0)
        if self._token_file and not self.consumer.assignment():  # or the poll could take a record
            self.consumer.poll(0)

    def unreachable(self, otherwise: str) -> ConnectionFailed:
        error, self._last_error = self._last_error, None
        # librdkafka's text starts with the broker's name, and ends with a time that differs at each try.
        cause = error.str().split(": ", 1)[-1].split(" (after ")[0] if error else otherwise
        if _refuses_certificate(error):
            cause += " (the broker may want a kafka-cert and kafka-key that it trusts)"
        if _is_refusal(error) and error.code() != KafkaError._AUTHENTICATION:
            return ConnectionFailed(f"cannot set up TLS with Kafka at {self.settings.kafka}: {cause}")
        if _is_refusal(error):
            cause = self._token_file.explain_refusal(cause) if self._token_file else cause
            return AuthenticationFailed(f"cannot log in to Kafka at {self.settings.kafka}: {cause}")
        return ConnectionFailed(f"cannot reach Kafka at {self.settings.kafka}: {cause}")

    def describe(self, topic: str, timeout_s: float) -> int:
        """Makes one request. Returns how many partitions the topic has, or 0 if it is missing."""
        found = self.producer.list_topics(topic, timeout_s).topics[topic]
        self._last_error = None
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise KafkaException(found.error)
        return len(found.partitions)

    def count_partitions(self, topic: str) -> int:
        return self._retry(topic, lambda timeout_s: self.describe(topic, timeout_s))

    def ensure(self, topic: str, partitions: int, config: Mapping[str, str]) -> int:
        """Creates the topic if need be, and returns how many partitions it has."""
        return self.ensure_all([topic], partitions, config)[topic]

    def ensure_all(self, topics: Iterable[str], partitions: int, config: Mapping[str, str]) -> dict[str, int]:
        """A setting that Kafka refuses gives one warning for all the topics."""
        try:
            return {topic: self._ensure(topic, partitions, config) for topic in topics}
        finally:
            log = logging.getLogger("sandq")
            for warning, names in self._warnings.items():
                log.warning("Kafka at %s %s. The topics: %s", self.settings.kafka, warning, ", ".join(names))
            self._warnings.clear()

    def _ensure(self, topic: str, partitions: int, config: Mapping[str, str]) -> int:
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

        return self._retry(topic, appeared)

    def ends(self, topic: str) -> list[int]:
        """The offset that each partition's next record will have. A missing topic has none."""
        return self._offsets_at(topic, range(self.count_partitions(topic)), OFFSET_END)

    def end_of(self, topic: str, partition: int) -> int:
        return self._offsets_at(topic, range(partition, partition + 1), OFFSET_END)[0]

    def offsets_since(self, topic: str, since_ms: int) -> list[int]:
        """The offset of each partition's first record since that Unix time, or else its end."""
        ends = self.ends(topic)
        found = self._offsets_at(topic, range(len(ends)), since_ms)
        return [end if offset < 0 else offset for offset, end in zip(found, ends, strict=True)]

    def write(self, topic: str, partition: int, key: bytes, value: bytes) -> None:
        """Returns once Kafka has the record."""
        reports: list[Any] = []
        self.producer.produce(topic, value, key, partition, lambda error, _: reports.append(error))
        deadline = time.monotonic() + self.timeout_s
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

    def _offsets_at(self, topic: str, partitions: range, when: int) -> list[int]:
        return self._retry(topic, lambda wait_s: offsets_at(self.consumer, topic, partitions, when, wait_s))

    def _new_producer(self) -> Any:
        return self._new_handle(Producer, producer_properties(self.settings) | {"error_cb": self._on_error})

    def _new_handle(self, kind: Any, properties: dict[str, Any]) -> Any:
        if not self._token_file:
            return kind(properties)
        handle = kind(properties | {"oauth_cb": self._token_file.supply})
        handle.poll(0)  # it connects only once it has a token
        return handle

    def _on_error(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN and not _is_refusal(self._last_error):
            self._last_error = error

    def _retry(self, topic: str, ask: Callable[[float], T]) -> T:
        deadline = time.monotonic() + self.timeout_s
        refusal_counts_at = time.monotonic() + (GRACE_S if self._token_file else 0)
        timeout_s = REQUEST_S
        while True:
            try:
                return ask(max(min(timeout_s, deadline - time.monotonic()), RETRY_S))
            except KafkaException as error:
                failure = error.args[0]
            if failure.code() in REFUSALS:
                raise AccessRefused(f"Kafka at {self.settings.kafka} refuses access to topic {topic}")
            self.poll_idle()
            is_refused = _is_refusal(self._last_error)
            if self.stopping or time.monotonic() >= (
                min(refusal_counts_at, deadline) if is_refused else deadline
            ):
                raise self.unreachable(failure.str())
            timeout_s = REQUEST_S if is_refused else min(timeout_s * 1.5, 4 * REQUEST_S)
            time.sleep(RETRY_S)

    def _create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        admin = self._new_handle(AdminClient, common_properties(self.settings, {}))

        def request(plan: Plan, is_trial: bool) -> None:
            options = {"request_timeout": self.timeout_s, "validate_only": is_trial}
            for tries_left in reversed(range(CREATE_TRIES)):
                admin.poll(0)
                error = admin.create_topics([new_topic(topic, plan)], **options)[topic].exception()
                if not error:
                    return
                if not tries_left or error.args[0].code() != KafkaError._TRANSPORT:
                    raise error

        try:
            warnings = TopicSearch(self.settings, request).create(partitions, config)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS:
                return
            failure = f"Kafka at {self.settings.kafka} cannot create topic {topic}"
            raise ConnectionFailed(f"{failure}: {error.args[0].str()}") from None
        for warning in warnings:
            self._warnings.setdefault(warning, []).append(topic)
