"""Workloads that time one job after another."""

import json
import statistics
import time
from functools import partial

from harness import Engine
from harness.daemons.kafka_client import Outgoing

from .contenders import WrongResultError, sandq_bench
from .measure import Contenders, Figures, Ratio, Round, Workload, quotient
from .testbed import Testbed, deployment_of

BULK_CODE = "print(sum(range(10**6)))"
BACKLOG_JOBS = 100_000


def _engine_execs(docker: Engine, container: str) -> Figures:
    """An exec is created, and started with its output attached. Asking for its exit code is not timed."""
    times = []
    for _ in range(50):
        started = time.perf_counter()
        made = docker.api("POST", f"/containers/{container}/exec", {"Cmd": ["true"], "AttachStdout": True})
        docker.api("POST", f"/exec/{made['Id']}/start", {})
        times.append(1000 * (time.perf_counter() - started))
        if docker.api("GET", f"/exec/{made['Id']}/json")["ExitCode"] != 0:
            raise WrongResultError("an exec of true failed")
    return {"p50 ms": statistics.median(times)}


def round_trip(testbed: Testbed) -> Workload:
    docker = testbed.docker
    container = docker.cli("run", "--detach", docker.default_image, "sleep", "3600").strip()
    testbed.for_the_workload.callback(docker.remove, container)

    def slowest(figures: Round) -> float:
        return figures["sandq"]["p99 ms"] / figures["engine"]["p50 ms"]

    contenders = {
        "engine": partial(_engine_execs, docker, container),
        "sandq": partial(sandq_bench, testbed.stack, "--session=bench", round_trips=1000),
    }
    ratios = [
        Ratio("p50, to one Engine API exec", quotient("sandq", "engine", "p50 ms"), at_most=0.125),
        Ratio("p99, to the same", slowest, at_most=0.5),
    ]
    return Workload(contenders, ratios)


def beside_a_backlog(testbed: Testbed) -> Workload:
    """The bulk jobs keep every core busy. Their worker is frozen while the idle cluster is measured."""
    idle, busy = deployment_of(testbed.cluster(1)), testbed.cluster(1, lease_ms=600_000)
    (worker,) = busy.workers
    worker.freeze()
    testbed.for_the_workload.callback(worker.resume)
    record = Outgoing(busy.topic("jobs.bulk"), json.dumps({"code": BULK_CODE}).encode())
    for _ in range(BACKLOG_JOBS // 10_000 + 1):
        busy.kafka.produce([record] * 10_000)

    def when_busy() -> Figures:
        worker.resume()
        figures = sandq_bench(deployment_of(busy), round_trips=100)
        worker.freeze()
        return figures

    def slowdown(figures: Round) -> float:
        return figures["busy"]["p50 ms"] / (figures["idle"]["p50 ms"] + figures["bulk job"]["run ms"])

    contenders: Contenders = {
        "idle": partial(sandq_bench, idle, round_trips=100),
        "bulk job": partial(sandq_bench, idle, "-c", BULK_CODE, jobs=100),
        "busy": when_busy,
    }
    return Workload(contenders, [Ratio("p50, to idle plus a bulk job", slowdown, at_most=2)])
