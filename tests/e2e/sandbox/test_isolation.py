"""What a job cannot see or do, and that nothing of a sandbox outlasts it."""

import json
import os
import platform
import signal
import socket
import uuid

import pytest

from harness import wait_until
from harness.jobs.samples import LIST_PROCESSES, succeed

ON_ENGINES = ["cgroup", "ipc", "mnt", "net", "pid", "uts"]
ON_NATIVE = [*ON_ENGINES, "user"]

# attempt(...) gives "done", or the name of the errno.
ATTEMPT = """
import ctypes, errno, fcntl, json, os, resource, signal, socket
libc = ctypes.CDLL(None, use_errno=True)
def attempt(function, *arguments):
    try:
        return errno.errorcode[ctypes.get_errno()] if function(*arguments) == -1 else "done"
    except OSError as error:
        return errno.errorcode[error.errno]
def syscall(*arguments):
    return attempt(libc.syscall, *map(ctypes.c_long, arguments))
"""

SYSCALLS = {
    "x86_64": {
        "clone": 56,
        "keyctl": 250,
        "bpf": 321,
        "userfaultfd": 323,
        "perf_event_open": 298,
        "prlimit": 302,
    },
    "aarch64": {
        "clone": 220,
        "keyctl": 219,
        "bpf": 280,
        "userfaultfd": 282,
        "perf_event_open": 241,
        "prlimit": 261,
    },
}[platform.machine()] | {"io_uring_setup": 425, "open_tree": 428, "clone3": 435}


def output_of(sandbox, command, **job):
    return succeed(sandbox, {"command": command, **job})


def find_in_mounts(sandbox, condition, tests):
    """What `find` lists in the mounts that awk's condition picks from /proc/mounts."""
    mounts = f"$(awk '{condition} {{ print $2 }}' /proc/mounts)"
    return set(output_of(sandbox, f"find {mounts} -xdev {tests} -print; true").split())


def evaluate(sandbox, expressions):
    printed = succeed(sandbox, {"code": f"{ATTEMPT}\nprint(json.dumps([{', '.join(expressions)}]))"})
    return dict(zip(expressions, json.loads(printed), strict=True))


def start_sleeper(worker, **job):
    source = worker.submit({"command": "sleep 250 & sleep 250", "limits": {"timeout_ms": 260_000}, **job})
    wait_until(lambda: len(worker.pids_named("sleep")) == 2, "the job to start")
    return source


@pytest.fixture
def session(sandbox):
    name = uuid.uuid4().hex
    yield name
    sandbox.run({"op": "session.destroy", "session": name})


@pytest.fixture(params=[False, True], ids=["root", "rootless"])
def worker(local, request):
    """A worker that the test may kill."""
    return local(rootless=request.param)


@pytest.mark.core
def test_every_namespace_is_its_own(sandbox):
    links = [f"/proc/self/ns/{name}" for name in (ON_ENGINES if sandbox.engine else ON_NATIVE)]
    inside = output_of(sandbox, "readlink " + " ".join(links)).split()
    outside = sandbox.engine.run("readlink", *links).split() if sandbox.engine else map(os.readlink, links)
    assert len(inside) == len(links) and set(inside).isdisjoint(outside)


def test_the_cgroup_tree_is_out_of_sight(sandbox):
    assert output_of(sandbox, "cut -d: -f3 /proc/self/cgroup | sort -u") == "/\n"


@pytest.mark.core
def test_a_job_starts_with_no_privilege_and_nothing_inherited(sandbox):
    text = sandbox.run({"argv": ["cat", "/proc/self/status"]})["stdout"]
    status = {name: value.strip() for name, value in (line.split(":", 1) for line in text.splitlines())}
    for empty in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "SigBlk", "SigIgn"):
        assert int(status[empty], 16) == 0, empty
    assert (status["NoNewPrivs"], status["Seccomp"], status["Groups"]) == ("1", "2", "")
    assert (
        output_of(sandbox, "ls /proc/$$/fd; ulimit -Hc; cat /proc/$$/oom_score_adj") == "0\n1\n2\n0\n1000\n"
    )


