"""Input that is known beforehand is a regular file, which counts toward no limit."""

import base64
import hashlib
import uuid

import pytest

from harness import MIB, LocalWorker
from harness.engines.server import EngineServer
from harness.jobs.confinement import assert_confined

INSPECT = """
import mmap, os, stat, sys
status = os.fstat(0)
first = sys.stdin.buffer.read()
sys.stdin.seek(0)
mapped = mmap.mmap(0, 0, access=mmap.ACCESS_READ)[:] if first else b""
same = first == sys.stdin.buffer.read() == mapped == open("/dev/stdin", "rb").read()
print(stat.S_ISREG(status.st_mode), status.st_size, same, os.access("/dev/stdin", os.W_OK), os.listdir())
"""
HASH_MAPPED = """
import hashlib, mmap, time
whole = mmap.mmap(0, 0, access=mmap.ACCESS_READ)
print(hashlib.sha256(whole).hexdigest())
time.sleep(0.2)  # so that the agent takes samples with all of it mapped
"""
TIGHT = {"memory_mib": 32, "disk_mib": 1}


def described(size):
    return f"True {size} True False []\n"


def check_that_stdin_is_a_file(sandbox):
    cases = [
        {"stdin_base64": base64.b64encode(bytes(range(256)) * 2000).decode()},
        {"stdin": ""},
        {},
    ]
    judged, without, by_command = sandbox.run_all(
        [
            {"code": INSPECT, "stdin": "héllo", "cases": cases},
            {"code": INSPECT},
            {"argv": ["python3", "-c", INSPECT], "stdin": "x"},
        ]
    )
    assert [case["stdout"] for case in judged["cases"]] == [described(size) for size in (512_000, 0, 6)]
    assert (without["stdout"], by_command["stdout"]) == (described(0), described(1))


def check_that_large_input_is_free(worker):
    """The input is larger than all that a TIGHT sandbox may hold."""
    assert_confined(worker)
    blob = worker.run({"command": "yes | head -c 80M >big", "collect": ["big"]})["files"][0]["blob"]
    digest = blob.removeprefix("sha256:") + "\n"
    job = {"code": HASH_MAPPED, "stdin_blob": blob, "limits": TIGHT}
    session = {"session": str(uuid.uuid4())}
    beside = {"op": "process.start", "argv": ["python3", "-c", "held = b'x' * (8 << 20); input()"]}
    alone, judged, _, shared, greedy = worker.run_all(
        [
            job,
            {**job, "cases": [{}, {"stdin": "small"}, {}]},
            {**beside, **session},
            {**job, **session, "limits": {"memory_mib": 40}},
            {**job, "code": "held = b'x' * (48 << 20)\n" + HASH_MAPPED},
        ]
    )
    small = hashlib.sha256(b"small").hexdigest() + "\n"
    assert [case["stdout"] for case in judged["cases"]] == [digest, small, digest]
    for result in alone, judged, shared:
        assert (result["status"], result["stdout"]) == ("ok", digest), result
        assert result["usage"]["memory_peak_bytes"] < 32 * MIB and result["usage"]["write_bytes"] == 0
    assert greedy["status"] == "out_of_memory"


@pytest.mark.core
def test_stdin_has_a_size_and_can_be_sought_mapped_and_reopened(sandbox):
    check_that_stdin_is_a_file(sandbox)


@pytest.mark.core
@pytest.mark.long
def test_large_input_counts_toward_neither_memory_nor_disk(any_runtime, tmp_path):
    check_that_large_input_is_free(any_runtime(blobs=f"file://{tmp_path}/blobs"))


@pytest.mark.slow
def test_the_same_holds_under_gvisor(cleanup, tmp_path):
    engine = cleanup.closing(EngineServer("podman", oci_runtime="runsc"))
    engine.default_image = engine.need("small")
    flags = {"oci_runtime": "runsc", "prewarm": 0, "blobs": f"file://{tmp_path}/blobs"}
    worker = cleanup.closing(LocalWorker(flags, engine=engine))
    check_that_large_input_is_free(worker)
    check_that_stdin_is_a_file(worker)


def test_a_session_cannot_keep_the_memory_of_a_jobs_input(root_sandbox):
    session = {"session": str(uuid.uuid4())}
    keep = "until [ -s pid ]; do sleep 0.01; done; exec 5</proc/$(cat pid)/fd/0; touch kept; exec sleep 600"
    offer = "echo $$ >pid; until [ -e kept ]; do sleep 0.01; done"
    started = root_sandbox.run({"op": "process.start", "command": keep, **session})
    look = f"stat -L -c %s /proc/{started['data']['pid']}/fd/5"
    during = root_sandbox.run({"command": f"{offer}; {look}", "stdin": "x" * 1000, **session})
    after = root_sandbox.run({"command": look, **session})
    root_sandbox.run({"op": "session.destroy", **session})
    assert (during["stdout"], after["stdout"]) == ("1000\n", "0\n")
