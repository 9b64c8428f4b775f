"""How tenants share slots, their quotas, and admission by memory."""

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import marked, wait_admitted
from harness.jobs.samples import TRUE, count_in

PRINT_TIME = {"argv": ["date", "+%s%N"]}


def hold_all(cluster, count, **fields):
    holds = [HeldJob(cluster, **fields) for _ in range(count)]
    cluster.submit_all(hold.job for hold in holds)
    return holds


def running(holds):
    return [hold for hold in holds if hold.runs()]


def wait_for_running(holds, count):
    wait_until(lambda: len(running(holds)) >= count, f"{count} held jobs to run")


def release_in_turn(holds):
    for hold in holds:
        hold.release()


def memory(mib):
    return {"limits": {"timeout_ms": 250_000, "memory_mib": mib}}


def test_a_tenant_at_its_quota_does_not_delay_another_behind_it(make_cluster):
    cluster = make_cluster(workers=2, slots=3, partitions=1, tenant_jobs=["1", "big one=2"])
    small, big = hold_all(cluster, 2, tenant="small"), hold_all(cluster, 3, tenant="big one")
    backlog = cluster.submit_all([{**TRUE, "tenant": "small"}] * 20)

    assert cluster.run({**TRUE, "tenant": "other"})["status"] == "ok"
    wait_for_running(small + big, 3)
    assert (running(small), running(big)) == (small[:1], big[:2])
    assert not any(map(cluster.results_so_far, backlog))

    release_in_turn(small + big)
    assert {result["status"] for result in cluster.values(backlog)} == {"ok"}
    wait_until(lambda: not any(key.endswith(":running") for key in cluster.keys()), "the counts to go")


@pytest.mark.long
def test_a_quota_covers_sessions_on_other_workers_and_outlives_a_worker(make_cluster):
    cluster = make_cluster(workers=2, partitions=1, tenant_jobs=["1"], lease_ms=2000)
    owners = [cluster.run(count_in(name))["worker"] for name in "ab"]
    assert owners[0] != owners[1]

    for stop in (HeldJob.release, lambda held: held.wait_running().kill()):
        held = HeldJob(cluster, session="a")
        held.start()
        waiting = cluster.submit(count_in("b"))
        assert cluster.run({"op": "session.renew", "session": "a"})["status"] == "ok"
        assert cluster.run({**TRUE, "tenant": "other"})["status"] == "ok"
        assert not cluster.results_so_far(waiting)
        stop(held)
        assert cluster.result(waiting).value["status"] == "ok"


def test_a_tenant_has_no_more_sessions_than_its_quota(make_cluster):
    cluster = make_cluster(workers=1, tenant_sessions=["1", "two=2", "none=0"])

    def create(tenant, name):
        result = cluster.run({"op": "session.create", "tenant": tenant, "session": name})
        return result.get("error", {}).get("code", "ok")

    assert [create("two", name) for name in "abca"] == ["ok", "ok", "limit_exceeded", "ok"]
    assert [create("any", name) for name in "ab"] == ["ok", "limit_exceeded"]
    assert create("none", "a") == "limit_exceeded"
    assert cluster.run({**TRUE, "tenant": "none"})["status"] == "ok"
    cluster.run({"op": "session.destroy", "tenant": "two", "session": "a"})
    assert create("two", "c") == "ok"


@pytest.mark.parametrize("values", [["0"], ["a=b"], ["=1"], ["a=1", "a=2"], ["1", "2"], ["-1"], ["1e3"]])
def test_a_bad_quota_stops_the_dispatcher(make_cli, values):
    done = make_cli()(*(f"--tenant-jobs={value}" for value in values), program="sandq-dispatcher")
    assert done.returncode == 2 and f"--tenant-jobs: '{values[-1]}'" in done.stderr


def test_tenants_take_turns_and_the_one_with_fewer_running_jobs_comes_first(make_cluster):
    cluster = make_cluster(workers=1, slots=2, partitions=1)
    hog, gate = hold_all(cluster, 2, tenant="hog")
    wait_for_running([hog, gate], 2)
    kinds = {"hog": {}, "a": {}, "b": {"session": "s"}, "c": {}}
    sources = {
        tenant: cluster.submit_all(marked(tenant, 4, {**PRINT_TIME, "tenant": tenant, **more}))
        for tenant, more in kinds.items()
    }
    wait_admitted(cluster, "c", 4)
    gate.release()

    starts = [(int(result["stdout"]), name) for name in kinds for result in cluster.values(sources[name])]
    assert [name for _, name in sorted(starts)] == [*"abc"] * 4 + ["hog"] * 4
    hog.release()


def test_a_worker_takes_only_what_fits_its_memory(make_cluster):
    cluster = make_cluster(workers=1, slots=8, partitions=1, memory_mib=600, overcommit_percent=200)
    assert cluster.run({**TRUE, **memory(4096)})["status"] == "ok", "an empty worker takes any one job"
    assert cluster.run({"op": "session.create", "session": "s", **memory(1000)})["status"] == "ok"

    usual = hold_all(cluster, 2)
    wait_for_running(usual, 2)
    assert cluster.run({**TRUE, **memory(128)})["status"] == "ok"
    assert cluster.run({**TRUE, **memory(10**6)})["error"]["code"] == "limit_exceeded"

    # The small job would fit, but would starve the large ones if it could pass them.
    large, in_session, small = cluster.submit_all(
        marked("waits", 1, {**PRINT_TIME, **more})[0] for more in (memory(1000), {"session": "s"}, memory(64))
    )
    usual[0].release()
    assert cluster.run({"op": "session.renew", "session": "none"})["status"] == "rejected"
    cluster.catch_up()
    assert not any(map(cluster.results_so_far, (large, in_session, small)))
    usual[1].release()
    assert [result["status"] for result in cluster.values([large, in_session, small])] == ["ok"] * 3


def test_only_one_worker_makes_room_for_a_large_job(make_cluster):
    cluster = make_cluster(workers=2, slots=4, partitions=1, memory_mib=1000, overcommit_percent=100)
    holds = hold_all(cluster, 2, **memory(600))
    assert {hold.wait_running() for hold in holds} == set(cluster.workers)

    large = cluster.submit({**TRUE, **memory(900)})
    assert len({result["worker"] for result in cluster.run_all([{**TRUE, **memory(64)}] * 8)}) == 1
    assert not cluster.results_so_far(large)
    holds[0].release()
    assert cluster.result(large).value["status"] == "ok"
    holds[1].release()
