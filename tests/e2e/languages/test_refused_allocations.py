"""A program that dies because an allocation was refused is out of memory, and no other is.

The sizes are past the address space, so that every host refuses them, whatever its memory and settings.
"""

import json
from contextlib import closing

import pytest

from harness.jobs.sessions import Context

C = "#include <stdio.h>\n#include <stdlib.h>\n#include <sys/mman.h>\nvolatile size_t n = 1L << 50;\n"
CPP = "#include <cstdio>\n#include <cstdlib>\n#include <new>\nvolatile long n = 1L << 50;\n"
PYTHON = "bytearray(1 << 50)"
NODE = "new ArrayBuffer(2 ** 50);"


def c(body):
    return {"language": "c", "code": f"{C}int main(void) {{ {body} }}"}


def cpp(body):
    return {"language": "cpp", "code": f"{CPP}int main() {{ {body} }}"}


def java(body):
    main = f"public static void main(String[] a) throws Exception {{ {body} }}"
    code = f"class A {{ static Object kept; {main} }}"
    return {"language": "java", "code": code, "limits": {"memory_mib": 72}}


def go(body):
    return {"language": "go", "code": f'package main\nimport "os"\nfunc main() {{ {body}; os.Exit(2) }}'}


def javascript(code):
    return {"language": "javascript", "code": code}


DYING = {
    "python": {"code": PYTHON},
    "python-mmap": {"code": "import mmap; mmap.mmap(-1, 1 << 50)"},
    "python-after-much-output": {
        "code": f"import sys; sys.stderr.write('x' * 99999); {PYTHON}",
        "limits": {"output_bytes": 10},
    },
    "c-malloc": c("volatile char *p = malloc(n); p[n >> 10] = 1;"),
    "c-mmap": c("volatile char *p = mmap(0, n, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); p[0] = 1;"),
    "c-static": {"language": "c", "code": "volatile char a[1L << 50]; int main(void) { a[0] = 1; }"},
    "cpp": cpp("volatile char *p = new char[n]; p[0] = 1;"),
    "rust": {"language": "rust", "code": 'fn main() { println!("{:p}", vec![0u8; 1 << 50].as_ptr()); }'},
    "go": go("os.Stdout.Write(make([]byte, 1<<47))"),
    "java-array-limit": java("kept = new long[Integer.MAX_VALUE];"),
    "java-full-heap": java("for (;;) kept = new Object[] {kept, new int[16]};"),
    "javascript": javascript(NODE),
    "bash": {"language": "bash", "code": "ulimit -v 30000; x=x; while :; do x=$x$x; done"},
    "sh": {"language": "sh", "code": "ulimit -v 30000; x=x; while :; do x=$x$x; done"},
    "command": {"command": f"python3 -c '{PYTHON}'"},
}

FAILING = {
    "python-prints": {"code": "import sys; sys.exit('MemoryError')"},
    "python-raises": {"code": "raise MemoryError"},
    "python-catches": {"code": f"try: {PYTHON}\nexcept MemoryError: raise ValueError"},
    "python-logs": {
        "code": f"import sys, traceback\ntry: {PYTHON}\nexcept MemoryError: traceback.print_exc()\n"
        "sys.exit(3)"
    },
    "c-null": c("volatile char *p = malloc(9), *volatile q = 0; *q = *p;"),
    "c-checks": c("char *volatile p = malloc(n); if (!p) abort();"),
    "c-other-fault": c('char *volatile p = malloc(n); if (!p) *(volatile char *)"constant" = 1;'),
    "c-static-fits": {
        "language": "c",
        "code": "volatile char a[1 << 28], *volatile q; int main(void) { *q = a[0]; }",
        "limits": {"memory_mib": 64},
    },
    "cpp-catches": cpp(
        "try { char *volatile p = new char[n]; }"
        " catch (std::bad_alloc &e) { fputs(e.what(), stderr); abort(); }"
    ),
    "go-prints": go('os.Stderr.WriteString("fatal error: runtime: out of memory\\n")'),
    "java-catches": java(
        "try { kept = new long[1 << 28]; } catch (Error e) { e.printStackTrace(); throw new Exception(e); }"
    ),
    "javascript-prints": javascript(
        "console.error('FATAL ERROR: Allocation failed - JavaScript heap out of memory'); process.exit(1)"
    ),
    "javascript-catches": javascript(f"try {{ {NODE} }} catch (e) {{ console.error(e); null.x; }}"),
}


@pytest.mark.parametrize("name", DYING)
def test_a_death_by_a_refusal_is_out_of_memory(any_sandbox, name):
    result = any_sandbox.run(DYING[name])
    assert (result["status"], result.get("limit_hit")) == ("out_of_memory", "memory_mib"), result


@pytest.mark.parametrize("name", FAILING)
def test_any_other_death_is_a_failure(any_sandbox, name):
    result = any_sandbox.run(FAILING[name])
    assert result["status"] == "failed", result


@pytest.mark.core
def test_a_case_has_its_own_refusal(any_sandbox):
    job = c("volatile char *p = malloc(getchar() == 'a' ? n : 1); *p = 1;")
    result = any_sandbox.run({**job, "cases": [{"stdin": "a"}, {"stdin": "b"}]})
    assert [case["status"] for case in result["cases"]] == ["out_of_memory", "ok"]


@pytest.mark.parametrize(
    "job",
    [
        java("new Thread(() -> kept = new long[1 << 28]).start();"),
        {"code": "import threading; threading.Thread(target=lambda: [0] * 10**14).start()"},
    ],
    ids=["java", "python"],
)
def test_a_thread_that_dies_of_it_gives_no_wrong_answer(root_sandbox, job):
    result = root_sandbox.run({**job, "cases": [{"expected_stdout": "1"}, {"expected_stdout": ""}]})
    assert [case["status"] for case in result["cases"]] == ["out_of_memory", "ok"]
    assert (result["status"], result["limit_hit"]) == ("out_of_memory", "memory_mib")


@pytest.mark.parametrize(("language", "code"), [("python", PYTHON), ("javascript", NODE)])
def test_a_cell_that_ends_by_it_keeps_its_context(root_sandbox, language, code):
    with closing(Context(root_sandbox, language)) as context:
        context.ok("x = 42")
        result = context.run(code)
        assert (result["status"], result["limit_hit"]) == ("out_of_memory", "memory_mib")
        assert "exception" in result and context.value("x") == "42"


def test_a_cell_that_only_logs_it_has_failed(root_sandbox):
    with closing(Context(root_sandbox, "python")) as context:
        code = f"import traceback\ntry: {PYTHON}\nexcept MemoryError: traceback.print_exc()\n1 / 0"
        assert context.run(code)["status"] == "failed"


def test_an_operator_describes_a_languages_report(local, tmp_path):
    rule = {"means": "out_of_memory", "exit_codes": [7], "from": "full: ", "then": "[0-9]+\n$"}
    entry = {"file": "main", "run": ["sh", "{source}"], "crash_reports": [rule], "out_of_heap": "no heap"}
    (tmp_path / "languages.json").write_text(json.dumps({"mine": entry}))
    codes = [
        "echo full: 1 >&2; exit 7",
        "echo no heap >&2; exit 1",
        "echo full: 1 >&2; exit 1",
        "echo full: x >&2; exit 7",
    ]
    results = local(languages=tmp_path / "languages.json").run_all(
        [{"language": "mine", "code": code} for code in codes]
    )
    assert [result["status"] for result in results] == ["out_of_memory"] * 2 + ["failed"] * 2
