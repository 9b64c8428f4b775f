"""What a Python job prints costs no system call for each write, and is neither lost nor reordered."""

import uuid

import pytest

# Enough writes that the later ones are buffered.
MANY = "import ctypes, os, subprocess, sys\nprint(*range(3000))\n"
PRINTED = " ".join(map(str, range(3000))) + "\n"

COUNT_WRITES = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(open("/proc/self/io").read().split("syscw:")[1].split()[0]))
"""


def after_many(sandbox, code, **fields):
    """The result, whose `stdout` is what came after the many numbers."""
    result = sandbox.run({"language": "python", "code": MANY + code, **fields})
    assert result["stdout"].startswith(PRINTED), result
    return {**result, "stdout": result["stdout"].removeprefix(PRINTED)}


@pytest.mark.parametrize(
    "write",
    [
        pytest.param("print(i, 'é')", marks=pytest.mark.core),
        "print(i, 'é', flush=True)",
        "sys.stdout.write(f'{i} é\\n')",
        "sys.stdout.buffer.write(bytearray(f'{i} é\\n', 'utf-8'))",
    ],
)
def test_many_writes_take_few_system_calls(any_sandbox, write):
    # More than the buffer holds, so it fills up and wraps around.
    case = {"expected_stdout": "".join(f"{i} é\n" for i in range(70000))}
    code = f"{COUNT_WRITES}for i in range(70000): {write}"
    (result,) = any_sandbox.run({"code": code, "cases": [case], "compare": "exact"})["cases"]
    assert result["status"] == "ok"
    assert 0 < int(result["stderr"]) < 20000


@pytest.mark.parametrize(
    ("ending", "limits", "status"),
    [
        ("while True: pass", {"cpu_ms": 300}, "timeout"),
        ("sum(range(10**15))", {"cpu_ms": 300}, "timeout"),
        ("ctypes.PyDLL(None).pause()", {"timeout_ms": 3000}, "timeout"),
        pytest.param("b'x' * (200 << 20)", {"memory_mib": 64}, "out_of_memory", marks=pytest.mark.core),
        ("os._exit(0)", {}, "ok"),
        ("ctypes.string_at(0)", {}, "failed"),
        ("os.kill(os.getpid(), 9)", {}, "failed"),
        ("os.execv('/bin/true', ['true'])", {}, "ok"),
    ],
)
def test_output_outlasts_every_end(any_sandbox, ending, limits, status):
    result = after_many(any_sandbox, f"print('so far', end='')\n{ending}", limits=limits)
    assert (result["status"], result["stdout"]) == (status, "so far")


@pytest.mark.core
def test_output_is_live_without_a_flush_and_a_cancel_keeps_it(any_sandbox):
    name = uuid.uuid4().hex
    code = MANY + "print('so far', end='')\nctypes.PyDLL(None).pause()"
    source = any_sandbox.submit({"id": name, "language": "python", "code": code, "live_output": True})
    any_sandbox.wait_output(b"so far", id=name)
    any_sandbox.run({"op": "cancel", "target": name})
    result = any_sandbox.result(source).value
    assert (result["status"], result["stdout"]) == ("cancelled", PRINTED + "so far")


@pytest.mark.parametrize(
    "other",
    [
        "os.system('echo b')",
        "subprocess.run(['echo', 'b'])",
        "sys.stdout.flush(); os.write(1, b'b\\n')",
        "sys.stdout.flush(); ctypes.CDLL(None).puts(b'b')",
        "os.wait() if os.fork() else (print('b'), os._exit(0))",
        "os.wait() if os.fork() else (print('b'), sys.exit())",
    ],
)
def test_output_keeps_its_order_with_other_writers(any_sandbox, other):
    code = f"for _ in range(3):\n    {other}\n    print(*range(3000))"
    assert after_many(any_sandbox, code)["stdout"] == ("b\n" + PRINTED) * 3


def test_writers_that_take_turns_need_no_flush(any_sandbox):
    code = "import os\nfor i in range(5000): print(i, end=''); os.write(1, b',')"
    assert any_sandbox.run({"code": code})["stdout"] == "".join(f"{i}," for i in range(5000))


@pytest.mark.parametrize("kind", ["threading.Thread", "multiprocessing.Process"])
def test_parallel_writers_lose_and_reorder_nothing_of_their_own(any_sandbox, kind):
    code = f"""
