"""The CPUs are shared by tenant, and all that a sandbox uses is counted, once."""

import pytest

from harness import wait_until
from harness.daemons.metrics import Metrics
from harness.jobs.samples import cpu_ms
from harness.jobs.tenants import SPIN, assert_cpu_is_shared_by_tenant, sessions_cpu_ms, shell

BURN = "import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass"


def session_cpu_ms(service):
    return cpu_ms(service.run({"op": "session.get", "tenant": "a", "session": "s"})["data"])


@pytest.mark.parametrize("rootless", [False, True], ids=["root", "rootless"])
def test_a_job_gets_as_much_cpu_as_all_of_another_tenants_sessions(local, rootless):
    assert_cpu_is_shared_by_tenant(local(rootless=rootless))


@pytest.mark.parametrize("cgroups", [True, False], ids=["cgroups", "no-cgroups"])
def test_a_sessions_usage_has_its_jobs_its_processes_and_its_contexts_once(local, cgroups):
    worker = local(rootless=True, cgroups=cgroups, allow_unenforced=True)
    session = {"tenant": "a", "session": "s", "limits": shell("a", "s", "")["limits"]}
    job = worker.run({**session, "code": BURN})
    assert session_cpu_ms(worker) == pytest.approx(cpu_ms(job), rel=0.1)

    # Each of these two goes on after its job has ended, and then prints all the CPU time that it has used.
    burn = f"{BURN}\nprint(time.process_time() * 1000, file=open('burnt', 'a'), flush=True)"
    worker.run({**session, "op": "process.start", "argv": ["python3", "-c", burn]})
    cell = f"import threading; threading.Timer(0.1, exec, [{burn!r}, {{}}]).start()"
    assert worker.run({**session, "context": "c", "code": cell})["status"] == "ok"
    wait = worker.run(shell("a", "s", "until [ $(wc -l <burnt) = 2 ]; do sleep 0.3; done; cat burnt"))
    expected = cpu_ms(job) + cpu_ms(wait) + sum(map(float, wait["stdout"].split()))
    wait_until(lambda: session_cpu_ms(worker) > 0.9 * expected, "all the CPU time to show")
    assert session_cpu_ms(worker) < 1.2 * expected


def test_a_session_is_not_charged_for_the_job_that_had_its_cgroup_before(local):
    """The other tenant's job gives the first job's sandbox the time to go."""
    start = {"op": "process.start", "tenant": "a", "session": "s", "command": "sleep 200"}
    worker = local(slots=1, prewarm=0)
    burnt, _, _ = worker.run_all([{"tenant": "a", "code": BURN}, shell("b", None, "sleep 0.05"), start])
    assert session_cpu_ms(worker) < cpu_ms(burnt) / 2


def test_the_metrics_and_the_list_of_sessions_show_cpu_time_while_it_is_used(make_cluster):
    cluster = make_cluster(workers=1)

    def metric_ms(tenant):
        return 1000 * Metrics(cluster.daemons).total("tenant_cpu_seconds_total", tenant=tenant)

    running = cluster.submit({**shell("b", None, SPIN), "id": "spin"})
    wait_until(lambda: metric_ms("b") > 100, "a running job's CPU time")
    cluster.send({"op": "cancel", "tenant": "b", "target": "spin"}, "control")
    used = cpu_ms(cluster.result(running).value)
    assert metric_ms("b") == pytest.approx(used, rel=0.01)

    session = {"tenant": "a", "session": "s"}
    process = cluster.run({**session, "op": "process.start", "command": SPIN})["data"]["process"]
    wait_until(lambda: metric_ms("a") > 200 and sessions_cpu_ms(cluster, "a")[0] > 200, "the CPU time")
    cluster.run({**session, "op": "process.signal", "process": process, "signal": "KILL"})
    wait_until(lambda: not cluster.workers[0].pids_named("sh"), "the process to end")
    total = session_cpu_ms(cluster)
    cluster.run({**session, "op": "session.destroy"})
    assert metric_ms("a") == pytest.approx(total, rel=0.01)


def test_tenants_names_stay_out_of_paths_and_their_cgroups_are_bounded(local):
    worker = local()
    results = worker.run_all(shell(f"../{index}\n", None, "true") for index in range(80))
    assert {result["status"] for result in results} == {"ok"}

    def tenants():
        return {path.name for path in worker.account.cgroup.descendants() if path.name.startswith("tenant-")}

    wait_until(lambda: len(tenants()) == 64, "the cgroups of the earliest tenants to go")