@pytest.mark.core
def test_the_environment_has_nothing_of_the_workers(sandbox):
    names = {line.split("=")[0] for line in sandbox.run({"argv": ["env"]})["stdout"].splitlines()}
    threads = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"}
    assert names == {"PATH", "HOME", "USER", "LOGNAME", "LANG", "PYTHONUNBUFFERED", *threads}


def test_the_kernels_secrets_are_masked(sandbox):
    assert output_of(sandbox, "cat /proc/cmdline /proc/keys /proc/timer_list; ls /dev/kmsg; true") == ""


@pytest.mark.runtimes("docker", "podman")
def test_an_engines_socket_and_the_workers_files_are_out_of_sight(sandbox):
    assert output_of(sandbox, f"ls -d {sandbox.account.folder} {sandbox.engine.folder}; true") == ""
    assert not find_in_mounts(sandbox, '$2 != "/" && $3 !~ /proc|sysfs/', "-type s")


@pytest.mark.runtimes("native")
def test_the_hosts_files_are_out_of_sight(sandbox):
    paths = [
        sandbox.account.folder,
        "/root",
        "/var",
        "/sys/fs",
        "/etc/shadow",
        "/etc/ssh",
        "/etc/ssl/private",
    ]
    paths += ["/etc/pip.conf", "/etc/resolv.conf", "/etc/machine-id", "/../../image"]
    assert output_of(sandbox, f"for path in {' '.join(map(str, paths))}; do ! ls -d $path; done") == ""
    assert output_of(sandbox, "find /usr/local/etc -mindepth 1; true") == ""
    assert output_of(sandbox, "cut -d: -f1 /etc/passwd").split() == ["root", "sandbox", "nobody"]


@pytest.mark.core
@pytest.mark.runtimes("docker", "podman")
def test_on_an_engine_only_the_disk_is_writable(sandbox):
    """An engine mounts more for writing, but those places are root's."""
    found = find_in_mounts(sandbox, '$4 ~ /^rw/ && $3 != "proc"', "-writable ! -type l ! -type c")
    assert found == {"/workspace", "/tmp", "/home/sandbox", "/dev/shm"}


@pytest.mark.runtimes("native")
def test_only_the_disk_is_writable_and_nothing_is_setuid(sandbox):
    mounts = [line.split() for line in output_of(sandbox, "cat /proc/self/mounts").splitlines()]
    writable = {mount[1] for mount in mounts if "rw" in mount[3].split(",")}
    assert writable == {"/workspace", "/tmp", "/home/sandbox", "/dev/shm", "/dev/pts", "/proc"}
    assert all("nosuid" in mount[3] for mount in mounts)


def test_code_cannot_change_its_source_or_leave_it_for_the_next_job(sandbox, session):
    code = ATTEMPT + "print(attempt(os.remove, __file__), attempt(open, '/run/sandq/mine', 'w'))"
    refusal = "EACCES" if sandbox.engine else "EROFS"
    assert sandbox.run({"code": code, "session": session})["stdout"].split() == [refusal] * 2
    assert output_of(sandbox, "find /run/sandq . /tmp -mindepth 1", session=session) == ""


@pytest.mark.core
def test_a_server_on_the_hosts_loopback_is_out_of_reach(sandbox):
    name = f"\0sandq-test-{uuid.uuid4().hex}"
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(name)
        abstract.listen()
        attempts = [
            f"attempt(socket.create_connection, {server.getsockname()})",
            f"attempt(socket.socket(socket.AF_UNIX).connect, {name!r})",
        ]
        assert set(evaluate(sandbox, attempts).values()) == {"ECONNREFUSED"}
    assert output_of(sandbox, "tail -n +2 /proc/net/route") == ""


def test_no_sandbox_sees_what_another_left(sandbox):
    probe = "find . /tmp /dev/shm $HOME -mindepth 1; tail -n +2 /proc/sysvipc/shm"
    litter = "touch mark /tmp/mark /dev/shm/mark $HOME/mark; ipcmk -M 4096 >/dev/null"
    results = sandbox.run_all([{"command": f"{probe}; {litter}"}] * 12)
    assert {(result["status"], result["stdout"]) for result in results} == {("ok", "")}


