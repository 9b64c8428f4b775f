"""What differs between a program that is judged and one that is only run, and the size of Java's heap."""

import pytest

TELLS = '#ifdef ONLINE_JUDGE\nputs("judged");\n#else\nputs("run");\n#endif\n'


@pytest.mark.parametrize(("language", "header"), [("c", "stdio.h"), ("cpp", "bits/stdc++.h")])
@pytest.mark.long
def test_online_judge_is_defined_only_with_cases(any_sandbox, language, header):
    job = {"language": language, "code": f"#include <{header}>\nint main() {{\n{TELLS}}}"}
    results = [any_sandbox.run({**job, **fields}) for fields in ({}, {"cases": [{}]}) * 2]
    assert [result["stdout"] for result in results] == ["run\n", "judged\n"] * 2
    assert [result["compile"].get("cached", False) for result in results] == [False, False, True, True]


@pytest.mark.long
def test_javas_assertions_are_on_only_without_cases(any_sandbox):
    job = {"language": "java", "code": "class A { public static void main(String[] a) { assert false; } }"}
    run, judged = any_sandbox.run(job), any_sandbox.run({**job, "cases": [{}]})
    assert (run["status"], judged["status"]) == ("failed", "ok")
    assert "AssertionError" in run["stderr"]


@pytest.mark.parametrize("memory_mib", [64, 256, 512])
@pytest.mark.long
def test_one_java_array_can_fill_the_heap(any_sandbox, memory_mib):
    code = """class A { public static void main(String[] a) {
        byte[] all = new byte[Integer.parseInt(a[0]) << 20];
        java.util.Arrays.fill(all, (byte) 1);
        for (int i = 0; i < 4000000; i++) all[i] += Integer.toString(i).length();
        System.out.print(all[0]); } }"""
    heap_mib = memory_mib * 15 // 16 - 32
    job = {"language": "java", "code": code, "args": [str(heap_mib)], "limits": {"memory_mib": memory_mib}}
    result = any_sandbox.run(job)
    assert (result["status"], result["stdout"]) == ("ok", "2"), result
