"""One run: a fresh cluster, the workload and the faults of one seed, and the history of it all."""

import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness import wait_until
from harness.servers.kafka_and_redis import KafkaServer

from .history import Fault, History
from .plan import KINDS, Episode, Strike, make_plan
from .stage import JOB_TOPICS, Stage
from .traffic import read_jobs


@dataclass(frozen=True)
class Recipe:
    jobs: int = 1000  # at least
    faults: int = 10
    kinds: list[str] | None = None
    lease: float = 3
    patience: float = 40


def _strike(stage: Stage, strike: Strike, burst: int) -> None:
    """A burst comes just before, so that the fault finds work at every step of its way."""
    lease = stage.history.lease
    time.sleep(max(strike.delay - 0.1, 0) * lease)
    stage.sender.burst(burst, long_jobs=3)
    time.sleep(min(strike.delay, 0.1) * lease)
    fault = Fault(strike.kind, strike.targets, start=time.time())
    stage.history.faults.append(fault)
    try:
        KINDS[strike.kind].inject(stage, fault, strike.length * lease)
    finally:
        fault.end = time.time()


def _play(stage: Stage, plan: list[Episode], recipe: Recipe) -> None:
    burst = recipe.jobs // max(2 * recipe.faults, 1)
    for episode in plan:
        wait_until(stage.sender.has_room, "the backlog to shrink", recipe.patience)
        with ThreadPoolExecutor(len(episode.strikes)) as pool:
            for outcome in [pool.submit(_strike, stage, strike, burst) for strike in episode.strikes]:
                outcome.result()
        time.sleep(episode.rest * recipe.lease)
    stage.sender.burst(20)
    while stage.sender.sent < recipe.jobs:
        wait_until(stage.sender.has_room, "the backlog to shrink", recipe.patience)
        stage.sender.burst(20)


def _come_to_rest(stage: Stage) -> None:
    """A job that lingers in Redis, or a commit that stays behind, is a stall in the making."""
    history, cluster = stage.history, stage.cluster
    kept = [job for job in history.jobs if not job.deleted]
    wait_until(lambda: all(map(stage.listener.has_answered, kept)), "every result", history.patience)
    for daemon in cluster.daemons:
        daemon.wait_ready()
    ends = Counter(f"{job.topic}:{job.partition}" for job in kept)

    def is_committed() -> bool:
        time.sleep(0.3)  # each look takes a new client
        return Counter(stage.commits()) == ends

    wait_until(is_committed, "the commits to reach the ends of the partitions", history.patience)
    wait_until(lambda: not cluster.redis.keys("*:job:*"), "Redis to forget every job", history.patience)


def _run(stage: Stage, recipe: Recipe) -> None:
    history = stage.history
    stage.start()
    try:
        _play(stage, make_plan(history.seed, recipe.faults, recipe.kinds), recipe)
    finally:
        stage.sender.stop()
        stage.sender.flush()
        for topic in JOB_TOPICS:
            history.jobs += read_jobs(stage.cluster, topic)
    assert len(history.jobs) >= stage.sender.sent, "Kafka lacks jobs that were sent"
    _come_to_rest(stage)
    for daemon in stage.cluster.daemons:
        assert daemon.stop() == 0, f"{daemon.name} did not stop cleanly"
    stage.listener.catch_up()


def _keep_evidence(stage: Stage, folder: Path) -> None:
    stage.history.effects = stage.effects.read_text().splitlines()
    stage.history.ended_at = time.time()
    for name, log in {**stage.cluster.logs(), "redis": stage.redis.process.log}.items():
        (folder / f"{name}.log").write_text(log)
    if stage.history.mishaps:
        (folder / "kafka.log").write_text(stage.kafka.process.log)
        for log_file in stage.redis.folder.glob("appendonlydir/*.incr.aof"):
            (folder / "redis.aof").write_bytes(log_file.read_bytes())


def run_trial(kafka: KafkaServer, seed: int, recipe: Recipe, folder: Path) -> History:
    """Writes the history and the logs into `folder`."""
    booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    history = History(seed, recipe.lease, recipe.patience, booted_at)
    try:
        with ExitStack() as cleanup:
            stage = Stage(cleanup, kafka, history)
            try:
                _run(stage, recipe)
            except Exception:
                history.mishaps.append(traceback.format_exc(limit=-3))
            _keep_evidence(stage, folder)
    except Exception:
        history.mishaps.append(traceback.format_exc(limit=-3))
    history.save(folder / "history.json")
    return history
