"""`sandq run` and `sandq exec`, and the command line as a whole."""

import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import uuid
from functools import partial

import pytest

from harness import TIMEOUT


@pytest.fixture(params=["kafka", "local"])
def any_cli(request, make_cli):
    """Runs `sandq` against the shared cluster, and then with --local."""
    return partial(make_cli(), "--local") if request.param == "local" else request.getfixturevalue("cli")


def test_output_and_exit_code_are_the_programs(any_cli):
    done = any_cli("run", "-c", "import os; os.write(1, bytes(range(256))); os.write(2, b'oh'); os._exit(7)")
    assert (done.returncode, done.stdout_bytes, done.stderr) == (7, bytes(range(256)), "oh")


@pytest.mark.parametrize("data", [b"some text\n", bytes(range(256)) * 100, b"\0" * 250_000], ids=len)
def test_stdin_reaches_the_program_exactly(any_cli, data):
    assert any_cli("exec", "--", "sha256sum", stdin=data).stdout_bytes == subprocess.check_output(
        ["sha256sum"], input=data
    )


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["exec", "sh", "-c", "kill -TERM $$"], 128 + 15, "killed by signal 15"),
        (["exec", "--timeout-ms", 200, "sleep", 60], 124, "ran out of time (timeout_ms)"),
        (["exec", "--deadline", "2001-01-01T00:00:00Z", "true"], 123, "deadline passed"),
        (["exec", "no-such-program"], 127, "no-such-program"),
        (["run", "-l", "cobol", "-c", "1"], 126, "(unknown_language)"),
        (["exec", "-s", "never-made", "--no-create", "true"], 126, "(session_not_found)"),
        (["exec", "--memory-mib", 10**9, "true"], 126, "(limit_exceeded)"),
        (["exec", "--output-bytes", 2, "echo", "hello"], 0, "the start of the 6 bytes of stdout"),
    ],
)
def test_exit_codes(any_cli, words, code, said):
    done = any_cli(*words)
    assert (done.returncode, said in done.stderr) == (code, True), done.stderr


def test_running_out_of_memory(cli):
    done = cli("run", "--memory-mib", 32, "-c", "b'x' * (200 << 20)")
    assert done.returncode == 137 and "ran out of memory" in done.stderr


def test_json_prints_the_result(any_cli):
    labels = [
        "--id",
        "a",
        "--batch",
        "b",
        "--tenant",
        "t",
        "--meta",
        '{"n":\n123456789012345678901234567890}',
    ]
    done = any_cli("run", "--json", *labels, "-c", "print(1); exit(3)")
    [result] = done.results
    assert (done.returncode, done.stderr, result["stdout"]) == (3, "", "1\n")
    assert [result[name] for name in ("id", "batch", "tenant")] == ["a", "b", "t"]
    assert result["meta"] == {"n": 123456789012345678901234567890}


def test_the_language_comes_from_the_extension(local_cli, tmp_path):
    (tmp_path / "a.py").write_text("import sys; print(sys.argv[1:])", encoding="utf-8-sig")
    for name in ("a.sh", "a.txt"):
        (tmp_path / name).write_text('echo "$1"')
    assert local_cli("run", tmp_path / "a.py", "--", "--json", "b c").stdout == "['--json', 'b c']\n"
    assert local_cli("run", tmp_path / "a.sh", "one").stdout == "one\n"
    assert local_cli("run", "-lsh", tmp_path / "a.txt", "two").stdout == "two\n"
    assert "give it with -l" in local_cli("run", tmp_path / "a.txt").stderr


def test_code_from_stdin(local_cli):
    assert local_cli("run", "-", stdin="print(6 * 7)").stdout == "42\n"


def test_what_follows_the_program_is_the_programs(local_cli):
    assert local_cli("exec", "echo", "--help", "--kafka", "--", "-q").stdout == "--help --kafka -- -q\n"


