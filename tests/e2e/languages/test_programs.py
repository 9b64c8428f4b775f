"""Ordinary programs work in a sandbox with the default limits."""

import base64
import hashlib
import uuid

import pytest

from harness import EMULATED

PATIENT = {"timeout_ms": 280_000} if EMULATED else None


def stdout_of(sandbox, /, **job):
    result = sandbox.run({"limits": PATIENT, **job})
    assert (result["status"], result.get("stderr")) == ("ok", ""), result
    return result["stdout"]


def collected(result):
    return {file["path"]: base64.b64decode(file["content_base64"]) for file in result["files"]}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(sandbox, method):
    code = f"""
import multiprocessing
def double(n): return 2 * n
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool() as pool: print(sum(pool.map(double, range(10))))
"""
    assert stdout_of(sandbox, code=code) == "90\n"


def test_threads_asyncio_and_subprocesses(sandbox):
    code = """
import asyncio, concurrent.futures, subprocess
with concurrent.futures.ThreadPoolExecutor(32) as pool:
    print(sum(pool.map(lambda n: int(subprocess.check_output(["echo", str(n)])), range(8))))
print(asyncio.run(asyncio.sleep(0, "awake")))
"""
    assert stdout_of(sandbox, code=code) == "28\nawake\n"


@pytest.mark.parametrize(("cpus", "cores"), [(0.5, 1), (1, 1), (1.5, 2)])
def test_programs_count_the_sandboxes_cpus_and_not_the_hosts(sandbox, cpus, cores):
    command = "python3 -c 'import os; print(os.cpu_count())'; nproc; echo $OPENBLAS_NUM_THREADS"
    assert stdout_of(sandbox, command=command, limits={"cpus": cpus}).split() == [str(cores)] * 3


@pytest.mark.core
@pytest.mark.long
def test_numpy_and_matplotlib(sandbox):
    code = """
import os, numpy, matplotlib.pyplot as plt
square = numpy.ones((200, 200))
print((square @ square)[0, 0], len(os.listdir("/proc/self/task")))
plt.plot([1, 2]); plt.title("größe"); plt.savefig("chart.png")
"""
    # OpenBLAS takes QEMU's default processor for one with instructions that it lacks.
    env = {"OPENBLAS_CORETYPE": "Prescott"} if EMULATED else None
    result = sandbox.run({"code": code, "collect": ["*.png"], "env": env, "limits": PATIENT})
    assert result["stdout"] == "200.0 1\n", result
    assert all("building the font cache" in line for line in result["stderr"].splitlines()), result
    assert collected(result)["chart.png"].startswith(b"\x89PNG")


def test_the_standard_streams_can_be_opened_by_name(sandbox):
    command = "cat /dev/stdin >/dev/stdout; echo warned >/dev/stderr; cat <(echo substituted)"
    result = sandbox.run({"argv": ["bash", "-c", command], "stdin": "given\n"})
    assert (result["stdout"], result["stderr"]) == ("given\nsubstituted\n", "warned\n")


@pytest.mark.core
def test_input_larger_than_a_pipe_is_read_echoed_or_ignored(sandbox):
    text = "".join(f"{n}\n" for n in range(40_000))
    assert stdout_of(sandbox, argv=["cat"], stdin=text) == text
    assert stdout_of(sandbox, argv=["head", "-n", "1"], stdin=text) == "0\n"
    assert stdout_of(sandbox, command="exec <&-; sleep 0.1; echo closed", stdin=text) == "closed\n"
    assert stdout_of(sandbox, argv=["wc", "-c"]) == "0\n"


def test_output_written_just_before_the_exit_arrives(sandbox):
    code = """
import fcntl, os
fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 18)
os.write(1, b"z" * 250_000)
os._exit(0)
"""
    assert stdout_of(sandbox, code=code) == "z" * 250_000


def test_source_arguments_and_variables_larger_than_a_frame(sandbox):
    code = (
        f"import os, sys\nprint(len('{'c' * 200_000}'), [len(a) for a in sys.argv[1:]], len(os.environ['V']))"
    )
    printed = stdout_of(sandbox, code=code, args=["a" * 100_000, ""], env={"V": "v" * 100_000})
    assert printed == "200000 [100000, 0] 100000\n"


def test_a_background_child_that_holds_the_pipes_does_not_hold_the_job(sandbox):
    assert stdout_of(sandbox, command="sleep 250 & echo first") == "first\n"


def test_a_closed_pipe_ends_its_writer_quietly(sandbox):
    assert stdout_of(sandbox, command="yes | head -n 1") == "y\n"


@pytest.mark.core
def test_exit_codes_and_signals_are_told_apart(sandbox):
    results = sandbox.run_all([{"command": "exit 139"}, {"command": "kill -SEGV $$"}])
    assert [(result["exit_code"], result["signal"]) for result in results] == [(139, None), (None, 11)]


