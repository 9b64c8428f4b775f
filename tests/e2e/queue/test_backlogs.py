"""A flow's backlog holds up no other flow, and still runs whole and in order."""

import json

import pytest

from harness import TIMEOUT, HeldJob, wait_until
from harness.daemons.kafka_client import Outgoing
from harness.daemons.metrics import Metrics
from harness.daemons.queue_state import admitted, committed, marked, wait_admitted, wait_committed
from harness.jobs.samples import TRUE, code_of, count_in

MISTYPED = {**TRUE, "sandbox": {"labels": ["gpuu"]}}
PRINT_TIME = {"argv": ["date", "+%s%N"]}


@pytest.fixture
def one_partition(make_cluster):
    """No job is refused for its wait, so whatever waits behind a backlog fails the test."""
    return lambda **flags: make_cluster(
        **{"workers": 1, "partitions": 1, "placement_wait_ms": 600_000, **flags}
    )


def assert_overtakes(cluster, topic="jobs", **fields):
    sources = cluster.submit_all([{**TRUE, **fields}, {**count_in("overtaking"), **fields}], topic)
    assert [result["status"] for result in cluster.values(sources)] == ["ok", "ok"]


def counts(cluster, sources):
    return [int(result["stdout"]) for result in cluster.values(sources)]


def assert_one_result_each(cluster, sources):
    cluster.catch_up()
    assert {len(cluster.results_so_far(source)) for source in sources} == {1}


def test_a_slow_sessions_backlog_holds_up_nobody(one_partition):
    cluster = one_partition()
    held = HeldJob(cluster, session="slow")
    first, *backlog = cluster.submit_all([held.job, *[count_in("slow")] * 300])

    assert_overtakes(cluster)

    assert committed(cluster) == first.offset
    held.release()
    assert counts(cluster, backlog) == list(range(1, 301))
    wait_committed(cluster, 303)


@pytest.mark.parametrize("tenant", ["default", "other"])
def test_a_backlog_with_a_mistyped_label_holds_up_nobody(one_partition, tenant):
    cluster = one_partition()
    cluster.submit_all(marked("mistyped", 20_000, MISTYPED))

    assert_overtakes(cluster, tenant=tenant)

    assert admitted(cluster, "mistyped") == set(range(256))
    wait_until(
        lambda: Metrics(cluster.dispatchers).by("backlog_jobs", "place") == {"kafka": 19_744, "redis": 256},
        "the backlog to be counted",
    )


def test_a_backlog_that_no_worker_can_serve_waits_once_and_not_once_a_window(one_partition):
    cluster = one_partition(window_jobs=2, placement_wait_ms=2000)
    results = cluster.run_all([MISTYPED] * 80)
    assert {code_of(result) for result in results} == {"no_capacity"}


@pytest.mark.long
def test_a_refused_flow_is_remembered_while_its_next_window_is_on_its_way(one_partition):
    cluster = one_partition(placement_wait_ms=5000)

    def last_contact_ms():
        return int(cluster.redis.hget(f"{cluster.namespace}:meta", "contact_at"))

    assert code_of(cluster.run(MISTYPED)) == "no_capacity"
    refused_at_ms = last_contact_ms()
    wait_until(lambda: last_contact_ms() > refused_at_ms + 600, "a few more sweeps")

    assert cluster.redis.hlen(f"{cluster.namespace}:served") == 1


def test_sessions_that_no_worker_can_serve_hide_no_later_session(one_partition):
    cluster = one_partition(max_sessions=1, tenant_flows=600)
    assert cluster.run(count_in("first"))["status"] == "ok"
    cluster.submit_all({**MISTYPED, "tenant": "a", "session": f"s{index}"} for index in range(600))
    unplaced = f"{cluster.namespace}:unplaced"
    wait_until(lambda: cluster.redis.zcard(unplaced) == 600, "the sessions to wait")
    later = cluster.submit(count_in("later"))
    wait_until(lambda: cluster.redis.zcard(unplaced) == 601, "the later session to wait for room")

    cluster.run({"op": "session.destroy", "session": "first"})

    assert counts(cluster, [later]) == [1]


def test_a_read_ahead_hears_at_once_when_it_has_room_again(one_partition):
    cluster = one_partition(workers=0, window_jobs=1)
    _, *doomed = cluster.submit_all([TRUE] + [{**TRUE, "batch": "b"}] * 1000)
    with cluster.redis.pubsub(ignore_subscribe_messages=True) as wakes:
        wakes.subscribe(f"{cluster.namespace}:wake:dispatchers")
        wakes.get_message(timeout=TIMEOUT)  # the confirmation

        cluster.send({"op": "cancel", "target_batch": "b"}, "control")

        assert {result["status"] for result in cluster.values(doomed)} == {"cancelled"}
        for cause in ("the cancel", "the end of a job that was read ahead"):
            wait_until(lambda: (wakes.get_message() or {}).get("data") == b"jobs:0", f"a wake-up for {cause}")


def test_a_cancel_leaves_another_tenants_backlog_alone(one_partition):
    cluster = one_partition(window_jobs=2)
    cluster.submit_all([{**MISTYPED, "batch": "b"}] * 50)
    assert_overtakes(cluster, tenant="other")

    cancel = cluster.send({"op": "cancel", "tenant": "other", "target_batch": "b"}, "control")

    assert cluster.result(cancel).value["data"] == {"running": 0, "queued": 0, "unread": 0}
    assert not [key for key in cluster.keys() if "veto" in key]  # the stored name of a cancel filter


