"""Bash contexts."""

import pytest

from harness.jobs.sessions import Context


@pytest.fixture
def bash(cleanup, any_sandbox):
    return cleanup.closing(Context(any_sandbox, "bash"))


def test_the_shells_state_lasts(bash):
    first = bash.run("mkdir sub; cd sub; export K=v; declare -A m=([a]=1); f() { echo f; }; alias g=f; false")
    assert (first["status"], first["exit_code"], first["value"]) == ("failed", 1, None)
    assert bash.prints("echo $PWD ${m[a]}; printenv K; g") == "/workspace/sub 1\nv\nf\n"
    assert bash.prints("echo $PWD $K", cwd="/tmp", env={"K": "lent"}) == "/tmp lent\n"
    assert bash.prints("echo $PWD $K") == "/workspace/sub v\n"


def test_what_would_end_a_script_ends_only_the_cell(bash):
    bash.ok("x=kept")
    cells = {
        'echo "unfinished': 2,
        "if true; then": 2,
        "return 7; echo no": 7,
        "break": 0,
        "exec >/dev/null 2>&1 </dev/null 3>&-; echo no": 0,
        "IFS=:; set -u; read() { :; }; printf() { :; }": 0,
        "set -e; f() { (exit 4); echo no; }; while :; do f; done; echo no": 4,
        "false; echo no": 1,
    }
    results = {code: bash.run(code) for code in cells}
    assert {code: result["exit_code"] for code, result in results.items()} == cells
    assert {result["stdout"] for result in results.values()} == {""}
    assert bash.prints("false || echo $x") == "kept\n"


def test_an_interruption_leaves_every_function_and_spares_earlier_children(bash):
    bash.ok("sleep 100 & server=$!; f() { while :; do sleep 100; done; }")
    result = bash.run("while :; do f; echo no; done; echo no", limits={"timeout_ms": 200})
    assert (result["status"], result["stdout"]) == ("timeout", "")
    bash.ok("kill -0 $server")


def test_a_trace_has_nothing_of_the_driver(bash):
    bash.ok("set -x")
    assert bash.ok("echo a")["stderr"].lstrip("+") == " echo a\n"


def test_a_large_cell(bash):
    assert bash.prints(f"wc -c <<'END'\n{'é' * 100_000}\nEND").strip() == "200001"
