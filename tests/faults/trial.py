"""One run: a fresh cluster, the workload and the faults of one seed, and the history of it all."""

import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness import wait_until
from harness.daemons.queue_state import admitted
from harness.servers.kafka_cluster import KafkaCluster

from .history import Fault, History
from .plan import KINDS, Episode, PlannedFault, make_plan
from .scenario import Scenario
from .testbed import JOB_TOPICS, Brokers, Testbed
from .traffic import read_copies, read_jobs
from .workload import MARK


@dataclass(frozen=True)
class RunSettings:
    jobs: int = 1000  # at least
    faults: int = 10
    kinds: list[str] | None = None
    lease: float = 3
    patience: float = 40


def _inject(testbed: Testbed, planned: PlannedFault, burst: int) -> None:
    """Sends a burst of jobs just before the fault, so that there is a job at every step when it hits."""
    lease = testbed.history.lease
    time.sleep(max(planned.delay - 0.1, 0) * lease)
    testbed.sender.burst(burst, long_jobs=3)
    time.sleep(min(planned.delay, 0.1) * lease)
    fault = Fault(planned.kind, planned.targets, start=time.time())
    testbed.history.faults.append(fault)
    try:
        KINDS[planned.kind].inject(testbed, fault, planned.length * lease)
    finally:
        fault.end = time.time()


def _inject_all(testbed: Testbed, plan: list[Episode], settings: RunSettings) -> None:
    burst = settings.jobs // max(2 * settings.faults, 1)
    for episode in plan:
        wait_until(testbed.sender.has_room, "the backlog to shrink", settings.patience)
        testbed.sender.send_backlog()
        with ThreadPoolExecutor(len(episode.faults)) as pool:
            for outcome in [pool.submit(_inject, testbed, planned, burst) for planned in episode.faults]:
                outcome.result()
        time.sleep(episode.rest * settings.lease)
    testbed.sender.burst(20)
    while testbed.sender.sent < settings.jobs:
        wait_until(testbed.sender.has_room, "the backlog to shrink", settings.patience)
        testbed.sender.burst(20)


def _wait_until_idle(testbed: Testbed) -> None:
    """Waits until all work is done. A job left in Redis, or a commit that lags, would later be a stall."""
    history, cluster = testbed.history, testbed.cluster
    kept = [job for job in history.jobs if not job.deleted]
    wait_until(lambda: all(map(testbed.listener.has_answered, kept)), "every result", history.patience)
    for daemon in cluster.daemons:
        daemon.wait_ready()
    ends = Counter(f"{job.topic}:{job.partition}" for job in kept)

    def is_committed() -> bool:
        time.sleep(0.3)  # Each look makes a new Kafka client, so it looks less often.
        return Counter(testbed.commits()) == ends

    wait_until(is_committed, "the commits to reach the ends of the partitions", history.patience)

    def is_forgotten() -> bool:
        return not cluster.redis.keys("*:job:*") and not admitted(cluster, MARK)

    wait_until(is_forgotten, "Redis to forget every job", history.patience)


def _run(testbed: Testbed, settings: RunSettings) -> None:
    history = testbed.history
    testbed.start()
    try:
        _inject_all(
            testbed, make_plan(history.seed, settings.faults, testbed.scenario, settings.kinds), settings
        )
    finally:
        testbed.sender.stop()
        testbed.sender.flush()
        for topic in JOB_TOPICS:
            history.jobs += read_jobs(testbed.cluster, topic)
    assert len(history.jobs) >= testbed.sender.sent, "Kafka lacks jobs that were sent"
    _wait_until_idle(testbed)
    for daemon in testbed.cluster.daemons:
        assert daemon.stop() == 0, f"{daemon.name} did not stop cleanly"
    testbed.listener.catch_up()
    history.copies = read_copies(testbed.cluster)


def _keep_evidence(testbed: Testbed, folder: Path) -> None:
    testbed.history.effects = testbed.effects.read_text().splitlines()
    testbed.history.ended_at = time.time()
    redis = {f"redis-{index + 1}": process for index, process in enumerate(testbed.redis.processes)}
    for name, log in (testbed.cluster.logs() | {name: each.log for name, each in redis.items()}).items():
        (folder / f"{name}.log").write_text(log)
    if testbed.history.mishaps:
        kafka = testbed.kafka
        for node, broker in (kafka.nodes if isinstance(kafka, KafkaCluster) else {1: kafka.process}).items():
            (folder / f"kafka-{node}.log").write_text(broker.log)
        for name, process in redis.items():
            for log_file in process.log_path.parent.glob("appendonlydir/*.incr.aof"):
                (folder / f"{name}.aof").write_bytes(log_file.read_bytes())


def run_trial(kafka: Brokers, seed: int, scenario: Scenario, settings: RunSettings, folder: Path) -> History:
    """Writes the history and the logs into `folder`."""
    booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    history = History(seed, settings.lease, settings.patience, booted_at)
    try:
        with ExitStack() as cleanup:
            testbed = Testbed(cleanup, kafka, scenario, history)
            try:
                _run(testbed, settings)
            except Exception:
                history.mishaps.append(traceback.format_exc(limit=-3))
            _keep_evidence(testbed, folder)
    except Exception:
        history.mishaps.append(traceback.format_exc(limit=-3))
    history.save(folder / "history.json")
    return history
