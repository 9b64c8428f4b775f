"""Output as it appears, Ctrl-C and `sandq cancel`."""

import json
import signal
import subprocess
import uuid

import pytest

from harness import TIMEOUT
from harness.clients.terminal import Terminal

WAITING = ["--timeout-ms", 600_000, "sh", "-c", "echo early; echo aside >&2; sleep 600"]


@pytest.fixture
def scripted(bare_cluster, stand_in, make_cli, start):
    """`sandq run`, the stand-in for its cluster, and the job that it has sent."""
    client = start(make_cli(bare_cluster), "run", "-nq", "--tenant", "t", "-c", "1")
    return client, stand_in, stand_in.take()


def output(offset, text, **more):
    return {"type": "output", "stream": "stdout", "offset": offset, "text": text, **more}


@pytest.mark.long
def test_output_appears_at_once_and_ctrl_c_cancels(kafka_or_local, cleanup):
    cli, words = kafka_or_local
    terminal = cleanup.closing(Terminal(cli, *words, "exec", *WAITING))
    terminal.expect("early")
    terminal.type("\x03")
    assert terminal.wait() == 130
    lines = terminal.screen.replace(b"^C", b"").decode().splitlines()
    assert sorted(lines) == ["aside", "early", "sandq: the job was cancelled"]


def test_output_past_what_a_result_keeps_is_shown(kafka_or_local):
    cli, words = kafka_or_local
    done = cli(*words, "exec", "seq", 60_000)
    assert (done.stdout.split(), done.stderr) == ([str(n + 1) for n in range(60_000)], "")


def test_a_flood_past_the_workers_bound_is_cut_and_has_no_holes(make_cli):
    done = make_cli()("--local", "--max-live-output-mib", 1, "exec", "seq", 1_000_000)
    whole = "".join(f"{n + 1}\n" for n in range(1_000_000))
    assert (done.returncode, done.stdout == whole[: 1 << 20]) == (125, True)
    assert f"only the start of the {len(whole)} bytes of stdout" in done.stderr


def test_ctrl_c_spares_another_job_of_the_same_id(cli, start):
    labels = ["--id", uuid.uuid4(), "--batch", "shared"]
    ours, theirs = (start(cli, "exec", "-n", *labels, *WAITING) for _ in range(2))
    ours.wait_stdout("early")
    theirs.wait_stdout("early")
    ours.child.send_signal(signal.SIGINT)
    assert (ours.finish(), "the job was cancelled" in ours.stderr) == (130, True)

    done = cli("cancel", labels[1])
    assert (done.returncode, done.stdout, "cancelled 1 running" in done.stderr) == (0, "", True), done.stderr
    assert theirs.finish() == 123


def test_cancelling_a_batch(cli, start):
    label, other = str(uuid.uuid4()), str(uuid.uuid4())
    doomed, spared = (start(cli, "exec", "-n", "--batch", batch, *WAITING) for batch in (label, other))
    doomed.wait_stdout("early")
    spared.wait_stdout("early")
    assert cli("cancel", "--batch", label).returncode == 0
    assert doomed.finish() == 123
    assert cli("cancel", "--json", "--batch", other).results[0]["data"]["running"] == 1


def test_a_reader_that_leaves_cancels_the_job(cli):
    session = ["-s", uuid.uuid4()]
    command = cli.command("exec", "-n", *session, "--timeout-ms", 600_000, "yes")
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=cli.env) as child:
        assert child.stdout.readline() == b"y\n"
        child.stdout.close()
        assert child.wait(TIMEOUT) == 128 + signal.SIGPIPE
    assert cli("exec", *session, "true").returncode == 0


def test_a_second_ctrl_c_leaves_at_once(scripted):
    client, stand_in, job = scripted
    client.child.send_signal(signal.SIGINT)
    source = {"topic": job.topic(), "partition": job.partition(), "offset": job.offset()}
    assert json.loads(stand_in.take().value()) == {"op": "cancel", "tenant": "t", "target_source": source}
    client.child.send_signal(signal.SIGINT)
    assert (client.finish(), client.stderr) == (130, "")


def test_repeated_lost_and_foreign_events_do_not_spoil_the_output(scripted):
    client, stand_in, job = scripted
    for event in [output(0, "one "), output(0, "one "), output(8, "three "), {"type": "later"}, b"\xff"]:
        stand_in.publish(job, event)
    stand_in.publish(job, output(0, "sync", stream="stderr"))
    client.wait_stderr("sync")
    assert client.stdout == "one "
    stand_in.answer(job, {"status": "ok", "stdout": "one two three four", "stderr": "sync"})
    assert (client.finish(), client.stdout, client.stderr) == (0, "one two three four", "sync")


def test_a_job_that_is_tried_again_shows_only_what_is_new(scripted):
    client, stand_in, job = scripted
    stand_in.publish(job, output(0, "same\npid 1\n", attempt=1))
    stand_in.publish(job, output(0, "same\npid 2\n", attempt=2))
    stand_in.publish(job, output(11, "from the first\n", attempt=1))
    stand_in.publish(job, output(11, "on\n", attempt=2))
    client.wait_stdout("on\n")
    stand_in.answer(job, {"status": "ok", "attempt": 2, "stdout": "same\npid 2\non\nend\n"})
    assert (client.finish(), client.stdout) == (0, "same\npid 1\npid 2\non\nend\n")
    assert client.stderr.count("the job was started again") == 1
