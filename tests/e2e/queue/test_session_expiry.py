"""An idle session goes, and leaves nothing behind."""

import os
import time

import pytest

from harness import HeldJob, wait_until
from harness.jobs.samples import count_in


def pid_namespace(pid):
    return os.readlink(f"/proc/{pid}/ns/pid")


@pytest.mark.long
def test_an_idle_session_expires_with_its_sandbox_cgroups_and_lease(make_cluster):
    cluster = make_cluster(workers=1, lease_ms=2000)
    lease = f"{cluster.namespace}:session:default/short%20lived"
    held = HeldJob(cluster, session="short lived")
    cluster.submit_all([{"op": "session.create", "session": "short lived", "ttl_ms": 3000}, held.job])
    cgroup = held.wait_running().account.cgroup
    [sleep] = held.runs()
    processes = {pid for pid in cgroup.processes() if pid_namespace(pid) == pid_namespace(sleep)}
    cgroups = cgroup.holding(processes)
    assert cgroups
    assert cluster.redis.exists(lease)

    idle_from = time.monotonic()
    held.release()

    wait_until(lambda: not cluster.redis.exists(lease), "the lease to go")
    assert time.monotonic() - idle_from >= 3
    wait_until(lambda: not processes & cgroup.processes().keys(), "the sandbox to go")
    wait_until(lambda: not cgroups & cgroup.descendants(), "the cgroups to go")
    assert cluster.run(count_in("short lived"))["error"]["code"] == "session_expired"


@pytest.mark.long
def test_a_session_does_not_expire_while_its_job_waits_for_a_slot(make_cluster):
    cluster = make_cluster(workers=1, slots=1, partitions=1)
    create = {"op": "session.create", "session": "s", "ttl_ms": 3000}
    assert cluster.run(create)["status"] == "ok"

    _, waited = cluster.run_all([{"argv": ["sleep", "5"]}, count_in("s")])

    assert waited["timing"]["queue_ms"] > 3000
    assert waited["stdout"] == "1\n"
