"""JavaScript and TypeScript, as the Node driver runs them."""

import pytest

from harness.jobs.samples import files_of

PACKAGES = {
    "/home/sandbox/node_modules/old/index.js": "exports.name = 'old'",
    "/home/sandbox/node_modules/new/package.json": '{"type": "module", "exports": {"import": "./new.js"}}',
    "/home/sandbox/node_modules/new/new.js": "export const name = 'new'",
    "node_modules/near/index.js": "exports.name = 'near'",
    "relay.mjs": "export { name } from 'new'",
    "modern.js": "export default 'modern'",
    "typed.ts": "export const name: string = 'typed'",
}

IN_A_WORKER = """
const { Worker, isMainThread, parentPort } = require('worker_threads');
if (isMainThread) new Worker(__filename).on('message', console.log); else parentPort.postMessage('worker');
"""

IN_A_FORK = "if (process.send) console.log('fork'); else require('child_process').fork(__filename)"


def run(sandbox, language, code, files=None, **job):
    return sandbox.run({"language": language, "code": code, "files": files_of(files), **job})


@pytest.mark.parametrize(
    ("language", "code", "printed"),
    [
        ("js", "sloppy = 010; console.log(sloppy, require.main === module, __dirname)", "8 true /workspace"),
        ("js", "console.log(require('old').name, require('near').name)", "old near"),
        ("js", "import('./relay.mjs').then(({ name }) => console.log(name))", "new"),
        (
            "js",
            "import old from 'old'; import { name } from 'new'; import near from 'near';"
            "console.log(old.name, name, near.name, require('old') === old, require.main === module)",
            "old new near true true",
        ),
        ("js", "console.log(await require('fs/promises').readdir('node_modules'))", "[ 'near' ]"),
        ("js", "await (async () => console.log('called'))()", "called"),
        ("js", "#!/usr/bin/env node\nconst module = 'mine'; console.log(module)", "mine"),
        ("js", "import name from './modern'; console.log(name)", "modern"),
        ("js", IN_A_WORKER, "worker"),
        ("js", IN_A_FORK, "fork"),
        ("ts", "const n: number = 'unchecked'; console.log(n, require('./typed').name)", "unchecked typed"),
        (
            "ts",
            "import { name } from './typed.js'; console.log(name, (await import('new')).name)",
            "typed new",
        ),
    ],
)
def test_both_kinds_of_module(any_sandbox, language, code, printed):
    result = run(any_sandbox, language, code, PACKAGES)
    assert (result["status"], result["stdout"], result["stderr"]) == ("ok", printed + "\n", "")


def test_the_code_does_not_hide_a_file_called_main(any_sandbox):
    result = run(
        any_sandbox, "js", "import n from './main.js'; console.log(n)", {"main.js": "module.exports = 5"}
    )
    assert result["stdout"] == "5\n"


@pytest.mark.parametrize("start", ["", "export {};"])
def test_large_output_survives_exit(any_sandbox, start):
    code = start + "for (const log of [console.log, console.error]) log('x'.repeat(3e6)); process.exit(3)"
    result = run(any_sandbox, "js", code, limits={"output_bytes": 10})
    assert (result["exit_code"], result["stdout_bytes"], result["stderr_bytes"]) == (3, 3_000_001, 3_000_001)


@pytest.mark.parametrize(
    ("language", "code", "place"),
    [
        ("js", "\n\nthrow new Error('x')", "/workspace/main.js:3:7"),
        ("js", "import 'os';\nawait 1;\nthrow new Error('x')", "/workspace/main.js:3:7"),
        ("js", "import 'os';\n\nlet 5;", "/workspace/main.js:3"),
        ("ts", "interface A {\n}\nthrow new Error('x')", "/run/sandq/main.ts:3:7"),
        ("ts", "export interface A {\n}\nthrow new Error(await 'x')", "/run/sandq/main.ts:3:7"),
    ],
)
def test_errors_have_the_codes_own_line(any_sandbox, language, code, place):
    result = run(any_sandbox, language, code)
    assert (result["status"], result["exit_code"]) == ("failed", 1)
    assert place in result["stderr"]


def test_an_await_that_never_settles_is_a_failure(any_sandbox):
    result = run(any_sandbox, "js", "await new Promise(() => {})")
    assert (result["exit_code"], "never settled" in result["stderr"]) == (13, True)
