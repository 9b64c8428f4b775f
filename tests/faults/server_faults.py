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
from harness.servers.replicated_redis import Node
from harness.system.process import Process

from .daemon_faults import Injector, disconnect
from .history import Fault
from .testbed import PARTITIONS, Testbed
from .traffic import read_jobs


def _server(testbed: Testbed, fault: Fault) -> Server | Node:
    server = testbed.redis.master if fault.targets[0] == "redis" else testbed.kafka
    assert isinstance(server, Server | Node)
    return server


def restart(end: Callable[[Process], object]) -> Injector:
    def inject(testbed: Testbed, fault: Fault, seconds: float) -> None:
        end(_server(testbed, fault).process)
        time.sleep(seconds)
        _server(testbed, fault).start()

    return inject


def freeze(testbed: Testbed, fault: Fault, seconds: float) -> None:
    _server(testbed, fault).process.freeze()
    time.sleep(seconds)
    _server(testbed, fault).process.resume()


def disconnect_all_from_redis(how: Callable[[Relay], None]) -> Injector:
    def inject(testbed: Testbed, _: Fault, seconds: float) -> None:
        disconnect([relay for relays in testbed.to_redis.values() for relay in relays], how, seconds)

    return inject


def fill_redis(testbed: Testbed, _: Fault, seconds: float) -> None:
    testbed.redis.master.client.config_set("maxmemory", 1)
    time.sleep(seconds)
    testbed.redis.master.client.config_set("maxmemory", 0)


def flush_redis(testbed: Testbed, fault: Fault, _: float) -> None:
    fault.lost_data_above = testbed.commits()
    testbed.redis.master.client.flushall()


def roll_redis_back(testbed: Testbed, fault: Fault, seconds: float) -> None:
    """Redis loses the end of its log, as in a power cut, or when a replica that lagged takes over."""
    fault.lost_data_above = testbed.commits()
    redis, meta = testbed.redis.master, f"{testbed.cluster.namespace}:meta"
    generation = wait_until(lambda: redis.client.hget(meta, "generation"), "a generation")
    [log] = redis.process.log_path.parent.glob("appendonlydir/*.incr.aof")
    size, revision = log.stat().st_size, redis.client.hget(meta, "revision")
    wait_until(lambda: redis.client.hget(meta, "revision") != revision, "a change to lose")
    time.sleep(seconds)
    redis.process.kill()
    os.truncate(log, size)
    redis.start()
    wait_until(lambda: redis.client.hget(meta, "generation") != generation, "the loss to be noticed")


def add_partition(testbed: Testbed, _: Fault, seconds: float) -> None:
    cluster, partitions = testbed.cluster, testbed.sender.workload.partitions
    name = min(partitions, key=partitions.__getitem__)
    topic, count = cluster.topic(name), partitions[name] + 1
    with testbed.sender.lock:
        testbed.sender.flush()
        cluster.kafka.admin.create_partitions([NewPartitions(topic, count)])[topic].result(TIMEOUT)
        wait_until(lambda: cluster.kafka.topics().get(topic) == count, "the new partition")
        testbed.sender.forget_topics()
        partitions[name] = count
    time.sleep(seconds)


def recreate_topic(testbed: Testbed, _: Fault, seconds: float) -> None:
    cluster = testbed.cluster
    topic, count = cluster.topic("jobs"), testbed.sender.workload.partitions["jobs"]
    with testbed.sender.lock:
        testbed.sender.flush()
        doomed = [replace(record, deleted=True) for record in read_jobs(cluster, "jobs")]
        testbed.history.jobs += doomed
        testbed.sender.write_off(doomed)
        cluster.kafka.delete_topics([topic])
        with contextlib.suppress(KafkaException):  # a daemon may be quicker, and make the usual number
            cluster.kafka.create_topic(topic, count)
        if wait_until(lambda: cluster.kafka.topics().get(topic), "the new topic") == PARTITIONS < count:
            cluster.kafka.admin.create_partitions([NewPartitions(topic, count)])[topic].result(TIMEOUT)
            wait_until(lambda: cluster.kafka.topics().get(topic) == count, "its other partitions")
        testbed.sender.forget_topics()
        testbed.sender.burst(60)
    time.sleep(seconds)
