"""Workloads in which one tenant uses much of the host's CPU, or of the result topic."""

import json
import math
import statistics
import subprocess
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial

from harness import TIMEOUT, Cluster, HeldJob, Job, Result, wait_until
from harness.jobs.confinement import assert_confined
from harness.jobs.samples import as_lines
from harness.servers.kafka_and_redis import KafkaServer

from .contenders import CORES, WrongResultError, output_of
from .measure import Figures, Ratio, Workload, figure_of, quotient
from .testbed import Deployment, Testbed, deployment_of

SPINNER_COUNTS = (4 * CORES, 32 * CORES)
SUMMED = 4 * 10**7
CPU_BOUND: Job = {"tenant": "b", "code": f"print(sum(range({SUMMED})))", "limits": {"timeout_ms": 10_000}}
TIMES = ("run ms", "round trip ms")

WAITERS = 40
LARGE_RESULTS, RANDOM_BYTES = 400, 150_000  # Base64 makes 200 kB of each.


def _succeed(cluster: Cluster, jobs: Iterable[Job]) -> list[Result]:
    results = cluster.run_all(jobs)
    for result in results:
        if result["status"] != "ok":
            raise WrongResultError(f"a job was not ok: {result!s:.2000}")
    return results


def _time_cpu_bound(cluster: Cluster) -> Figures:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        result = cluster.run(CPU_BOUND)
        if result["status"] == "timeout":
            return dict.fromkeys(TIMES, math.inf)
        if result.get("stdout") != f"{SUMMED * (SUMMED - 1) // 2}\n":
            raise WrongResultError(f"the sum is wrong: {result!s:.2000}")
        times.append((result["usage"]["wall_ms"], 1000 * (time.perf_counter() - started)))
    return dict(zip(TIMES, map(statistics.median, zip(*times, strict=True)), strict=True))


def _time_beside(cluster: Cluster, spinners: int) -> Figures:
    def in_each_session(op: str, **fields: object) -> list[Result]:
        jobs = ({"tenant": "a", "session": str(n), "op": op, **fields} for n in range(spinners))
        return _succeed(cluster, jobs)

    in_each_session("session.create")
    in_each_session("process.start", command="while :; do :; done")
    figures = _time_cpu_bound(cluster)
    for listing in in_each_session("process.list"):
        if [process["running"] for process in listing["data"]["processes"]] != [True]:
            raise WrongResultError(f"a session did not spin throughout: {listing!s:.2000}")
    in_each_session("session.destroy")
    return figures


def beside_spinners(testbed: Testbed) -> Workload:
    cluster = testbed.cluster_until(testbed.for_the_workload, 1)
    assert_confined(cluster)
    _time_cpu_bound(cluster)  # This starts the tenant's Python template.
    crowds = {f"beside {count}": partial(_time_beside, cluster, count) for count in SPINNER_COUNTS}
    ratios = [
        Ratio(f"{figure.removesuffix(' ms')} {name}, to alone", quotient(name, "alone", figure), at_most=2)
        for name in crowds
        for figure in TIMES
    ]
    return Workload({"alone": partial(_time_cpu_bound, cluster), **crowds}, ratios, needs_warming=False)


def _start_waiter(lifetime: ExitStack, client: Deployment, job: Job, submits: bool) -> subprocess.Popen[str]:
    as_program = ["exec", f"--timeout-ms={job['limits']['timeout_ms']}", "--", "sh", "-c", job["command"]]
    command = [client.sandq, *(["submit", "-q", "-"] if submits else as_program)]
    pipe = subprocess.PIPE
    waiter = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=client.env, text=True)
    lifetime.enter_context(waiter)
    lifetime.callback(waiter.kill)
    assert waiter.stdin
    with waiter.stdin:
        waiter.stdin.write(as_lines([job] if submits else []))
    return waiter


def _make_large_results(client: Deployment) -> int:
    """Returns the bytes of all the results."""
    job = {"tenant": "a", "command": f"head -c {RANDOM_BYTES} /dev/urandom | base64 -w0"}
    jobs = as_lines([job] * LARGE_RESULTS).encode()
    lines = output_of([client.sandq, "submit", "-"], jobs, client.env).splitlines()
    if [len(json.loads(line).get("stdout", "")) for line in lines] != [RANDOM_BYTES * 4 // 3] * LARGE_RESULTS:
        raise WrongResultError("the batch did not get all of its output")
    return sum(map(len, lines))


def _wait_beside_a_batch(testbed: Testbed, kafka: KafkaServer) -> Figures:
    with ExitStack() as lifetime:
        cluster = testbed.cluster_until(lifetime, 1, kafka=kafka.address, slots=WAITERS + 2 * CORES)
        (relay,), direct, held = kafka.relays, deployment_of(cluster), HeldJob(cluster)
        lifetime.callback(held.release_if_running)
        relayed = Deployment(direct.env | {"SANDQ_KAFKA": relay.address}, {})
        before = relay.bytes_to_clients
        waiters = [_start_waiter(lifetime, relayed, held.job, n % 2 == 0) for n in range(WAITERS)]
        wait_until(lambda: len(held.runs()) == WAITERS, "every client's job to run")
        made = _make_large_results(direct)
        held.release()
        for waiter in waiters:
            assert waiter.stdout and waiter.stderr
            if waiter.wait(2 * TIMEOUT) != 0 or "released" not in waiter.stdout.read():
                raise WrongResultError(f"a waiting client lacks its result: {waiter.stderr.read():.2000}")
        received = relay.bytes_to_clients - before
    return {"MB of results": made / 1e6, "MB received": received / 1e6, "share": received / (WAITERS * made)}


def waiting_clients(testbed: Testbed) -> Workload:
    """The clients have a listener of the broker's to themselves, behind a relay that counts its bytes."""
    kafka = testbed.for_the_workload.enter_context(closing(KafkaServer(relays=1)))
    ratio = Ratio(f"bytes, to {WAITERS} times A's results", figure_of("sandq", "share"), at_most=0.1)
    return Workload({"sandq": partial(_wait_beside_a_batch, testbed, kafka)}, [ratio], needs_warming=False)
