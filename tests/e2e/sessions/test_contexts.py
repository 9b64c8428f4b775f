"""What holds for contexts in every language."""

from types import SimpleNamespace

import pytest

from harness.jobs.samples import cpu_ms
from harness.jobs.sessions import Context

CODE = {
    "python": SimpleNamespace(
        define="import os, sys\nx = 42",
        show="print(globals().get('x'))",
        unset="None\n",
        spin="print('started')\nwhile True: pass",
        shell="os.system({!r})",
        exit="os._exit(4)",
        stubborn="import signal\nsignal.signal(2, signal.SIG_IGN)\nwhile True: pass",
        echo="print(sys.stdin.read(), os.environ.get('K', '-'), os.getcwd(), *sys.argv[1:])",
        fill="x = b'x' * (400 << 20)",
        pid="print(os.getpid())",
    ),
    "javascript": SimpleNamespace(
        define="let x = 42",
        show="console.log(globalThis.x)",
        unset="undefined\n",
        spin="console.log('started'); while (true);",
        shell="require('child_process').spawnSync('sh', ['-c', {!r}], {{stdio: 'inherit'}})",
        exit="process.exit(4)",
        stubborn="await new Promise(() => setTimeout(() => { while (true); }))",
        echo="let text = ''; for await (const part of process.stdin) text += part;"
        "console.log(text, process.env.K ?? '-', process.cwd(), ...process.argv.slice(2))",
        fill="x = Buffer.alloc(400 << 20, 1)",
        pid="console.log(process.pid)",
    ),
    "bash": SimpleNamespace(
        define="declare x=42",
        show="echo $x",
        unset="\n",
        spin="echo started; while :; do :; done",
        shell="sh -c {!r}",
        exit="exit 4",
        stubborn="trap '' INT; while :; do :; done",
        echo='echo "$(cat)" "${K--}" "$PWD" "$@"',
        fill="printf -v x '%400000000s' ''",
        pid="echo $$",
    ),
}
BRIEF = {"timeout_ms": 300}


@pytest.fixture(params=CODE)
def language(request):
    return request.param


@pytest.fixture
def code(language):
    return CODE[language]


@pytest.fixture
def context(cleanup, any_sandbox, language, code):
    context = cleanup.closing(Context(any_sandbox, language))
    context.ok(code.define)
    return context


@pytest.mark.core
def test_state_outlasts_other_jobs_a_timeout_and_a_cancel(cleanup, service, language, code):
    context = cleanup.closing(Context(service, language))
    context.ok(code.define)
    assert context.run_in_session(command="ls -A")["stdout"] == ""
    late = context.run(code.spin, limits=BRIEF)
    assert (late["status"], late["limit_hit"], late["signal"]) == ("timeout", "timeout_ms", 2)
    cancelled = context.cancel_once_started(code.spin)
    assert (cancelled["status"], cancelled["stdout"]) == ("cancelled", "started\n")
    assert "context_reset" not in late | cancelled
    assert context.prints(code.show, language=None) == "42\n"
    assert context.prints(code.show, context="other") == code.unset


def test_a_cells_children_write_to_it_and_end_with_its_interruption(context, code):
    result = context.ok(code.shell.format("echo out; echo err >&2"))
    assert (result["stdout"], result["stderr"]) == ("out\n", "err\n")
    result = context.run(code.shell.format('trap "" INT; exec sleep 100'), limits=BRIEF)
    assert (result["status"], "context_reset" in result) == ("timeout", False)
    names = context.run_in_session(command="cat /proc/[0-9]*/comm")["stdout"]
    assert "sandq-agent" in names and "sleep" not in names


def test_usage_and_cpu_time_are_the_cells_own(context, code):
    busy = context.run(code.spin, limits={"cpu_ms": 400})
    idle = context.ok(code.show, limits={"cpu_ms": 400})
    spent = [cpu_ms(each) for each in (busy, idle)]
    assert (busy["status"], busy["limit_hit"], idle["stdout"]) == ("timeout", "cpu_ms", "42\n")
    assert spent[0] > 350 > spent[1]


