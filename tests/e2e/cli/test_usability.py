"""What `sandq` does for a person at a terminal: help, suggestions, completion, colours and pipes."""

import json
import re
import signal
import subprocess
from contextlib import closing

import pytest

from harness import TIMEOUT
from harness.clients.terminal import Terminal


def test_every_command_has_help_and_is_completed(make_cli):
    cli = make_cli()
    names = re.findall(
        r"^  ([a-z]+(?: [a-z]+)?)  +[A-Z]", cli("--help").stdout.split("Examples")[0], re.MULTILINE
    )
    assert {"run", "results", "session kill", "completion"} <= set(names)
    for name in names:
        assert cli(*name.split(), "--help").stdout.startswith(f"usage: sandq {name} ")
        assert name.split()[-1] in cli("--complete", *name.split()).stdout.split()


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["sess"], ["session"]),
        (["submit", "--queue", ""], ["bulk", "interactive"]),
        (["submit", "--queue", "=", "b"], ["bulk"]),
        (["run", "--network", "f"], ["full"]),
        (["run", "--ordere"], []),
        (["run", "--moun"], []),
        (["--local", "run", "--moun"], ["--mount"]),
        (["exec", "ls", "--"], []),
        (["submit", ""], []),
    ],
)
def test_completion_follows_the_line(make_cli, words, offered):
    done = make_cli()("--complete", *words)
    assert (done.returncode, [line.split("\t")[0] for line in done.stdout.splitlines()]) == (0, offered)


@pytest.mark.parametrize(("words", "meant"), [(["reslts"], "results"), (["submit", "--resme"], "--resume")])
def test_a_mistyped_word_gets_a_suggestion(make_cli, words, meant):
    done = make_cli()(*words)
    assert done.returncode == 2 and re.search(f"did you mean '?{meant}", done.stderr)


def test_the_printed_configuration_reads_back(make_cli):
    cli = make_cli()
    text = cli("--print-config", "--namespace", "flagged", env={"SANDQ_KAFKA": "127.0.0.1:1"}).stdout
    assert "flagged" in text and "127.0.0.1:1" in text
    (cli.account.folder / "config").write_text(text)
    assert cli("--config", "config", "--print-config").stdout.count("flagged") == 1


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_rate_time_left_and_colours_unless_told_not_to(make_cli, no_color):
    cli = make_cli()
    cli.env["NO_COLOR"] = no_color
    jobs = cli.account.folder / "jobs"
    jobs.write_text('{"command": "true"}\n{"command": "sleep 600", "limits": {"timeout_ms": 600000}}\n')
    with closing(Terminal(cli, "--local", "submit", jobs)) as terminal:
        terminal.expect(" left  1 ok" if no_color else " left  1 \x1b[32mok\x1b[m")
        assert re.search(rb"\] 1/2  [\d.]+/s  [\d.]+ m?s left", terminal.screen)
        assert bool(re.search(rb"\x1b\[\d*m", terminal.screen)) != bool(no_color)
        terminal.type("\x03")
        terminal.wait()


def test_it_ends_without_a_word_when_its_reader_has_gone(cli):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(cli.command("submit", "-"), env=cli.env, **pipes) as child:
        child.stdout.close()
        child.stdin.write(b'{"command": "true"}\n')
        child.stdin.close()
        assert (child.wait(TIMEOUT), child.stderr.read()) == (-signal.SIGPIPE, b"")


def test_judged_cases_are_shown_as_verdicts(make_cli):
    cli = make_cli()
    cases = [
        {"name": "near", "stdin": "1.01", "expected_stdout": "1"},
        {"stdin": "2", "expected_stdout": "3"},
    ]
    (cli.account.folder / "cases").write_text(json.dumps([*cases, {"stdin": ""}]))
    flags = ["--cases", "cases", "--compare", "0.1", "--stop-on-failure"]
    done = cli("--local", "run", *flags, "-c", "print(input())")
    rows = [line.split()[:3] for line in done.stdout.splitlines()[1:]]
    assert rows == [["1", "near", "ok"], ["2", "-", "wrong_answer"], ["3", "-", "skipped"]]
    assert done.returncode == 1 and "case 2, stdout: 2\n" in done.stderr
