"""Each tenant has a template of its own, within bounds, and a template's failure is never a job's."""

import os
import signal
import sys
from pathlib import Path

import pytest

from harness import wait_until
from harness.jobs.warm import run, run_warm, templates_of
from harness.system.launchers import with_python, with_usr_local

# The hash seed, the address layout, and the bytes that libc makes its stack and pointer guards from.
SECRETS = """
import ctypes
libc = ctypes.CDLL(None)
libc.getauxval.restype = ctypes.c_ulong
AT_RANDOM = 25
print(hash("text"), ctypes.cast(libc.printf, ctypes.c_void_p).value)
print(ctypes.string_at(libc.getauxval(AT_RANDOM), 16).hex())"""


def secrets(worker, **fields):
    return run_warm(worker, SECRETS, **fields)["stdout"].split()


@pytest.fixture
def with_module(local, tmp_path):
    """with_module(name, code, **flags) is a worker whose Python has that module."""

    def make(name, code, **flags):
        folder = tmp_path / "lib/python{}.{}/dist-packages".format(*sys.version_info)
        folder.mkdir(parents=True)
        (folder / f"{name}.py").write_text(code)
        tmp_path.chmod(0o755)
        return local(launcher=with_usr_local(tmp_path), **flags)

    return make


@pytest.mark.parametrize("session", [None, "same-name"])
def test_tenants_share_no_hash_seed_address_or_guard(local, session):
    worker = local()
    tenants = ["a", "b", "a\0b", None]
    seen = [secrets(worker, tenant=tenant, session=session) for tenant in tenants]
    assert [len(set(values)) for values in zip(*seen, strict=True)] == [len(tenants)] * 3
    assert secrets(worker, tenant="a") == seen[0]


def test_a_spare_sandbox_does_not_bring_another_tenants_template(local):
    worker = local()
    seeds = {tenant: secrets(worker, tenant=tenant)[0] for tenant in "ab"}
    for tenant in "aaabbbabab":
        seed = run(worker, 'print(hash("text"))', tenant=tenant)["stdout"]
        assert int(seed) != int(seeds["b" if tenant == "a" else "a"])


@pytest.mark.long
def test_past_the_most_templates_the_longest_idle_makes_way(local):
    worker = local(warm_templates=2)
    kept = secrets(worker, tenant="busy")
    secrets(worker, tenant="idle")

    def newcomer_is_warm():
        assert len(templates_of(worker)) <= 2
        run(worker, tenant="busy")
        return run(worker, tenant="new")["how"] == "warm"

    wait_until(newcomer_is_warm, "room for a third tenant")
    assert secrets(worker, tenant="busy") == kept
    assert run(worker, tenant="idle")["how"] == "cold"


def test_templates_stay_within_their_memory(with_module):
    worker = with_module("large", "held = b'x' * (40 << 20)", preload=["large"], warm_mib=120)
    for tenant in "ab":
        run_warm(worker, tenant=tenant)
    for tenant in "cabcabc":
        assert run(worker, tenant=tenant)["status"] == "ok"
        assert len(templates_of(worker)) <= 2


def test_a_template_that_is_larger_than_the_bound_is_refused(local):
    worker = local(warm_mib=1)
    assert run(worker)["how"] == "cold"
    worker.worker.wait_logged("which is more than --warm-mib")
    assert templates_of(worker) == []


def test_a_session_stays_warm_after_many_other_tenants(local):
    worker = local()
    before = secrets(worker, tenant="first", session="s")
    worker.run_all({"argv": ["true"], "tenant": str(number)} for number in range(70))
    assert secrets(worker, tenant="first", session="s") == before


def test_a_template_whose_forks_crash_never_serves(with_module):
    code = "import os; os.register_at_fork(after_in_child=os.abort)"
    worker = with_module("fragile", code, preload=["fragile"])
    worker.worker.wait_logged("a trial fork was killed: Aborted")
    result = run(worker, "import fragile")
    assert (result["how"], result["status"]) == ("cold", "ok")


def test_a_fork_that_crashes_before_the_code_leaves_no_trace_in_the_result(with_module):
    code = """
import os
def crash():
    if os.path.exists("crash"):
        os.write(2, b"Fatal Python error")
        os.abort()
os.register_at_fork(after_in_child=crash)"""
    worker = with_module("usercustomize", code)
    run_warm(worker)
    result = run(worker, "print(input())", stdin="once", files=[{"path": "crash", "content": ""}])
    assert [result[name] for name in ("how", "status", "stdout", "stderr")] == ["cold", "ok", "once\n", ""]


@pytest.mark.long
def test_a_python_of_another_version_starts_cold(local):
    worker = local(launcher=with_python("3.8"))
    assert run(worker, "import sys; print(sys.version_info[:2])")["stdout"] == "(3, 8)\n"
    worker.worker.wait_logged("its version is not from 3.9")
    assert (run(worker)["how"], run(worker)["status"]) == ("cold", "ok")


def test_the_template_never_sees_a_job(local):
    worker, secret = local(), os.urandom(12).hex()
    run_warm(worker, f"print('{secret}', input())", args=[secret], stdin=secret)
    (process,) = (Path(f"/proc/{pid}") for pid in templates_of(worker))
    with (process / "mem").open("rb", buffering=0) as memory:
        regions = [line.split()[0].split("-") for line in (process / "maps").open() if " rw-p " in line]
        data = b"".join(os.pread(memory.fileno(), int(b, 16) - int(a, 16), int(a, 16)) for a, b in regions)
    assert b"/run/sandq/main.py" in data and secret.encode() not in data


def test_jobs_start_cold_while_the_template_is_stopped_or_dead(local):
    worker = local()
    run_warm(worker)
    (template,) = templates_of(worker)
    for fault in signal.SIGSTOP, signal.SIGKILL:
        os.kill(template, fault)
        result = run(worker, "print('once')")
        assert (result["status"], result["stdout"]) == ("ok", "once\n")
        assert result["how"] == "cold" or fault == signal.SIGKILL
    run_warm(worker)
    assert template not in templates_of(worker)
