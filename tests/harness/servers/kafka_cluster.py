"""Several real Kafka brokers as one cluster. A cluster of three survives the loss of any one."""

import base64
import subprocess
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ..paths import ROOT
from ..system.ports import free_port
from ..system.process import Process
from ..waiting import TIMEOUT, wait_until


class KafkaCluster:
    """Each node is a broker and a controller. `nodes` has them by id, to be killed, frozen and started."""

    def __init__(self, size: int = 3, properties: Sequence[str] = ()) -> None:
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
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sandq-test-kafka-")))
            for node, pair in ports.items():
                command = [
                    ROOT / "compose/kafka/serve",
                    folder / str(node),
                    *pair,
                    f"node.id={node}",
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

    def close(self) -> None:
        self._cleanup.close()
