"""A limit that refuses a program something, and lets it go on, is named in `limits_reached`."""

import uuid

import pytest

pytestmark = pytest.mark.core

START_THREADS = """
import threading, time
try:
    for _ in range(int(input())):
        threading.Thread(target=time.sleep, args=(1,), daemon=True).start()
except RuntimeError:
    print("refused")"""
FILL = "head -c 9000000 /dev/zero >big"
SMALL_DISK = {"disk_mib": 8}


def test_a_refused_thread_is_named_and_no_other_job_names_it(any_sandbox):
    session, limits = uuid.uuid4().hex, {"pids": 16}
    many, few = any_sandbox.run_all(
        {"code": START_THREADS, "stdin": count, "limits": limits, "session": session} for count in ("40", "2")
    )
    assert (many["status"], many["stdout"], many["limits_reached"]) == ("ok", "refused\n", ["pids"])
    assert (few["status"], few.get("limits_reached")) == ("ok", None)


def test_each_case_names_its_own_and_the_job_names_them_all(any_sandbox):
    cases = [{"stdin": "2"}, {"stdin": "40"}, {"stdin": "2"}]
    result = any_sandbox.run({"code": START_THREADS, "cases": cases, "limits": {"pids": 16}})
    assert [case.get("limits_reached") for case in result["cases"]] == [None, ["pids"], None]
    assert result["limits_reached"] == ["pids"]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (f"{FILL} 2>/dev/null", ["disk_mib"]),
        (f"{FILL}; rm big", ["disk_mib"]),
        ("head -c 7000000 /dev/zero >big", None),
    ],
    ids=["silently", "and-emptied", "nearly"],
)
def test_a_full_disk_is_named(any_sandbox, command, named):
    assert any_sandbox.run({"command": command, "limits": SMALL_DISK}).get("limits_reached") == named


def test_words_alone_do_not_name_a_disk_that_cannot_have_been_full(any_sandbox):
    result = any_sandbox.run({"command": "echo No space left on device"})
    assert result["status"] == "ok" and "limits_reached" not in result


@pytest.mark.runtimes("native", "docker")
def test_a_disk_that_takes_no_more_files_is_named(any_sandbox):
    command = "seq 10000 | xargs touch 2>/dev/null"
    assert any_sandbox.run({"command": command, "limits": SMALL_DISK})["limits_reached"] == ["disk_mib"]


def test_a_disk_that_was_full_before_is_named_only_by_a_job_that_it_refuses(any_sandbox):
    session = uuid.uuid4().hex
    results = any_sandbox.run_all(
        {"command": command, "session": session, "limits": SMALL_DISK}
        for command in (FILL, "ls", "cp /etc/passwd copy")
    )
    assert [result.get("limits_reached") for result in results] == [["disk_mib"], None, ["disk_mib"]]


def test_a_compiler_that_fills_the_disk_names_it(any_sandbox):
    code = "int a[8000000] = {1}; int main() { return a[1]; }"
    result = any_sandbox.run({"language": "c", "code": code, "limits": SMALL_DISK})
    assert (result["status"], result["compile"]["limits_reached"]) == ("compile_error", ["disk_mib"])


def test_a_cell_names_them_too(any_sandbox):
    cell = {"session": uuid.uuid4().hex, "context": "main", "limits": {"pids": 16}}
    refused, later = any_sandbox.run_all(
        [{**cell, "code": START_THREADS, "stdin": "40"}, {**cell, "code": "1"}]
    )
    assert (refused["limits_reached"], later.get("limits_reached")) == (["pids"], None)


@pytest.mark.runtimes("native")
def test_the_command_says_which_limit_was_reached(make_cli):
    done = make_cli()("--local", "exec", "--disk-mib", "8", "--", "sh", "-c", FILL)
    assert "sandq: the program reached its limit disk_mib\n" in done.stderr
