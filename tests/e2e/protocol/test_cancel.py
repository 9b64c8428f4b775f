"""`cancel`: by id, batch and source; running, queued, and still in Kafka."""

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import admitted, committed, marked, wait_admitted
from harness.jobs.samples import TRUE, count_in, deadline_in

SLEEP = {"command": "echo started; sleep 200", "live_output": True, "limits": {"timeout_ms": 250_000}}


@pytest.fixture(params=["kafka", "local"])
def one_slot(request, make_cluster, local):
    return make_cluster(workers=1, partitions=1, slots=1) if request.param == "kafka" else local(slots=1)


def cancel(service, **fields):
    """Sends a cancel, and returns its counts of the jobs that it found."""
    job = {"op": "cancel", **fields}
    source = service.send(job, "control") if hasattr(service, "kafka") else service.submit(job)
    result = service.result(source).value
    assert result["status"] == "ok", result
    return result["data"]


def statuses(service, sources):
    return [result["status"] for result in service.values(sources)]


def start_sleeping(service, **fields):
    source = service.submit({**SLEEP, **fields})
    service.wait_output(b"started", id=fields["id"])
    return source


def cancel_filters(cluster):
    """Their keys in Redis, where the stored name of a cancel filter is "veto"."""
    return [key for key in cluster.keys() if "veto" in key]


def test_running_and_queued_jobs_of_one_tenant_are_cancelled(one_slot):
    running = start_sleeping(one_slot, id="a")
    queued = one_slot.submit({**TRUE, "id": "a"})
    spared = one_slot.submit_all([{**TRUE, "id": "a", "tenant": "other"}, {**TRUE, "id": "ab"}])
    one_slot.run({"op": "cluster.status"})  # so that those have been read

    assert cancel(one_slot, target="a") == {"running": 1, "queued": 1, "unread": 0}

    stopped, unstarted = one_slot.values([running, queued])
    assert (stopped["status"], stopped["stdout"]) == ("cancelled", "started\n")
    assert (unstarted["status"], unstarted["worker"]) == ("cancelled", None)
    assert statuses(one_slot, spared) == ["ok", "ok"]
    assert one_slot.run({**TRUE, "id": "a"})["status"] == "ok"
    assert cancel(one_slot, target="a") == {"running": 0, "queued": 0, "unread": 0}


def test_a_job_must_match_every_target_that_is_named(one_slot):
    blocker = start_sleeping(one_slot, id="blocker")
    labels = [
        ({"id": 1, "batch": "b"}, "cancelled"),
        ({"id": 1, "batch": "c"}, "ok"),
        ({"id": 2, "batch": "b"}, "ok"),
        ({"id": 1}, "ok"),
        ({"id": 5000.0}, "cancelled"),
        ({"id": 10**30}, "cancelled"),
        ({"id": 10**30 + 1}, "ok"),
        ({"id": "a b\0*é" * 100}, "cancelled"),
        ({"id": "a b\0*é" * 99}, "ok"),
        ({"id": ""}, "cancelled"),
        ({"id": "twin"}, "cancelled"),
        ({"id": "twin"}, "ok"),
    ]
    sources = one_slot.submit_all({**TRUE, **fields} for fields, _ in labels)
    twin = sources[-2]

    cancel(one_slot, target=1, target_batch="b")
    for target in (5000, 10**30, "a b\0*é" * 100, "", "*"):
        cancel(one_slot, target=target)
    cancel(one_slot, target_batch="*")
    cancel(one_slot, target_source={"topic": twin.topic or "stdio", "partition": 0, "offset": twin.offset})
    cancel(one_slot, target_source={"topic": "other", "partition": 0, "offset": twin.offset + 1})
    late = one_slot.run({"op": "cancel", "target": 2, "deadline": deadline_in(-60)})
    cancel(one_slot, target="blocker")

    assert late["status"] == "expired"
    assert statuses(one_slot, [blocker, *sources]) == ["cancelled"] + [status for _, status in labels]


