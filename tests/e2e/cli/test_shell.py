"""`sandq shell` and `sandq exec -i -t`."""

import hashlib
import os
import signal
import subprocess
import uuid

import pytest

from harness import TIMEOUT, wait_until
from harness.clients.cli import RunningCli
from harness.clients.terminal import Terminal
from harness.system.flags import flag_words

# Each redraw is whole, and shows the size and the last key.
FULL_SCREEN = """
import curses

def main(screen):
    key = "none"
    while key != "q":
        screen.clear()
        rows, cols = screen.getmaxyx()
        screen.addstr(rows - 1, 0, f"<{rows}x{cols}:{key}>")
        key = screen.getkey()

curses.wrapper(main)
"""


@pytest.fixture
def session():
    return f"shell-{uuid.uuid4()}"


@pytest.fixture
def on_terminal(cleanup):
    return lambda cli, *words, **size: cleanup.closing(Terminal(cli, *words, **size))


@pytest.fixture
def start(cli, cleanup):
    return lambda *words: cleanup.closing(RunningCli(cli, *words))


def running(cluster, session):
    processes = cluster.run({"op": "process.list", "session": session})["data"]["processes"]
    return [process for process in processes if process["running"]]


def work_in_a_shell(terminal):
    wait_until(lambda: not terminal.modes_are_restored, "raw mode")
    terminal.type('echo "$TERM:${BASH_VERSION:+bash}:$(stty size)"\r')
    terminal.expect("xterm:bash:30 100\r\n")

    terminal.type("python3 screen.py\r")
    terminal.expect("\x1b[?1049h")
    terminal.expect("<30x100:none>")
    terminal.type("\x1bOA")
    terminal.expect("<30x100:KEY_UP>")
    terminal.resize(40, 120)
    terminal.expect("<40x120:KEY_RESIZE>")
    terminal.type("q")
    terminal.expect("\x1b[?1049l")

    terminal.type("sh -c 'echo sleeping $((6 * 7)); exec sleep 600'\r")
    terminal.expect("sleeping 42")
    terminal.type("\x03")
    terminal.expect("^C")
    terminal.type('echo "status $?"\r')
    terminal.expect("status 130")

    terminal.type("seq 30000; exit 7\r")
    assert terminal.wait() == 7
    assert "".join(f"{n}\r\n" for n in range(1, 30001)).encode() in terminal.screen
    assert terminal.modes_are_restored and b"sandq:" not in terminal.screen


def test_a_shell_in_a_session(cli, on_terminal, session, tmp_path):
    (tmp_path / "screen.py").write_text(FULL_SCREEN)
    work_in_a_shell(on_terminal(cli, "shell", "-f", tmp_path / "screen.py", session, rows=30, cols=100))
    assert cli("exec", "-s", session, "ls").stdout == "screen.py\n"


@pytest.mark.core
def test_a_local_shell(make_cli, runtime_flags, on_terminal, tmp_path):
    (tmp_path / "screen.py").write_text(FULL_SCREEN)
    words = ["--local", "shell", *flag_words(runtime_flags), "-f", tmp_path / "screen.py"]
    work_in_a_shell(on_terminal(make_cli(), *words, rows=30, cols=100))


def test_a_shell_without_a_session_leaves_none(cli):
    tenant = ["--tenant", str(uuid.uuid4())]
    done = cli("shell", *tenant, stdin="echo out; echo err >&2; [ -t 0 ] || exit 3\n")
    assert (done.returncode, done.stdout, done.stderr) == (3, "out\n", "err\n")
    assert len(cli("session", "list", *tenant).stdout.splitlines()) == 1


def test_without_bash_it_is_sh(cli, session):
    assert cli("exec", "-s", session, "ln", "-s", "/bin/sh", "sh").returncode == 0
    assert cli("shell", session, "-e", "PATH=/workspace", stdin="echo $0").stdout == "sh\n"