def test_variables_files_and_folders(local_cli, tmp_path):
    (tmp_path / "data").write_bytes(b"\xff\x00")
    (tmp_path / "tool").write_text('#!/bin/sh\necho "$A $B $PWD"; cp ../data made.out\n')
    (tmp_path / "tool").chmod(0o755)
    files = ["-f", tmp_path / "data", "-f", f"{tmp_path}/tool:bin/", "--collect", "bin/*.out"]
    folders = ["--workdir", "/job", "--cwd", "bin", "-o", tmp_path / "out"]
    done = local_cli("exec", *files, *folders, "-e", "A=x=y", "--env", "B", "./tool", env={"B": "passed"})
    assert (done.returncode, done.stdout) == (0, "x=y passed /job/bin\n"), done.stderr
    assert (tmp_path / "out/bin/made.out").read_bytes() == b"\xff\x00"


def test_stdin_that_no_job_can_carry_and_no_store_takes(make_cluster, make_cli):
    done = make_cli(make_cluster(workers=1))("exec", "cat", stdin=b"x" * 1_000_001)
    assert done.returncode == 126 and "1000000 bytes" in done.stderr


@pytest.mark.long
def test_what_does_not_fit_a_record_travels_as_blobs(local_cli, tmp_path):
    stdin, large, medium = (os.urandom(size) for size in (2_500_000, 1_500_000, 500_000))
    files = {"large": large, "first": medium, "second": medium[::-1]}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    flags = [word for name in files for word in ("-f", tmp_path / name)]
    line = "cat - large first second > joined"
    done = local_cli(
        "exec", *flags, "--collect", "joined", "-o", tmp_path / "out", "sh", "-c", line, stdin=stdin
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "out/joined").read_bytes() == b"".join([stdin, *files.values()])


def test_a_context_keeps_its_state_and_shows_its_value(cli):
    run = partial(cli, "run", "-s", f"context-{uuid.uuid4()}", "--context", "main", "-c")
    assert run("x = 6; print('set')").stdout == "set\n"
    assert run("x * 7").stdout == "42\n"
    failed = run("x / 0")
    assert (failed.returncode, failed.stderr.count("ZeroDivisionError")) == (1, 1), failed.stderr


def test_an_idle_stdin_does_not_hang_the_job(make_cli, start):
    client = start(make_cli(), "--local", "exec", "echo", "ran")
    assert (client.child.wait(TIMEOUT), client.stdout, client.stderr) == (0, "ran\n", "")


def test_a_program_that_waits_for_an_idle_stdin_runs_out_of_time(make_cli, start):
    client = start(make_cli(), "--local", "exec", "--timeout-ms", 200, "cat")
    assert (client.child.wait(TIMEOUT), "stdin was still open" in client.stderr) == (124, True)


def test_no_stdin_leaves_it_alone(local_cli):
    assert local_cli("exec", "-n", "wc", "-c", stdin="unread").stdout == "0\n"


@pytest.mark.parametrize("pipeline", ["{late} | {sandq} cat", "{late} | ({sandq} -i cat; true)"])
@pytest.mark.long
def test_slow_input_is_waited_for(make_cli, pipeline):
    cli = make_cli()
    line = pipeline.format(late="(sleep 3; echo late)", sandq=shlex.join(cli.command("--local", "exec")))
    assert subprocess.check_output(["bash", "-c", line], env=cli.env, timeout=TIMEOUT) == b"late\n"


def test_a_terminal_is_not_read(make_cli):
    cli = make_cli()
    ours, theirs = pty.openpty()
    os.write(ours, b"typed ahead\n")
    command = cli.command("--local", "exec", "wc", "-c")
    assert subprocess.check_output(command, stdin=theirs, env=cli.env, timeout=TIMEOUT) == b"0\n"
    os.close(ours)
    os.close(theirs)


def test_local_without_cgroups_says_so_once(make_cli):
    done = make_cli(rootless=True, cgroups=False)("--local", "submit", "-q", "-", stdin='{"code": ""}\n' * 3)
    assert [(result["status"], "memory_mib" in result["unenforced"]) for result in done.results] == [
        ("ok", True)
    ] * 3
    assert len(done.stderr.splitlines()) == 1, done.stderr


