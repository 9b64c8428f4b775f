"""`sandq run` and `sandq exec` lose neither output nor late input, and never hide it if they do."""

import json
import os
import signal
import subprocess
import uuid
from functools import partial

import pytest

from harness import TIMEOUT, wait_until
from harness.jobs.batches import records

SEQUENCE = "".join(f"{n + 1}\n" for n in range(1_000_000))


@pytest.fixture
def scripted(bare_cluster, stand_in, make_cli, start):
    """`sandq run` with small records, the stand-in for its cluster, and the job that it has sent."""
    client = start(make_cli(bare_cluster), "run", "-nq", "--max-record-bytes", 262_144, "-c", "1")
    return client, stand_in, stand_in.take()


def flooding(folder):
    """The words of a command that prints SEQUENCE, and then makes the file `end` in that folder."""
    return "--local", "--mount", f"{folder}:/seen", "exec", "-n", "sh", "-c", "seq 1000000; touch /seen/end"


def events_of(*texts, attempt=1):
    offsets = [len("".join(texts[:seq])) for seq in range(len(texts))]
    event = {"type": "output", "stream": "stdout", "attempt": attempt}
    return [{**event, "seq": seq, "offset": offsets[seq], "text": text} for seq, text in enumerate(texts)]


def cut_result(*texts, **more):
    sizes = {"stdout_truncated": True, "stdout_bytes": len("".join(texts)), "events": len(texts)}
    return {"status": "ok", "exit_code": 0, "stdout": texts[0], **sizes, **more}


@pytest.mark.long
def test_all_of_both_streams_arrives(kafka_or_local):
    cli, words = kafka_or_local
    noise = "import random, sys; sys.stderr.buffer.write(random.Random(1).randbytes(1_500_000))"
    command = cli.command(
        *words, "exec", "-n", "sh", "-c", f"seq 1000000 & python3 -c '{noise}'; wait; exit 3"
    )
    done = subprocess.run(command, capture_output=True, env=cli.env, timeout=2 * TIMEOUT, check=False)
    assert done.returncode == 3, done.stderr[-300:]
    assert done.stdout.decode() == SEQUENCE
    assert done.stderr == subprocess.run(["python3", "-c", noise], capture_output=True, check=True).stderr


@pytest.mark.long
def test_all_of_a_cells_output_arrives(make_cli):
    cell = ["--local", "run", "-s", "s", "--context", "c", "-c"]
    done = make_cli()(*cell, "print('x' * 3_000_000)")
    assert (done.returncode, len(done.stdout), done.stderr) == (0, 3_000_001, "")
    cut = make_cli()(*cell, "'x' * 3_000_000")
    assert (cut.returncode, "only the start of the value" in cut.stderr) == (125, True)


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.long
def test_a_reader_that_waits_holds_up_no_program_and_loses_nothing(make_cli, tmp_path, blocking):
    cli = make_cli()
    ours, theirs = os.pipe()
    os.set_blocking(theirs, blocking)
    words = flooding(tmp_path)
    with open(ours) as reader, subprocess.Popen(cli.command(*words), stdout=theirs, env=cli.env) as child:
        os.close(theirs)
        try:
            wait_until((tmp_path / "end").exists, "the program's end, with nothing read")
        finally:
            printed = reader.read()
        assert (child.wait(TIMEOUT), printed == SEQUENCE) == (0, True)


def test_a_signal_gets_past_a_reader_that_never_reads(make_cli, tmp_path):
    cli = make_cli()
    words = flooding(tmp_path)
    with subprocess.Popen(cli.command(*words), stdout=subprocess.PIPE, env=cli.env) as child:
        wait_until((tmp_path / "end").exists, "the program's end")
        child.terminate()
        assert child.wait(TIMEOUT) == 128 + signal.SIGTERM


@pytest.mark.long
def test_output_bytes_is_delivered_exactly_also_past_a_record(make_cli):
    done = make_cli()("--local", "exec", "--output-bytes", 3_000_000, "seq", 1_000_000)
    assert (done.returncode, done.stdout == SEQUENCE[:3_000_000]) == (0, True)
    assert "(--output-bytes)" in done.stderr


def test_a_spool_that_fills_fails_the_command_and_leaves_no_hole(make_cli, tmp_path):
    cli = make_cli()
    command = cli.command("--max-spool-mib", 1, *flooding(tmp_path))
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True, env=cli.env) as child:
        wait_until((tmp_path / "end").exists, "the program's end")
        printed, said = child.communicate(timeout=TIMEOUT)
    assert (child.returncode, "only the start" in said) == (125, True), said
    assert len(printed) > 1 << 20 and SEQUENCE.startswith(printed)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_output_that_cannot_be_written_fails_the_command(make_cli, stream):
    cli = make_cli()
    command = cli.command("--local", "exec", "-n", "sh", "-c", "echo a; echo b >&2")
    with open("/dev/full", "w") as full:
        assert subprocess.call(command, **{stream: full}, env=cli.env, timeout=TIMEOUT) == 125


def test_events_that_come_after_their_result_are_awaited(scripted):
    client, stand_in, job = scripted
    stand_in.answer(job, cut_result("one ", "two ", "three"))
    client.wait_stdout("one ")
    for event in events_of("one ", "two ", "three"):
        stand_in.publish(job, event)
    assert (client.finish(), client.stdout, client.stderr) == (0, "one two three", "")