def test_a_program_that_cannot_start_fails_as_in_a_shell(sandbox):
    missing, plain_file = sandbox.run_all([{"argv": ["nowhere"]}, {"argv": ["/etc/passwd"]}])
    assert (missing["exit_code"], missing["stderr"]) == (127, "nowhere: not found\n")
    assert (plain_file["exit_code"], plain_file["stderr"]) == (126, "/etc/passwd: Permission denied\n")


@pytest.mark.core
def test_localhost_and_the_hosts_own_name(sandbox):
    code = """
import socket
for name in "localhost", socket.getfqdn():
    with socket.create_server((name, 0)) as server:
        socket.create_connection((name, server.getsockname()[1])).send(b"hi")
        print(server.accept()[0].recv(2))
"""
    assert stdout_of(sandbox, code=code) == "b'hi'\n" * 2


@pytest.mark.core
def test_the_user_has_a_name_a_home_and_a_utf8_locale(sandbox):
    command = "id -un; id -gn; cd; pwd; touch file /tmp/file; printf 'naïve' | wc -m"
    assert stdout_of(sandbox, command=command).split() == ["sandbox", "sandbox", "/home/sandbox", "5"]


def test_terminals_devices_and_alternatives(sandbox):
    assert stdout_of(sandbox, code="import os, pty; print(os.ttyname(pty.openpty()[1]))") == "/dev/pts/0\n"
    assert stdout_of(sandbox, command="head -c 3 /dev/urandom | wc -c | awk '{ print $1 }'") == "3\n"


def test_a_script_runs_from_the_working_directory_and_from_the_jobs_path(sandbox):
    files = [{"path": "bin/hello", "content": "#!/usr/bin/env bash\necho hello", "mode": "755"}]
    assert stdout_of(sandbox, argv=["bin/hello"], files=files) == "hello\n"
    assert (
        stdout_of(sandbox, argv=["hello"], files=files, env={"PATH": "/workspace/bin:/usr/bin"}) == "hello\n"
    )


@pytest.mark.parametrize(
    "workdir", ["/workspace", "/srv/my app", "/tmp", "/tmp/a/b", "/home/sandbox/x", "/home/b"]
)
def test_the_working_directory_is_empty_and_writable(sandbox, workdir):
    assert (
        stdout_of(sandbox, command="pwd; ls -A; touch file", sandbox={"workdir": workdir}) == workdir + "\n"
    )


@pytest.mark.parametrize(
    "workdir",
    ["/", "/bin", "/proc/1", "/run", "/home", pytest.param("/" + "n" * 300, id="long")],
)
def test_a_working_directory_that_the_image_cannot_have_is_rejected(sandbox, workdir):
    result = sandbox.run({"command": "true", "sandbox": {"workdir": workdir}})
    assert (result["status"], result["error"]["field"]) == ("rejected", "sandbox.workdir")


def test_cwd_starts_at_the_working_directory(sandbox):
    files = [{"path": "deep/file", "content": ""}]
    assert stdout_of(sandbox, argv=["pwd"], cwd="deep", files=files) == "/workspace/deep\n"
    assert sandbox.run({"argv": ["pwd"], "cwd": "absent"})["error"]["field"] == "cwd"


def test_a_written_file_replaces_a_link_or_a_fifo_and_never_a_folder(sandbox):
    session = uuid.uuid4().hex
    stdout_of(
        sandbox, command="echo old >target; ln -s target link; mkfifo fifo; mkdir folder", session=session
    )
    files = [{"path": "link", "content": "new\n"}, {"path": "fifo", "content": "too\n"}]
    assert (
        stdout_of(sandbox, command="cat target link fifo", files=files, session=session) == "old\nnew\ntoo\n"
    )
    refused = sandbox.run(
        {"command": "true", "files": [{"path": "folder", "content": ""}], "session": session}
    )
    assert refused["status"] == "rejected"
    assert stdout_of(sandbox, command="ls -A", session=session).split() == [
        "fifo",
        "folder",
        "link",
        "target",
    ]
    sandbox.run({"op": "session.destroy", "session": session})


def test_collect_takes_each_regular_file_once_and_hangs_on_nothing(sandbox):
    command = "mkdir -p a/b; printf 1 >top; printf 2 >a/b/deep; : >empty"
    command += "; mkfifo fifo; ln -s . loop; ln -s /dev/zero endless"
    result = sandbox.run({"command": command, "collect": ["**", "./top", "a/**/d*"]})
    assert [file["path"] for file in result["files"]] == ["a/b/deep", "empty", "top"]
    assert collected(result) == {"a/b/deep": b"2", "empty": b"", "top": b"1"}


def test_a_file_too_large_to_collect_still_has_its_size_and_digest(sandbox):
    result = sandbox.run({"command": "head -c 5000000 /dev/zero >big; printf s >small", "collect": ["*"]})
    big, small = result["files"]
    assert (big["size"], big["sha256"]) == (5_000_000, hashlib.sha256(bytes(5_000_000)).hexdigest())
    assert big["omitted"] == "too_large" and small["content_base64"] == "cw=="
