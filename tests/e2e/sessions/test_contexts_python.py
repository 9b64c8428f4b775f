"""Python contexts."""

import base64
import hashlib
import struct

import pytest

from harness.jobs.sessions import Context

PYPLOT = "import matplotlib.pyplot as plt\n"


@pytest.fixture
def python(cleanup, any_sandbox):
    return cleanup.closing(Context(any_sandbox, "python"))


def widths(result):
    """The widths of a result's figures, in pixels."""
    found = []
    for file in result.get("files", []):
        png = base64.b64decode(file["content_base64"])
        assert (file["media_type"], file["size"]) == ("image/png", len(png))
        assert png.startswith(b"\x89PNG") and file["sha256"] == hashlib.sha256(png).hexdigest()
        found += struct.unpack(">I", png[16:20])
    return found


def test_the_value_is_the_last_expression(python):
    cells = {
        "x = 'é'": None,
        "1\nx": "'é'",
        "_ * 2": "'éé'",
        "print(x)": None,
        "": None,
        "__name__": "'__main__'",
    }
    assert {code: python.value(code) for code in cells} == cells
    huge = python.ok("'\\0' * 30_000_000")
    assert huge["value_truncated"] and huge["value"].startswith("'\\x00") and len(huge["value"]) <= 262144


def test_a_traceback_has_the_cells_source_and_nothing_of_the_driver(python):
    python.ok("def f():\n    return 1 / 0")
    result = python.run("x = 1\nf()")
    exception = result["exception"]
    assert (result["status"], result["exit_code"]) == ("failed", 1)
    assert (exception["type"], exception["message"]) == ("ZeroDivisionError", "division by zero")
    # Which lines Python underlines depends on its version.
    assert [line.strip() for line in exception["traceback"].splitlines() if line.strip(" ~^")][1:5] == [
        'File "<cell 2>", line 2, in <module>',
        "f()",
        'File "<cell 1>", line 2, in f',
        "return 1 / 0",
    ]
    wrong = python.run("x = 2\nx +")["exception"]
    assert wrong["type"] == "SyntaxError" and wrong["traceback"].startswith(
        '  File "<cell 3>", line 2\n    x +'
    )
    assert python.value("x") == "1"
    long = python.run("raise ValueError('x' * 5_000_000 + 'end')")["exception"]
    assert long["traceback"].endswith("end\n") and len(long["message"]) < 65536


def test_exit_ends_only_the_cell(python):
    result = python.run("x = 1\nexit(3)")
    assert (result["exit_code"], result["exception"]["type"]) == (3, "SystemExit")
    python.ok("import os, sys\nsys.stdout.close()\nos.closerange(0, 3)\nsys.exit()")
    assert python.prints("print(x, input())", stdin="line\n") == "1 line\n"


def test_await_at_the_top_level(python):
    python.ok("import asyncio\nqueue = asyncio.Queue()\nawait queue.put(1)")
    assert python.value("await queue.get()") == "1"
    assert python.run("await queue.get()", limits={"timeout_ms": 200})["status"] == "timeout"
    assert python.value("asyncio.run(asyncio.sleep(0, 2))") == "2"
    assert python.value("await queue.put(3)\nawait asyncio.sleep(0)\nqueue.qsize()") == "1"


def test_pickles_forks_and_c_code(python):
    python.ok("import ctypes, multiprocessing, os, pickle\nclass A: n = 7\ndef square(n): return n * n")
    assert python.value("pickle.loads(pickle.dumps(A())).n") == "7"
    python.ok("pool = multiprocessing.Pool(2)")
    python.run("while True: pass", limits={"timeout_ms": 200})
    assert python.value("pool.map(square, [2, 3])") == "[4, 9]"
    result = python.ok("pid = os.fork()\nos.waitpid(pid, 0)[1] if pid else print('child')")
    assert (result["stdout"], result["value"]) == ("child\n", "0")
    assert python.prints("ctypes.CDLL(None).printf(b'from C')") == "from C"


def test_modules_come_from_the_working_directory_and_cannot_break_the_driver(python):
    files = [{"path": f"{name}.py", "content": "n = 5"} for name in ("mine", "json", "token", "traceback")]
    assert python.value("import mine\nmine.n", files=files) == "5"
    assert python.run("import later")["exception"]["type"] == "ModuleNotFoundError"
    assert python.value("import later\nlater.n", files=[{"path": "later.py", "content": "n = 6"}]) == "6"


def test_a_reply_that_is_nonsense_costs_only_the_context(python):
    for nonsense in ("b'nonsense\\n'", "b'x' * (17 << 20)"):
        result = python.run(f"import time\nopen(200, 'wb', 0).write({nonsense})\ntime.sleep(100)")
        assert (result["status"], result["context_reset"]) == ("failed", True)
    assert python.value("1") == "1"


@pytest.mark.core
def test_figures_come_back_once_each(python):
    python.ok(PYPLOT + "def draw(inches):\n    return plt.subplots(figsize=(inches, 1))[0]")
    assert widths(python.ok("draw(1)\nplt.show()\nkept = draw(2)")) == [100, 200]
    assert widths(python.ok("1")) == []
    assert widths(python.ok("kept")) == [200]
    assert widths(python.ok("draw(3)")) == [300]
    assert widths(python.ok("plt.switch_backend('agg')\ndraw(4)\nplt.show()\nplt.close()")) == [400]
    assert widths(python.run("draw(5)\n1 / 0")) == [500]
    saved = python.ok("draw(1).savefig('chart.png')", collect=["*.png"])
    assert [file["path"] for file in saved["files"]] == ["figure-1.png", "chart.png"]
    many = python.ok("for _ in range(33): plt.figure(figsize=(1, 1)).show()")
    assert (len(many["files"]), many["files_truncated"]) == (32, True)


def test_a_figure_too_large_for_a_record_goes_to_the_blob_store(local, tmp_path):
    worker = local(blobs=f"file://{tmp_path}/blobs")
    noise = "import numpy\nplt.figure(figsize=(7, 7)).figimage(numpy.random.rand(700, 700, 3))"
    (figure,) = Context(worker, "python").ok(PYPLOT + noise)["files"]
    assert (figure["media_type"], figure["blob"]) == ("image/png", f"sha256:{figure['sha256']}")
