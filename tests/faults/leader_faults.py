"""Faults of one broker of three, in the form of those in daemon_faults.py."""

import time
from collections.abc import Callable

from harness import wait_until
from harness.servers.kafka_cluster import KafkaCluster
from harness.system.process import Process

from .daemon_faults import Injector
from .history import Fault
from .testbed import Testbed

# The offsets topic has one partition, whose leader is the coordinator of every group.
OFFSETS_TOPIC = "__consumer_offsets"


def lose_leader(topic: str, end: Callable[[Process], object], mend: Callable[[Process], object]) -> Injector:
    """The leader of the topic's first partition stays away until jobs have run without it."""

    def inject(testbed: Testbed, fault: Fault, seconds: float) -> None:
        kafka = testbed.kafka
        assert isinstance(kafka, KafkaCluster)
        name = topic if topic == OFFSETS_TOPIC else testbed.cluster.topic(topic)
        leader = kafka.leader(name)
        fault.targets = [f"broker {leader}"]
        end(kafka.nodes[leader])
        wait_until(lambda: kafka.leader(name) != leader, "another leader")
        wait_until(testbed.sender.probe(), "a result from each partition", 2 * testbed.history.patience)
        time.sleep(seconds)
        mend(kafka.nodes[leader])
        kafka.wait_in_sync()

    return inject