def test_local_hands_on_its_settings(local_cli, tmp_path):
    (tmp_path / "config").write_text("max-memory-mib = 64\n")
    assert local_cli("exec", "--config", tmp_path / "config", "--memory-mib", 65, "true").returncode == 126
    assert local_cli("exec", "--memory-mib", 65, "true", env={"SANDQ_MAX_MEMORY_MIB": "64"}).returncode == 126
    large = local_cli("exec", "--max-record-bytes", 3_000_000, "wc", "-c", stdin="x" * 2_000_000)
    assert large.stdout == "2000000\n"


def test_the_worker_is_looked_for_on_path(make_cli):
    cli = make_cli()
    built, cli.account.bin = cli.account.bin, cli.account.folder
    shutil.copy(built / "sandq", cli.account.bin)
    system = "/usr/bin:/bin"
    assert cli("--local", "exec", "true", env={"PATH": f"{built}:{system}"}).returncode == 0
    missing = cli("--local", "exec", "true", env={"PATH": system})
    assert missing.returncode == 125 and "cannot start sandq-worker" in missing.stderr


def test_a_local_worker_that_dies_is_reported(make_cli, start):
    client = start(make_cli(), "--local", "submit", "-")
    client.write({"command": "true"})
    client.wait_results(1)
    with open(f"/proc/{client.child.pid}/task/{client.child.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGKILL)
    assert client.child.wait(TIMEOUT) == 125
    assert "the local worker was killed by signal 9" in client.stderr


def test_a_killed_client_takes_its_local_worker_along(make_cli, cleanup, start):
    client = start(make_cli(), "--local", "submit", "-")
    client.write({"command": "sleep 600", "limits": {"timeout_ms": 600_000}}, {"command": "true"})
    assert client.wait_results(1)[0]["status"] == "ok"
    with open(f"/proc/{client.child.pid}/task/{client.child.pid}/children") as children:
        worker = os.pidfd_open(int(children.read()))
    cleanup.callback(os.close, worker)
    client.child.kill()
    assert select.select([worker], [], [], TIMEOUT)[0]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "a command is needed"),
        (["sumbit"], "did you mean 'submit'?"),
        (["session"], "session needs one of"),
        (["session", "destory"], "did you mean 'session destroy'?"),
        (["session", "show"], "usage: sandq session show"),
        (["run"], "run needs a file"),
        (["run", "absent.py"], "cannot open absent.py"),
        (["run", "--timeout", "1"], "did you mean '--timeout-ms'?"),
        (["run", "--timeout-ms", "5s"], "'5s' is not a plain number"),
        (["run", "-c"], "--code needs a value"),
        (["run", "-c", "1", "--meta", "{"], "--meta: not JSON"),
        (["run", "-c", "1", "--collect", "*"], "--collect needs --output-dir"),
        (["run", "-c", "1", "--ordered"], "run has no flag --ordered"),
        (["run", "-c", "1", "-e", "SURELY_NOT_SET"], "SURELY_NOT_SET is not set"),
        (["-c", "1", "run"], "--code goes after the command"),
        (["submit", "-", "--queue", "fast"], "neither bulk nor interactive"),
        (["submit", "-", "--partitions", "many"], "--partitions: 'many'"),
        (["--local", "status"], "--local is for run, exec, shell and submit"),
        (["cancel"], "cancel needs a job's id"),
        (["exec", "-it", "--json", "true"], "--json is for a job"),
        (["exec", "-iz", "true"], "unknown flag '-z'"),
        (["cp", "a", "b"], "must be SESSION:PATH"),
        (["cp", "a:x", "b:y"], "only one side can be in a session"),
        (["cp", "a:x", "b:y", "."], "in one session"),
        (["cp", "absent", "a:"], "cannot open absent"),
    ],
)
def test_a_mistake_is_named(make_cli, words, said):
    done = make_cli()(*words)
    assert (done.returncode, done.stdout, said in done.stderr) == (2, "", True), done.stderr


def test_help_and_version(make_cli):
    cli = make_cli()
    overview, submit = cli("--help").stdout, cli("submit", "-h").stdout
    assert "session renew" in overview and "SANDQ_KAFKA" in overview
    assert "--ordered" in submit and "--timeout-ms N  " not in submit.split("Settings")[0]
    assert cli("help", "submit").stdout == submit
    assert cli("--version").stdout.startswith("sandq 0.")
