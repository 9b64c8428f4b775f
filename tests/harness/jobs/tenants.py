"""Tenants that compete for one worker's memory and CPUs. Their programs need only a shell and its tools."""

import os
from typing import Any

from ..daemons.service import Job, Result, Service
from ..waiting import EMULATED, wait_until
from .samples import cpu_ms

PATIENT = {"timeout_ms": 280_000 if EMULATED else 50_000}

# Every spinner runs on one CPU, so that they compete on a machine of any size.
SPIN = f"taskset {1 << min(os.sched_getaffinity(0)):x} sh -c 'while :; do :; done'"


def shell(tenant: str, session: str | None, command: str, **limits: int) -> Job:
    job = {"tenant": tenant, "command": command, "limits": {**PATIENT, **limits}}
    return {**job, "session": session} if session else job


def write_file(mib: int) -> str:
    return f"dd if=/dev/zero of=file bs=1M count={mib}"


def hold_memory(mib: int) -> str:
    """The first dd keeps its buffer while it waits to write the rest. `held` is made once that is filled."""
    return f"dd if=/dev/zero bs={mib}M count=1 | (head -c 1 >/dev/null; touch held; sleep 280)"


def start_holding(service: Service, tenant: str, session: str, mib: int) -> None:
    job = {"op": "process.start", "tenant": tenant, "session": session, "command": hold_memory(mib)}
    assert service.run(job)["status"] == "ok"
    assert service.run(shell(tenant, session, "until [ -e held ]; do sleep 0.05; done"))["status"] == "ok"


def is_holding(service: Service, tenant: str, session: str) -> bool:
    """Whether the session lives, with the dd of start_holding()."""
    return bool(service.run(shell(tenant, session, "grep -qx dd /proc/[0-9]*/comm"))["status"] == "ok")


def lacked_memory(result: Result, code: str) -> bool:
    """Whether the result is an error with that code, which blames the worker's memory."""
    error = result.get("error", {})
    reason = error.get("details", {}).get("reason")
    return (error.get("code"), reason) == (code, "worker_memory") and "memory" in error["message"]


def worker_status(service: Service) -> Any:
    (worker,) = service.run({"op": "cluster.status"})["data"]["workers"]
    return worker


def sessions_cpu_ms(service: Service, tenant: str) -> list[float]:
    return list(map(cpu_ms, service.run({"op": "session.list", "tenant": tenant})["data"]["sessions"]))


def assert_hog_pays_for_full_memory(service: Service) -> None:
    """For a worker with 256 MiB. The small tenant has the largest process, which the kernel would kill."""
    start_holding(service, "small", "notes", 48)
    names = [f"hog-{index}" for index in range(5)]
    for name in names:
        assert service.run(shell("hog", name, "true"))["status"] == "ok"
    results = service.run_all(shell("hog", name, write_file(80)) for name in names)
    for result in results:
        is_blamed = lacked_memory(result, "session_lost") or lacked_memory(result, "no_capacity")
        assert result["status"] == "ok" or is_blamed, result
    wait_until(lambda: worker_status(service)["memory_mib"]["used"] < 240, "memory to be freed")

    later = service.run_all(shell("hog", name, "true") for name in names)
    ended = [result for result in later if result["status"] != "ok"]
    assert 0 < len(ended) < len(names) and all(lacked_memory(each, "session_lost") for each in ended), later
    assert is_holding(service, "small", "notes")


def assert_cpu_is_shared_by_tenant(service: Service) -> None:
    """If each sandbox had a share, the hog would get six times as much as the small tenant's job."""
    start = {"op": "process.start", "tenant": "hog", "command": SPIN}
    for index in range(6):
        assert service.run({**start, "session": f"spin-{index}"})["status"] == "ok"
    wait_until(lambda: min(sessions_cpu_ms(service, "hog")) > 50, "every session's CPU time to show")
    job = service.submit(shell("small", "work", SPIN))

    def both_once_small_has(least_ms: float) -> list[float] | None:
        lists = service.run_all({"op": "session.list", "tenant": tenant} for tenant in ("small", "hog"))
        totals = [sum(map(cpu_ms, each["data"]["sessions"])) for each in lists]
        return totals if totals[0] > least_ms else None

    first = wait_until(lambda: both_once_small_has(200), "the job to spin")
    last = wait_until(lambda: both_once_small_has(first[0] + 1000), "the job to spin for a second")
    service.run({"op": "session.kill", "tenant": "small", "session": "work"})
    assert service.result(job).value["status"] == "cancelled"
    assert 0.5 < (last[1] - first[1]) / (last[0] - first[0]) < 2, (first, last)
