"""Deletes a partition's oldest records at once, as retention would in its own time."""

import socket
import struct

from .kafka import Kafka
from .waiting import TIMEOUT

_DELETE_RECORDS, _VERSION = 21, 1


def delete_records(kafka: Kafka, topic: str, below: int, partition: int = 0) -> None:
    """Debian 12's Python client has no call for this request."""
    metadata = kafka.admin.list_topics(topic, TIMEOUT)
    leader = metadata.brokers[metadata.topics[topic].partitions[partition].leader]
    header = struct.pack(">hhih", _DELETE_RECORDS, _VERSION, 0, 0)
    topics = struct.pack(f">ih{len(topic)}siiq", 1, len(topic), topic.encode(), 1, partition, below)
    request = header + topics + struct.pack(">i", int(TIMEOUT * 1000))
    with socket.create_connection((leader.host, leader.port), TIMEOUT) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        with connection.makefile("rb") as answers:
            answer = answers.read(int.from_bytes(answers.read(4), "big"))
    assert struct.unpack(">qh", answer[-10:]) == (below, 0), answer
