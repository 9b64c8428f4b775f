"""The process.* operations, through Kafka and through a local worker."""

import base64
import random

import pytest

from harness import MIB, wait_until
from harness.jobs.sessions import Session

FOREVER = "exec sleep 1000"


@pytest.fixture
def session(cleanup, service):
    return cleanup.closing(Session(service))


@pytest.fixture
def alone(cleanup, root_sandbox):
    """A session on one local worker, for what depends on neither the front end nor the runtime."""
    return cleanup.closing(Session(root_sandbox))


def refusal(result):
    assert result["status"] == "rejected", result
    return result["error"]["code"], result["error"].get("field")


def end_of(state):
    return state["running"], state["exit_code"], state["signal"]


@pytest.mark.core
def test_a_process_takes_input_beside_later_jobs_and_stays_readable(session):
    process = session.start("echo $WORD $PWD; cat; echo done >&2; exit 3", env={"WORD": "hi"}, cwd="/tmp")
    process.expect(b"hi /tmp\n")
    assert session.shell("echo a job")["stdout"] == "a job\n"
    assert end_of(process.data("read")) == (True, None, None)

    binary = bytes(range(256))
    process.data("write", stdin="text\n")
    process.data("write", stdin_base64=base64.b64encode(binary).decode(), close=True)
    assert end_of(process.finish()) == (False, 3, None)
    assert process.output == b"hi /tmp\ntext\n" + binary
    assert process.data("read", stream="stderr")["output"] == "done\n"
    assert process.data("read", offset=3)["output"].startswith("/tmp\ntext\n")


def test_operations_sent_straight_after_the_start_find_the_process(session):
    jobs = [
        session.job("process.start", process="cat", argv=["cat"]),
        session.job("process.write", process="cat", stdin="early"),
        session.job("process.read", process="cat", wait_ms=60_000),
    ]
    started, written, read = session.service.run_all(jobs)
    assert started["session_created"] and started["data"]["pid"] > 1
    assert written["status"] == "ok" and read["data"]["output"] == "early"


@pytest.mark.parametrize("fields", [{}, {"context": "main"}], ids=["program", "cell"])
def test_writes_sent_straight_after_a_job_reach_its_program_in_order(session, fields):
    lines = [f"{number}\n" for number in range(20)]
    code = "import sys; print(end=sys.stdin.read())"
    jobs = [
        session.job("run", code=code, stdin_process="in", **fields),
        *(session.job("process.write", process="in", stdin=line) for line in lines),
        session.job("process.write", process="in", close=True),
    ]
    ran, *writes = session.service.run_all(jobs)
    assert {write["status"] for write in writes} == {"ok"}
    assert (ran["status"], ran["stdout"]) == ("ok", "".join(lines))


def test_early_writes_are_bounded_and_end_with_a_job_that_never_starts(alone):
    code = '#include "pipe"'  # The compiler blocks on it.
    alone.shell("mkfifo pipe")
    job = alone.job("run", id=alone.name, language="c", code=code, env={"CPATH": "."}, stdin_process="in")
    write = alone.job("process.write", process="in", stdin="x")
    _, *waiting = alone.service.submit_all([job, *[write] * 64])
    assert refusal(alone.service.run(write)) == ("limit_exceeded", "process")

    alone.service.run({"op": "cancel", "target": alone.name})
    assert set(map(refusal, alone.service.values(waiting))) == {("not_found", "process")}


def test_a_waiting_read_holds_up_nothing_and_is_answered_during_a_job(session):
    process = session.start("read line; echo got $line; read line; touch go")
    waiting = session.service.submit(process.job("read", wait_ms=60_000))
    assert session.shell("true")["status"] == "ok"
    running = session.service.submit(session.job("exec", command="until [ -e go ]; do sleep 0.02; done"))
    process.data("write", stdin="it\n")
    assert session.service.result(waiting).value["data"]["output"] == "got it\n"
    assert not session.service.results_so_far(running)
    process.data("write", close=True)
    assert session.service.result(running).value["status"] == "ok"


def test_a_waiting_read_ends_with_its_time_its_process_or_its_session(session):
    first, second = session.start(FOREVER), session.start(FOREVER)
    quiet = first.data("read", wait_ms=50)
    assert (quiet["output"], quiet["offset"], quiet["running"]) == ("", 0, True)

    reads = session.service.submit_all([each.job("read", wait_ms=60_000) for each in (first, second)])
    first.data("signal")
    assert end_of(session.service.result(reads[0]).value["data"]) == (False, None, 15)
    session.data("session.kill")
    assert session.service.result(reads[1]).value["status"] == "cancelled"


@pytest.mark.core
def test_a_terminal_has_a_size_and_a_controlling_process(session):
    script = (
        "trap 'stty size' WINCH; echo $TERM $(stty size) >/dev/tty; echo error >/dev/stderr;"
        'until [ -n "$word" ]; do read word; done; echo "<$word>"; exec sleep 1000'
    )
    process = session.start(script, pty={"cols": 100, "rows": 30})
    process.expect(b"xterm-256color 30 100\r\nerror\r\n")
    process.data("resize", pty={"cols": 120, "rows": 40})
    process.data("write", stdin="né\x7fo\r")
    process.expect(b"40 120\r\n")
    process.expect(b"<no>\r\n")
    session.wait_for_sleepers(1000)
    process.data("write", stdin="\x03")
    assert end_of(process.finish()) == (False, None, 2)
    assert process.data("read", stream="stderr")["output"] == ""


def test_closing_a_terminal_ends_its_input_also_within_a_line(alone):
    process = alone.start("wc -c", pty={})
    process.data("write", stdin="one\ntwo", close=True)
    assert process.finish()["exit_code"] == 0 and process.output.endswith(b"7\r\n")


