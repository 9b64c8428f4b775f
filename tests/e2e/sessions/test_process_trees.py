"""Background processes and jobs share a sandbox: each keeps its own tree, its own usage, and its own fate."""

import hashlib
import re
import time
from pathlib import Path

import pytest

from harness import EMULATED, MIB, wait_until
from harness.jobs.samples import cpu_ms
from harness.jobs.sessions import Session

PATIENT = {"timeout_ms": 280_000 if EMULATED else 50_000}


def scatter(number):
    """Leaves `sleep NUMBER` four times: a child, in a new session, an orphan, and both with no variables."""
    sleep = f"sleep {number}"
    return f"{sleep} & setsid {sleep} & ({sleep} &); (setsid env -i {sleep} &);"


def holder(mib):
    return ["python3", "-c", f"held = b'x' * {mib * MIB}; print('held'); input()"]


def burn(seconds):
    return f"import time\nwhile time.process_time() < {seconds}: pass"


@pytest.fixture
def session(cleanup, sandbox):
    return cleanup.closing(Session(sandbox))


def create(session, **limits):
    session.data("session.create", limits={**PATIENT, **limits})


@pytest.mark.core
def test_a_job_takes_its_own_tree_with_it_and_a_signal_reaches_one_whole_tree(session):
    first, second = (session.start(f"trap 'echo trapped' USR1; {scatter(n)} cat; cat") for n in (1001, 1002))
    session.wait_for_sleepers(*[1001] * 4, *[1002] * 4)
    all_there = "until [ $(cat /proc/[0-9]*/comm | grep -c sleep) = 12 ]; do :; done"
    assert session.shell(f"{scatter(1003)} {all_there}")["status"] == "ok"
    assert session.sleepers() == [1001] * 4 + [1002] * 4
    assert session.shell(f"{scatter(1004)} wait", limits={"timeout_ms": 300})["status"] == "timeout"
    assert session.sleepers() == [1001] * 4 + [1002] * 4

    first.data("signal", signal="USR1")
    first.expect(b"trapped")
    session.wait_for_sleepers(*[1002] * 4)
    assert first.state()["running"]
    second.data("write", close=True)
    assert second.wait()["exit_code"] == 0 and session.sleepers() == []


def test_a_job_that_keeps_forking_is_ended_beside_a_process(session):
    create(session, pids=40)
    process = session.start("cat")
    hopper = (
        "import os\nif os.fork(): os._exit(0)\nfor _ in range(100_000):\n"
        " try:\n  if os.fork(): os._exit(0)\n  os.setsid()\n except OSError: pass"
    )
    assert session.ask("run", code=hopper)["status"] == "ok"
    names = session.shell("cat /proc/[0-9]*/comm")["stdout"]
    assert "sandq-agent" in names and "python" not in names
    assert process.state()["running"]


@pytest.mark.core
def test_a_job_that_kills_everything_leaves_the_session_in_order(session):
    process = session.start(f"{scatter(1001)} wait")
    session.wait_for_sleepers(*[1001] * 4)
    assert session.shell("kill -9 -1; echo alive")["stdout"] == "alive\n"
    assert process.wait()["signal"] == 9 and session.sleepers() == []
    session.start("echo again; cat").expect(b"again")


@pytest.mark.core
@pytest.mark.long
def test_a_jobs_usage_is_its_own_beside_busy_processes(session):
    create(session, cpus=2)
    session.start(holder(150)).expect(b"held")
    session.start(["python3", "-c", burn(250)])
    session.start(
        "while :; do head -c 1000000 /dev/zero >>log; sleep 0.02; [ $((i+=1)) = 100 ] && break; done; cat"
    )

    waiting = session.shell("sleep 1", limits={"cpu_ms": 300})
    assert waiting["status"] == "ok" and cpu_ms(waiting) < 300, waiting
    assert waiting["usage"]["memory_peak_bytes"] < 20 * MIB and waiting["usage"]["write_bytes"] < 4 * MIB

    working = session.ask("run", code=f"held = b'x' * {60 * MIB}\n{burn(0.4)}")
    assert cpu_ms(working) >= 400 and 60 * MIB <= working["usage"]["memory_peak_bytes"] < 90 * MIB, working
    assert session.ask("run", code=burn(250), limits={"cpu_ms": 200})["limit_hit"] == "cpu_ms"


@pytest.mark.core
def test_memory_bounds_the_whole_sandbox_and_whoever_grew_is_killed(session):
    create(session, memory_mib=128)
    settled = session.start(holder(80))
    settled.expect(b"held")
    greedy = session.ask("run", code=f"import time; held = b'x' * {60 * MIB}; time.sleep(250)")
    assert (greedy["status"], greedy["limit_hit"]) == ("out_of_memory", "memory_mib")
    assert settled.state()["running"]
    settled.data("signal")

    code = f"import os; os.mkfifo('go'); print('set'); open('go').read(); held = b'x' * {160 * MIB}; input()"
    grower = session.start(["python3", "-c", code])
    grower.expect(b"set")
    bystander = session.shell(f": >go; while kill -0 {grower.state()['pid']}; do sleep 0.05; done")
    assert bystander["status"] == "ok" and grower.wait()["limit_hit"] == "memory_mib"


def test_memory_is_bounded_with_no_job_running(session):
    create(session, memory_mib=64)
    small = session.start("cat")
    hog = session.start(["python3", "-c", f"input(); held = b'x' * {100 * MIB}; input()"])
    hog.data("write", stdin="grow\n")
    state = hog.wait()
    assert (state["signal"], state["limit_hit"]) == (9, "memory_mib")
    assert small.state()["running"] and session.shell("true")["status"] == "ok"


def test_a_job_cannot_have_less_memory_than_processes_hold(session):
    process = session.start(holder(100))
    process.expect(b"held")
    assert session.shell("true", limits={"memory_mib": 50})["error"]["code"] == "session_conflict"
    assert session.shell("true", limits={"memory_mib": 200})["status"] == "ok"
    assert process.state()["running"]


def test_a_session_survives_processes_that_take_every_pid(session):
    create(session, pids=16)
    code = "import os\ntry:\n while os.fork(): pass\nexcept OSError: print('full')\nos.read(0, 1)"
    process = session.start(["python3", "-c", code])
    process.expect(b"full")
    # On cgroups v1 the agent can still put one process there.
    result = session.ask("exec", argv=["true"])
    assert result["status"] == "ok" or result["error"]["code"] == "limit_exceeded", result
    process.data("signal", signal=9)
    process.wait()
    assert session.shell("true | true")["status"] == "ok"


def test_a_job_gets_its_input_and_output_through_beside_a_flood(session):
    session.start(["yes"])
    text = "0123456789" * 90_000
    assert session.shell("sha256sum", stdin=text)["stdout"][:64] == hashlib.sha256(text.encode()).hexdigest()


def test_the_agent_comes_to_rest_beside_a_sleeping_process(local):
    worker = local()
    Session(worker).start("cat")
    (agent,) = worker.pids_named("sandq-agent")
    last = {"wakes": None, "at": 0.0}

    def has_slept_for_a_second():
        wakes = re.search(r"^voluntary_ctxt_switches:.*", Path(f"/proc/{agent}/status").read_text(), re.M)[0]
        if wakes != last["wakes"]:
            last.update(wakes=wakes, at=time.monotonic())
        return time.monotonic() - last["at"] > 1

    wait_until(has_slept_for_a_second)