@pytest.mark.core
def test_dangerous_system_calls_are_refused(sandbox):
    new_user, sigchld = 0x10000000, 17
    expected = {
        f"attempt(libc.unshare, {new_user})": "EPERM",
        f"syscall({SYSCALLS['clone']}, {new_user | sigchld}, 0, 0, 0, 0)": "EPERM",
        "attempt(libc.mount, b'tmpfs', b'/tmp', b'tmpfs', 0, None)": "EPERM",
        "attempt(libc.umount2, b'/proc', 2)": "EPERM",
        "attempt(os.setuid, 65534) in ('EPERM', 'EINVAL')": True,
        "attempt(socket.socket, socket.AF_VSOCK)": "ENOSYS",
        "attempt(socket.socket, socket.AF_ALG, socket.SOCK_SEQPACKET)": "ENOSYS",
        "attempt(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW, 12)": "ENOSYS",
    }
    for name in ("clone3", "keyctl", "bpf", "userfaultfd", "perf_event_open", "io_uring_setup", "open_tree"):
        expected[f"syscall({SYSCALLS[name]}, 0, 0, 0, 0, 0)"] = "ENOSYS"
    assert evaluate(sandbox, list(expected)) == expected


@pytest.mark.core
def test_the_agent_cannot_be_inspected_or_changed(sandbox):
    ptrace_seize = 0x4206
    attempts = [
        f"attempt(libc.ptrace, {ptrace_seize}, 1, 0, 0)",
        "attempt(open, '/proc/1/mem', 'rb')",
        "attempt(os.readlink, '/proc/1/fd/0')",
        "attempt(os.listdir, '/proc/1/root')",
        "attempt(open, '/proc/1/oom_score_adj', 'w')",
        "attempt(resource.prlimit, 1, resource.RLIMIT_NOFILE, (0, 0))",
        f"syscall({SYSCALLS['prlimit']}, 1 << 32 | 1, resource.RLIMIT_NOFILE, 0, 0)",
        "attempt(os.setpriority, os.PRIO_PROCESS, 1, 19)",
        "attempt(os.sched_setaffinity, 1, {0})",
        "attempt(os.sched_setscheduler, 1, os.SCHED_IDLE, os.sched_param(0))",
    ]
    assert {k: v for k, v in evaluate(sandbox, attempts).items() if v not in ("EPERM", "EACCES")} == {}


@pytest.mark.core
def test_a_session_survives_every_signal_sent_to_everything(sandbox, session):
    code = f"""{ATTEMPT}
for number in range(1, 65):
    attempt(os.kill, 1, number)
    attempt(os.kill, -1, number)
reader, writer = os.pipe()
fcntl.fcntl(reader, fcntl.F_SETOWN, 1)
fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
os.write(writer, b".")
open("file", "w").write("kept")
"""
    assert sandbox.run({"code": code, "session": session})["status"] == "ok"
    assert sandbox.run({"command": "kill -KILL 0", "session": session})["signal"] == 9
    assert output_of(sandbox, "cat file", session=session) == "kept"


def test_a_job_that_makes_the_agent_its_tracer_still_ends(sandbox, session):
    code = f"{ATTEMPT}\nlibc.ptrace(0, 0, 0, 0)\nos.kill(os.getpid(), signal.SIGUSR1)"
    result = sandbox.run({"code": code, "session": session, "limits": {"timeout_ms": 1000}})
    assert result["status"] == "timeout"
    assert output_of(sandbox, "echo alive", session=session) == "alive\n"


def test_a_finished_job_leaves_no_process_and_no_zombie(sandbox, session):
    output_of(sandbox, "for i in $(seq 20); do (true &); done; (setsid sleep 250 &)", session=session)
    assert output_of(sandbox, LIST_PROCESSES, session=session).split() == ["sandq-agent", "cat"]