import multiprocessing, threading
def count(name):
    for i in range(10000): sys.stdout.write(f"{{name}} {{i}}\\n")
others = [{kind}(target=count, args=[name]) for name in "ab"]
for other in others: other.start()
count("c")
"""
    lines = after_many(any_sandbox, code)["stdout"].splitlines()
    assert sorted(lines, key=lambda line: line[0]) == [f"{name} {i}" for name in "abc" for i in range(10000)]


@pytest.mark.parametrize(
    ("code", "printed", "error"),
    [
        (
            "kept = os.dup(1); os.dup2(os.open('f', os.O_CREAT | os.O_WRONLY), 1); print('captured')\n"
            "os.dup2(kept, 1); print(open('f').read().upper(), end='')",
            "CAPTURED\n",
            "",
        ),
        ("sys.stdout.reconfigure(encoding='ascii', errors='replace'); print('é')", "?\n", ""),
        ("sys.stdout.reconfigure(newline='\\r\\n'); print('é')", "é\r\n", ""),
        ("import io; sys.stdout = io.TextIOWrapper(sys.stdout.detach()); print('new')", "new\n", ""),
        ("print('\\ud800')", "", "UnicodeEncodeError"),
        ("sys.stdout.write(b'bytes')", "", "TypeError"),
        ("sys.stdout.buffer.write('text')", "", "TypeError"),
        ("sys.stdout.close(); print('closed')", "", "ValueError"),
    ],
    ids=["dup2", "encoding", "newline", "detach", "surrogate", "bytes", "text", "close"],
)
def test_the_stream_behaves_as_pythons_own(any_sandbox, code, printed, error):
    result = after_many(any_sandbox, code)
    assert result["stdout"] == printed
    assert result["stderr"].strip().rpartition("\n")[2].partition(":")[0] == error


def test_buffered_output_is_cut_like_any_other(any_sandbox):
    cut = any_sandbox.run({"code": "print(*range(200000))", "limits": {"output_bytes": 10000}})
    plain = any_sandbox.run({"command": "seq -s ' ' 0 199999", "limits": {"output_bytes": 10000}})
    assert cut["stdout_truncated"]
    assert {k: v for k, v in cut.items() if "stdout" in k} == {
        k: v for k, v in plain.items() if "stdout" in k
    }


def test_a_write_larger_than_the_buffer_keeps_its_place(any_sandbox):
    case = {"expected_stdout": f"{PRINTED}a {'x' * 300000} b\n"}
    assert (
        any_sandbox.run({"code": MANY + "print('a', 'x' * 300000, 'b')", "cases": [case]})["status"] == "ok"
    )


def test_a_job_that_scribbles_on_the_buffer_harms_only_its_own_output(any_runtime):
    worker = any_runtime()
    code = """
start, end = next(line for line in open("/proc/self/maps") if "memfd:stdout" in line).split()[0].split("-")
ctypes.memset(int(start, 16), 0x7F, int(end, 16) - int(start, 16))
os.write(1, b"x")
"""
    assert worker.run({"code": MANY + code, "session": "s"})["status"] == "ok"
    assert after_many(worker, "print('next')", session="s")["stdout"] == "next\n"


@pytest.mark.parametrize("language", [None, "bash"])
def test_python_that_a_shell_starts_keeps_its_output_too(any_sandbox, language):
    command = "python3 -c \"import os; print('so far', end=''); os._exit(0)\""
    job = {"language": language, "code": command} if language else {"command": command}
    assert any_sandbox.run(job)["stdout"] == "so far"
