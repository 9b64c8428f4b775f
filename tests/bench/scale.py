"""Workloads with many sessions, many workers or many slots."""

import re
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import wait_until
from harness.jobs.samples import TRUE
from harness.servers.kafka_and_redis import RedisServer

from .contenders import bare, sandq_bench, submit
from .measure import Contenders, Figures, Ratio, Round, Workload, quotient
from .testbed import Testbed, deployment_of

SESSIONS = 1000
WORKER_COUNTS = (1, 4, 16, 64)
SLOTS = 2
JOBS_A_SLOT = 15  # filling 128 slots takes two cores over a second, which would be much of a shorter batch


def _megabytes_in_use() -> float:
    """The machine's memory, less what is free or caches a file on a disk."""
    kib = {
        name: int(size) for name, size in re.findall(r"(\w+): +(\d+) kB", Path("/proc/meminfo").read_text())
    }
    return (kib["MemTotal"] - kib["MemFree"] - kib["Buffers"] - kib["Cached"] + kib["Shmem"]) * 1024 / 1e6


def idle_sessions(testbed: Testbed) -> Workload:
    """Each round fills a worker of its own, so that none finds memory which the last has freed."""
    round_trips = partial(sandq_bench, round_trips=500)

    def both() -> Figures:
        cluster = testbed.cluster(1, max_sessions=SESSIONS + 1)
        deployment, (worker,) = deployment_of(cluster), cluster.workers
        alone, before = round_trips(deployment, "--session=bench"), _megabytes_in_use()
        submit(deployment, [{"session": str(n), "argv": ["true"]} for n in range(SESSIONS)])
        wait_until(lambda: len(worker.pids_named("sandq-agent")) > SESSIONS, "every session's sandbox")
        each, crowded = (_megabytes_in_use() - before) / SESSIONS, round_trips(deployment, "--session=bench")
        return {"MB a session": each, "p50 ms alone": alone["p50 ms"], "p50 ms among them": crowded["p50 ms"]}

    ratios = [
        Ratio("MB each", lambda figures: figures["sandq"]["MB a session"], at_most=2),
        Ratio(
            "p50, to a worker with one",
            lambda figures: figures["sandq"]["p50 ms among them"] / figures["sandq"]["p50 ms alone"],
            at_most=1.1,
        ),
    ]
    return Workload({"sandq": both}, ratios, needs_warming=False)


def redis_cpu(testbed: Testbed) -> Workload:
    """The cluster has a Redis to itself, so that no other daemon's heartbeats are counted."""
    lifetime = testbed.for_the_workload
    redis = lifetime.enter_context(closing(RedisServer()))
    cluster = testbed.cluster_until(lifetime, 2, redis=redis.address, slots=64)
    servers = {
        "redis": [redis.process.pid],
        "dispatcher": [each.pid for each in cluster.dispatchers],
        "worker": [each.pid for each in cluster.workers],
    }
    deployment = replace(deployment_of(cluster), servers=servers)
    submit(deployment, [TRUE] * 256)  # This warms the cluster up in less time than a round would.

    def to_a_fork(server: str, figures: Round) -> float:
        return figures["sandq"][f"CPU ms: {server}"] / figures["bare"]["CPU ms: command"]

    contenders: Contenders = {
        "bare": partial(bare, ["/usr/bin/true"], range(2000)),
        "sandq": partial(submit, deployment, [TRUE] * 4000),
    }
    ratios = [
        Ratio("CPU of Redis, to a fork and exec", partial(to_a_fork, "redis"), at_most=0.1),
        Ratio("CPU of the dispatcher, to the same", partial(to_a_fork, "dispatcher")),
    ]
    return Workload(contenders, ratios, needs_warming=False)


def many_workers(testbed: Testbed) -> Workload:
    contenders = {
        f"{count} workers": partial(
            sandq_bench,
            deployment_of(testbed.cluster(count, slots=SLOTS)),
            "--",
            "sleep",
            2,
            jobs=count * SLOTS * JOBS_A_SLOT,
        )
        for count in WORKER_COUNTS
    }
    ratios = [
        Ratio(
            f"rate, to {count} times one's",
            quotient(f"{count} workers", "1 workers", times=count),
            at_least=0.9,
        )
        for count in WORKER_COUNTS[1:]
    ]
    return Workload(contenders, ratios, needs_warming=False)