def test_input_variables_folder_and_arguments_are_the_cells_own(context, code):
    files = [{"path": "sub/a", "content": "a"}]
    result = context.ok(
        code.echo, stdin="é", env={"K": "a\nb"}, cwd="sub", args=["", "two"], files=files, collect=["sub/*"]
    )
    assert result["stdout"] == "é a\nb /workspace/sub  two\n"
    assert [file["path"] for file in result["files"]] == ["sub/a"]
    context.ok(code.show, stdin="never read" * 20_000)
    assert context.prints(code.echo) == " - /workspace\n"
    error = context.run(code.show, cwd="absent")["error"]
    assert (error["code"], error["field"]) == ("not_found", "cwd")
    assert context.prints(code.show) == "42\n"


def test_output_is_cut_for_each_cell(context, code):
    result = context.ok(code.shell.format("yes | head -c 3000000"), limits={"output_bytes": 4})
    assert (result["stdout"], result["stdout_bytes"]) == ("y\ny\n", 3_000_000)
    assert context.prints(code.show) == "42\n"


@pytest.mark.parametrize(
    ("how", "limits", "expected"),
    [
        ("exit", {}, {"status": "failed", "exit_code": 4}),
        ("stubborn", BRIEF, {"status": "timeout", "signal": 9}),
        ("fill", {"memory_mib": 128}, {"status": "out_of_memory"}),
    ],
)
def test_the_cell_in_which_the_interpreter_ends_says_so(context, code, how, limits, expected):
    result = context.run(getattr(code, how), limits=limits)
    assert result.items() >= {**expected, "context_reset": True}.items()
    assert context.prints(code.show) == code.unset


def test_a_death_between_cells_is_told_to_the_next(context, code):
    context.run_in_session(command=f"kill -9 {context.prints(code.pid)}")
    result = context.run(code.show)
    assert (result["status"], result["stdout"], result["context_reset"]) == ("ok", code.unset, True)
    context.ok(code.show)


def test_a_cell_that_cannot_run_is_told_why(cleanup, root_sandbox):
    context = cleanup.closing(Context(root_sandbox, "bash"))
    for index in range(16):
        context.ok(":", context=str(index))
    errors = [
        context.run(":", **fields)["error"]
        for fields in ({}, {"context": "0", "language": "python"}, {"session": None})
    ]
    assert [error["code"] for error in errors] == ["limit_exceeded", "session_conflict", "invalid_job"]
    context.run("exit", context="0")
    assert "c has no interpreter" in context.run("", language="c")["error"]["message"]
    assert context.value("1", context="0", language="python") == "1"


def test_an_image_without_the_interpreter(local, tmp_path):
    languages = tmp_path / "languages.json"
    languages.write_text('{"bash": {"interpreter": {"driver": "context.sh", "run": ["absent", "{source}"]}}}')
    assert Context(local(languages=languages), "bash").run(":")["error"]["code"] == "language_unavailable"


def test_killing_the_session_ends_its_cell(root_sandbox):
    context = Context(root_sandbox, "bash")
    source = root_sandbox.submit(context.job(CODE["bash"].spin, live_output=True))
    root_sandbox.wait_output(b"started", session=context.session)
    context.run_in_session(op="session.kill")
    assert root_sandbox.result(source).value["status"] == "cancelled"


def test_a_cells_input_may_be_a_blob(local, tmp_path):
    worker = local(blobs=f"file://{tmp_path}/blobs")
    blob = worker.run({"op": "blob.put", "content_base64": "AAAA" * 200_000})["data"]["blob"]
    bash = Context(worker, "bash")
    bash.ok(":", stdin_blob=blob)
    assert bash.prints("wc -c", stdin_blob=blob) == "600000\n"


def test_a_context_that_has_ended_comes_back_in_its_language(root_sandbox, cleanup):
    context = cleanup.closing(Context(root_sandbox, "bash"))
    context.run_in_session(op="session.create", language="python")
    assert context.run("exit 1")["context_reset"]
    assert context.value("6 * 7", context="other", language=None) == "42"
    assert context.prints("echo $((6 * 7))", language=None) == "42\n"
    assert context.run("exit 1", language=None)["context_reset"]
    assert context.run("process.exit(1)", language="javascript")["context_reset"]
    assert context.value("typeof 1", language=None) == "'number'"


def test_a_context_that_died_between_cells_may_change_its_language(root_sandbox, cleanup):
    context = cleanup.closing(Context(root_sandbox, "bash"))
    pid = context.prints("echo $$").strip()
    context.run_in_session(command=f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.01; done")
    result = context.run("6 * 7", language="python")
    assert (result["value"], result["context_reset"]) == ("42", True)
