"""A result's `usage` is that job's own, with all of its processes."""

import uuid

import pytest

from harness import MIB

BURN = """
import os, signal, time
def burn(seconds):
    start = time.process_time()
    while time.process_time() - start < seconds: sum(range(50_000))
"""


def usage_of(sandbox, **job):
    result = sandbox.run({**job, "limits": {"timeout_ms": 200_000}})
    assert result["status"] == "ok", result
    return result["usage"]


def cpu_ms(usage):
    return usage["cpu_user_ms"] + usage["cpu_system_ms"]


@pytest.mark.core
def test_a_small_job_has_every_measure(sandbox):
    usage = usage_of(sandbox, code="pass")
    assert usage["wall_ms"] > 0 and cpu_ms(usage) > 0
    assert MIB < usage["memory_peak_bytes"] < 20 * MIB
    assert usage["read_bytes"] >= 0 and usage["write_bytes"] == 0


def test_sleep_is_wall_time_and_not_cpu_time(sandbox):
    usage = usage_of(sandbox, argv=["sleep", "1"])
    assert usage["wall_ms"] >= 1000
    assert cpu_ms(usage) < usage["wall_ms"] - 900


def test_user_and_system_time_are_told_apart(sandbox):
    # Starting is mostly system time, and under emulation it takes seconds.
    computing = usage_of(sandbox, code=BURN + "burn(0.6 + 2 * time.process_time())")
    assert computing["cpu_user_ms"] > max(400, computing["cpu_system_ms"])
    in_the_kernel = usage_of(sandbox, command="dd if=/dev/urandom of=/dev/null bs=1M count=100")
    assert in_the_kernel["cpu_system_ms"] > in_the_kernel["cpu_user_ms"]


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ("pass", "os._exit(0)"),
        ("pass", "signal.pause()"),
        ("signal.signal(17, signal.SIG_IGN)", "os._exit(0)"),
    ],
    ids=["left as a zombie", "left running", "reaped by the kernel"],
)
def test_cpu_time_includes_a_child_that_is_never_waited_for(sandbox, parent, child):
    code = f"""{BURN}
{parent}
done, announce = os.pipe()
if os.fork() == 0:
    burn(0.5)
    os.close(announce)
    {child}
os.close(announce)
os.read(done, 1)
print(time.process_time())
"""
    result = sandbox.run({"code": code})
    assert cpu_ms(result["usage"]) >= float(result["stdout"]) * 1000 + 490


def test_the_peak_is_found_though_it_is_brief_and_freed(sandbox):
    peak = usage_of(sandbox, code="import time; b'x' * (100 << 20); time.sleep(0.1)")["memory_peak_bytes"]
    assert 100 * MIB <= peak < 120 * MIB


def test_the_peak_adds_up_processes_but_counts_shared_pages_once(sandbox):
    code = """
import os, signal, time
shared = b"x" * (50 << 20)
ready, announce = os.pipe()
for _ in range(3):
    if os.fork() == 0:
        own = b"y" * (20 << 20)
        os.write(announce, b".")
        signal.pause()
for _ in range(3): os.read(ready, 1)
time.sleep(1)
"""
    assert 110 * MIB <= usage_of(sandbox, code=code)["memory_peak_bytes"] < 135 * MIB


def test_the_peak_leaves_out_files_that_are_written_and_read(sandbox):
    usage = usage_of(sandbox, command="dd if=/dev/zero of=big bs=1M count=120; cat big >/dev/null; rm big")
    assert usage["memory_peak_bytes"] < 30 * MIB


def test_the_peak_leaves_out_a_mapped_file(sandbox):
    code = """
import mmap, os
file = os.open("big", os.O_RDWR | os.O_CREAT)
os.posix_fallocate(file, 0, 120 << 20)
print(mmap.mmap(file, 0).find(b"x"))
"""
    assert usage_of(sandbox, code=code)["memory_peak_bytes"] < 30 * MIB


def test_write_bytes_is_what_the_job_added_to_its_disk(sandbox):
    usage = usage_of(sandbox, command="head -c 5242880 /dev/zero | tee /tmp/file >/dev/null")
    assert usage["write_bytes"] == 5 * MIB


@pytest.mark.core
def test_each_job_of_a_session_is_measured_alone(sandbox):
    session = uuid.uuid4().hex
    code = BURN + "held = b'x' * (90 << 20); open('file', 'wb').write(held); burn(1)"
    heavy = usage_of(sandbox, session=session, code=code)
    light = usage_of(sandbox, session=session, argv=["true"])
    medium = usage_of(sandbox, session=session, code="b'x' * (40 << 20)")
    sandbox.run({"op": "session.destroy", "session": session})

    assert heavy["memory_peak_bytes"] >= 90 * MIB and cpu_ms(heavy) >= 1000
    assert light["memory_peak_bytes"] < 10 * MIB and cpu_ms(light) < 900 and light["write_bytes"] == 0
    assert 40 * MIB <= medium["memory_peak_bytes"] < 60 * MIB


def test_a_job_that_is_killed_still_has_its_usage(sandbox):
    result = sandbox.run({"command": "while :; do :; done", "limits": {"cpu_ms": 200}})
    assert result["status"] == "timeout"
    assert cpu_ms(result["usage"]) >= 199 and result["usage"]["wall_ms"] >= 150


def test_without_cgroups_usage_comes_from_the_processes_themselves(local):
    worker = local(rootless=True, cgroups=False, allow_unenforced=True)
    usage = usage_of(worker, code=BURN + "held = b'x' * (50 << 20); burn(0.3)")
    assert cpu_ms(usage) >= 300 and 50 * MIB <= usage["memory_peak_bytes"] < 70 * MIB
