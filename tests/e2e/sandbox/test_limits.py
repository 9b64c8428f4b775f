"""Each limit holds, ends a job in the way that the protocol says, and leaves its session usable."""

import uuid

import pytest

from harness import EMULATED, MIB
from harness.jobs.samples import LIST_PROCESSES, cpu_ms
from harness.system.resources import peak_memory

PATIENT_MS = 280_000 if EMULATED else 50_000
# Long enough for an interpreter to start.
SHORT_MS = 20_000 if EMULATED else 2_000


def python(code, session=None, **limits):
    return {"code": code, "session": session, "limits": {"timeout_ms": PATIENT_MS, **limits}}


def shell(command, session=None, **limits):
    return {"command": command, "session": session, "limits": {"timeout_ms": PATIENT_MS, **limits}}


def allocate(mib):
    return f"dd if=/dev/zero of=/dev/null bs={mib}M count=1 status=none"


def write_file(path, mib):
    return f"dd if=/dev/zero of={path} bs=1M count={mib} status=none"


def outcome(result):
    return result["status"], result.get("limit_hit")


@pytest.fixture
def session(sandbox):
    name = uuid.uuid4().hex
    yield name
    sandbox.run({"op": "session.destroy", "session": name})


@pytest.mark.core
def test_timeout_ends_the_job_and_keeps_its_output(sandbox):
    result = sandbox.run(shell("echo before; echo also >&2; sleep 250", timeout_ms=SHORT_MS // 2))
    assert outcome(result) == ("timeout", "timeout_ms")
    assert (result["stdout"], result["stderr"]) == ("before\n", "also\n")
    assert result["usage"]["wall_ms"] >= SHORT_MS // 2


def test_timeout_keeps_what_python_printed_without_flushing(sandbox):
    code = "import time; print('so far', end=''); time.sleep(250)"
    results = sandbox.run_all(
        [python(code, timeout_ms=SHORT_MS), shell(f'python3 -c "{code}"', timeout_ms=SHORT_MS)]
    )
    assert [(result["status"], result["stdout"]) for result in results] == [("timeout", "so far")] * 2


@pytest.mark.parametrize("command", ["trap '' TERM INT HUP; sleep 250", "kill -STOP $$", "exec yes"])
def test_timeout_cannot_be_dodged(sandbox, command):
    assert outcome(sandbox.run(shell(command, timeout_ms=500))) == ("timeout", "timeout_ms")


@pytest.mark.core
def test_timeout_kills_processes_that_left_the_jobs_session(sandbox, session):
    escape = "(setsid sleep 250 &); sleep 250"
    assert sandbox.run(shell(escape, session, timeout_ms=SHORT_MS // 2))["status"] == "timeout"
    assert sandbox.run(shell(LIST_PROCESSES, session))["stdout"].split() == ["sandq-agent", "cat"]


@pytest.mark.core
def test_cpu_time_ends_a_busy_job(sandbox):
    result = sandbox.run(shell("while :; do :; done", cpu_ms=300))
    assert outcome(result) == ("timeout", "cpu_ms")
    assert cpu_ms(result) >= 299


def test_cpu_time_counts_children_that_nobody_waits_for(sandbox):
    code = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(400):
    if os.fork() == 0:
        while time.process_time() < 0.1: pass
        os._exit(0)
    time.sleep(0.1)
"""
    assert outcome(sandbox.run(python(code, cpu_ms=SHORT_MS // 2))) == ("timeout", "cpu_ms")


@pytest.mark.long
def test_cpu_time_is_neither_sleep_nor_an_earlier_jobs(sandbox, session):
    assert sandbox.run(shell("while :; do :; done", session, cpu_ms=900))["status"] == "timeout"
    assert sandbox.run(shell("sleep 1", session, cpu_ms=800))["status"] == "ok"


@pytest.mark.core
def test_cpus_bounds_the_share_of_all_processes_together(sandbox):
    result = sandbox.run(shell("for i in 1 2 3; do (while :; do :; done) & done; wait", cpus=0.2, cpu_ms=400))
    assert outcome(result) == ("timeout", "cpu_ms")
    # A busy machine can only lower the share.
    assert cpu_ms(result) / result["usage"]["wall_ms"] < 0.3


def test_cpus_can_change_for_one_job_of_a_session(sandbox, session):
    assert sandbox.run(shell("true", session))["status"] == "ok"
    result = sandbox.run(shell("while :; do :; done", session, cpus=0.2, cpu_ms=400))
    assert cpu_ms(result) / result["usage"]["wall_ms"] < 0.3


@pytest.mark.parametrize("mib", [48, 600], ids=["a little over", "past memory and disk together"])
@pytest.mark.core
def test_memory_ends_a_job_that_passes_it(sandbox, mib):
    result = sandbox.run(shell(f"echo started; {allocate(mib)}", memory_mib=32))
    assert outcome(result) == ("out_of_memory", "memory_mib")
    assert result["stdout"] == "started\n"


def test_memory_can_be_used_nearly_in_full(sandbox):
    assert sandbox.run(shell(allocate(58), memory_mib=64))["status"] == "ok"


def test_memory_bounds_all_processes_together(sandbox):
    code = """
import os, time
for _ in range(4):
    if os.fork() == 0:
        held = b"x" * (25 << 20)
        break
time.sleep(250)
"""
    assert outcome(sandbox.run(python(code, memory_mib=64))) == ("out_of_memory", "memory_mib")


def test_memory_counts_files_that_are_on_no_disk(sandbox):
    code = """
import os, time
hidden = os.memfd_create("hidden")
for _ in range(100): os.write(hidden, bytes(1 << 20))
time.sleep(250)
"""
    assert outcome(sandbox.run(python(code, memory_mib=48))) == ("out_of_memory", "memory_mib")


def test_memory_that_only_the_kernel_holds_is_bounded_too(sandbox):
    code = """
import os, socket
pairs = []
for _ in range(1500):
    pairs.append(socket.socketpair())
    pairs[-1][0].send(bytes(150_000))
"""
    assert outcome(sandbox.run(python(code, memory_mib=16, disk_mib=1))) == ("out_of_memory", "memory_mib")


def test_sigkill_is_not_taken_for_lack_of_memory(sandbox):
    result = sandbox.run(shell("kill -KILL $$", memory_mib=16))
    assert (result["status"], result["signal"]) == ("failed", 9)


@pytest.mark.core
def test_a_session_survives_running_out_of_memory(sandbox, session):
    results = sandbox.run_all(
        [
            {"op": "session.create", "session": session, "limits": {"disk_mib": 1}},
            shell("echo kept >file", session),
            shell(allocate(300), session, memory_mib=16),
            shell("cat file; false", session, memory_mib=16),
            shell(allocate(100), session),
        ]
    )
    assert [result["status"] for result in results] == ["ok", "ok", "out_of_memory", "failed", "ok"]
    assert results[3]["stdout"] == "kept\n"


@pytest.mark.core
def test_pids_counts_exactly_the_jobs_own_processes(sandbox):
    code = """
import os, signal
count = 1
try:
    while count < 50:
        if os.fork() == 0: signal.pause()
        count += 1
except BlockingIOError:
    print(count)
"""
    assert sandbox.run(python(code, pids=12))["stdout"] == "12\n"


def test_pids_counts_threads(sandbox):
    code = """
import threading
for _ in range(50): threading.Thread(target=threading.Event().wait, daemon=True).start()
"""
    assert "can't start new thread" in sandbox.run(python(code, pids=8))["stderr"]


@pytest.mark.core
def test_a_session_survives_a_fork_bomb(sandbox, session):
    # At most 2**10 processes, should the limit fail.
    bomb = """
import os, time
for _ in range(10):
    try: os.fork()
    except OSError: pass
time.sleep(250)
"""
    assert sandbox.run(python(bomb, session, pids=24, timeout_ms=SHORT_MS))["status"] == "timeout"
    assert sandbox.run(shell(LIST_PROCESSES, session))["stdout"].split() == ["sandq-agent", "cat"]


@pytest.mark.parametrize("folder", [".", "/tmp", "$HOME"])
@pytest.mark.runtimes("native")
def test_disk_is_one_bound_on_every_writable_place(sandbox, folder):
    result = sandbox.run(
        shell(f"{write_file('a', 5)} && echo fits && {write_file(f'{folder}/b', 5)}", disk_mib=8)
    )
    assert (result["status"], result["stdout"]) == ("failed", "fits\n")
    assert "No space left" in result["stderr"]


@pytest.mark.runtimes("docker", "podman")
@pytest.mark.parametrize("folder", [".", "/tmp", "$HOME"])
def test_on_an_engine_disk_bounds_each_writable_place(sandbox, folder):
    result = sandbox.run(shell(f"cd {folder}; {write_file('big', 9)}; stat -c %s big", disk_mib=8))
    assert result["stdout"] == f"{8 * MIB}\n" and "No space left" in result["stderr"]


@pytest.mark.core
def test_a_disk_larger_than_memory_fills_without_running_out_of_memory(sandbox):
    command = f"{write_file('big', 200)}; stat -c %s big; {allocate(10)}; rm big; {write_file('big', 100)}"
    result = sandbox.run(shell(command, memory_mib=16, disk_mib=128))
    assert (result["status"], result["stdout"]) == ("ok", f"{128 * MIB}\n")
    assert result["stderr"].count("No space left") == 1


@pytest.mark.runtimes("native", "docker")
def test_the_default_disk_holds_65536_files_and_not_many_more(sandbox):
    code = """
import errno, os
for count in range(100_000):
    try: os.mknod(f"{count:0200}")
    except OSError as error:
        print(count, errno.errorcode[error.errno])
        break
"""
    result = sandbox.run(python(code, memory_mib=32))
    assert result["status"] == "ok", result
    count, reason = result["stdout"].split()
    assert 65_536 <= int(count) < 70_000 and reason == "ENOSPC"


@pytest.mark.runtimes("podman")
def test_on_podman_the_number_of_files_is_bounded_by_memory_alone(sandbox):
    code = "import os\nfor count in range({}): os.mknod(f'{{count:0200}}')"
    assert sandbox.run(python(code.format(65_536), memory_mib=32))["status"] == "ok"
    assert sandbox.run(python(code.format(500_000), memory_mib=16, disk_mib=1))["status"] == "out_of_memory"


def test_code_still_runs_in_a_session_whose_disk_is_full(sandbox, session):
    filled, refused, cleared = sandbox.run_all(
        [
            shell(write_file("big", 9), session, disk_mib=4),
            {**shell("true", session, disk_mib=4), "files": [{"path": "more", "content": "x"}]},
            python("import os; print(os.listdir()); os.remove('big')", session, disk_mib=4),
        ]
    )
    assert "No space left" in filled["stderr"]
    assert refused["error"]["code"] == "no_space"
    assert (cleared["status"], cleared["stdout"]) == ("ok", "['big']\n")


@pytest.mark.runtimes("docker", "podman")
def test_on_an_engine_a_sessions_disk_cannot_change(sandbox, session):
    sandbox.run({"op": "session.create", "session": session, "limits": {"disk_mib": 4}})
    assert sandbox.run(shell("true", session, disk_mib=16))["error"]["code"] == "session_conflict"
    assert sandbox.run(shell("true", session))["status"] == "ok"


@pytest.mark.runtimes("native")
def test_a_sessions_disk_grows_but_never_shrinks_below_its_use(sandbox, session):
    sandbox.run({"op": "session.create", "session": session, "limits": {"disk_mib": 4}})
    assert sandbox.run(shell(write_file("big", 12), session, disk_mib=16))["status"] == "ok"
    assert sandbox.run(shell("true", session, disk_mib=8))["error"]["code"] == "session_conflict"
    assert sandbox.run(shell("stat -c %s big", session, disk_mib=16))["stdout"] == f"{12 * MIB}\n"


@pytest.mark.parametrize("excess", [0, 1, 4095, 4096, 4097, 300_000])
def test_output_keeps_its_start_its_size_and_its_tail(sandbox, excess):
    whole = "".join(f"{n}\n" for n in range(1, 100_000))[: 1000 + excess]
    command = f"seq 99999 | head -c {len(whole)} >all; cat all; cat all >&2; exit 5"
    result = sandbox.run(shell(command, output_bytes=1000))
    assert result["exit_code"] == 5
    for stream in ("stdout", "stderr"):
        assert result[stream] == whole[:1000]
        assert result.get(f"{stream}_truncated", False) == (excess > 0)
        if excess:
            assert (result[f"{stream}_bytes"], result[f"{stream}_tail"]) == (len(whole), whole[-4096:])


def test_a_flood_of_output_does_not_grow_the_worker(sandbox):
    before = peak_memory(sandbox.worker.pid)
    result = sandbox.run(shell("dd if=/dev/zero bs=1M count=300 status=none", output_bytes=100))
    assert (result["status"], result["stdout_bytes"]) == ("ok", 300 * MIB)
    assert peak_memory(sandbox.worker.pid) - before < 20_000 << 10
