"""Which job runs next, where, and what becomes of one that has to wait."""

import time

import pytest

from harness import HeldJob
from harness.daemons.queue_state import marked, wait_admitted
from harness.jobs.samples import TRUE, count_in, deadline_in

PRINT_TIME = {"argv": ["date", "+%s%N"]}


@pytest.fixture
def full_cluster(make_cluster):
    """full_cluster(**flags) is a cluster with one slot, and the held job that fills it."""

    def make(**flags):
        cluster = make_cluster(workers=1, slots=1, partitions=1, **flags)
        held = HeldJob(cluster)
        held.start()
        return cluster, held

    return make


def start_times(cluster, held, bulk, interactive):
    """Queues the bulk jobs, then the interactive ones, and only then frees the slot."""
    bulk_sources = cluster.submit_all(marked("bulk", bulk, PRINT_TIME), "jobs.bulk")
    wait_admitted(cluster, "bulk", bulk)
    interactive_sources = cluster.submit_all(marked("interactive", interactive, PRINT_TIME))
    wait_admitted(cluster, "interactive", interactive)
    held.release()
    return [
        sorted(int(result["stdout"]) for result in cluster.values(sources))
        for sources in (bulk_sources, interactive_sources)
    ]


def let_seconds_pass_in(cluster, seconds):
    """Waits by the dispatcher's own clock, until it has expired a job whose deadline is that far off."""
    assert cluster.run({**TRUE, "deadline": deadline_in(seconds)})["status"] == "expired"
    cluster.catch_up()


def test_bulk_jobs_yield_to_interactive_ones(full_cluster):
    bulk, interactive = start_times(*full_cluster(), bulk=30, interactive=6)
    assert interactive[-1] < bulk[3]


@pytest.mark.long
def test_bulk_jobs_are_not_starved(full_cluster):
    bulk, interactive = start_times(*full_cluster(), bulk=3, interactive=100)
    assert bulk[-1] < interactive[-1]


def test_bulk_results_are_not_held_back_for_a_job_that_goes_on(full_cluster):
    cluster, held = full_cluster()
    later = HeldJob(cluster)
    sources = cluster.submit_all([TRUE, TRUE, later.job, *marked("backlog", 40, TRUE)], "jobs.bulk")
    wait_admitted(cluster, "backlog", 40)
    held.release()
    assert [result["status"] for result in cluster.values(sources[:2])] == ["ok"] * 2
    later.release()


@pytest.mark.long
def test_control_overtakes_a_backlog(full_cluster):
    cluster, held = full_cluster(window_jobs=2)
    backlog = cluster.submit_all([TRUE] * 30) + cluster.submit_all([TRUE] * 30, "jobs.bulk")

    status = cluster.result(cluster.send({"op": "cluster.status"}, "control")).value

    assert status["status"] == "ok"
    cluster.catch_up()
    assert len(cluster.records) == 1
    held.release()
    assert {result["status"] for result in cluster.values(backlog)} == {"ok"}


@pytest.mark.long
def test_a_full_cluster_makes_jobs_wait(full_cluster):
    cluster, held = full_cluster(placement_wait_ms=200)
    waiting = cluster.submit_all([TRUE, count_in("s")])

    let_seconds_pass_in(cluster, 2)
    assert not any(map(cluster.results_so_far, waiting))

    held.release()
    assert [result["status"] for result in cluster.values(waiting)] == ["ok", "ok"]


def test_with_no_worker_jobs_wait(make_cluster):
    cluster = make_cluster(workers=0, placement_wait_ms=200)
    waiting = cluster.submit_all([TRUE, count_in("s")])

    let_seconds_pass_in(cluster, 2)
    assert not any(map(cluster.results_so_far, waiting))

    cluster.add_worker()
    assert [result["status"] for result in cluster.values(waiting)] == ["ok", "ok"]


def test_a_session_with_no_room_gets_no_capacity_after_the_wait(make_cluster):
    cluster = make_cluster(workers=1, max_sessions=1, placement_wait_ms=1500)
    assert cluster.run(count_in("first"))["status"] == "ok"

    sent = time.monotonic()
    refusal = cluster.run(count_in("second"))

    assert time.monotonic() - sent >= 1.5
    assert (refusal["status"], refusal["error"]["code"]) == ("error", "no_capacity")
    assert refusal["error"]["retryable"]
    assert cluster.run(TRUE)["status"] == "ok"
    cluster.run({"op": "session.destroy", "session": "first"})
    assert cluster.run(count_in("second"))["stdout"] == "1\n"


def test_a_session_that_waits_for_room_gets_it_when_another_ends(make_cluster):
    cluster = make_cluster(workers=1, max_sessions=1)
    assert cluster.run(count_in("first"))["status"] == "ok"
    [waiting] = cluster.submit_all(marked("waiting", 1, count_in("second")))
    wait_admitted(cluster, "waiting", 1)

    cluster.run({"op": "session.destroy", "session": "first"})

    assert cluster.result(waiting).value["stdout"] == "1\n"


def test_a_new_session_goes_to_the_least_loaded_worker(make_cluster):
    cluster = make_cluster(workers=1)
    cluster.run_all(count_in(f"early-{index}") for index in range(4))
    cluster.add_worker()

    workers = [cluster.run(count_in(f"late-{index}"))["worker"] for index in range(6)]

    assert workers[:4] == ["w2"] * 4
    assert sorted(workers[4:]) == ["w1", "w2"]


def test_no_slot_idles_while_a_stateless_job_waits(make_cluster):
    cluster = make_cluster(slots=1, partitions=1)
    held = HeldJob(cluster)
    cluster.submit(held.job)
    busy = held.wait_running()

    workers = {result["worker"] for result in cluster.run_all([TRUE] * 10)}

    assert workers == {"w1", "w2"} - {busy.name}
    held.release()


def test_a_session_job_that_waits_past_its_deadline_never_runs(make_cluster):
    cluster = make_cluster(workers=1)
    held = HeldJob(cluster, session="s")
    _, late, patient = cluster.submit_all(
        [
            held.job,
            {**count_in("s"), "deadline": deadline_in(2)},
            {**count_in("s"), "deadline": deadline_in(600)},
        ]
    )

    assert cluster.result(late).value["status"] == "expired"
    held.release()
    assert cluster.result(patient).value["stdout"] == "1\n"


@pytest.mark.long
def test_a_deadline_does_not_end_a_job_that_has_started(cluster):
    assert cluster.run({"argv": ["sleep", "6"], "deadline": deadline_in(5)})["status"] == "ok"
