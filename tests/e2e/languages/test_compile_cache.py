"""What makes compiling cheap: kept programs, precompiled headers and Java's shared classes."""

import uuid

import pytest

from harness import wait_until


def program(text='"a"', **fields):
    """A C job that no other test has sent."""
    code = f"int puts(const char *);\n#warning {uuid.uuid4().hex}\nint main(void) {{ puts({text}); }}"
    return {"language": "c", "code": code, **fields}


def cached(result):
    assert result["status"] == "ok", result
    return result["compile"]["cached"]


@pytest.mark.core
def test_a_program_is_kept_as_it_was_built_and_runs_each_time(any_sandbox):
    code = (
        f"#warning {uuid.uuid4().hex}\n#include <stdio.h>\n#include <unistd.h>\n"
        'int main(int n, char **v) { puts(v[1]); return unlink(v[0]) || symlink("/bin/false", v[0]); }'
    )
    first, second = (any_sandbox.run({"language": "c", "code": code, "args": [word]}) for word in "ab")
    assert (cached(first), cached(second)) == (False, True)
    assert (first["stdout"], second["stdout"]) == ("a\n", "b\n")
    assert "#warning" in second["compile"]["stderr"] == first["compile"]["stderr"]


def test_whatever_can_change_a_program_is_in_its_key(root_sandbox):
    def header(word, path="a.h"):
        return {"path": path, "content": f'#define WORD "{word}"'}

    job = program("WORD", files=[header("one"), header("deep", "sub/a.h")])
    job["code"] = "#include <a.h>\n" + job["code"]
    changes = [
        ({}, "one"),
        ({"tenant": "other"}, "one"),
        ({"files": [header("two")]}, "two"),
        ({"env": {"CPATH": "sub"}}, "deep"),
        ({"sandbox": {"env": {"CPATH": "sub"}}}, "deep"),
        ({"cwd": "sub"}, "deep"),
    ]
    for change, word in changes:
        result = root_sandbox.run({**job, **change})
        assert (cached(result), result["stdout"]) == (False, f"{word}\n"), change
    assert cached(root_sandbox.run({**job, "limits": {"timeout_ms": 99_000, "memory_mib": 64}}))
    assert root_sandbox.run({**job, "limits": {"compile_timeout_ms": 1}})["status"] == "compile_error"


def test_nothing_is_kept_where_the_compiler_can_see_more_than_the_job(local, tmp_path):
    worker = local(volume=f"v={tmp_path}")
    volume = {"volumes": [{"name": "v", "path": "/data"}]}
    for job in (program(session="s"), program(sandbox=volume), program("__TIME__")):
        assert [cached(worker.run(job)) for _ in range(2)] == [False, False], job


def test_the_setting_bounds_the_cache(local):
    job = program()
    off = local(compile_cache_mib=0)
    assert [cached(off.run(job)) for _ in range(2)] == [False, False]

    small = local(compile_cache_mib=1)
    small.run(job)
    assert cached(small.run(job))
    bulky = [program() for _ in range(10)]
    small.run_all({**other, "code": other["code"] + "char bulk[100000] = {1};"} for other in bulky)
    assert not cached(small.run(job))


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("typescript", "const n: number = 7; console.log(n)"),
        ("java", "package a; class B { static class C { int n = 7; }"
                 " public static void main(String[] a) { System.out.println(new C().n); } }"),
        pytest.param("go", 'package main\nimport "fmt"\nfunc main() { fmt.Println(7) }',
                     marks=pytest.mark.slow),
        pytest.param("rust", 'fn main() { println!("7"); }', marks=pytest.mark.slow),
    ],
)  # fmt: skip
def test_each_language_is_kept_and_can_have_cases(root_sandbox, language, code):
    job = {"language": language, "code": f"{code} // {uuid.uuid4()}", "cases": [{"expected_stdout": "7"}] * 2}
    assert [cached(root_sandbox.run(job)) for _ in range(2)] == [False, True]


def has_precompiled_headers(worker, code, **fields):
    """GCC lists the headers that it opens, which are few if the rest came precompiled."""
    job = {"language": "cpp", "code": f"{code} // {uuid.uuid4()}", "collect": ["deps"], **fields}
    result = worker.run({**job, "env": {"SUNPRO_DEPENDENCIES": "deps", **fields.get("env", {})}})
    assert result["stdout"] == "7", result
    return result["files"][0]["size"] < 1000


@pytest.mark.long
def test_all_of_the_standard_library_is_precompiled(root_sandbox):
    code = "// a solution\n#include<bits/stdc++.h>\nint main() { std::cout << 7; }"
    assert has_precompiled_headers(root_sandbox, code)
    assert has_precompiled_headers(root_sandbox, code, cases=[{}])


@pytest.mark.long
def test_headers_that_keep_coming_are_learnt(root_sandbox):
    code = "#include <stdio.h>\n#include <utility>\n#include <stdio.h>\n"
    code += 'int main() { printf("%d", std::cmp_less(0, 1) * 7); }'
    assert not has_precompiled_headers(root_sandbox, code)
    wait_until(lambda: has_precompiled_headers(root_sandbox, code), "the headers to be learnt")

    assert not has_precompiled_headers(root_sandbox, "#define FIRST\n" + code)
    own = {"files": [{"path": "own/utility", "content": "namespace std { int cmp_less(...) { return 7; } }"}]}
    assert not has_precompiled_headers(root_sandbox, code.replace("* 7", ""), env={"CPATH": "own"}, **own)


@pytest.mark.long
def test_java_starts_from_shared_classes(root_sandbox):
    code = "class A { public static void main(String[] a) { new java.util.Scanner(System.in); } }"
    result = root_sandbox.run(
        {"language": "java", "code": code, "env": {"JAVA_TOOL_OPTIONS": "-Xlog:class+load"}}
    )
    assert "javac.main.JavaCompiler source: shared objects file" in result["compile"]["stdout"]
    assert "java.util.Scanner source: shared objects file" in result["stdout"]
