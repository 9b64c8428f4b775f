"""The partitions that the cluster copies a client's results to (docs/reference/protocol.md)."""

import random
import time
from typing import Any

from confluent_kafka import OFFSET_END, KafkaException, TopicPartition

INBOXES = "results-inboxes"
MAX_INBOXES = 1024
CANDIDATES = 8  # with more, clients that start together would all take the same few unused inboxes
LATELY_S = 60
LOOKUP_S = 1.0
SILENCE_S = 15.0  # how long after a job a client trusts an inbox that has had no record


def header_prefix(inbox: int | None, takes_events: bool) -> bytes:
    return b"" if inbox is None else b"inbox=%d%s;" % (inbox, b"+events" if takes_events else b"")


def without_prefix(correlation: bytes) -> bytes:
    return correlation.partition(b";")[2] if correlation.startswith(b"inbox=") else correlation


def choose_inbox(consumer: Any, topic: str, count: int) -> int:
    """Prefers one that nobody has used lately. Any works, so a failed lookup leaves the choice to chance."""
    inboxes = range(min(count, MAX_INBOXES))
    # Programs that seed the module's own generator would all draw the same candidates.
    candidates = random.SystemRandom().sample(inboxes, min(CANDIDATES, len(inboxes)))
    since_ms = int(1000 * (time.time() - LATELY_S))
    try:
        found = consumer.offsets_for_times([TopicPartition(topic, i, since_ms) for i in candidates], LOOKUP_S)
    except KafkaException:
        return candidates[0]
    unused = {each.partition for each in found if each.offset == OFFSET_END}
    return next((each for each in candidates if each in unused), candidates[0])
