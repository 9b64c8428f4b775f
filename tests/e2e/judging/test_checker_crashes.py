"""A fault in a checker is never a wrong answer, and output that a checker cannot parse always is."""

import pytest

JAVA = (
    "class A { public static void main(String[] a) throws Exception {"
    " assert Integer.parseInt(java.nio.file.Files.readString(java.nio.file.Path.of(a[1]))) == 1; } }"
)
GO = (
    'package main\nimport ("os"; "strconv")\nfunc main() { text, _ := os.ReadFile(os.Args[2])\n'
    "if _, err := strconv.Atoi(string(text)); err != nil { panic(err) } }"
)
READ_IN_NODE = "require('fs').readFileSync(process.argv[3], 'utf8')"

# Each of these checkers accepts the answer 1, and crashes on a word.
PARSERS = {
    "python": ("python", "import sys; int(open(sys.argv[2]).read())"),
    "python-thread": (
        "python",
        "import sys, threading; threading.Thread(target=int, args=[open(sys.argv[2]).read()]).start()",
    ),
    "python-eval": ("python", "import sys; eval(open(sys.argv[2]).read())"),
    "python-literal": ("python", "import ast, sys; ast.literal_eval(open(sys.argv[2]).read())"),
    "python-memory": ("python", "import sys; bytearray(1 if open(sys.argv[2]).read() == '1' else 1 << 50)"),
    "javascript": ("javascript", f"JSON.parse({READ_IN_NODE})"),
    "javascript-eval": ("javascript", f"eval({READ_IN_NODE})"),
    "java": ("java", JAVA),
    "go": ("go", GO),
    "bash": ("bash", '[ "$(cat "$2")" -eq 1 ]'),
    "sh": ("sh", '[ "$(cat "$2")" -eq 1 ]'),
}

INVALID = {
    "python-syntax": ("python", "def broken(:\n"),
    "python-indentation": ("python", "if True:\npass"),
    "python-import": ("python", "import absent"),
    "python-name": ("python", "def check(): absent\ncheck()"),
    "python-name-in-thread": ("python", "import threading; threading.Thread(target=lambda: absent).start()"),
    "python-name-in-module": ("python", "import sys; sys.absent(0)"),
    "javascript-syntax": ("javascript", "let let = ;"),
    "javascript-module-syntax": ("javascript", "import fs from 'fs'; let let = ;"),
    "javascript-require": ("javascript", "require('absent')"),
    "javascript-import": ("javascript", "import 'absent'"),
    "javascript-import-name": ("javascript", "import { absent } from 'fs'"),
    "typescript-name": ("typescript", "[1].map((n: number) => absent)"),
    "java-no-main": ("java", "class Main {}"),
    "bash-syntax": ("bash", "if then"),
    "bash-open-quote": ("bash", "echo '"),
    "bash-name": ("bash", "absent || exit 1"),
    "sh-syntax": ("sh", "if then"),
    "sh-name": ("sh", "absent || exit 1"),
}


def judge(worker, checker, cases):
    """Judges, with this checker, a program that prints its input."""
    compare = {"checker": dict(zip(("language", "code"), checker, strict=True))}
    result = worker.run({"language": "sh", "code": "cat", "cases": cases, "compare": compare})
    return result, [case["status"] for case in result["cases"]]


@pytest.mark.parametrize("name", [pytest.param("python", marks=pytest.mark.core), *list(PARSERS)[1:]])
def test_an_exception_refuses_unless_the_expected_output_causes_one(any_sandbox, name):
    cases = [
        {"stdin": "two words", "expected_stdout": "1"},
        {"stdin": "1", "expected_stdout": "1"},
        {"stdin": "word"},
        {"stdin": "word", "expected_stdout": "other"},
        {},
    ]
    result, verdicts = judge(any_sandbox, PARSERS[name], cases)
    assert verdicts == ["wrong_answer", "ok", "wrong_answer", "error", "skipped"], result
    assert (result["error"]["code"], result["error"]["details"]["case"]) == ("checker_failed", 3)


@pytest.mark.parametrize("name", INVALID)
def test_invalid_code_gives_no_verdict(any_sandbox, name):
    result, verdicts = judge(any_sandbox, INVALID[name], [{}])
    assert verdicts == ["error"], result
    assert result["error"]["code"] == "checker_failed"
    assert (
        "syntax, import or name error" in result["error"]["message"] and result["error"]["details"]["output"]
    )


def test_a_name_error_that_only_a_wrong_answer_reaches_gives_no_verdict(root_sandbox):
    checker = ("python", "import sys\nif open(sys.argv[2]).read() != '1': absent()")
    assert judge(root_sandbox, checker, [{"stdin": "2", "expected_stdout": "1"}])[1] == ["error"]


def test_the_expected_output_need_not_be_an_answer(root_sandbox):
    checker = ("python", "import sys\nif int(open(sys.argv[2]).read()) != 1: sys.exit('not one')")
    cases = [{"stdin": given, "expected_stdout": "2"} for given in ("3", "word")]
    result, verdicts = judge(root_sandbox, checker, cases)
    assert verdicts == ["wrong_answer"] * 2
    assert [case["checker_output"][:7] for case in result["cases"]] == ["not one", "Traceba"]
