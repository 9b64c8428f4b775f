"""JavaScript contexts."""

import pytest

from harness.jobs.sessions import Context


@pytest.fixture
def node(cleanup, any_sandbox):
    return cleanup.closing(Context(any_sandbox, "javascript"))


def test_declarations_last_and_can_be_made_again(node):
    cells = [
        ("let n = await Promise.resolve(20)", None),
        ("n + 22 // a comment", "42"),
        (
            "const n = 'é', {a, b: [c = 3], ...rest} = {a: 1, b: [], d: 4}\n;[n, a, c, rest]",
            "[ 'é', 1, 3, { d: 4 } ]",
        ),
        ("let a; var c; [a, c]", "[ undefined, 3 ]"),
        ("for (var i = 0; i < 3; i++) { let inner; if (i) var last = i; else; }", None),
        ("[i, last, typeof inner]", "[ 3, 2, 'undefined' ]"),
        ("f()\nfunction f() { return g() }\nfunction g() { return 1 }", None),
        ("function g() { return 2 }\nf()", "2"),
        ("class A { static n = 1 }\nclass B extends A {}", None),
        ("class A {}\n[B.n, A.n]", "[ 1, undefined ]"),
        ("const crypto = require('crypto'), Promise = null; typeof crypto.createHash", "'function'"),
        ("{a: await 1}", "{ a: 1 }"),
        ("(async () => 7)()", "7"),
        ("'a\0b'.length", "3"),
    ]
    assert [(code, node.value(code)) for code, _ in cells] == cells
    assert node.run("n = 1")["exception"]["message"] == "Assignment to constant variable."


def test_an_exception_has_the_cells_source_and_nothing_of_the_driver(node):
    node.ok("class Mine extends Error {}\nfunction f() {\n  throw new Mine('no');\n}")
    result = node.run("let x = 1\nawait f()")
    exception = result["exception"]
    assert (result["status"], exception["type"], exception["message"]) == ("failed", "Mine", "no")
    assert exception["traceback"].startswith("cell-1:3\n  throw new Mine('no');\n")
    frames = [
        line.strip().rsplit(":", 1)[0] for line in exception["traceback"].splitlines() if " at " in line
    ]
    assert frames == ["at f (cell-1:3", "at cell-2:2"]
    cells = {
        "x = 2; x +* 2": "SyntaxError",
        "throw 'text'": "String",
        "Promise.reject(new RangeError()); 1": "RangeError",
        "await new Promise(() => setTimeout(() => null.x))": "TypeError",
        "(function deep() { deep() })()": "RangeError",
    }
    assert {code: node.run(code)["exception"]["type"] for code in cells} == cells
    assert node.value("x") == "1"


def test_modules_come_from_the_working_directory(node):
    files = [
        {"path": "old.js", "content": "module.exports = 1"},
        {"path": "new.mjs", "content": "export default 2; export const three = 3"},
    ]
    node.ok("import two, {three as n} from './new.mjs'\nimport * as path from 'node:path'", files=files)
    code = "[require('./old'), two, n, (await import('./new.mjs')).three, path.sep]"
    assert node.value(code) == "[ 1, 2, 3, 3, '/' ]"


@pytest.mark.parametrize(
    "code",
    [
        "await pause(); while (true) n++",
        "while (true) { await pause(); n++ }",
        "while (true) { await null; n++ }",
        "await new Promise(() => {})",
    ],
)
def test_a_cell_that_awaits_is_interrupted_for_good(node, code):
    node.ok("let n = 0; const pause = () => new Promise((done) => setTimeout(done, 1))")
    result = node.run(code, limits={"timeout_ms": 200})
    assert (result["status"], "context_reset" in result) == ("timeout", False)
    assert node.value("const before = n; await pause(); await pause(); n - before") == "0"


def test_a_full_heap_is_out_of_memory(node):
    result = node.run("const all = []; while (true) all.push([all.length])", limits={"memory_mib": 128})
    assert (result["status"], result["context_reset"]) == ("out_of_memory", True)
