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
from harness.servers.kafka_and_redis import KafkaServer
from harness.servers.kafka_cluster import KafkaCluster
from harness.system.flags import Flags
from harness.system.launchers import SmallTmpfs

from .flows import LABELS, QUOTAS, FlowWorkload
from .history import History
from .redis_servers import RedisServers
from .scenario import Scenario
from .traffic import ResultListener, Sender
from .workload import Workload

WORKERS, DISPATCHERS = ("w1", "w2", "w3"), ("d1", "d2")
DAEMONS = WORKERS + DISPATCHERS
JOB_TOPICS = ("jobs", "jobs.bulk", "control")
PARTITIONS = 2

Brokers = KafkaServer | KafkaCluster


def start_brokers(three: bool) -> Brokers:
    """The brokers have relays for each daemon, and may serve one testbed after another."""
    if three:
        return KafkaCluster(properties=["min.insync.replicas=2"], relays=len(DAEMONS))
    return KafkaServer(relays=len(DAEMONS))


class Testbed:
    def __init__(self, cleanup: ExitStack, kafka: Brokers, scenario: Scenario, history: History) -> None:
        self.scenario = scenario
        self.history = history
        self.kafka = kafka
        self._cleanup = cleanup
        self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sandq-test-faults-")))
        self.effects = self.scratch / "effects"
        self.effects.touch()
        self.redis = RedisServers(cleanup, scenario.sentinel)
        to_brokers = kafka.relays if isinstance(kafka, KafkaCluster) else [[each] for each in kafka.relays]
        self.to_kafka = dict(zip(DAEMONS, to_brokers, strict=True))
        self.to_redis: dict[str, list[Relay]] = {}
        self.state_folders = {
            name: cleanup.enter_context(closing(SmallTmpfs(self.scratch / f"{name}-state")))
            for name in WORKERS
        }
        self.cluster = Cluster(kafka.address, self.redis.master.address, {})
        cleanup.callback(self.cluster.delete_data)
        cleanup.enter_context(closing(self.cluster))
        self.daemons: dict[str, Daemon] = {}

    def start(self) -> None:
        workload, scheduling = self._choose_load()
        for name in DISPATCHERS:
            self.cluster.dispatchers.append(self._add(DISPATCHER, name, scheduling))
        for name in WORKERS:
            folder = self.state_folders[name]
            flags: Flags = {"slots": 8, "state_dir": folder.path, "volume": f"ledger={self._ledger(name)}"}
            self.cluster.workers.append(self._add(WORKER, name, {**flags, "label": LABELS}, folder.launcher))
        for daemon in self.cluster.daemons:
            daemon.wait_ready()
        self.listener = self._cleanup.enter_context(closing(ResultListener(self.cluster, self.history)))
        self.sender = Sender(self.cluster, workload, self.listener)

    def commits(self) -> dict[str, int]:
        """The dispatchers' commit of each partition, by "TOPIC:PARTITION"."""
        counts = {"control": PARTITIONS, **self.sender.workload.partitions}.items()
        wanted = [TopicPartition(self.cluster.topic(name), i) for name, count in counts for i in range(count)]
        with closing(self.cluster.kafka.consumer(f"{self.cluster.namespace}.dispatchers")) as consumer:
            found = consumer.committed(wanted, TIMEOUT)
        return {f"{each.topic}:{each.partition}": max(each.offset, 0) for each in found}

    def _choose_load(self) -> tuple[Workload, Flags]:
        """The workload, and the dispatchers' settings that go with it."""
        seed, lease = self.history.seed, self.history.lease
        random = Random(f"window {seed}")
        if not self.scenario.flows:
            return Workload(seed, lease, PARTITIONS), {"window_jobs": random.choice([16, 64, 256])}
        window = random.choice([4, 6, 8])
        self.history.quotas = QUOTAS
        return FlowWorkload(seed, lease, PARTITIONS, window), {
            "window_jobs": window,
            "tenant_flows": random.choice([2, 4, None]),
            "tenant_jobs": [f"{tenant}={quota}" for tenant, quota in QUOTAS.items()],
            "placement_wait_ms": round(1500 * lease),
        }

    def _ledger(self, worker: str) -> Path:
        """A folder that tells a program which worker it is on, and has the one file of effects."""
        folder = self.scratch / f"{worker}-ledger"
        folder.mkdir()
        (folder / "worker").write_text(f"{worker}\n")
        os.link(self.effects, folder / "effects")
        return folder

    def _add(self, program: str, name: str, own: Flags, launcher: Sequence[str] = ()) -> Daemon:
        redis_url, self.to_redis[name] = self.redis.make_relays()
        flags: Flags = {
            "kafka": ",".join(relay.address for relay in self.to_kafka[name]),
            "redis": redis_url,
            "namespace": self.cluster.namespace,
            "partitions": PARTITIONS,
            "inbox_partitions": PARTITIONS,
            "lease_ms": round(1000 * self.history.lease),
        }
        self.daemons[name] = Daemon(program, name, {**flags, **own}, launcher)
        return self.daemons[name]