@pytest.mark.core
def test_file_operations_have_only_the_users_rights(sandbox, session):
    plant = (
        "ln -s /proc/1/root agents; ln -s /proc/self/fd/3 inherited; ln -s /usr usr; echo x >no; chmod 0 no"
    )
    output_of(sandbox, plant, session=session)
    for path in ("agents/tmp/file", "inherited/file", "usr/file", "/run/sandq/file", "../file"):
        result = sandbox.run(
            {"command": "true", "session": session, "files": [{"path": path, "content": "x"}]}
        )
        assert result["status"] == "rejected", path
    globs = ["no", "agents/etc/passwd", "/proc/1/environ", "../../etc/shadow"]
    result = sandbox.run({"command": "true", "session": session, "collect": globs})
    assert result["status"] == "ok" and not result.get("files"), result


def test_as_root_every_sandbox_has_a_uid_of_its_own_also_across_workers(local):
    job = {"command": "awk '$1 == 1000 { print $2 }' /proc/self/uid_map"}
    results = [result for worker in (local(), local()) for result in worker.run_all([job] * 3)]
    uids = {int(result["stdout"]) for result in results}
    assert len(uids) == 6 and min(uids) > 65535


@pytest.mark.long
def test_nothing_remains_of_a_destroyed_sandbox(worker):
    def holdings():
        descriptors = {pid: len(os.listdir(f"/proc/{pid}/fd")) for pid in worker.pids_named("sandq-helper")}
        return (
            descriptors,
            len(os.listdir(f"/proc/{worker.worker.pid}/fd")),
            set(worker.account.cgroup.processes()),
        )

    def sandbox_cgroups():
        return [path for path in worker.account.cgroup.descendants() if path.name.isdigit()]

    worker.run({"command": "true"})
    wait_until(lambda: not sandbox_cgroups(), "the first sandbox to go")
    before = holdings()
    jobs = [{"command": "sleep 250 & touch file"}] * 10
    jobs += [{"command": "true", "sandbox": {"workdir": "/usr"}}]
    jobs += [{"command": "true", "session": "s"}, {"op": "session.destroy", "session": "s"}]
    worker.run_all(jobs)
    wait_until(lambda: not sandbox_cgroups() and holdings() == before, "the sandboxes to go")

    worker.run({"command": "true", "session": "still open"})
    assert worker.finish() == 0
    assert not worker.account.cgroup.processes() and not worker.account.cgroup.descendants()


def test_a_killed_worker_leaves_nothing(worker):
    start_sleeper(worker)
    worker.worker.kill()
    cgroup = worker.account.cgroup
    wait_until(lambda: not cgroup.processes() and not cgroup.descendants(), "everything to go")


def test_a_worker_killed_with_its_helper_leaves_no_code_running(worker):
    start_sleeper(worker)
    worker.worker.freeze()
    os.kill(*worker.pids_named("sandq-helper"), signal.SIGKILL)
    worker.worker.kill()
    wait_until(lambda: not worker.account.cgroup.processes(), "the job to die")


def test_the_helpers_death_ends_the_sandboxes_and_fails_jobs_instead_of_hanging_them(worker):
    source = start_sleeper(worker, session="s")
    os.kill(*worker.pids_named("sandq-helper"), signal.SIGKILL)
    assert worker.result(source).value["error"]["code"] == "session_lost"
    refusal = worker.run({"command": "true"})["error"]
    assert refusal["code"] == "runtime_failure" and "helper" in refusal["message"]
    assert worker.finish() == 0
    assert not worker.account.cgroup.processes() and not worker.account.cgroup.descendants()


def test_an_agent_killed_from_outside_loses_only_its_own_session(worker):
    source = start_sleeper(worker, session="s")
    wait_until(lambda: len(worker.pids_named("sandq-agent")) == 1, "the trial sandbox to go")
    os.kill(*worker.pids_named("sandq-agent"), signal.SIGKILL)
    assert worker.result(source).value["error"]["code"] == "session_lost"
    assert output_of(worker, "echo fine") == "fine\n"