def test_a_large_paste_arrives_whole(cli, on_terminal, session):
    paste = os.urandom(500_000).hex()
    line = f"stty raw -echo; echo ready; head -c {len(paste)} | sha256sum"
    terminal = on_terminal(cli, "exec", "-its", session, "sh", "-c", line)
    terminal.expect("ready")
    terminal.type(paste)
    terminal.expect(hashlib.sha256(paste.encode()).hexdigest())
    assert terminal.wait() == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_client_that_is_ended_restores_the_terminal_and_ends_its_process(
    cli, cluster, on_terminal, session, ending
):
    terminal = on_terminal(
        cli, "exec", "-it", "-s", session, "sh", "-c", "trap '' HUP TERM; echo up; sleep 600"
    )
    terminal.expect("up")
    assert not terminal.modes_are_restored and running(cluster, session)
    terminal.child.send_signal(ending)
    assert (terminal.wait(), terminal.modes_are_restored) == (128 + ending, True)
    wait_until(lambda: not running(cluster, session), "the process to end")


@pytest.mark.slow
def test_the_process_of_a_killed_client_ends_too(cluster, start, session):
    client = start("exec", "-i", "-s", session, "sh", "-c", "echo up; sleep 600")
    client.wait_stdout("up")
    client.child.kill()
    wait_until(lambda: not running(cluster, session), "the process to end")


def test_the_end_of_the_session_ends_the_shell(cli, on_terminal, session):
    terminal = on_terminal(cli, "shell", session)
    terminal.type("echo $((6 * 7))\r")
    terminal.expect("42")
    assert cli("session", "kill", session).returncode == 0
    assert terminal.wait() != 0 and terminal.modes_are_restored


def test_a_terminal_without_the_keyboard_still_gets_ctrl_c(cli, on_terminal, session):
    line = "trap 'exit 9' INT; [ -t 1 ] && echo up; sleep 600"
    terminal = on_terminal(cli, "exec", "-t", "-s", session, "sh", "-c", line)
    terminal.expect("up")
    terminal.type("\x03")
    assert terminal.wait() == 9


def test_stdin_is_passed_on_as_it_comes(start, session):
    client = start(
        "exec", "-i", "-s", session, "sh", "-c", "while read x; do echo got $x; done; echo bye >&2; exit 4"
    )
    for word in ("one", "two"):
        client.feed(f"{word}\n".encode())
        client.wait_stdout(f"got {word}\n")
    assert (client.finish(), client.stdout, client.stderr) == (4, "got one\ngot two\n", "bye\n")


@pytest.mark.parametrize(("typed", "shown"), [("", ">>> "), ("print(6 * 7)\n", "42")])
def test_a_line_editor_sees_the_end_of_stdin(cli, typed, shown):
    done = cli("exec", "-it", "python3", stdin=typed)
    assert (done.returncode, shown in done.stdout) == (0, True), done


def test_a_second_ctrl_c_ends_a_program_that_ignores_the_first(cluster, start, session):
    line = "trap 'echo caught' INT; echo up; while :; do sleep 0.05; done"
    client = start("exec", "-i", "-s", session, "sh", "-c", line)
    for word in ("up", "caught"):
        client.wait_stdout(word)
        client.child.send_signal(signal.SIGINT)
    assert client.child.wait(TIMEOUT) == 130
    wait_until(lambda: not running(cluster, session), "the process to end")


@pytest.mark.long
def test_megabytes_pass_through_exactly(cli):
    data = os.urandom(3 << 20)
    done = cli("exec", "-i", "cat", stdin=data)
    assert (done.returncode, done.stderr, done.stdout_bytes == data) == (0, "", True)


def test_a_reader_that_leaves_ends_the_program(cli, cluster, session):
    command = cli.command("exec", "-i", "-s", session, "yes")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=cli.env) as child:
        assert child.stdout.readline() == b"y\n"
        child.stdout.close()
        assert child.wait(TIMEOUT) == 128 + signal.SIGPIPE
    wait_until(lambda: not running(cluster, session), "the process to end")


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["no-such-program"], 127, "no-such-program"),
        (["sh", "-c", "kill -TERM $$"], 143, ""),
        (["-s", "never-made", "--no-create", "true"], 126, "(session_not_found)"),
        (["--timeout-ms", 200, "sleep", 600], 124, "ran out of time"),
    ],
)
def test_exit_codes(cli, words, code, said):
    done = cli("exec", "-i", *words)
    assert (done.returncode, said in done.stderr if said else not done.stderr) == (code, True), done.stderr