def test_an_event_that_is_lost_fails_the_command(scripted):
    client, stand_in, job = scripted
    for event in events_of("one ", "two ", "three")[::2]:
        stand_in.publish(job, event)
    stand_in.answer(job, cut_result("one ", "two ", "three"))
    assert (client.finish(), client.stdout, "only the start" in client.stderr) == (125, "one ", True)


@pytest.mark.parametrize(("again", "exit_code"), [("first\n", 0), ("other\n", 125)])
def test_a_second_attempt_must_match_all_that_was_printed(scripted, again, exit_code):
    client, stand_in, job = scripted
    same = ["x" * 100_000] * 3
    for event in events_of(*same, "first\n") + events_of(*same, again, "end\n", attempt=2):
        stand_in.publish(job, event)
    client.wait_stdout("end\n")
    stand_in.answer(job, cut_result(*same, again, "end\n", attempt=2))
    assert client.finish() == exit_code, client.stderr


@pytest.mark.parametrize(
    "program",
    [
        ["exec", "sh", "-c", "echo ready; wc -c"],
        ["run", "-c", "import sys; print('ready', flush=True); print(len(sys.stdin.buffer.read()))"],
    ],
    ids=["exec", "run"],
)
@pytest.mark.long
def test_input_that_comes_after_the_start_reaches_the_program(kafka_or_local, start, program):
    cli, words = kafka_or_local
    client = start(cli, *words, *program)
    client.wait_stdout("ready")
    client.feed(bytes(range(256)) * 4000)
    assert (client.finish(), client.stdout, client.stderr) == (0, "ready\n1024000\n", "")


def test_late_input_reaches_a_cell_line_by_line(cli, start):
    cell = "run", "-s", uuid.uuid4(), "--context", "main", "-c"
    client = start(cli, *cell, "print('ready', flush=True); line = input()")
    client.wait_stdout("ready")
    client.feed(b"late\n")
    assert client.child.wait(TIMEOUT) == 0
    assert cli(*cell, "line").stdout == "'late'\n"


@pytest.mark.long
def test_late_input_waits_for_a_job_that_has_yet_to_start(make_cluster, make_cli, start):
    cluster = make_cluster(workers=0)
    cli = make_cli(cluster)
    client = start(cli, "exec", "--json", "--id", "mine", "cat")
    client.wait_stderr("the cluster has no worker")
    client.feed(b"late")
    cluster.add_worker()
    assert client.finish() == 0
    result = json.loads(client.stdout)
    assert (result["id"], result["stdout"]) == ("mine", "late")
    assert cli("session", "list", "--json").results[0]["data"]["sessions"] == []


@pytest.mark.long
def test_a_job_with_a_silent_stdin_queues_once_and_its_session_outlives_no_killed_client(
    make_cluster, make_cli, start
):
    cluster = make_cluster(workers=0)
    cli = make_cli(cluster)
    client = start(cli, "exec", "echo", "ran")
    client.wait_stderr("the cluster has no worker")
    client.child.kill()
    cluster.add_worker()
    cluster.wait_event(type="session.destroyed")
    assert [json.loads(record.value())["op"] for record in records(cluster, "jobs")] == [
        "exec",
        "session.destroy",
    ]


@pytest.mark.long
def test_input_that_a_judged_job_has_missed_fails_the_command(make_cluster, make_cli, start, tmp_path):
    cluster = make_cluster(workers=0)
    (tmp_path / "cases").write_text("[{}]")
    client = start(make_cli(cluster), "run", "--cases", tmp_path / "cases", "-c", "1")
    client.wait_stderr("the cluster has no worker")
    client.feed(b"late")
    cluster.add_worker()
    assert (client.finish(), "stdin came too late" in client.stderr) == (125, True)


@pytest.mark.parametrize(("case", "is_told"), [({}, True), ({"stdin": "own"}, False)])
def test_a_wrong_answer_names_a_silent_stdin_that_a_case_would_have_had(
    make_cli, start, tmp_path, case, is_told
):
    (tmp_path / "cases").write_text(json.dumps([{**case, "expected_stdout": "never"}]))
    client = start(make_cli(), "--local", "run", "--cases", tmp_path / "cases", "-c", "1")
    assert (client.child.wait(TIMEOUT), "open but silent" in client.stderr) == (1, is_told)


@pytest.mark.long
def test_a_tenant_without_sessions_still_runs_a_job_beside_a_silent_stdin(make_cluster, make_cli, start):
    cli = make_cli(make_cluster(workers=1, tenant_sessions=0))
    client = start(cli, "exec", "echo", "ran")
    assert (client.child.wait(TIMEOUT), client.stdout, client.stderr) == (0, "ran\n", "")


def test_writes_to_a_jobs_program_are_refused_once_it_is_closed_or_over(root_sandbox):
    session = {"session": str(uuid.uuid4())}
    write = partial(dict, op="process.write", process="in", **session)
    command = "echo ready; cat; sleep 600"
    job = {"id": session["session"], "command": command, "stdin_process": "in", "live_output": True}
    source = root_sandbox.submit({**job, **session})
    root_sandbox.wait_output(b"ready", **session)
    writes = [
        write(process="other", stdin="x"),
        write(stdin="a"),
        write(stdin="b", close=True),
        write(stdin="c"),
    ]
    codes = [root_sandbox.run(each).get("error", {}).get("code") for each in writes]
    assert codes == ["not_found", None, None, "not_allowed"]
    root_sandbox.run({"op": "cancel", "target": job["id"]})
    assert root_sandbox.result(source).value["status"] == "cancelled"
    assert root_sandbox.run(write(stdin="d"))["error"]["code"] == "not_found"
    root_sandbox.run({"op": "session.destroy", **session})
