"""A new topic's settings, and the search for the best that Kafka allows, as in common/kafka/topic_plan.c."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from .._settings import Settings

BATCH_OVERHEAD_BYTES = 48588  # what Kafka's own default leaves above 1,000,000
SAFE_REPLICAS = 3
MANY_PARTITIONS = 12
BROKERS_DEFAULT = -1  # as the value of any setting
REPLICAS, PARTITIONS = "replication.factor", "partitions"
IN_SYNC, MESSAGE_BYTES = "min.insync.replicas", "max.message.bytes"

# A refused value gives way towards these.
KAFKAS_DEFAULTS = {MESSAGE_BYTES: 1_000_000 + BATCH_OVERHEAD_BYTES, "segment.ms": 7 * 24 * 3_600_000}
CONSEQUENCES = {
    REPLICAS: "With fewer than three, losing a broker can lose records",
    PARTITIONS: "Their number bounds how many dispatchers share a job topic",
    IN_SYNC: "Below 2, losing a broker can lose records",
    "cleanup.policy": "A batch's record lasts only for the topic's retention",
    MESSAGE_BYTES: "A job above the limit fails, so set max-record-bytes 48588 below the topic's limit",
    "segment.ms": "Old records take up space for longer",
}
TOO_FEW_BROKERS = KafkaError.INVALID_REPLICATION_FACTOR
REFUSALS_OF_SETTINGS = (
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_REPLICA_ASSIGNMENT,
    KafkaError.UNKNOWN,  # what a broker makes of any other exception in its policy
)

Plan = dict[str, Any]  # a setting that is absent has the broker's default


def new_topic(name: str, plan: Plan) -> Any:
    config = {key: str(value) for key, value in plan.items() if key not in (REPLICAS, PARTITIONS)}
    return NewTopic(name, plan[PARTITIONS], plan[REPLICAS], config=config)


class TopicSearch:
    def __init__(self, settings: Settings, request: Callable[[Plan, bool], None]) -> None:
        """`request(plan, is_trial)` asks the broker to create the topic, or only whether it would."""
        self._settings = settings
        self._request = request
        self._allowed: Plan = {}

    def create(self, partitions: int, config: Mapping[str, str]) -> list[str]:
        """Returns a warning for each refused setting, or raises the KafkaException that says most.

        Only the controller can say how many replicas fit: metadata leaves out a restarting broker. A number
        that the user chose gives way only to one that is as safe.
        """
        chosen = self._settings.replication_factor
        choices = [chosen, SAFE_REPLICAS] if chosen else [SAFE_REPLICAS, 2]
        rest: Plan = {key: int(value) if value.isdigit() else value for key, value in config.items()}
        rest[MESSAGE_BYTES] = self._settings.max_record_bytes + BATCH_OVERHEAD_BYTES
        refusals: list[KafkaException] = []
        wanted: Plan = {}
        for replicas in dict.fromkeys([*choices, chosen if chosen > 1 else BROKERS_DEFAULT]):
            in_sync = {IN_SYNC: 2} if replicas >= SAFE_REPLICAS else {}
            plan = {REPLICAS: replicas, PARTITIONS: partitions, **in_sync, **rest}
            if not wanted or (not chosen and all(_code_of(each) == TOO_FEW_BROKERS for each in refusals)):
                wanted = plan
            try:
                return list(_explain(wanted, self._create_with(plan)))
            except KafkaException as error:
                if _code_of(error) not in (TOO_FEW_BROKERS, *REFUSALS_OF_SETTINGS):
                    raise
                refusals.append(error)
        raise min(refusals, key=lambda error: _code_of(error) == TOO_FEW_BROKERS)

    def _create_with(self, wanted: Plan) -> Plan:
        try:
            self._request(wanted, False)
        except KafkaException as error:
            if _code_of(error) not in REFUSALS_OF_SETTINGS or not any(map(self._try, self._starts(wanted))):
                raise
        else:
            return wanted
        for setting, value in wanted.items():
            self._move_towards(setting, value)
        self._request(self._allowed, False)
        return self._allowed

    def _starts(self, wanted: Plan) -> Iterator[Plan]:
        """A policy may set a least and a most number of partitions, and may require some properties."""
        counts = [wanted[PARTITIONS], self._settings.partitions, 1, 3, MANY_PARTITIONS, BROKERS_DEFAULT]
        for count in dict.fromkeys(counts):
            for kept in (wanted, (REPLICAS, IN_SYNC), (REPLICAS,)):
                yield {key: value for key, value in wanted.items() if key in kept} | {PARTITIONS: count}

    def _try(self, plan: Plan) -> bool:
        try:
            self._request(plan, True)
        except KafkaException as error:
            if _code_of(error) not in REFUSALS_OF_SETTINGS:
                raise
            return False
        self._allowed = plan
        return True

    def _move_towards(self, setting: str, wanted: Any) -> None:
        if self._allowed.get(setting) == wanted or self._try(self._allowed | {setting: wanted}):
            return
        # A size limit below Kafka's default would serve no better than the default.
        start = KAFKAS_DEFAULTS.get(setting)
        if start and (setting != MESSAGE_BYTES or wanted > start):
            self._try(self._allowed | {setting: start})
        refused = wanted
        while (allowed := self._allowed.get(setting, BROKERS_DEFAULT)) > 0 and abs(refused - allowed) > 1:
            middle = (refused + allowed) // 2
            if not self._try(self._allowed | {setting: middle}):
                refused = middle


def _code_of(error: KafkaException) -> int:
    return int(error.args[0].code())


def _explain(wanted: Plan, created: Plan) -> Iterator[str]:
    for setting, value in wanted.items():
        if (used := created.get(setting, BROKERS_DEFAULT)) != value:
            instead = "the broker's default" if used == BROKERS_DEFAULT else used
            yield f"refused {setting}={value}, so sandq used {instead}. {CONSEQUENCES[setting]}"