def test_a_flood_keeps_its_end_and_says_what_was_dropped(session):
    process = session.start("head -c 5000000 /dev/zero; echo end")
    process.wait()
    page = process.read_on()
    assert page["dropped_bytes"] == 5_000_004 - MIB and not page["running"] and not page["eof"]
    assert process.finish()["dropped_bytes"] == 0
    assert process.output == bytes(MIB - 4) + b"end\n" and process.offset == 5_000_004


def test_a_character_that_comes_in_halves_is_read_whole(alone):
    process = alone.start(r"printf 'a\342\202'; read line; printf '\254b\377'")
    first = process.read_on()
    process.data("write", close=True)
    process.wait()
    assert (first["output"], process.read_on()["output"]) == ("a", "€b\ufffd")
    assert process.output == "a€b".encode() + b"\xff"


def test_the_output_of_a_session_is_bounded_and_floods_give_way_first(alone):
    small = alone.start("echo small")
    floods = [alone.start(f"head -c {MIB} /dev/zero") for _ in range(20)]
    for process in floods:
        process.wait()
    assert sum(MIB - each.data("read")["dropped_bytes"] for each in floods) <= 16 * MIB
    assert small.data("read")["output"] == "small\n"


def test_an_attached_process_waits_for_its_reader_and_so_does_its_writer(alone):
    content = random.Random(4).randbytes(3 * MIB)
    process = alone.start("cat", attached_ms=600_000)
    writes = [
        process.job("write", stdin_base64=base64.b64encode(content[at : at + MIB // 2]).decode())
        for at in range(0, len(content), MIB // 2)
    ]
    last = alone.service.submit_all(writes)[-1]
    alone.service.submit(process.job("write", close=True))
    assert process.state()["running"] and not alone.service.results_so_far(last)
    assert process.finish()["exit_code"] == 0 and process.output == content
    assert alone.service.result(last).value["status"] == "ok"


def test_an_attached_process_is_killed_once_nobody_reads(alone):
    assert alone.start(FOREVER, attached_ms=50).wait()["signal"] == 9


def test_input_that_is_not_read_is_bounded(alone):
    process = alone.start(FOREVER)
    results = alone.service.run_all([process.job("write", stdin="x" * 900_000)] * 12)
    assert [each["status"] for each in results[:9]] == ["ok"] * 9
    assert refusal(results[-1]) == ("limit_exceeded", "stdin")
    assert alone.shell("echo free")["stdout"] == "free\n"


def test_what_cannot_be_done_is_refused_with_its_cause(alone):
    assert refusal(alone.ask("process.list"))[0] == "session_not_found"
    assert refusal(alone.ask("process.start", command="true", cwd="nowhere")) == ("not_found", "cwd")
    assert alone.data("process.list") == {"processes": []}
    assert refusal(alone.ask("process.read", process="p9")) == ("not_found", "process")

    process = alone.start(FOREVER, process="web")
    assert refusal(alone.ask("process.start", command="true", process="web")) == ("already_exists", "process")
    assert refusal(process.ask("resize", pty={})) == ("invalid_job", "pty")
    process.data("write", close=True)
    assert "closed" in process.ask("write", stdin="x")["error"]["message"]
    process.data("signal", signal="SIGKILL")
    assert process.wait()["signal"] == 9
    assert "ended" in process.ask("write", stdin="x")["error"]["message"]
    assert process.data("signal")["processes"] == [process.state()]

    missing = alone.start(["no-such-program"], process="web")
    assert missing.wait()["exit_code"] == 127
    assert missing.data("read", stream="stderr")["output"] == "no-such-program: not found\n"


def test_running_processes_ended_ones_and_waiting_reads_are_bounded(alone):
    for _ in range(70):
        alone.start(["true"]).wait()
    starts = alone.service.run_all([alone.job("process.start", argv=["sleep", "1000"])] * 65)
    assert [each["status"] for each in starts[:64]] == ["ok"] * 64
    assert refusal(starts[64])[0] == "limit_exceeded"
    names = [each["process"] for each in alone.data("process.list")["processes"]]
    assert names == [f"p{number}" for number in range(7, 135)]

    read = alone.job("process.read", process="p134", wait_ms=60_000)
    waiting = alone.service.submit_all([read] * 64)
    assert refusal(alone.service.run(read)) == ("limit_exceeded", "wait_ms")
    alone.data("process.signal", process="p134")
    assert {each["data"]["signal"] for each in alone.service.values(waiting)} == {15}


def test_live_output_and_the_exit_are_events(session):
    process = session.start("echo one; read line; echo two >&2; exit 4", live_output=True)
    fields = {"session": session.name, "process": process.name}
    session.service.wait_output(b"one\n", **fields)
    process.data("write", close=True)
    assert session.service.wait_event(type="process.exited", **fields)["exit_code"] == 4
    assert session.service.live_output("stderr", **fields) == b"two\n"


def test_a_jobs_live_output_goes_on_past_output_bytes(session):
    command = "seq 2000; until [ -e go ]; do sleep 0.02; done"
    gate = session.start("read line; touch go")
    job = session.job("exec", id="live", command=command, live_output=True, limits={"output_bytes": 10})
    running = session.service.submit(job)
    session.service.wait_output(b"1999\n2000\n", session=session.name, id="live")
    gate.data("write", close=True)
    result = session.service.result(running).value
    assert (result["stdout"], result["stdout_bytes"]) == ("1\n2\n3\n4\n5\n", 8893)
    assert result["stdout_tail"].endswith("2000\n")


def test_using_a_process_renews_its_session(alone):
    process = alone.start(FOREVER)
    before = alone.data("session.get")["expires_at"]
    wait_until(lambda: process.data("read") and alone.data("session.get")["expires_at"] > before)
