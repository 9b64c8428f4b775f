"""/metrics, and the alert rules."""

import json
import re
from collections import Counter

import pytest

from harness import ROOT, HeldJob, wait_until
from harness.daemons.metrics import Metrics, promtool
from harness.jobs.samples import TRUE

RULES = ROOT / "packaging/sandq.rules.yml"
HOSTILE = 'a"} 1\\ é'


def metrics_when(daemons, condition, what):
    return wait_until(lambda: condition(metrics := Metrics(daemons)) and metrics, what)


def counted(daemons, count):
    return metrics_when(daemons, lambda metrics: metrics.total("jobs_total") >= count, f"{count} counted")


@pytest.mark.long
def test_the_counters_equal_the_results(make_cluster):
    cluster = make_cluster()
    jobs = [
        *[{**TRUE, "tenant": HOSTILE}] * 10,
        {"code": "print(1)"},
        {"code": "exit(3)", "language": "PY"},
        {"code": "echo", "language": "bash", "session": "s"},
        {"code": "", "language": "no-such"},
        {"argv": ["sleep", "60"], "limits": {"timeout_ms": 100}},
        {**TRUE, "deadline": "2001-01-01T00:00:00Z", "id": "late"},
        {"argv": "wrong", "id": "refused"},
        {"op": "session.get", "session": "absent"},
        {"op": "cluster.status"},
    ]
    results = [*cluster.run_all(jobs), cluster.result(cluster.send(b"not JSON")).value]
    metrics = counted(cluster.daemons, len(results))
    metrics.check()

    assert metrics.by("jobs_total", "status") == Counter(result["status"] for result in results)
    assert metrics.by("jobs_total", "op") == Counter(result["op"] or "unknown" for result in results)
    assert metrics.by("problems_total", "code") == Counter(
        r["error"]["code"] for r in results if "error" in r
    )
    assert metrics.by("tenant_jobs_total", "tenant") == {HOSTILE: 10, "default": len(results) - 10}
    assert metrics.by("jobs_total", "language") == {"python": 2, "bash": 1, "unknown": 3, "none": 14}
    assert metrics.total("jobs_total", status="failed", language="python") == 1

    usages = [result["usage"] for result in results if result.get("usage")]
    assert metrics.total("run_seconds_count") == metrics.total("run_seconds_bucket", le="+Inf") == len(usages)
    assert metrics.total("run_seconds_bucket", le="0.1") == sum(usage["wall_ms"] <= 100 for usage in usages)
    wall, cpu = (sum(usage[name] for usage in usages) / 1e3 for name in ("wall_ms", "cpu_user_ms"))
    cpu += sum(usage["cpu_system_ms"] for usage in usages) / 1e3
    assert metrics.total("run_seconds_sum") == pytest.approx(wall)
    assert metrics.total("tenant_run_seconds_total") == pytest.approx(wall)
    assert metrics.total("tenant_cpu_seconds_total") == pytest.approx(cpu)
    waits = [result["timing"]["queue_ms"] / 1e3 for result in results if result["op"] != "cluster.status"]
    assert metrics.total("queue_seconds_count") == len(waits)
    assert metrics.total("queue_seconds_sum") == pytest.approx(sum(waits))
    assert metrics.total("sessions") == metrics.total("cluster_sessions") == 1

    logged = [json.loads(line) for line in cluster.dispatchers[0].log.splitlines()]
    messages = {line["job"]: line["message"] for line in logged if line.get("job") in ("late", "refused")}
    assert messages == {"late": "exec: expired", "refused": "exec: rejected, invalid_job"}

    used = set(re.findall(r"\bsandq_(\w+)", RULES.read_text()))
    documented = set(re.findall(r"\bsandq_(\w+)", (ROOT / "docs/reference/operations.md").read_text()))
    families = {re.sub(r"_(bucket|sum|count)$", "", name) for name in metrics.names}
    assert used and used <= families <= documented


@pytest.mark.long
def test_the_backlog_is_whole_on_each_dispatcher_and_a_lost_job_counts_once(make_cluster):
    cluster = make_cluster(dispatchers=2, workers=1, slots=1, window_jobs=4, lease_ms=2000)
    held = HeldJob(cluster)
    first = cluster.submit(held.job)
    worker = held.wait_running()
    sources = cluster.submit_all([TRUE] * 10, "jobs.bulk", partition=0)

    for dispatcher in cluster.dispatchers:
        metrics = metrics_when(
            [dispatcher],
            lambda now: now.by("backlog_jobs", "place") == {"kafka": 6, "redis": 4},
            "the backlog",
        )
        assert +metrics.by("backlog_jobs", "topic") == {"jobs.bulk": 10}
        assert metrics.total("backlog_age_seconds", topic="jobs.bulk") > 0
        assert metrics.total("backlog_age_seconds", topic="jobs") == 0
        assert (metrics.total("demand_slots"), metrics.total("cluster_slots")) == (11, 1)
    assert Metrics([worker]).total("slots_used") == 1

    worker.kill()
    successor = cluster.add_worker()
    held.wait_running(other_than=worker)
    held.release()
    cluster.values([first, *sources])
    metrics = counted([*cluster.dispatchers, successor], 11)
    assert metrics.by("jobs_total", "status") == {"ok": 11}
    assert metrics.total("reclaims_total") >= 1 and metrics.total("retried_total") >= 1
    metrics_when(cluster.dispatchers, lambda now: now.total("demand_slots") == 0, "no demand")


def test_a_backlog_past_a_window_of_one_job_has_an_age(make_cluster):
    cluster = make_cluster(workers=1, slots=1, window_jobs=1)
    held = HeldJob(cluster)
    cluster.submit_all([held.job, TRUE, TRUE], partition=0)
    held.wait_running()
    metrics = metrics_when(
        cluster.dispatchers, lambda now: now.by("backlog_jobs", "place") == {"kafka": 1, "redis": 1}, "it"
    )
    assert metrics.total("backlog_age_seconds") > 0
    held.release()


@pytest.mark.long
def test_users_cannot_add_labels_without_bound(make_cluster):
    cluster = make_cluster(workers=0)
    late = {"code": "", "deadline": "2001-01-01T00:00:00Z"}
    cluster.run_all({**late, "tenant": f"t\n{index}", "language": f"l{index}"} for index in range(210))
    metrics = counted(cluster.daemons, 210)
    metrics.check()
    tenants, languages = metrics.by("tenant_jobs_total", "tenant"), metrics.by("jobs_total", "language")
    assert (len(tenants), tenants["(other)"]) == (201, 10)
    assert (len(languages), languages["(other)"]) == (65, 146)


def test_without_redis_the_clusters_gauges_are_absent(make_cluster, private_redis):
    cluster = make_cluster(workers=0, redis=private_redis.address)
    assert "demand_slots" in Metrics(cluster.daemons).names
    private_redis.process.stop()
    metrics = metrics_when(cluster.daemons, lambda now: now.total("ready") == 0, "it to be unready")
    assert "reclaims_total" in metrics.names and "demand_slots" not in metrics.names
    status, body = cluster.dispatchers[0].get("/overview.json")
    assert status == 503 and "Redis" in json.loads(body)["warning"]
    private_redis.start()


@pytest.mark.long
def test_the_alerts_fire_when_they_should():
    promtool("check", "rules", RULES)
    promtool("test", "rules", ROOT / "tests/e2e/operations/alerts.yml")