def test_shares_are_fair_over_the_whole_backlog(one_partition):
    cluster = one_partition(slots=1, window_jobs=8)
    held = HeldJob(cluster)
    held.start()
    large = cluster.submit_all([{**PRINT_TIME, "tenant": "a"}] * 60, "jobs.bulk")
    small = cluster.submit_all(marked("small", 20, {**PRINT_TIME, "tenant": "b"}), "jobs.bulk")
    wait_admitted(cluster, "small", 8)

    held.release()

    assert max(counts(cluster, small)) < counts(cluster, large)[40]


def test_a_window_keeps_no_slot_idle(one_partition):
    cluster = one_partition(slots=6, window_jobs=1)
    held = HeldJob(cluster)
    sources = cluster.submit_all([held.job] * 6)

    wait_until(lambda: len(held.runs()) == 6, "every slot to be used")

    held.release()
    assert {result["status"] for result in cluster.values(sources)} == {"ok"}


def test_a_tenant_past_its_bound_on_flows_holds_up_only_itself(one_partition):
    cluster = one_partition(tenant_flows=3)
    jobs = [{**TRUE, "id": f"<many-{index}>", "sandbox": {"labels": [f"l{index}"]}} for index in range(6)]
    sources = cluster.submit_all([*jobs, *[count_in("own")] * 3])

    assert_overtakes(cluster, tenant="other")

    assert admitted(cluster, "many") == {0, 1, 2}
    cluster.add_worker(label=[f"l{index}" for index in range(6)])
    assert {result["status"] for result in cluster.values(sources)} == {"ok"}
    assert counts(cluster, sources[6:]) == [1, 2, 3]


@pytest.mark.long
@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_next_dispatcher_goes_on_with_each_flow(one_partition, end):
    cluster = one_partition(window_jobs=2, tenant_flows=4, slots=8, lease_ms=6000)
    held = HeldJob(cluster, session="s0")
    held.start()
    sources = cluster.submit_all([count_in(f"s{index}") for _ in range(8) for index in range(6)])
    assert_overtakes(cluster, tenant="other")
    cluster.result(sources[1])

    getattr(cluster.dispatchers[0], end)()
    cluster.dispatchers[0].restart()
    held.release()

    assert counts(cluster, sources) == [turn + 1 for turn in range(8) for _ in range(6)]
    wait_committed(cluster, 51)
    assert_one_result_each(cluster, sources)
    assert len(cluster.records) == 51
    assert not [key for key in cluster.keys() if ":deferred:" in key or ":progress:" in key]


@pytest.mark.long
def test_a_loss_of_data_repeats_and_doubts_only_what_was_in_redis(private_redis, one_partition):
    cluster = one_partition(redis=private_redis.address, window_jobs=2, lease_ms=2000)
    held = HeldJob(cluster, session="s")
    held.start()
    backlog = cluster.submit_all([count_in("s")] * 10)
    overtaking = cluster.submit_all([TRUE, count_in("other")])
    cluster.values(overtaking)
    wait_until(lambda: len(cluster.redis.keys("*:job:*")) == 3, "the other jobs to be finished")
    assert_overtakes(cluster, tenant="later")  # whose admission tells the dispatcher of that

    private_redis.client.flushall()

    assert [code_of(result) for result in cluster.values(backlog[:2])] == ["session_lost"] * 2
    assert counts(cluster, backlog[2:]) == list(range(1, 9))
    assert_one_result_each(cluster, overtaking)


def test_a_takeover_voids_only_later_records_in_whatever_order_they_are_admitted(one_partition):
    cluster = one_partition(workers=0, window_jobs=1)

    def record(language, epoch):
        job = json.dumps({"code": "", "language": language}).encode()
        return Outgoing(cluster.topic("jobs"), job, None, 0, {"sandq-correlation": f"c;batch=b.{epoch}"})

    # The second record of each language is deferred, and the first is admitted ahead of those.
    order = [("python", 0), ("python", 0), ("python", 1), ("bash", 0), ("sh", 2), ("python", 1)]
    sources = cluster.kafka.produce(record(*each) for each in order)
    assert code_of(cluster.result(sources[3]).value) == "superseded"
    cluster.add_worker()

    superseded = [code_of(result) == "superseded" for result in cluster.values(sources)]
    assert superseded == [False, False, False, True, False, True]


@pytest.mark.long
def test_sessions_wait_for_room_as_long_as_earlier_ones_get_some(one_partition):
    cluster = one_partition(max_sessions=1, placement_wait_ms=3000)
    jobs = [
        {"session": f"s{index}", **job}
        for index in range(10)
        for job in ({"argv": ["sleep", "0.5"]}, {"op": "session.destroy"})
    ]
    assert {result["status"] for result in cluster.run_all(jobs)} == {"ok"}


def test_a_large_worker_fills_many_slots_with_one_call(private_redis, one_partition):
    cluster = one_partition(redis=private_redis.address, workers=0, window_jobs=1000)
    sources = cluster.submit_all(marked("short", 400, {"argv": ["sleep", "0.4"]}), "jobs.bulk")
    wait_admitted(cluster, "short", 400)

    cluster.add_worker(slots=64)

    assert {result["status"] for result in cluster.values(sources)} == {"ok"}
    # Each claim that gets jobs reports them with one RPUSH, and so does each finish.
    assert cluster.redis.info("commandstats")["cmdstat_rpush"]["calls"] < 300
