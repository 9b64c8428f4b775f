"""The containers that a worker asks an engine for."""

import base64
import hashlib
import os
import uuid

import pytest

from harness import wait_until
from harness.jobs.samples import TRUE


@pytest.fixture
def worker_id():
    return uuid.uuid4().hex


def running(engine, worker_id):
    found = engine.containers(f"sandq.worker={worker_id}")
    return {each["Names"][0].lstrip("/") for each in found if each["State"] == "running"}


def open_session(worker, **fields):
    return worker.run({"op": "session.create", "session": "s", **fields})["data"]["container"]


@pytest.mark.core
def test_a_container_is_labelled_confined_and_gone_afterwards(engine, local, worker_id):
    worker = local(**engine.flags, id=worker_id, namespace="team", oci_runtime="runc")
    container = engine.api("GET", f"/containers/{open_session(worker)}/json")
    host = container["HostConfig"]
    assert container["Config"]["Labels"]["sandq.namespace"] == "team"
    assert (host["NetworkMode"], host["LogConfig"]["Type"], host["ReadonlyRootfs"]) == ("none", "none", True)
    (agent_volume,) = [mount for mount in container["Mounts"] if mount["Type"] == "volume"]
    assert agent_volume["Name"].startswith("sandq-agent-") and not agent_volume["RW"]

    status = worker.run({"command": "grep -h CapPrm /proc/1/status /proc/self/status", "session": "s"})
    kill, setgid, setuid = 1 << 5, 1 << 6, 1 << 7
    assert [int(word, 16) for word in status["stdout"].split()[1::2]] == [kill | setgid | setuid, 0]
    assert worker.finish() == 0
    assert not engine.containers(f"sandq.worker={worker_id}")


@pytest.mark.core
def test_every_byte_crosses_the_attachment(engine, local):
    # Podman's detach keys, and their first byte at the very end.
    data = b"\x10\x11" + os.urandom(600_000) + b"\x10"
    job = {
        "command": "tee copy | sha256sum",
        "stdin_base64": base64.b64encode(data).decode(),
        "collect": ["*"],
    }
    result = local(**engine.flags).run(job)
    assert result["stdout"].split()[0] == result["files"][0]["sha256"] == hashlib.sha256(data).hexdigest()


def test_a_stateless_job_gets_a_spare_with_its_own_limits(engine, local, worker_id):
    worker = local(**engine.flags, id=worker_id, prewarm=1)
    worker.run(TRUE)
    wait_until(lambda: not running(engine, worker_id), "no spare after a single job")
    worker.run(TRUE)
    wait_until(lambda: len(engine.containers(f"sandq.worker={worker_id}")) == 1, "the job's container to go")
    (spare,) = wait_until(lambda: running(engine, worker_id), "a spare")

    where = "cat /sys/fs/cgroup/pids/pids.max || cat /sys/fs/cgroup/pids.max"
    assert worker.run({"command": where, "limits": {"pids": 7}})["stdout"] == "8\n"
    wait_until(lambda: len(now := running(engine, worker_id)) == 1 and spare not in now, "another spare")
    assert worker.finish() == 0
    assert not engine.containers(f"sandq.worker={worker_id}")


def test_a_disk_cannot_change_and_the_session_lives_on(engine, local):
    worker = local(**engine.flags)
    open_session(worker, limits={"disk_mib": 4})
    refusal = worker.run({**TRUE, "session": "s", "limits": {"disk_mib": 8}})["error"]
    assert refusal["code"] == "session_conflict" and "cannot change" in refusal["message"]
    fill = "for place in . /tmp ~; do head -c 5M /dev/zero >$place/big; stat -c %s $place/big; done"
    assert worker.run({"command": fill, "session": "s"})["stdout"].split() == [str(4 << 20)] * 3


def test_a_writable_root_is_the_users_and_ends_past_the_disk(engine, local):
    worker = local(**engine.flags)
    open_session(worker, sandbox={"read_only_rootfs": False}, limits={"disk_mib": 1})
    change = "mkdir /new && touch /usr/lib/new && echo >>/etc/debian_version && rm /usr/bin/tac"
    assert worker.run({"command": change, "session": "s"})["status"] == "ok"
    assert worker.run({"command": "! test -e /new && test -e /usr/bin/tac"})["status"] == "ok"
    result = worker.run({"command": "head -c 20M /dev/zero >/new/big; sleep 25", "session": "s"})
    assert result["error"]["code"] == "session_lost"


def test_an_unknown_oci_runtime_is_refused_at_the_start(engine, make_cli):
    words = ["--runtime", engine.name, "--engine", engine.url, "--oci-runtime", "absent"]
    done = make_cli()("--stdio", *words, program="sandq-worker")
    assert done.returncode == 1 and "no runtime 'absent'" in done.stderr


@pytest.mark.parametrize("gpu", ["0", "example.com/gpu=0"])
def test_a_gpu_that_the_engine_lacks_fails_the_job(engine, local, gpu):
    worker = local(**engine.flags, gpu=gpu)
    refusal = worker.run({**TRUE, "sandbox": {"gpus": [gpu]}})["error"]
    assert refusal["code"] == "runtime_failure"
    assert any(word in refusal["message"] for word in ("device driver", "CDI")), refusal


def test_doctor_makes_a_sandbox(engine, make_cli):
    words = ["--runtime", engine.name, "--engine", engine.url, "--image", engine.need("tiny")]
    done = make_cli()("doctor", *words, program="sandq-worker")
    assert done.returncode == 0, done.stdout
    assert done.stdout.count(" enforced") == 7 and "working" in done.stdout


def test_the_stack_grows_to_the_memory_limit_and_threads_still_start(any_sandbox):
    code = """
import resource, threading
threads = [threading.Thread(target=int) for _ in range(20)]
for thread in threads: thread.start()
print(resource.getrlimit(resource.RLIMIT_STACK)[0])
"""
    usual, largest = any_sandbox.run_all(
        [{"code": code, "limits": {"memory_mib": mib}} for mib in (100, 8192)]
    )
    assert int(usual["stdout"]) == 100 << 20
    assert int(largest["stdout"]) in (8192 << 20, -1)
