"""Faults of Redis, of the broker and of the topics, in the form of those in daemon_faults.py."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import replace

from confluent_kafka import KafkaException
from confluent_kafka.admin import NewPartitions

from harness import TIMEOUT, Relay, wait_until
from harness.servers.kafka_and_redis import Server
from harness.system.process import Process

from .daemon_faults import Injector
from .history import Fault
from .stage import PARTITIONS, Stage
from .traffic import read_jobs


def _server(stage: Stage, fault: Fault) -> Server:
    return stage.redis if fault.targets[0] == "redis" else stage.kafka


def restart(end: Callable[[Process], object]) -> Injector:
    def inject(stage: Stage, fault: Fault, seconds: float) -> None:
        end(_server(stage, fault).process)
        time.sleep(seconds)
        _server(stage, fault).start()

    return inject


def freeze(stage: Stage, fault: Fault, seconds: float) -> None:
    _server(stage, fault).process.freeze()
    time.sleep(seconds)
    _server(stage, fault).process.resume()


def part_all_from_redis(how: Callable[[Relay], None]) -> Injector:
    def inject(stage: Stage, _: Fault, seconds: float) -> None:
        for relay in stage.to_redis.values():
            how(relay)
        time.sleep(seconds)
        for relay in stage.to_redis.values():
            relay.restore()

    return inject


def fill_redis(stage: Stage, _: Fault, seconds: float) -> None:
    stage.redis.client.config_set("maxmemory", 1)
    time.sleep(seconds)
    stage.redis.client.config_set("maxmemory", 0)


def flush_redis(stage: Stage, fault: Fault, _: float) -> None:
    fault.lost_data_above = stage.commits()
    stage.redis.client.flushall()


def roll_redis_back(stage: Stage, fault: Fault, seconds: float) -> None:
    """The end of its log is lost, as in a power cut, or when a replica that lagged takes over."""
    fault.lost_data_above = stage.commits()
    meta = f"{stage.cluster.namespace}:meta"
    generation = wait_until(lambda: stage.redis.client.hget(meta, "generation"), "a generation")
    [log] = stage.redis.folder.glob("appendonlydir/*.incr.aof")
    size, revision = log.stat().st_size, stage.redis.client.hget(meta, "revision")
    wait_until(lambda: stage.redis.client.hget(meta, "revision") != revision, "a change to lose")
    time.sleep(seconds)
    stage.redis.process.kill()
    os.truncate(log, size)
    stage.redis.start()
    wait_until(lambda: stage.redis.client.hget(meta, "generation") != generation, "the loss to be noticed")


def add_partition(stage: Stage, _: Fault, seconds: float) -> None:
    cluster, partitions = stage.cluster, stage.sender.workload.partitions
    name = min(partitions, key=partitions.__getitem__)
    topic, count = cluster.topic(name), partitions[name] + 1
    with stage.sender.lock:
        stage.sender.flush()
        cluster.kafka.admin.create_partitions([NewPartitions(topic, count)])[topic].result(TIMEOUT)
        wait_until(lambda: cluster.kafka.topics().get(topic) == count, "the new partition")
        stage.sender.forget_topics()
        partitions[name] = count
    time.sleep(seconds)


def recreate_topic(stage: Stage, _: Fault, seconds: float) -> None:
    cluster = stage.cluster
    topic, count = cluster.topic("jobs"), stage.sender.workload.partitions["jobs"]
    with stage.sender.lock:
        stage.sender.flush()
        doomed = [replace(record, deleted=True) for record in read_jobs(cluster, "jobs")]
        stage.history.jobs += doomed
        stage.sender.write_off(doomed)
        cluster.kafka.delete_topics([topic])
        with contextlib.suppress(KafkaException):  # a daemon may be quicker, and make the usual number
            cluster.kafka.create_topic(topic, count)
        if wait_until(lambda: cluster.kafka.topics().get(topic), "the new topic") == PARTITIONS < count:
            cluster.kafka.admin.create_partitions([NewPartitions(topic, count)])[topic].result(TIMEOUT)
            wait_until(lambda: cluster.kafka.topics().get(topic) == count, "its other partitions")
        stage.sender.forget_topics()
        stage.sender.burst(60)
    time.sleep(seconds)
