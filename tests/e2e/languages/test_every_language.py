"""What every language promises: input, arguments, files, failures, recursion and a compile of its own."""

import uuid

import pytest

from harness.jobs.samples import files_of

# Each program prints its first argument, its line of input, and a number from one of its files.
GREETINGS = {
    "python": (
        "import sys, helper\nprint(sys.argv[1], input(), helper.N)",
        {"helper.py": "N = 7"},
    ),
    "bash": (
        '. ./helper.sh; read -r line; words=("$1" "$line" "$N"); echo "${words[*]}"',
        {"helper.sh": "N=7"},
    ),
    "sh": ('. ./helper.sh; read -r line; echo "$1 $line $N"', {"helper.sh": "N=7"}),
    "javascript": (
        "console.log(process.argv[2], require('fs').readFileSync(0, 'utf8').trim(), require('./helper').n)",
        {"helper.js": "exports.n = 7"},
    ),
    "typescript": (
        "import { readFileSync } from 'fs';\nimport { N } from './helper';\n"
        "const line: string = readFileSync(0, 'utf8').trim();\nconsole.log(process.argv[2], line, N.Seven);",
        {"helper.ts": "export enum N { Seven = 7 }"},
    ),
    "c": (
        '#include <math.h>\n#include <stdio.h>\n#include "helper.h"\n'
        'int main(int n, char **v) { char s[9]; scanf("%8s", s);'
        ' printf("%s %s %g\\n", v[1], s, N * log2(n)); }',
        {"helper.h": "#define N 7"},
    ),
    "cpp": (
        "#include <cstdio>\n#include <helper.hpp>\n"
        'int main(int, char **v) { char s[9]; scanf("%8s", s); printf("%s %s %d\\n", v[1], s, n()); }',
        {"helper.hpp": "consteval int n() { return 7; }"},
    ),
    "java": (
        "public class Grüße { public static void main(String[] a) {"
        ' System.out.println(a[0] + " " + new java.util.Scanner(System.in).next() + " " + Helper.n()); } }',
        {"Helper.java": "class Helper { static int n() { return 7; } }"},
    ),
    "go": (
        'package main\nimport ("fmt"; "os"; "job/helper")\n'
        "func main() { var s string; fmt.Scan(&s); fmt.Println(os.Args[1], s, helper.N) }",
        {"go.mod": "module job\n", "helper/helper.go": "package helper\nconst N = 7"},
    ),
    "rust": (
        "mod helper;\nfn main() { let mut s = String::new(); std::io::stdin().read_line(&mut s).unwrap();\n"
        'println!("{} {} {}", std::env::args().nth(1).unwrap(), s.trim(), helper::N); }',
        {"helper.rs": "pub const N: i32 = 7;"},
    ),
}

# Each of these programs has a syntax or name error on line 2.
REFUSED = {
    "typescript": ("let a = 1;\nlet b: = 2;", "main.ts:2"),
    "c": ("int main(void) {\n  return absent; }", "main.c:2"),
    "cpp": ("int main() {\n  return absent; }", "main.cpp:2"),
    "java": ("public class App {\n  int n = absent; }", "App.java:2"),
    "go": ("package main\nfunc main() { absent() }", "main.go:2"),
    "rust": ("fn main() {\n  absent(); }", ":2:3"),
}

# Each of these programs recurses deeper than a stack of 8 MiB allows.
DEEP = {
    "python": "import sys\nsys.setrecursionlimit(10**6)\nf = lambda n: n and f(n - 1) + 1\nprint(f(300000))",
    "javascript": "const f = (n) => n && f(n - 1) + 1; console.log(f(300000))",
    "c": "#include <stdio.h>\n"
    "int f(int n) { volatile char a[99]; a[9] = 1; return n ? f(n - 1) + a[9] : 0; }\n"
    'int main(void) { printf("%d\\n", f(300000)); }',
    "java": "class A { static int f(int n) { return n == 0 ? 0 : f(n - 1) + 1; }\n"
    "public static void main(String[] a) { System.out.println(f(300000)); } }",
}

