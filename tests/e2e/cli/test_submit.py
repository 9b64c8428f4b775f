"""`sandq submit`, through Kafka and with --local."""

import bz2
import fcntl
import gzip
import io
import json
import lzma
import os
import pty
import re
import struct
import subprocess
import termios
import threading
import uuid
import zipfile
from contextlib import suppress

import pytest

from harness import MIB, TIMEOUT
from harness.jobs.samples import as_lines
from harness.system.resources import peak_memory

JOBS = [{"id": number, "command": f"echo {word}"} for number, word in enumerate(["a", "é", "😀"])]
LINES = "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in JOBS)


@pytest.mark.long
def test_each_job_gets_one_result_and_a_summary_follows(kafka_or_local):
    cli, words = kafka_or_local
    done = cli(
        *words, "submit", "-", stdin=as_lines({"id": n, "command": f"exit {int(n < 5)}"} for n in range(60))
    )
    assert (done.returncode, sorted(result["id"] for result in done.results)) == (0, list(range(60)))
    assert re.fullmatch(
        r"sandq: 60 jobs in [\d.]+ s: 55 ok, 5 failed\nsandq: latency p50 .*; CPU .*\n", done.stderr
    )


def test_ordered_keeps_the_order_of_the_input(kafka_or_local):
    cli, words = kafka_or_local
    jobs = [{"id": 0, "command": "sleep 1"}, {"id": 1}, *({"id": n, "command": "true"} for n in range(2, 9))]
    done = cli(*words, "submit", "--ordered", "-q", "-", stdin=as_lines(jobs))
    assert ([result["id"] for result in done.results], done.stderr) == (list(range(9)), "")


def test_results_come_while_stdin_is_open(kafka_or_local, start):
    cli, words = kafka_or_local
    client = start(cli, *words, "submit", "-")
    for count, job in enumerate(JOBS, 1):
        client.write(job)
        assert client.wait_results(count)[-1]["id"] == job["id"]
    assert client.finish() == 0


def test_the_lines_of_a_session_run_in_order(kafka_or_local):
    cli, words = kafka_or_local
    jobs = [{"session": "submit-order", "command": f"echo {n} >> log; cat log"} for n in range(20)]
    done = cli(*words, "submit", "--ordered", "-", stdin=as_lines(jobs))
    assert done.results[-1]["stdout"].split() == [str(n) for n in range(20)]


def test_operations_that_take_no_slot_keep_their_place_and_events_are_not_printed(kafka_or_local):
    cli, words = kafka_or_local
    jobs = [
        {"op": "session.create"},
        {"op": "session.renew", "ttl_ms": 77_000},
        {"op": "process.start", "process": "p", "command": "cat > fed; touch done", "live_output": True},
        *({"op": "process.write", "process": "p", "stdin": f"{n} ", "close": n == 9} for n in range(10)),
        {"command": "until [ -e done ]; do sleep 0.01; done; cat fed", "live_output": True},
        {"op": "session.destroy"},
    ]
    session = f"submit-{uuid.uuid4()}"
    done = cli(
        *words, "submit", "--ordered", "-", stdin=as_lines({**job, "session": session} for job in jobs)
    )
    assert [result["status"] for result in done.results] == ["ok"] * len(jobs), done.stdout
    assert done.results[-2]["stdout"] == "0 1 2 3 4 5 6 7 8 9 "


@pytest.mark.long
def test_bad_lines_are_rejected_by_their_number_and_the_rest_run(kafka_or_local):
    cli, words = kafka_or_local
    lines = [
        b'{"id": "cut", "code": "print(1)"',
        b'{"command": "true"}',
        b"",
        b"plain words",
        b"[1, 2]",
        b'{"id": "typo", "coed": "1"}',
        b'{"code": "\xff"}',
        b'{"id": "huge", "code": "' + b"x" * 3_000_000 + b'"}',
        b'{"command": "true"}',
    ]
    done = cli(*words, "submit", "--ordered", "-", stdin=b"\n".join(lines))
    errors = [result.get("error") for result in done.results]
    assert [error and (error["details"]["line"], error["code"]) for error in errors] == [
        (1, "invalid_json"),
        None,
        (4, "invalid_json"),
        (5, "invalid_job"),
        (6, "invalid_job"),
        (7, "invalid_json"),
        (8, "too_large"),
        None,
    ]
    assert all(error["message"].startswith(f"line {error['details']['line']}: ") for error in errors if error)
    assert "not UTF-8" in errors[5]["message"] and "1000000 bytes" in errors[6]["message"]
    assert [done.results[index]["id"] for index in (0, 4, 6)] == ["cut", "typo", "huge"]
    assert len({json.dumps(result["source"]) for result in done.results}) == len(done.results)
    assert done.returncode == 0