def test_a_session_outlives_its_cancelled_jobs(one_slot):
    assert one_slot.run(count_in("s"))["stdout"] == "1\n"
    running = start_sleeping(one_slot, id="a", session="s", batch="b")
    queued, spared = one_slot.submit_all([{**count_in("s"), "batch": "b"}, count_in("s")])
    unborn = one_slot.submit_all(
        [
            {"op": "session.create", "session": "t", "batch": "b"},
            {"op": "session.get", "session": "t", "batch": "b"},
        ]
    )

    cancel(one_slot, target_batch="b")

    assert statuses(one_slot, [running, queued, *unborn]) == ["cancelled"] * 4
    assert one_slot.result(spared).value["stdout"] == "2\n"
    assert one_slot.run(count_in("t"))["session_created"]


def interleaved(count):
    """The jobs of a batch to cancel, behind and among those of another batch that fills the window."""
    kept = {**TRUE, "batch": "kept"}
    doomed = {"argv": ["sleep", "200"], "batch": "doomed"}
    return [kept] * 12 + [kept if index % 1000 == 999 else doomed for index in range(count + count // 1000)]


def split(jobs, sources):
    return [
        [s for job, s in zip(jobs, sources, strict=True) if job["batch"] == batch]
        for batch in ("doomed", "kept")
    ]


def assert_one_result_each(cluster, sources):
    cluster.catch_up()
    assert {len(cluster.results_so_far(source)) for source in sources} == {1}


@pytest.mark.long
def test_ten_thousand_jobs_are_cancelled_behind_a_full_window_of_others(make_cluster):
    cluster = make_cluster(dispatchers=2, workers=1, slots=1, window_jobs=4)
    blocker = start_sleeping(cluster, id="blocker")
    jobs = interleaved(5000)
    sources = [cluster.submit_all(jobs, "jobs.bulk", partition) for partition in (0, 1)]
    doomed, kept = split(jobs * 2, sources[0] + sources[1])

    assert cancel(cluster, target_batch="doomed")["unread"] >= 10_000
    later = cluster.submit_all([{**TRUE, "batch": "doomed"}] * 2, "jobs.bulk")

    assert statuses(cluster, doomed) == ["cancelled"] * 10_000
    assert not any(map(cluster.results_so_far, [blocker, *kept]))
    cancel(cluster, target="blocker")
    assert set(statuses(cluster, kept + later)) == {"ok"}
    assert_one_result_each(cluster, doomed[::50] + kept)
    assert len(cluster.records) == 10_000 + len(kept + later) + 3
    wait_until(lambda: not cancel_filters(cluster), "the cancel filters to go")


def test_a_local_worker_reads_past_its_window_for_a_cancel(local):
    worker = local(slots=1)
    blocker = start_sleeping(worker, id="blocker")
    jobs = interleaved(3000)
    doomed, kept = split(jobs, worker.submit_all(jobs))
    broken = worker.submit({"batch": "doomed", "cod": "1"})

    assert cancel(worker, target_batch="doomed") == {"running": 0, "queued": 3000, "unread": 0}

    assert statuses(worker, doomed) == ["cancelled"] * 3000
    later = worker.submit({**TRUE, "batch": "doomed"})
    cancel(worker, target="blocker")
    assert statuses(worker, [blocker, broken]) == ["cancelled", "rejected"]
    assert set(statuses(worker, [*kept, later])) == {"ok"}


def test_a_second_cancel_of_a_batch_answers_no_job_twice(make_cluster):
    cluster = make_cluster(workers=0, partitions=1, window_jobs=2)
    kept = cluster.submit_all([TRUE] * 3)
    doomed = []
    for _ in range(2):
        doomed += cluster.submit_all([{**TRUE, "batch": "b"}] * 5)
        cancel(cluster, target_batch="b")
        assert set(statuses(cluster, doomed)) == {"cancelled"}

    cluster.add_worker()
    assert statuses(cluster, [*kept, cluster.submit({**TRUE, "batch": "b"})]) == ["ok"] * 4
    assert_one_result_each(cluster, doomed)


def leave_a_cancel_filter(cluster):
    """A cancel that finds its id in Redis reads no further. A filter awaits the twin that is in Kafka."""
    jobs = [{**TRUE, "id": "twin"}, *marked("kept", 4, TRUE), {**TRUE, "id": "twin"}]
    first, *kept, twin = cluster.submit_all(jobs)
    wait_admitted(cluster, "kept", 1)
    assert cancel(cluster, target="twin") == {"running": 0, "queued": 1, "unread": 4}
    assert statuses(cluster, [first]) == ["cancelled"]
    wait_admitted(cluster, "kept", 2)
    return kept, twin, cluster.submit({**TRUE, "id": "twin"})


def test_a_cancel_holds_for_the_next_dispatcher_and_its_replay_reaches_no_further(make_cluster):
    cluster = make_cluster(workers=0, partitions=1, window_jobs=2, lease_ms=2000)
    waiting = cluster.send(marked("waiting", 1, TRUE)[0], "control")  # keeps the cancel uncommitted
    wait_admitted(cluster, "waiting", 1)
    kept, twin, later = leave_a_cancel_filter(cluster)

    cluster.dispatchers[0].stop()
    assert committed(cluster, "control") == waiting.offset
    cluster.add_dispatcher()
    cluster.result(cluster.send({"op": "cluster.status"}, "control"))
    cluster.add_worker()

    assert statuses(cluster, [*kept, twin, later]) == ["ok"] * 4 + ["cancelled", "ok"]
    wait_until(lambda: not cancel_filters(cluster), "the cancel filter to go")


@pytest.mark.parametrize("survivor", ["the dispatcher", "the record"])
@pytest.mark.long
def test_a_cancel_holds_when_redis_loses_its_data(private_redis, make_cluster, survivor):
    cluster = make_cluster(redis=private_redis.address, workers=0, partitions=1, window_jobs=2, lease_ms=1000)
    if survivor == "the record":
        cluster.send(marked("waiting", 1, TRUE)[0], "control")
        wait_admitted(cluster, "waiting", 1)
    kept, twin, later = leave_a_cancel_filter(cluster)

    if survivor == "the record":
        cluster.dispatchers[0].stop()
        cluster.redis.flushall()
        cluster.add_dispatcher()
    else:
        wait_until(lambda: committed(cluster, "control") == 1, "the cancel to be committed")
        cluster.redis.flushall()
    wait_until(lambda: cancel_filters(cluster) and admitted(cluster, "kept"), "the cancel filter to be back")
    cluster.add_worker()

    assert statuses(cluster, [*kept, twin, later]) == ["ok"] * 4 + ["cancelled", "ok"]


def test_a_cancelled_job_does_not_run_again_when_its_worker_dies(make_cluster):
    cluster = make_cluster(workers=2, partitions=1, lease_ms=2000)
    held = HeldJob(cluster, id="a")
    source = cluster.submit(held.job)
    worker = held.wait_running()
    worker.freeze()

    cancel(cluster, target="a")
    worker.kill()

    assert statuses(cluster, [source]) == ["cancelled"]


@pytest.mark.slow
def test_a_partition_keeps_a_bounded_number_of_cancel_filters(make_cluster):
    cluster = make_cluster(workers=0, partitions=1, window_bytes=1 << 20)
    cluster.submit_all([TRUE] * 300)
    sources = cluster.submit_all(({"op": "cancel", "target": index} for index in range(16_385)), "control")

    last_kept, refused = cluster.values(sources[-2:])
    assert last_kept["status"] == "ok"
    assert refused["error"]["code"] == "limit_exceeded"
