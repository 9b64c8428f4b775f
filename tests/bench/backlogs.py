"""Workloads in which tenant B's jobs are behind tenant A's backlog. A wait that is given up is infinite."""

import json
import math
import statistics
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from harness import MIB, Job
from harness.daemons.kafka_client import Outgoing
from harness.jobs.samples import TRUE, as_lines
from harness.servers.kafka_and_redis import RedisServer
from harness.system.resources import memory

from .contenders import output_of
from .measure import Figures, Ratio, Workload, figure_of, quotient
from .tally import Tally
from .testbed import Testbed, deployment_of

PATIENCE_SECONDS = 10
PRINT_THE_TIME: Job = {"tenant": "b", "argv": ["date", "+%s.%N"]}
B_JOBS: dict[str, Job] = {"stateless": PRINT_THE_TIME, "session": {**PRINT_THE_TIME, "session": "b"}}

B_BULK_JOBS = 10
MOST_OVERTAKERS = 10_000
BULK_PATIENCE_SECONDS = 120
SETTLING_SECONDS = 5


@dataclass(frozen=True)
class Backlog:
    count: int
    job: Job
    topic: str
    is_spread: bool  # over all partitions, and not only in B's


BACKLOGS = {
    "300 slow jobs of a session": Backlog(300, {"session": "a", "argv": ["sleep", "1"]}, "jobs", False),
    "2,100 with a mistyped label": Backlog(2100, {**TRUE, "sandbox": {"labels": ["gup"]}}, "jobs", True),
    "20,000 bulk jobs": Backlog(20_000, TRUE, "jobs.bulk", True),
    "50,000 in its partition": Backlog(50_000, TRUE, "jobs", False),
    "50,000 of 2 kB each": Backlog(50_000, {**TRUE, "stdin": "x" * 2000}, "jobs", False),
}


def _start_behind(testbed: Testbed, backlog: Backlog) -> Figures:
    with ExitStack() as lifetime:
        cluster = testbed.cluster_until(lifetime, 2)
        tally = lifetime.enter_context(closing(Tally(cluster)))
        topic, value = cluster.topic(backlog.topic), json.dumps({**backlog.job, "tenant": "a"}).encode()
        partitions = cluster.kafka.topics()[topic] if backlog.is_spread else 1
        cluster.kafka.produce(Outgoing(topic, value, partition=n % partitions) for n in range(backlog.count))
        cluster.submit_all([{**job, "id": kind} for kind, job in B_JOBS.items()], backlog.topic, partition=0)
        tally.read_until(lambda: len(tally.by_tenant["b"]) == len(B_JOBS), PATIENCE_SECONDS)
    waits = {
        result["id"]: float(result["stdout"]) - result["source"]["timestamp"] / 1000
        for _, result in tally.by_tenant["b"]
    }
    return {f"s to start: {kind}": waits.get(kind, math.inf) for kind in B_JOBS}


def behind_backlogs(testbed: Testbed) -> Workload:
    contenders = {name: partial(_start_behind, testbed, backlog) for name, backlog in BACKLOGS.items()}
    ratios = [
        Ratio(f"s behind {name}, {kind}", figure_of(name, f"s to start: {kind}"), at_most=2)
        for name in BACKLOGS
        for kind in B_JOBS
    ]
    return Workload(contenders, ratios, needs_warming=False)


@contextmanager
def _sampled(read: Callable[[], Figures]) -> Iterator[list[Figures]]:
    samples, stopped = [read()], threading.Event()

    def sample() -> None:
        while not stopped.wait(0.1):
            samples.append(read())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        stopped.set()
        sampler.join()


def _overtakers(tally: Tally) -> float:
    """How many of A's results were published between the produce of B's jobs and B's last result."""
    ours = tally.by_tenant["b"]
    if len(ours) < B_BULK_JOBS:
        return math.inf
    start, end = min(each.result["source"]["timestamp"] for each in ours), max(each.at_ms for each in ours)
    return len([each for each in tally.by_tenant["a"] if start <= each.at_ms <= end])


def _finish_behind(testbed: Testbed, count: int) -> Figures:
    with ExitStack() as lifetime:
        redis = lifetime.enter_context(closing(RedisServer()))
        cluster = testbed.cluster_until(lifetime, 2, redis=redis.address)
        tally = lifetime.enter_context(closing(Tally(cluster)))
        client, theirs, ours = deployment_of(cluster), tally.by_tenant["a"], tally.by_tenant["b"]

        def send(tenant: str, jobs: int) -> None:
            command = [client.sandq, "submit", "--no-wait", f"--tenant={tenant}", "--batch=bench", "-"]
            output_of(command, as_lines([TRUE]).encode() * jobs, client.env)

        def mebibytes() -> Figures:
            dispatcher = memory(cluster.dispatchers[0].pid, "RssAnon")
            return {"dispatcher": dispatcher / MIB, "Redis": redis.client.info("memory")["used_memory"] / MIB}

        samples = lifetime.enter_context(_sampled(mebibytes))
        send("a", count)
        send("b", B_BULK_JOBS)
        tally.read_until(lambda: False, 1)
        hopeless = len(theirs) + MOST_OVERTAKERS
        tally.read_until(lambda: len(ours) == B_BULK_JOBS or len(theirs) > hopeless, BULK_PATIENCE_SECONDS)
        settled = len(samples)
        tally.read_until(lambda: False, SETTLING_SECONDS)
    figures = {"A's jobs meanwhile": _overtakers(tally)}
    for name in samples[0]:
        figures[f"MiB at most: {name}"] = max(each[name] for each in samples)
        figures[f"MiB afterwards: {name}"] = statistics.median(each[name] for each in samples[settled:])
    return figures


def behind_a_million(testbed: Testbed) -> Workload:
    contenders = {f"{count:,}": partial(_finish_behind, testbed, count) for count in (100_000, 1_000_000)}
    few, many = contenders
    overtakers = figure_of(many, "A's jobs meanwhile")
    ratios = [Ratio("A's jobs that finish before B's ten", overtakers, at_most=MOST_OVERTAKERS - 1)]
    ratios += [
        Ratio(f"{name}'s memory {when}, to {few}", quotient(many, few, f"MiB {when}: {name}"), at_most=1.2)
        for name in ("dispatcher", "Redis")
        for when in ("at most", "afterwards")
    ]
    return Workload(contenders, ratios, needs_warming=False, runs_once=True)
