"""Several real Kafka brokers as one cluster. A cluster of three survives the loss of any one."""

import base64
import subprocess
import tempfile
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ..network.relay import Relay
from ..paths import ROOT
from ..system.ports import free_port
from ..system.process import Process
from ..waiting import TIMEOUT, wait_until
from .kafka_and_redis import listener_properties


class KafkaCluster:
    """Each node is a broker and a controller. `nodes` has them by id, to be killed, frozen and started."""

    def __init__(self, size: int = 3, properties: Sequence[str] = (), relays: int = 0) -> None:
        """Each item of `relays` is for one client, and has a relay to each node."""
        subprocess.run([ROOT / "compose/kafka/fetch"], check=True, stdout=subprocess.DEVNULL)
        ports = {node: (free_port(), free_port()) for node in range(1, size + 1)}
        self.address = ",".join(f"127.0.0.1:{port}" for port, _ in ports.values())
        voters = ",".join(f"{node}@127.0.0.1:{port}" for node, (_, port) in ports.items())
        shared = [
            f"controller.quorum.voters={voters}",
            f"offsets.topic.replication.factor={size}",
            f"transaction.state.log.replication.factor={size}",
            "broker.session.timeout.ms=9000",  # Several JVMs on a small machine miss heartbeats.
            *properties,
        ]
        env = {"KAFKA_CLUSTER_ID": base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")}
        self.nodes: dict[int, Process] = {}
        self._admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        self.relays = [[Relay(free_port()) for _ in ports] for _ in range(relays)]
        with ExitStack() as cleanup:
            for relay in chain.from_iterable(self.relays):
                cleanup.callback(relay.cut)
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sandq-test-kafka-")))
            for node, pair in ports.items():
                command = [
                    ROOT / "compose/kafka/serve",
                    folder / str(node),
                    *pair,
                    f"node.id={node}",
                    *listener_properties(*pair, [of_client[node - 1] for of_client in self.relays]),
                    *shared,
                ]
                self.nodes[node] = Process(list(map(str, command)), folder / f"{node}.log", env)
                cleanup.callback(self.nodes[node].kill)
            self.wait_serving(*self.nodes)
            self._cleanup = cleanup.pop_all()

    def wait_serving(self, *nodes: int) -> None:
        """Waits until clients are told of exactly these brokers."""

        def are_listed() -> bool:
            for node in nodes:
                self.nodes[node].assert_alive()
            try:
                return set(self._admin.list_topics(timeout=1).brokers) == set(nodes)
            except KafkaException:
                return False

        wait_until(are_listed, f"the brokers {nodes}", 4 * TIMEOUT)

    def partitions(self, topic: str) -> list[Any]:
        """The topic's partitions, each with its `leader`, `replicas` and `isrs`."""
        found = wait_until(lambda: self._admin.list_topics(timeout=TIMEOUT).topics.get(topic), topic)
        return [found.partitions[index] for index in sorted(found.partitions)]

    def leader(self, topic: str) -> int:
        """The leader of the topic's first partition, once it has one."""

        def find() -> int:
            found = self._topics().get(topic)
            return max(found.partitions[0].leader, 0) if found and found.partitions else 0

        return wait_until(find, f"a leader of {topic}")

    def wait_in_sync(self) -> None:
        """Waits until all replicas are in sync, so that the cluster can lose a node again."""

        def are_in_sync() -> bool:
            for node in self.nodes.values():
                node.assert_alive()
            partitions = [each for topic in self._topics().values() for each in topic.partitions.values()]
            return bool(partitions) and all(len(each.isrs) == len(each.replicas) for each in partitions)

        wait_until(are_in_sync, "every replica to be in sync", 4 * TIMEOUT)
        self.wait_serving(*self.nodes)

    def _topics(self) -> dict[str, Any]:
        """A new client asks, because an old one may stay with a node that is frozen."""
        time.sleep(0.3)
        try:
            return dict(
                AdminClient({"bootstrap.servers": self.address, "log_level": 0}).list_topics(timeout=1).topics
            )
        except KafkaException:
            return {}

    def close(self) -> None:
        self._cleanup.close()
