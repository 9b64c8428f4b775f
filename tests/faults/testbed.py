"""What the faults act on: Kafka, Redis, and five daemons that each reach them through relays."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

from confluent_kafka import TopicPartition

from harness import TIMEOUT, Cluster, Relay
from harness.daemons.cluster import DISPATCHER, WORKER
from harness.daemons.daemon import Daemon
from harness.servers.kafka_and_redis import KafkaServer, RedisServer
from harness.system.flags import Flags
from harness.system.launchers import SmallTmpfs

from .history import History
from .traffic import ResultListener, Sender
from .workload import Workload

WORKERS, DISPATCHERS = ("w1", "w2", "w3"), ("d1", "d2")
DAEMONS = WORKERS + DISPATCHERS
JOB_TOPICS = ("jobs", "jobs.bulk")
PARTITIONS = 2


class Testbed:
    def __init__(self, cleanup: ExitStack, kafka: KafkaServer, history: History) -> None:
        """The broker has a relay for each daemon, and may serve one testbed after another."""
        self.history = history
        self.kafka = kafka
        self._cleanup = cleanup
        self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sandq-test-faults-")))
        self.effects = self.scratch / "effects"
        self.effects.touch()
        # Each change then reaches the kernel before its answer, so that killing Redis loses none.
        durable = ("--appendfsync", "no", "--auto-aof-rewrite-percentage", "0")
        self.redis = cleanup.enter_context(closing(RedisServer(*durable)))
        self.to_kafka = dict(zip(DAEMONS, kafka.relays, strict=True))
        self.to_redis = {name: Relay(self.redis.port) for name in DAEMONS}
        for relay in self.to_redis.values():
            cleanup.callback(relay.cut)
        self.state_folders = {
            name: cleanup.enter_context(closing(SmallTmpfs(self.scratch / f"{name}-state")))
            for name in WORKERS
        }
        self.cluster = Cluster(kafka.address, self.redis.address, {})
        cleanup.callback(self.cluster.delete_data)
        cleanup.enter_context(closing(self.cluster))
        self.daemons: dict[str, Daemon] = {}

    def start(self) -> None:
        window = Random(f"window {self.history.seed}").choice([16, 64, 256])
        for name in DISPATCHERS:
            self.cluster.dispatchers.append(self._add(DISPATCHER, name, {"window_jobs": window}))
        for name in WORKERS:
            folder = self.state_folders[name]
            flags: Flags = {"slots": 8, "state_dir": folder.path, "volume": f"ledger={self._ledger(name)}"}
            self.cluster.workers.append(self._add(WORKER, name, flags, folder.launcher))
        for daemon in self.cluster.daemons:
            daemon.wait_ready()
        self.listener = self._cleanup.enter_context(closing(ResultListener(self.cluster, self.history)))
        workload = Workload(self.history.seed, self.history.lease, PARTITIONS)
        self.sender = Sender(self.cluster, workload, self.listener)

    def commits(self) -> dict[str, int]:
        """The dispatchers' commit of each partition, by "TOPIC:PARTITION"."""
        counts = self.sender.workload.partitions.items()
        wanted = [TopicPartition(self.cluster.topic(name), i) for name, count in counts for i in range(count)]
        with closing(self.cluster.kafka.consumer(f"{self.cluster.namespace}.dispatchers")) as consumer:
            found = consumer.committed(wanted, TIMEOUT)
        return {f"{each.topic}:{each.partition}": max(each.offset, 0) for each in found}

    def _ledger(self, worker: str) -> Path:
        """A folder that tells a program which worker it is on, and has the one file of effects."""
        folder = self.scratch / f"{worker}-ledger"
        folder.mkdir()
        (folder / "worker").write_text(f"{worker}\n")
        os.link(self.effects, folder / "effects")
        return folder

    def _add(self, program: str, name: str, own: Flags, launcher: Sequence[str] = ()) -> Daemon:
        flags: Flags = {
            "kafka": self.to_kafka[name].address,
            "redis": f"redis://{self.to_redis[name].address}",
            "namespace": self.cluster.namespace,
            "partitions": PARTITIONS,
            "lease_ms": round(1000 * self.history.lease),
        }
        self.daemons[name] = Daemon(program, name, {**flags, **own}, launcher)
        return self.daemons[name]