@pytest.mark.long
def test_a_job_of_the_largest_size_runs(kafka_or_local):
    cli, words = kafka_or_local
    line = json.dumps({"command": "wc -c", "stdin": ""})
    padding = 1_000_000 - len(line)
    [result] = cli(*words, "submit", "-", stdin=line[:-2] + "x" * padding + '"}\r\n').results
    assert result["stdout"] == f"{padding}\n"


def test_batch_labels_every_job_and_tenant_those_without(kafka_or_local):
    cli, words = kafka_or_local
    number = 123456789012345678901234567890
    jobs = as_lines([{"code": "", "meta": number}, {"code": "", "batch": "old", "tenant": "own"}]) + "junk"
    results = cli(
        *words, "submit", "--ordered", "--batch", 'say "hi"', "--tenant", "given", "-", stdin=jobs
    ).results
    assert [result["batch"] for result in results] == ['say "hi"'] * 3
    assert [result["tenant"] for result in results] == ["given", "own", "given"]
    assert results[0]["meta"] == number


FORMS = {
    "byte-order mark": LINES.encode("utf-8-sig"),
    "CRLF, blank lines and no last newline": ("\n" + LINES.rstrip()).replace("\n", "\r\n\r\n").encode(),
    "UTF-16 from PowerShell": LINES.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + LINES).encode("utf-16-be"),
    "gzip": gzip.compress(LINES.encode()),
    "gzipped UTF-16": gzip.compress(LINES.encode("utf-16")),
    "an array on one line": json.dumps(JOBS).encode(),
    "a pretty array": json.dumps(JOBS, indent=2).encode(),
    "pretty objects in a row": "\n".join(json.dumps(job, indent=4) for job in JOBS).encode(),
    "objects that wrap before a list's item": LINES.replace("}", ', "meta": [\n  {}\n]}').encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(make_cli, tmp_path, form):
    (tmp_path / "jobs").write_bytes(FORMS[form])
    done = make_cli()("--local", "submit", "--ordered", tmp_path / "jobs")
    assert (done.returncode, [result["stdout"] for result in done.results]) == (0, ["a\n", "é\n", "😀\n"])


def zipped(text):
    made = io.BytesIO()
    with zipfile.ZipFile(made, "w") as archive:
        archive.writestr("jobs.jsonl", text)
    return made.getvalue()


NOT_TEXT = {
    "zip": zipped(LINES),
    "xz": lzma.compress(LINES.encode()),
    "bzip2": bz2.compress(LINES.encode()),
    "the start of zstd": b"\x28\xb5\x2f\xfd\x24\n",
    "UTF-16 with no mark": LINES.encode("utf-16-le"),
    "a big-endian array with no mark": json.dumps(JOBS).encode("utf-16-be"),
}


@pytest.mark.parametrize("form", NOT_TEXT)
def test_a_file_that_is_not_text_is_refused_as_a_whole(make_cli, form):
    done = make_cli()("--local", "submit", "-", stdin=NOT_TEXT[form])
    assert (done.returncode, done.stdout) == (125, "") and "cannot read stdin: it is not text" in done.stderr


@pytest.mark.parametrize(
    "first", [b'{"command": "\xe9\x00"}', b"# r\xe9sum\xe9", b"x", b"\x1b[1mwarning\x1b[m", b'{"args": [']
)
def test_a_bad_first_line_of_text_costs_only_itself(make_cli, first):
    done = make_cli()("--local", "submit", "--ordered", "-", stdin=first + b"\n" + LINES.encode())
    assert [result["status"] for result in done.results] == ["rejected", "ok", "ok", "ok"]


def test_the_last_job_runs_after_a_line_that_is_cut_before_a_value(make_cli):
    done = make_cli()("--local", "submit", "--ordered", "-", stdin='{"meta":\n{"command": "true"}')
    assert [result["status"] for result in done.results] == ["rejected", "ok"]


def test_a_cut_gzip_file_fails_after_the_jobs_before_the_cut(make_cli):
    done = make_cli()("--local", "submit", "-", stdin=gzip.compress(LINES.encode())[:-4])
    assert (done.returncode, len(done.results)) == (125, 3)
    assert "cannot read stdin: its gzip data is cut short" in done.stderr


def test_no_jobs_and_no_file(make_cli):
    cli = make_cli()
    empty, missing = cli("--local", "submit", "-"), cli("--local", "submit", "absent.jsonl")
    assert (empty.returncode, empty.stdout) == (0, "")
    assert missing.returncode == 2 and "cannot open absent.jsonl" in missing.stderr


def test_a_full_disk_is_a_failure(make_cli):
    cli = make_cli()
    with open("/dev/full", "wb") as full:
        command = cli.command("--local", "submit", "-")
        done = subprocess.run(
            command, input=LINES, text=True, stdout=full, stderr=subprocess.PIPE, env=cli.env, check=False
        )
    assert done.returncode == 125 and "No space left" in done.stderr