# Each of these programs holds 256 MiB.
HOARDERS = {
    "javascript": "const kept = []; while (kept.length < 2048) kept.push(new Array(16384).fill(1.5));",
    "java": "class A { public static void main(String[] a) { byte[][] kept = new byte[256][1 << 20]; } }",
    "c": "volatile char kept[1 << 28];\n"
    "int main(void) { for (int i = 0; i < 1 << 28; i += 4096) kept[i] = 1; }",
}

ENDLESS_TO_COMPILE = """
constexpr long spin(long n) { long sum = 0; for (long i = 0; i < 200000; i++) sum += i ^ n; return sum; }
template <long N> struct Slow { static constexpr long value = spin(N) + Slow<N - 1>::value; };
template <> struct Slow<0> { static constexpr long value = 0; };
int main() { return Slow<800>::value == 1; }
"""


def stdout_of(result):
    assert (result["status"], result.get("stderr")) == ("ok", ""), result
    return result["stdout"]


@pytest.mark.core
@pytest.mark.parametrize("language", GREETINGS)
def test_code_gets_its_arguments_input_and_files_and_leaves_nothing(any_sandbox, language):
    code, files = GREETINGS[language]
    job = {"language": language, "code": code, "args": ["--é {source}"], "stdin": "żó\n"}
    result = any_sandbox.run({**job, "files": files_of(files), "collect": ["**/*", "**/.*"]})
    assert stdout_of(result) == "--é {source} żó 7\n"
    assert {file["path"] for file in result["files"] if "__pycache__" not in file["path"]} == set(files)
    assert result.get("compile", {}).get("status") == ("ok" if language in REFUSED else None)


@pytest.mark.parametrize("language", REFUSED)
def test_a_refusal_is_a_compile_error_with_its_line(any_sandbox, language):
    code, place = REFUSED[language]
    result = any_sandbox.run({"language": language, "code": code})
    assert (result["status"], result["compile"]["status"]) == ("compile_error", "failed")
    assert place in result["compile"]["stderr"]
    assert result["exit_code"] is None


@pytest.mark.parametrize(
    ("language", "code", "end"),
    [
        ("PY", "if if", {"exit_code": 1}),
        ("node", "let let = ;", {"exit_code": 1}),
        ("shell", "echo 'sh: not found' >&2; exit 127", {"exit_code": 127}),
        ("C++", "int main() { __builtin_trap(); }", {"exit_code": None}),
        ("go", "package main\nfunc main() { var m map[int]int; m[1] = 1 }", {"exit_code": 2}),
        ("rust", "fn main() { let v: Vec<u8> = [1].into_iter().collect(); v[1]; }", {"exit_code": 101}),
    ],
)
def test_the_codes_own_faults_are_failures(any_sandbox, language, code, end):
    result = any_sandbox.run({"language": language, "code": code})
    assert result["status"] == "failed" and end.items() <= result.items(), result


@pytest.mark.parametrize("language", DEEP)
def test_deep_recursion(any_sandbox, language):
    assert stdout_of(any_sandbox.run({"language": language, "code": DEEP[language]})) == "300000\n"


@pytest.mark.parametrize("language", HOARDERS)
def test_a_full_heap_is_out_of_memory(any_sandbox, language):
    job = {"language": language, "code": HOARDERS[language]}
    tight, roomy = any_sandbox.run_all([{**job, "limits": {"memory_mib": mib}} for mib in (96, 400)])
    assert (tight["status"], tight["limit_hit"]) == ("out_of_memory", "memory_mib")
    assert stdout_of(roomy) == ""


def test_the_warnings_of_a_good_compile_are_kept_apart(any_sandbox):
    result = any_sandbox.run({"language": "c", "code": "#warning mind the gap\nint main(void) {}"})
    assert stdout_of(result) == ""
    assert "mind the gap" in result["compile"]["stderr"]


