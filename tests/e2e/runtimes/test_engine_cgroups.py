"""The limits that rest on an engine's cgroups. `tests/run --qemu` runs these few on cgroup v2."""

from contextlib import ExitStack, closing

import pytest

from harness import EMULATED, MIB, LocalWorker
from harness.engines.server import EngineServer
from harness.jobs.confinement import assert_confined
from harness.jobs.samples import cpu_ms
from harness.jobs.tenants import assert_cpu_is_shared_by_tenant, assert_hog_pays_for_full_memory
from harness.system.cgroup import IS_V2

PAIRS = [("docker", "runc"), ("podman", "runc"), ("podman", "crun")]
pytestmark = [
    pytest.mark.parametrize(("engine_name", "oci_runtime"), PAIRS, scope="module"),
    pytest.mark.emulated,
    *([pytest.mark.core] if EMULATED else []),
]

PATIENT = {"timeout_ms": 250_000 if EMULATED else 50_000}
SPIN = "while :; do :; done"


@pytest.fixture(scope="module")
def engine(engine_name, oci_runtime):
    with closing(EngineServer(engine_name, oci_runtime=oci_runtime)) as server:
        server.default_image = server.need("busybox")
        yield server


@pytest.fixture(scope="module")
def session(engine):
    """session(command, **limits) runs in one container, whose limits change from job to job."""
    with ExitStack() as cleanup:
        worker = cleanup.enter_context(closing(LocalWorker({"prewarm": 0, "slots": 1}, engine=engine)))
        assert_confined(worker)
        yield lambda command, **limits: worker.run(
            {"command": command, "session": "s", "limits": {**PATIENT, **limits}}
        )


def test_doctor_finds_every_limit_enforced(engine, make_cli):
    words = ["--runtime", engine.name, "--engine", engine.url, "--image", engine.default_image]
    done = make_cli()("doctor", *words, program="sandq-worker")
    assert done.returncode == 0, done.stdout
    assert done.stdout.count(" enforced") == 7 and f"cgroups v{2 if IS_V2 else 1}" in done.stdout


def test_the_kernel_has_the_cpu_quota(session):
    quota = "cat cpu.max" if IS_V2 else "cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us"
    result = session(f"cd /sys/fs/cgroup && {quota}", cpus=0.5)
    assert result["stdout"].split() == ["50000", "100000"] and not result.get("unenforced")


def test_cpu_time_is_counted_and_limited(session):
    result = session(f"({SPIN}) & {SPIN}", cpu_ms=500)
    assert (result["status"], result["limit_hit"]) == ("timeout", "cpu_ms")
    assert 500 <= cpu_ms(result) < 5000


def test_memory_is_measured_and_limited(session):
    fill = "dd if=/dev/zero of=/dev/null bs=64M count=2"
    fits = session(fill, memory_mib=128)
    assert fits["status"] == "ok" and 60 * MIB < fits["usage"]["memory_peak_bytes"] < 80 * MIB
    assert session(fill, memory_mib=32)["status"] == "out_of_memory"


def test_files_count_toward_the_disk_and_not_the_memory(session):
    result = session("head -c 50331648 /dev/zero >big", memory_mib=32)
    assert result["status"] == "ok" and result["usage"]["write_bytes"] >= 48 * MIB


def test_a_worker_that_is_filled_with_sessions_survives_and_so_does_a_small_tenant(engine, cleanup):
    flags = {"prewarm": 0, "slots": 8, "memory_mib": 256}
    assert_hog_pays_for_full_memory(cleanup.closing(LocalWorker(flags, engine=engine)))


def test_a_job_gets_as_much_cpu_as_all_of_another_tenants_sessions(engine, cleanup):
    assert_cpu_is_shared_by_tenant(cleanup.closing(LocalWorker({"prewarm": 0}, engine=engine)))
