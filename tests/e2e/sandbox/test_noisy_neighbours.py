"""What one sandbox does, or its agent says, harms no other and leaves nothing behind."""

import ctypes
import os
import random
import struct
from pathlib import Path

import pytest

from harness import wait_until
from harness.jobs.confinement import assert_confined
from harness.system.resources import descriptors

SYS_PIDFD_GETFD = 438

# This program uses up one resource, prints that it was refused more, and keeps what it has.
HOLD_ON = """
import os, resource, time
resource.setrlimit(resource.RLIMIT_NOFILE, (16384, 16384))
try:
    {}
except (OSError, MemoryError):
    print("exhausted")
time.sleep(240)
"""
HOGS = {
    "processes": "while os.fork(): pass",
    "disk": "open('a', 'wb').write(bytes(32 << 20))",
    "inodes": "[open(str(name), 'w').close() for name in range(100000)]",
    "descriptors": "[os.pipe() for _ in range(100000)]",
}
RESTLESS_HOGS = {
    "memory": "while :; do dd if=/dev/zero of=/dev/null bs=200M count=1; done",
    "output": "echo exhausted; yes | tee /dev/stderr",
}
LIMITS = {"timeout_ms": 250_000, "memory_mib": 128, "disk_mib": 16, "pids": 64, "cpus": 0.2}


@pytest.mark.long
def test_ordinary_jobs_are_right_beside_sandboxes_that_exhaust_everything(make_cluster):
    cluster = make_cluster(workers=1, slots=10)
    assert_confined(cluster)
    hog = {"batch": "hogs", "live_output": True, "limits": LIMITS}
    jobs = [{**hog, "id": name, "code": HOLD_ON.format(code)} for name, code in HOGS.items()]
    sources = cluster.submit_all([*jobs, {**hog, "id": "output", "command": RESTLESS_HOGS["output"]}])
    for name in [*HOGS, "output"]:
        cluster.wait_output(b"exhausted", id=name)

    # The ordinary jobs, stateless or in a session, need some of every resource that the hogs have used up.
    work = "seq {0} >numbers; mkdir -p d; touch d/{0}; (sort -rn numbers | head -n 1) & wait"
    ordinary = [{"command": work.format(n), **({"session": "s"} if n % 2 else {})} for n in range(1, 61)]
    greedy = [{"command": RESTLESS_HOGS["memory"], "limits": {**LIMITS, "cpus": 1}}] * 6
    results = cluster.run_all(job for n in range(6) for job in [greedy[n], *ordinary[10 * n : 10 * n + 10]])
    assert [result["status"] for result in results[::11]] == ["out_of_memory"] * 6
    del results[::11]
    assert [(each["status"], each["stdout"]) for each in results] == [("ok", f"{n}\n") for n in range(1, 61)]

    assert not any(map(cluster.results_so_far, sources))
    cluster.send({"op": "cancel", "target_batch": "hogs"}, "control")
    assert {result["status"] for result in cluster.values(sources)} == {"cancelled"}


def write_as_agent(agent, nonsense):
    """Writes on the agent's own end of its channel, as code that had taken it over could."""
    process = os.pidfd_open(agent)
    channel = ctypes.CDLL(None, use_errno=True).syscall(SYS_PIDFD_GETFD, process, 1, 0)
    assert channel >= 0, os.strerror(ctypes.get_errno())
    os.write(channel, nonsense)
    os.close(channel)
    os.close(process)


def holdings(cluster, worker):
    pids = [worker.pid, *worker.pids_named("sandq-helper")]
    return {
        "processes": set(worker.account.cgroup.processes()),
        "mounts": [Path(f"/proc/{pid}/mountinfo").read_text().count("sandq") for pid in pids],
        "cgroups": [path for path in worker.account.cgroup.descendants() if path.name.isdigit()],
        "descriptors": [descriptors(pid, sockets_too=False) for pid in pids],
        "files": set(worker.account.folder.rglob("*")),
        "keys": [key for key in cluster.keys() if "victim" in key or ":job:" in key],
    }


NONSENSE = {
    "a frame past the bound": struct.pack("<III", 1 << 30, 12, 1),
    "an unknown frame": struct.pack("<III", 0, 9999, 0),
    "the worker's own frame": struct.pack("<III", 0, 1, 0),
    "noise": random.Random(1).randbytes(4096),
}


@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "busy"])
@pytest.mark.long
def test_nonsense_on_a_channel_ends_that_sandbox_alone_and_nothing_of_it_remains(make_cluster, is_busy):
    cluster = make_cluster(workers=1, prewarm=0)
    (worker,) = cluster.workers
    cluster.run({"session": "bystander", "command": "echo kept >file"})
    wait_until(
        lambda: len(worker.pids_named("sandq-agent")) == 1 and not holdings(cluster, worker)["keys"], "rest"
    )
    before = holdings(cluster, worker)

    for name, nonsense in NONSENSE.items():
        victim = {"session": f"victim of {name}"}
        bundle = {"op": "mount.add", "path": "/mnt/b", "files": [{"path": "a", "content": "a"}]}
        cluster.run_all([{**victim, **bundle}, {**victim, "op": "process.start", "argv": ["cat"], "pty": {}}])
        if is_busy:
            source = cluster.submit({**victim, "command": "echo up; sleep 240", "live_output": True})
            cluster.wait_output(b"up", **victim)
        write_as_agent(min(set(worker.pids_named("sandq-agent")) - before["processes"]), nonsense)

        cluster.wait_event(type="session.lost", **victim)
        result = cluster.result(source).value if is_busy else cluster.run({**victim, "command": "true"})
        assert result["error"]["code"] == "session_lost", name
        wait_until(lambda: holdings(cluster, worker) == before, f"all to go of the victim of {name}")

    assert cluster.run({"session": "bystander", "command": "cat file"})["stdout"] == "kept\n"
