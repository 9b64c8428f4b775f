"""All of a worker's sandboxes share one bound on memory, and the tenant that uses the most pays for it."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import MIB, wait_until
from harness.daemons.metrics import Metrics
from harness.jobs.confinement import assert_confined
from harness.jobs.tenants import (
    PATIENT,
    assert_hog_pays_for_full_memory,
    hold_memory,
    is_holding,
    lacked_memory,
    shell,
    start_holding,
    worker_status,
    write_file,
)
from harness.system.cgroup import BOUNDS, IS_V2

LIMIT_FILE = "memory.max" if IS_V2 else "memory.limit_in_bytes"
USAGE_FILE = "memory.current" if IS_V2 else "memory.usage_in_bytes"
ON_VOLUME = {"sandbox": {"volumes": [{"name": "data", "path": "/data", "read_only": False}]}}


def memory_cgroup(account):
    (folder,) = [folder for folder in account.cgroup.folders if (folder / LIMIT_FILE).exists()]
    return folder


def sandboxes_cgroup(worker):
    (folder,) = memory_cgroup(worker.account).glob("sandq-*/sandboxes" if IS_V2 else "sandq-*")
    return folder


def skip_on_tmpfs(folder):
    if subprocess.check_output(["stat", "--file-system", "--format=%T", folder]) == b"tmpfs\n":
        pytest.skip("the temporary folder is a tmpfs, whose files have no page cache to reclaim")


def fill_nearly(service):
    """For a worker with 128 MiB, which is then short of memory but need not end anything."""
    worker_status(service)  # A local worker now probes its languages, in sandboxes that take memory too.
    assert service.run(shell("hog", "full", write_file(113)))["status"] == "ok"


def find_fifo(worker, name):
    """Waits until a program has made the FIFO in its working directory."""

    def found():
        paths = (Path(f"/proc/{pid}/cwd/{name}") for pid in worker.account.cgroup.processes())
        return next(filter(os.path.exists, paths), None)

    return wait_until(found, "the job to be ready")


@contextmanager
def unseen_burst(worker):
    """Freezes a worker with 256 MiB, and lets the job that waits on the FIFO `go` take it to the bound."""
    go = find_fifo(worker, "go")
    group = sandboxes_cgroup(worker)
    events, word = ("memory.events", "high 0\n") if IS_V2 else ("memory.oom_control", "under_oom 0\n")
    worker.worker.freeze()
    try:
        go.write_text("\n")
        usage = group / USAGE_FILE
        wait_until(lambda: word not in (group / events).read_text() or int(usage.read_text()) > 255 * MIB)
        yield usage
    finally:
        worker.worker.resume()


@pytest.mark.parametrize("rootless", [False, True], ids=["root", "rootless"])
def test_a_worker_that_is_filled_with_sessions_survives_and_so_does_a_small_tenant(local, rootless):
    worker = local(rootless=rootless, memory_mib=256, slots=8)
    assert_confined(worker)
    assert (sandboxes_cgroup(worker) / LIMIT_FILE).read_text() == f"{256 * MIB}\n"
    assert_hog_pays_for_full_memory(worker)


def test_without_cgroups_the_agents_reports_bound_the_memory(local):
    assert_hog_pays_for_full_memory(
        local(rootless=True, cgroups=False, allow_unenforced=True, memory_mib=256, slots=8)
    )


def test_a_burst_that_the_worker_does_not_see_stops_at_the_bound_and_kills_nothing(local):
    worker = local(memory_mib=256)
    start_holding(worker, "small", "notes", 64)
    burst = f"mkfifo go; read _ <go; for n in 1 2 3 4 5 6 7 8; do ({hold_memory(40)}) & done; wait"
    source = worker.submit(shell("hog", "burst", f"{write_file(100)}; {burst}"))
    with unseen_burst(worker) as usage:
        assert int(usage.read_text()) <= 256 * MIB
    result = worker.result(source).value
    assert lacked_memory(result, "session_lost") and result["error"]["details"]["may_have_run"], result
    assert is_holding(worker, "small", "notes")


def test_a_wrong_answer_at_the_bound_is_no_verdict(local):
    worker = local(memory_mib=256, slots=2)
    judged = {"tenant": "small", "code": "import os; os.mkfifo('answer'); open('answer').read(); print(1)"}
    source = worker.submit({**judged, "cases": [{"expected_stdout": "2"}], "limits": PATIENT})
    answer = find_fifo(worker, "answer")
    worker.submit(shell("hog", "s", "mkfifo go; read _ <go; exec python3 -c 'b\"x\" * (400 << 20)'"))
    with answer.open("w") as gate, unseen_burst(worker):
        gate.close()
    assert lacked_memory(worker.result(source).value, "no_capacity")


def test_the_kernels_memory_for_empty_files_counts(local):
    worker = local(memory_mib=64)
    worker_status(worker)
    for index in range(6):
        assert worker.run(shell("hog", f"s{index}", "true"))["status"] == "ok"
    for index in range(6):
        result = worker.run(shell("hog", f"s{index}", "seq 11000 | xargs touch"))
        assert result["status"] == "ok" or result["error"]["details"]["reason"] == "worker_memory", result
    wait_until(lambda: worker_status(worker)["memory_mib"]["used"] > 32, "the files to count")


def test_the_kernels_caches_do_not_count(local, tmp_path):
    skip_on_tmpfs(tmp_path)
    worker = local(memory_mib=64, volume=f"data={tmp_path}")
    worker_status(worker)
    missing = "import os\nfor n in range(400_000): os.access(f'/data/{n}', 0)"
    job = {"session": "s", "code": missing, "limits": PATIENT, **ON_VOLUME}
    assert [worker.run(each)["status"] for each in (job, shell("b", None, "true"))] == ["ok", "ok"]


def test_a_small_tenant_that_grows_ends_the_idle_session_of_the_large_one(local):
    worker = local(memory_mib=256)
    for session, mib in (("less", 60), ("more", 140)):
        assert worker.run(shell("hog", session, write_file(mib)))["status"] == "ok"
    slowly = "for n in $(seq 60); do head -c 1M /dev/zero >>file || exit; done"
    assert worker.run(shell("small", None, slowly))["status"] == "ok"
    assert lacked_memory(worker.run(shell("hog", "more", "true")), "session_lost")
    assert worker.run(shell("hog", "less", "test -s file"))["status"] == "ok"


def test_a_stateless_job_within_its_own_limit_is_not_out_of_memory(local):
    worker = local(memory_mib=128)
    grow = "kept = [b'x' * (1 << 20) for _ in range(300)]; import time; time.sleep(200)"
    result = worker.run({"code": grow, "limits": {"timeout_ms": 250_000}})
    assert lacked_memory(result, "no_capacity") and result["error"]["retryable"], result
    assert (
        worker.run({"code": grow, "limits": {"memory_mib": 32, "timeout_ms": 250_000}})["status"]
        == "out_of_memory"
    )


def test_near_the_bound_new_work_waits_and_a_sessions_own_jobs_run(local):
    worker = local(memory_mib=128, slots=1)
    fill_nearly(worker)
    wait_until(lambda: worker_status(worker)["short_of_memory"], "the shortage")
    memory = worker_status(worker)["memory_mib"]
    assert memory["limit"] == 128 and 113 <= memory["used"] < 120

    waiting = worker.submit_all([shell("small", None, "true"), shell("small", "new", "true")])
    assert worker.run(shell("hog", "full", "test -s file"))["status"] == "ok"
    assert not any(map(worker.results_so_far, waiting))
    assert worker.run(shell("hog", "full", "rm file"))["status"] == "ok"
    assert [result["status"] for result in worker.values(waiting)] == ["ok", "ok"]


def test_a_local_job_does_not_wait_for_idle_sessions_for_ever(local):
    worker = local(memory_mib=128, placement_wait_ms=200)
    fill_nearly(worker)
    wait_until(lambda: worker_status(worker)["short_of_memory"], "the shortage")
    assert lacked_memory(worker.run(shell("small", None, "true")), "no_capacity")


def test_page_cache_does_not_count(local, tmp_path):
    skip_on_tmpfs(tmp_path)
    worker = local(memory_mib=64, volume=f"data={tmp_path}")
    job = shell("a", "s", "truncate -s 200M /data/sparse && cat /data/sparse >/dev/null")
    result = worker.run({**job, **ON_VOLUME})
    assert result["status"] == "ok", result
    assert int((sandboxes_cgroup(worker) / USAGE_FILE).read_text()) > 56 * MIB
    assert worker_status(worker)["memory_mib"]["used"] < 32
    assert worker.run(shell("b", None, "true"))["status"] == "ok"


def test_a_job_can_write_more_than_the_bound_to_a_volume_on_disk(local, tmp_path):
    skip_on_tmpfs(tmp_path)
    worker = local(memory_mib=64, volume=f"data={tmp_path}")
    result = worker.run({**shell("a", None, f"cd /data && {write_file(300)}; rm file"), **ON_VOLUME})
    assert (result["status"], result["stderr"][:14]) == ("ok", "300+0 records "), result


def test_the_default_bound_is_below_the_limit_of_the_workers_cgroup(local):
    worker = local()
    limit = int((memory_cgroup(worker.account) / LIMIT_FILE).read_text())
    assert limit / 8 < worker_status(worker)["memory_mib"]["limit"] * MIB <= limit * 4 / 5


def test_a_cgroup_that_fills_up_around_the_worker_ends_the_largest_sandbox_too(local, monkeypatch):
    """The worker's own bound is never reached here, as when other workers have taken the host's memory."""
    monkeypatch.setitem(BOUNDS, LIMIT_FILE, 768 * MIB)
    worker = local(memory_mib=4096)
    assert_confined(worker)
    start_holding(worker, "small", "notes", 32)
    slowly = "while head -c 2M /dev/zero >>file; do :; done"
    assert lacked_memory(worker.run(shell("hog", "s", slowly, disk_mib=1024)), "session_lost")
    assert is_holding(worker, "small", "notes")


def test_in_a_cluster_new_work_goes_to_the_worker_that_has_memory(make_cluster, make_cli):
    cluster = make_cluster(workers=1, memory_mib=128)
    (full,) = cluster.workers
    fill_nearly(cluster)
    wait_until(lambda: worker_status(cluster)["short_of_memory"], "the shortage")
    metrics = Metrics([full])
    assert (metrics.total("short_of_memory"), metrics.total("memory_limit_bytes")) == (1, 128 * MIB)
    assert 113 * MIB < metrics.total("memory_used_bytes") < 120 * MIB
    assert "/128 (short)" in make_cli(cluster)("status").stdout

    waiting = cluster.submit_all([shell("small", None, "true"), shell("small", "new", "true")])
    cluster.catch_up()
    assert cluster.run(shell("hog", "full", "test -s file"))["status"] == "ok"
    missing = cluster.run({"op": "blob.get", "tenant": "small", "blob": "sha256:" + "0" * 64})
    assert missing["worker"] == full.name, missing
    assert not any(map(cluster.results_so_far, waiting))
    other = cluster.add_worker()
    assert [result["worker"] for result in cluster.values(waiting)] == [other.name] * 2


def test_in_a_cluster_an_ended_session_says_why_and_a_stateless_job_is_tried_again(make_cluster):
    cluster = make_cluster(workers=1, memory_mib=128)
    assert cluster.run(shell("hog", "idle", write_file(100)))["status"] == "ok"
    slowly = "for n in $(seq 40); do head -c 1M /dev/zero >>file || exit; done"
    assert cluster.run(shell("small", None, slowly))["status"] == "ok"
    cluster.wait_event(type="session.lost", session="idle")
    assert lacked_memory(cluster.run(shell("hog", "idle", "true")), "session_lost")

    result = cluster.run({**shell("hog", None, f"{write_file(200)}; sleep 200"), "max_attempts": 2})
    assert lacked_memory(result, "no_capacity") and result["attempt"] == 2, result
    assert Metrics(cluster.workers).total("evictions_total") == 3


def test_sessions_that_were_placed_before_the_shortage_wait_without_a_slot(make_cluster):
    cluster = make_cluster(workers=1, memory_mib=128, slots=1, partitions=1)
    gate = cluster.submit({**shell("hog", None, "echo up; sleep 200"), "id": "gate", "live_output": True})
    cluster.wait_output(b"up", id="gate")
    filling = cluster.submit({**shell("hog", "full", f"{write_file(113)}; sleep 200"), "id": "filling"})
    waiting = cluster.submit_all(shell("hog", f"new-{index}", "true") for index in range(4))
    cluster.catch_up()
    cluster.send({"op": "cancel", "tenant": "hog", "target": "gate"}, "control")
    cluster.result(gate)
    wait_until(lambda: worker_status(cluster)["short_of_memory"], "the shortage")
    cluster.send({"op": "cancel", "tenant": "hog", "target": "filling"}, "control")
    cluster.result(filling)

    assert cluster.run(shell("hog", "full", "test -s file"))["status"] == "ok"
    assert not any(map(cluster.results_so_far, waiting))
    assert cluster.run({"op": "session.destroy", "tenant": "hog", "session": "full"})["status"] == "ok"
    assert [result["status"] for result in cluster.values(waiting)] == ["ok"] * 4