@pytest.mark.core
def test_the_compiler_is_not_held_to_the_codes_limits(any_sandbox):
    limits = {"memory_mib": 16, "pids": 1, "cpu_ms": 100}
    code = "#include <map>\n#include <unistd.h>\nint main() { return fork() >= 0; }"
    result = any_sandbox.run({"language": "cpp", "code": code, "limits": limits})
    assert stdout_of(result) == ""
    assert result["compile"]["usage"]["memory_peak_bytes"] > 16 << 20 > result["usage"]["memory_peak_bytes"]


@pytest.mark.parametrize(
    ("limit", "value", "status"),
    [("compile_timeout_ms", 200, "timeout"), ("compile_memory_mib", 16, "out_of_memory")],
)
def test_the_compiler_is_held_to_its_own(any_sandbox, limit, value, status):
    result = any_sandbox.run({"language": "cpp", "code": ENDLESS_TO_COMPILE, "limits": {limit: value}})
    assert result["status"] == "compile_error"
    assert (result["compile"]["status"], result["compile"]["limit_hit"]) == (status, limit)


def test_a_session_keeps_its_limits_after_a_compile(any_sandbox):
    session = {"session": uuid.uuid4().hex, "language": "c"}
    _, refused, hoarded, _ = any_sandbox.run_all(
        [
            {**session, "op": "session.create", "limits": {"memory_mib": 32}},
            {**session, "code": "nonsense"},
            {**session, "code": HOARDERS["c"]},
            {"session": session["session"], "op": "session.destroy"},
        ]
    )
    assert (refused["status"], hoarded["status"]) == ("compile_error", "out_of_memory")


@pytest.mark.long
def test_a_sessions_job_never_runs_an_earlier_jobs_classes(any_sandbox):
    session = {"session": uuid.uuid4().hex}
    main = "class Main { public static void main(String[] a) { System.out.print(new Old()); } }"
    old = 'class Old { public String toString() { return "old"; } }'
    first, locked, without_class, without_code, _ = any_sandbox.run_all(
        [
            {**session, "language": "java", "code": main + old},
            {**session, "command": "cd ~/.sandq && mkdir a && touch a/b && chmod 0 a ."},
            {**session, "language": "java", "code": main},
            {**session, "language": "java", "code": "// nothing"},
            {**session, "op": "session.destroy"},
        ]
    )
    assert (stdout_of(first), stdout_of(locked)) == ("old", "")
    assert without_class["status"] == "compile_error"
    assert (without_code["status"], without_code["stdout"]) == ("failed", "")


@pytest.mark.long
def test_java_starts_the_class_that_has_main(any_sandbox):
    code = """\ufeff/* public class Comment */ package org.example;
    record Point(int x) { static String s = "public class Text {"; }
    public class Shapes { public static class Runner {
        public static void main(String... a) { System.out.print(new Point(3) + " ü"); } } }"""
    assert stdout_of(any_sandbox.run({"language": "java", "code": code})) == "Point[x=3] ü"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("javascript", "const f = () => f() + 1; try { f() } catch (e) { console.log('caught') }"),
        (
            "java",
            "class A { static int f() { return f() + 1; } public static void main(String[] a) {"
            ' try { f(); } catch (StackOverflowError e) { System.out.println("caught"); } } }',
        ),
    ],
)
def test_endless_recursion_ends_in_the_languages_own_error(any_sandbox, language, code):
    assert stdout_of(any_sandbox.run({"language": language, "code": code})) == "caught\n"


@pytest.mark.long
def test_go_does_not_rebuild_its_standard_library(any_sandbox):
    """Compiling net/http afresh would not fit on this disk."""
    code = 'package main\nimport ("fmt"; "net/http")\nfunc main() { fmt.Print(http.StatusText(418)) }'
    result = any_sandbox.run({"language": "go", "code": code, "limits": {"disk_mib": 24}})
    assert stdout_of(result) == "I'm a teapot"