@pytest.mark.long
def test_results_of_jobs_with_reply_to_are_printed(cli, cluster):
    there, absent = cluster.topic("results.submit"), cluster.topic("results.submit-absent")
    cluster.kafka.create_topic(there, partitions=2)
    topics = [there, absent, cluster.topic("forbidden"), cluster.topic("jobs.bulk")]
    done = cli("submit", "--ordered", "-", stdin=as_lines({"code": "", "reply_to": name} for name in topics))
    assert [(result["status"], "reply_error" in result) for result in done.results[:2]] == [
        ("ok", False),
        ("ok", True),
    ]
    assert [result["error"]["code"] for result in done.results[2:]] == ["not_allowed"] * 2
    assert not cluster.kafka.topics().keys() & {absent, cluster.topic("forbidden")}


@pytest.mark.long
def test_results_that_wait_their_turn_do_not_pile_up_in_memory(make_cluster, make_cli, start):
    """With --ordered, 300 MB of rejections wait behind a first job that no dispatcher answers yet."""
    cluster = make_cluster(dispatchers=0, workers=0)
    cli = make_cli(cluster)
    cli.env["ASAN_OPTIONS"] = "quarantine_size_mb=1"
    client = start(cli, "submit", "--ordered", "-")
    client.write({"id": "first", "op": "cluster.status"})
    for number in range(20_000):
        client.write({"id": number, "meta": "x" * 15_000})
    cluster.add_dispatcher()
    assert [result["id"] for result in client.wait_results(20_001)] == ["first", *range(20_000)]
    assert peak_memory(client.child.pid) < 150 * MIB


@pytest.mark.slow
def test_a_million_jobs_are_streamed_in_bounded_memory(make_cli, cleanup):
    """The jobs ask about sessions that do not exist, which the worker answers without a sandbox."""
    cli = make_cli()
    cli.env["ASAN_OPTIONS"] = "quarantine_size_mb=1"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    child = cleanup.enter_context(
        subprocess.Popen(cli.command("--local", "submit", "-q", "-"), env=cli.env, **pipes)
    )
    cleanup.callback(child.kill)
    lines = b"".join(b'{"op": "session.get", "session": "%d"}\n' % number for number in range(1_000_000))
    threading.Thread(target=lambda: (child.stdin.write(lines), child.stdin.flush()), daemon=True).start()
    assert all(b"session_not_found" in child.stdout.readline() for _ in range(1_000_000))
    assert peak_memory(child.pid) < 100 * MIB


@pytest.mark.long
def test_a_backlog_stays_in_the_input(make_cluster, make_cli, start, tmp_path):
    cluster = make_cluster(dispatchers=0, workers=0)
    line = b'{"code": ""}\n'
    (tmp_path / "jobs").write_bytes(line * 500_000)
    client = start(make_cli(cluster), "submit", tmp_path / "jobs")
    client.wait_stderr("still waiting")
    process = f"/proc/{client.child.pid}"
    [fd] = [fd for fd in os.listdir(f"{process}/fd") if os.readlink(f"{process}/fd/{fd}").endswith("/jobs")]
    with open(f"{process}/fdinfo/{fd}") as info:
        assert 0 < int(info.readline().split()[1]) < len(line) * 60_000


def on_terminal(cli, path, results_too):
    """What the terminal got from a submission, and what stdout got if it was not the terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 40, 0, 0))
    child = subprocess.Popen(
        cli.command("--local", "submit", path),
        stdout=theirs if results_too else subprocess.PIPE,
        stderr=theirs,
        env={**cli.env, "TERM": "xterm", "NO_COLOR": "1"},
    )
    os.close(theirs)
    screen = b""
    with suppress(OSError):  # EIO is how a terminal ends
        while data := os.read(ours, 65536):
            screen += data
    os.close(ours)
    return screen.decode(), child.communicate(timeout=TIMEOUT)[0]


@pytest.mark.parametrize("results_too", [False, True])
def test_a_terminal_shows_a_bar_that_gives_way(make_cli, tmp_path, results_too):
    (tmp_path / "jobs").write_text(as_lines({"session": "s", "command": c} for c in ["true", "sleep 1"]))
    screen, stdout = on_terminal(make_cli(), tmp_path / "jobs", results_too)

    bars = re.findall(r"\r(\[.*?)\x1b\[K", screen)
    assert any(bar.startswith("[######------] 1/2 ") for bar in bars)
    assert max(map(len, bars)) < 40
    *results, summary, _figures, last = [line.rsplit("\r\x1b[K", 1)[-1] for line in screen.split("\r\n")]
    assert summary.startswith("sandq: 2 jobs") and last == ""
    assert [json.loads(line)["status"] for line in (stdout.splitlines() if stdout else results)] == ["ok"] * 2
