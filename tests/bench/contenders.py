"""The ways to run a batch. Each prepares before its clock starts, and checks after it stops."""

import http.client
import json
import os
import resource
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from harness import Job

from .measure import Figures
from .testbed import Deployment

CORES = len(os.sched_getaffinity(0))
PLAIN_ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}


class WrongResultError(Exception):
    pass


def output_of(command: Sequence[str], stdin: bytes, env: Mapping[str, str]) -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, env=env, check=False)
    if done.returncode != 0:
        raise WrongResultError(f"{command[0]} exited with {done.returncode}: {done.stderr[-2000:]!r}")
    return done.stdout


def _cpu_seconds(servers: Mapping[str, list[int]]) -> dict[str, float]:
    def of_process(pid: int) -> float:
        return time.clock_gettime(~pid << 3 | 2)  # the kernel's number for that process's CPU clock

    user, nice, system, _idle, _waiting, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        "machine": (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK"),
        "command": children.ru_utime + children.ru_stime,
        **{name: sum(map(of_process, pids)) for name, pids in servers.items()},
    }


def _clocked(jobs: int, work: Callable[[], object], servers: Mapping[str, list[int]]) -> Figures:
    before, started = _cpu_seconds(servers), time.perf_counter()
    work()
    seconds, after = time.perf_counter() - started, _cpu_seconds(servers)
    cpu = {f"CPU ms: {name}": 1000 * (after[name] - before[name]) / jobs for name in before}
    return {"jobs/s": jobs / seconds, **cpu}


def bare(command: list[str], arguments: Iterable[object], env: Mapping[str, str] = PLAIN_ENV) -> Figures:
    """The command once for each argument, as many at a time as there are cores. xargs fails if one does."""
    words = [f"{argument}\0" for argument in arguments]
    xargs = ["xargs", "--null", "--max-args=1", f"--max-procs={CORES}", *command]
    return _clocked(len(words), lambda: output_of(xargs, "".join(words).encode(), env), {})


def submit(deployment: Deployment, jobs: Sequence[Job]) -> Figures:
    """`sandq submit`, from its start to its exit. A new tenant has nothing in any cache of programs."""
    tenant = uuid.uuid4().hex
    lines = "".join(
        json.dumps({"tenant": tenant, **job, "id": n}) + "\n" for n, job in enumerate(jobs)
    ).encode()
    outputs: list[bytes] = []
    command = [deployment.sandq, "submit", "-"]
    figures = _clocked(
        len(jobs), lambda: outputs.append(output_of(command, lines, deployment.env)), deployment.servers
    )

    results = [json.loads(line) for line in outputs[0].splitlines()]
    for result in results:
        if result["status"] != "ok" or result.get("unenforced"):
            raise WrongResultError(f"a job was not ok under every limit: {result!s:.2000}")
    if sorted(result["id"] for result in results) != list(range(len(jobs))):
        raise WrongResultError(f"{len(results)} results are not one for each of {len(jobs)} jobs")
    usages = [
        part["usage"]
        for result in results
        for part in (result, result.get("compile"))
        if part and part.get("usage")
    ]
    own_ms = sum((usage["cpu_user_ms"] or 0) + (usage["cpu_system_ms"] or 0) for usage in usages)
    return {**figures, "CPU ms: program": own_ms / len(jobs)}


def sandq_bench(deployment: Deployment, *words: object, round_trips: int = 0, jobs: int = 0) -> Figures:
    """`sandq bench`, whose clock starts once it has connected. It checks each result."""
    counts = [f"--round-trips={round_trips}", f"--jobs={jobs}"]
    command = [deployment.sandq, "bench", "--json", *counts, *map(str, words)]
    figures = json.loads(output_of(command, b"", deployment.env))
    names = {"p50_ms": "p50 ms", "p99_ms": "p99 ms", "jobs_per_second": "jobs/s", "slot_ms": "run ms"}
    return {ours: figures[theirs] for theirs, ours in names.items() if theirs in figures}


def go_judge(url: str, programs: Sequence[str]) -> Figures:
    """Runs Python programs through go-judge's REST API, on enough connections to keep it busy."""
    mib, second = 1 << 20, 10**9
    streams = [{"content": ""}, {"name": "stdout", "max": mib // 4}, {"name": "stderr", "max": mib // 4}]
    limits = {"cpuLimit": 30 * second, "memoryLimit": 512 * mib, "procLimit": 128}
    env = [f"{name}={value}" for name, value in PLAIN_ENV.items()]
    command = {"args": ["/usr/bin/python3", "main.py"], "env": env, "files": streams, **limits}
    bodies = [
        json.dumps({"cmd": [{**command, "copyIn": {"main.py": {"content": code}}}]}).encode()
        for code in programs
    ]
    waiting, answers = iter(bodies), []

    def send_some(_: int) -> None:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        for body in waiting:
            connection.request("POST", "/run", body, {"Content-Type": "application/json"})
            answers.append(connection.getresponse().read())
        connection.close()

    with ThreadPoolExecutor(2 * CORES) as senders:
        try:
            figures = _clocked(len(bodies), lambda: list(senders.map(send_some, range(2 * CORES))), {})
        except OSError as error:
            raise WrongResultError(f"go-judge at {url} does not answer: {error}") from None
    for answer in answers:
        if json.loads(answer)[0]["status"] != "Accepted":
            raise WrongResultError(f"go-judge did not accept a program: {answer!r:.2000}")
    return {name: value for name, value in figures.items() if name != "CPU ms: command"}
