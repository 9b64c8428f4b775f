"""Sandboxes under gVisor, where the agent measures and limits in other ways than on Linux."""

import base64
from contextlib import closing

import pytest

from harness import MIB, LocalWorker
from harness.engines.server import EngineServer
from harness.jobs.confinement import assert_confined
from harness.jobs.samples import cpu_ms
from harness.jobs.sessions import Context, Session

PATIENT = {"timeout_ms": 120_000}


@pytest.fixture(scope="module", params=[pytest.param("docker", marks=pytest.mark.core), "podman"])
def engine_name(request):
    return request.param


@pytest.fixture(scope="module")
def engine(shared_engines, engine_name):
    if engine_name == "docker":
        shared_engines("docker").need_gvisor()
        yield shared_engines("docker")
        return
    with closing(EngineServer("podman", oci_runtime="runsc")) as server:
        server.default_image = server.need("small")
        yield server


@pytest.fixture(scope="module")
def worker(engine):
    with closing(LocalWorker({"oci_runtime": "runsc", "prewarm": 0}, engine=engine)) as worker:
        assert_confined(worker)
        yield worker


@pytest.fixture
def session(cleanup, worker):
    return cleanup.closing(Session(worker))


def python(session, code, **limits):
    return session.ask("run", code=code, limits={**PATIENT, **limits})


def doctor(cli, engine, *flags):
    words = ["--runtime", engine.name, "--engine", engine.url, "--image", engine.need("tiny")]
    return cli("doctor", *words, "--oci-runtime", "runsc", *flags, program="sandq-worker")


def test_a_job_runs_on_gvisors_kernel_and_reaches_no_cgroup(worker):
    command = """
        cat /proc/version - >out
        bash -c "ulimit -Hu 1000" || echo limited
        for own in /.sandq-*; do test -d $own/cgroups && ! ls $own/cgroups/memory && echo closed; done
    """
    result = worker.run({"command": command, "stdin": "input", "collect": ["out"]})
    assert result["stdout"].split() == ["limited", "closed"] and not result.get("unenforced")
    version, rest = base64.b64decode(result["files"][0]["content_base64"]).decode().split("\n")
    with open("/proc/version") as hosts:
        assert version.startswith("Linux version") and version not in hosts.read() and rest == "input"


def test_time_spent_waiting_for_a_cpu_is_not_cpu_time(session):
    crowd = """
import os, time
end = time.monotonic() + 1
for _ in range(3): os.fork()
while time.monotonic() < end: pass
"""
    result = python(session, crowd)
    assert result["status"] == "ok" and 0 < cpu_ms(result) < result["usage"]["wall_ms"] + 200
    spinner = python(session, "while True: pass", cpu_ms=500)
    assert (spinner["status"], spinner["limit_hit"]) == ("timeout", "cpu_ms") and cpu_ms(spinner) >= 500


def test_memory_and_processes_follow_each_jobs_limits(session):
    hold = "import time; held = b'x' * (100 << 20); time.sleep(0.2)"
    assert python(session, hold, memory_mib=64)["status"] == "out_of_memory"
    fits = python(session, hold, memory_mib=1024)
    assert fits["status"] == "ok" and 100 * MIB < fits["usage"]["memory_peak_bytes"] < 130 * MIB
    on_disk = session.shell("dd if=/dev/zero of=big bs=1M count=100; rm big", limits={"memory_mib": 32})
    assert on_disk["status"] == "ok" and on_disk["usage"]["memory_peak_bytes"] < 32 * MIB

    count = """
import threading
try:
    for _ in range(100): threading.Thread(target=threading.Event().wait, daemon=True).start()
except RuntimeError:
    print(threading.active_count())
"""
    assert [python(session, count, pids=pids)["stdout"] for pids in (5, 9)] == ["5\n", "9\n"]
    for limits in ({"cpus": 0.5}, {"memory_mib": 4096}):
        refusal = session.shell("true", limits=limits)["error"]
        assert refusal["code"] == "session_conflict" and "gVisor" in refusal["message"]


