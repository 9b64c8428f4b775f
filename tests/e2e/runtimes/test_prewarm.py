"""Spares, which are native sandboxes that a worker makes before a job needs them."""

import contextlib
import os
import signal

import pytest

from harness import wait_until
from harness.jobs.samples import cpu_ms

WHERE = {"argv": ["readlink", "/proc/self/ns/net"]}


@pytest.fixture(params=[False, True], ids=["root", "rootless"])
def worker(local, request):
    return local(rootless=request.param)


def sandboxes(worker):
    """Each agent, by its network namespace."""
    found = {}
    for pid in worker.pids_named("sandq-agent"):
        with contextlib.suppress(OSError):
            found[os.readlink(f"/proc/{pid}/ns/net") + "\n"] = pid
    return found


def wait_for_spares(worker):
    def spares():
        worker.run_all([WHERE] * 4)
        return sandboxes(worker)

    return wait_until(spares, "a spare")


def test_a_stream_of_jobs_gets_sandboxes_that_were_waiting(worker):
    def finds_its_agent_waiting():
        waiting = wait_for_spares(worker)
        source = worker.submit({"argv": ["sleep", "250"], "limits": {"timeout_ms": 260_000}})
        (sleep,) = wait_until(lambda: worker.pids_named("sleep"), "the job to start")
        agent = sandboxes(worker)[os.readlink(f"/proc/{sleep}/ns/net") + "\n"]
        os.kill(sleep, signal.SIGKILL)
        worker.result(source)
        return agent in waiting.values()

    wait_until(finds_its_agent_waiting)


def test_a_spare_serves_one_job_and_only_one_that_wants_its_like(worker):
    look = "ls -A . /tmp; touch mine /tmp/mine; pwd; "
    look += "df --output=size -m . /dev/shm | tail -2; cat /sys/*/*/*/online"
    kinds = [
        ({}, ["/workspace", "256", "64", "0-0"]),
        ({"limits": {"disk_mib": 8}}, ["/workspace", "8", "64", "0-0"]),
        ({"limits": {"cpus": 2}}, ["/workspace", "256", "64", "0-1"]),
        ({"sandbox": {"shm_mib": 2}}, ["/workspace", "256", "2", "0-0"]),
        ({"sandbox": {"workdir": "/w"}}, ["/w", "256", "64", "0-0"]),
    ]
    for fields, expected in kinds[1:]:
        wait_for_spares(worker)
        for _ in range(3):
            for job, seen in ((fields, expected), kinds[0]):
                assert worker.run({"command": look, **job})["stdout"].split() == [".:", "/tmp:", *seen]


def test_a_spare_that_has_died_costs_no_job(worker):
    killed = set(wait_for_spares(worker).values())
    for pid in killed:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: killed.isdisjoint(worker.account.cgroup.processes()), "the spares to die")
    assert worker.run({**WHERE, "max_attempts": 1})["status"] == "ok"


def test_an_idle_worker_keeps_no_spare(worker):
    wait_for_spares(worker)
    wait_until(lambda: not sandboxes(worker), "the spares to go")


def test_cgroups_that_pass_from_job_to_job_bring_nothing_along_and_go_when_idle(local):
    worker = local(slots=1, prewarm=0)
    assert worker.run({"argv": ["true"]})["status"] == "ok"
    forks = "for n in 1 2 3 4 5 6 7 8 9; do sleep 0.1 & done; wait"
    spin = {"command": "while :; do :; done", "limits": {"cpu_ms": 300}}
    jobs = [{"command": forks, "limits": {"pids": 4}}, spin, {"command": forks}] * 2
    results = worker.run_all(jobs)
    assert [result.get("limits_reached") for result in results] == [["pids"], None, None] * 2
    assert all(cpu_ms(result) < 300 for result in results[2::3])
    wait_until(
        lambda: not [folder for folder in worker.account.cgroup.descendants() if folder.name.isdigit()],
        "the sandboxes' cgroups to go",
    )