def test_processes_terminals_and_contexts_keep_their_own_trees(worker):
    with closing(Context(worker, "python")) as context:
        session = Session(worker)
        session.name = context.session
        context.ok("kept = 41")
        daemon = session.start("(setsid sleep 1001 &); tty; cat", pty={"cols": 80, "rows": 24})
        daemon.expect(b"/dev/pts/")
        session.wait_for_sleepers(1001)
        assert session.shell("setsid sleep 1002 &")["status"] == "ok"
        assert session.sleepers() == [1001]
        daemon.data("signal", signal="KILL")
        session.wait_for_sleepers()
        assert context.value("kept + 1") == "42"


def test_doctor_finds_every_limit_enforced(engine, make_cli):
    done = doctor(make_cli(), engine)
    assert done.returncode == 0 and done.stdout.count(" enforced") == 7, done.stdout
    assert "runsc, which is gVisor" in done.stdout


@pytest.mark.slow
def test_gvisor_without_a_cgroup_is_found_out(cleanup, engine_name, make_cli):
    engine = cleanup.closing(EngineServer(engine_name, oci_runtime="runsc"))
    engine.need_gvisor("--ignore-cgroups")
    refused, allowed = (doctor(make_cli(), engine, *flags) for flags in ([], ["--allow-unenforced"]))
    assert refused.returncode == 1 and "gVisor has no cgroup on the host" in refused.stdout
    assert allowed.returncode == 1 and allowed.stdout.count("NOT ENFORCED") == 3, allowed.stdout


@pytest.mark.slow
def test_what_gvisor_keeps_for_a_job_counts_as_its_memory(worker):
    code = "import itertools, os\nfor number in itertools.count(): os.symlink('x' * 100, f'{number:0250}')"
    result = worker.run({"code": code, "limits": {**PATIENT, "memory_mib": 32}})
    assert result["status"] == "out_of_memory"


@pytest.mark.slow
def test_gvisor_as_the_engines_default_is_recognised(cleanup, engine_name, local):
    engine = cleanup.closing(EngineServer(engine_name, oci_runtime="runsc"))
    engine.default_image = engine.need("busybox")
    assert_confined(local(**engine.flags, prewarm=0))


@pytest.mark.slow
@pytest.mark.runtimes("docker")
def test_a_compile_has_its_own_limits(worker):
    code = '#include <stdio.h>\nint main(void) { puts("built"); }'
    result = worker.run({"language": "c", "code": code, "limits": {"memory_mib": 16, "cpus": 0.5, "pids": 1}})
    assert (result["status"], result["stdout"]) == ("ok", "built\n")


@pytest.mark.slow
def test_a_volume_works_and_a_subpath_is_refused(engine, local, tmp_path):
    tmp_path.chmod(0o777)
    worker = local(**engine.flags, oci_runtime="runsc", volume=f"data={tmp_path}")
    volume = {"name": "data", "path": "/data"}
    assert (
        worker.run({"command": "echo kept >/data/file", "sandbox": {"volumes": [volume]}})["status"] == "ok"
    )
    assert (tmp_path / "file").read_text() == "kept\n"
    refused = worker.run({"command": "true", "sandbox": {"volumes": [{**volume, "subpath": "part"}]}})
    assert refused["status"] == "rejected" and "gVisor" in refused["error"]["message"]


@pytest.mark.slow
def test_a_writable_root_is_the_users(engine, worker):
    sandbox = {"read_only_rootfs": False, "image": engine.need("small")}
    # The worker first looks at the root's size after two seconds.
    command = "mkdir /new && touch /usr/lib/new && rm /usr/bin/tac && sleep 5"
    result = worker.run({"command": command, "sandbox": sandbox, "limits": {**PATIENT, "disk_mib": 1}})
    assert result["status"] == "ok", result
