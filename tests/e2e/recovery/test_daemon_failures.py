"""A daemon is killed, frozen or told to stop."""

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import marked, wait_admitted
from harness.jobs.samples import TRUE, code_of, count_in


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(lease_ms=2000, partitions=1)


def start(cluster, **fields):
    held = HeldJob(cluster, **fields)
    source = cluster.submit(held.job)
    return held, source, held.wait_running()


@pytest.mark.long
def test_a_killed_dispatcher_runs_nothing_twice(cluster):
    # The held job keeps the commit back, so all that follows it is read again.
    held, held_source, _ = start(cluster)
    first_run = held.runs()
    sources = cluster.submit_all([TRUE, count_in("s")] * 10) + [cluster.send(b"no job")]
    cluster.values(sources)

    cluster.dispatchers[0].kill()
    sent_meanwhile = cluster.submit(count_in("s"))
    cluster.dispatchers[0].restart()

    assert cluster.result(sent_meanwhile).value["stdout"] == "11\n"
    assert held.runs() == first_run
    held.release()
    assert cluster.result(held_source).value["attempt"] == 1
    cluster.catch_up()
    assert [len({record.raw for record in cluster.results_so_far(each)}) for each in sources] == [1] * 21


def test_admitted_jobs_finish_with_no_dispatcher(make_cluster):
    cluster = make_cluster(workers=1, slots=1)
    held, _, _ = start(cluster)
    queued = cluster.submit_all(marked("queued", 5, TRUE))
    wait_admitted(cluster, "queued", 5)

    cluster.dispatchers[0].kill()
    held.release()

    assert [result["status"] for result in cluster.values(queued)] == ["ok"] * 5


def test_a_stateless_job_survives_its_worker(cluster):
    held, source, first = start(cluster)

    first.kill()
    wait_until(lambda: not first.account.cgroup.processes(), "the killed worker's processes to be gone")
    second = held.wait_running(other_than=first)
    held.release()

    result = cluster.result(source).value
    assert (result["stdout"], result["worker"], result["attempt"]) == ("released\n", second.name, 2)


@pytest.mark.long
def test_a_job_that_loses_its_worker_too_often_gets_worker_lost(cluster):
    held, source, first = start(cluster, max_attempts=2)

    first.kill()
    held.wait_running(other_than=first).kill()

    result = cluster.result(source).value
    assert (result["status"], code_of(result), result["attempt"]) == ("error", "worker_lost", 2)


@pytest.mark.long
def test_the_sessions_of_a_killed_worker_are_lost_until_created_again(make_cluster):
    cluster = make_cluster(workers=1, lease_ms=2000)
    assert cluster.run(count_in("idle"))["status"] == "ok"
    _, running, worker = start(cluster, session="busy")
    queued = cluster.submit(count_in("busy"))
    cluster.add_worker()

    worker.kill()

    results = [*cluster.values([running, queued]), *cluster.run_all([count_in("idle"), count_in("busy")])]
    assert [code_of(result) for result in results] == ["session_lost"] * 4
    assert cluster.run({"op": "session.create", "session": "idle"})["data"]["created"]
    assert cluster.run(count_in("idle"))["stdout"] == "1\n"


@pytest.mark.long
def test_a_worker_that_restarts_within_its_lease_does_not_pass_for_the_old_one(make_cluster):
    cluster = make_cluster(workers=1, lease_ms=5000)
    assert cluster.run(count_in("s"))["status"] == "ok"
    held, source, worker = start(cluster)
    left_behind = worker.account.cgroup.holding(held.runs())
    assert left_behind

    worker.kill()
    held.wait_gone()
    worker.restart()

    assert code_of(cluster.run(count_in("s"))) == "session_lost"
    held.release()
    assert cluster.result(source).value["attempt"] == 2
    wait_until(lambda: not left_behind & worker.account.cgroup.descendants(), "the old cgroups to be removed")


@pytest.mark.long
def test_a_worker_frozen_past_its_lease_publishes_nothing(make_cluster):
    cluster = make_cluster(workers=1, lease_ms=2000)
    stateless, stateless_source, frozen = start(cluster)
    in_session, session_source, _ = start(cluster, session="s")
    cluster.add_worker()

    frozen.freeze()
    stateless.wait_running(other_than=frozen)
    stateless.release()  # both runs, so the frozen worker wakes to an outcome of its own
    cluster.values([stateless_source, session_source])
    frozen.resume()

    in_session.wait_gone()
    assert cluster.worker("w2").stop() == 0
    assert cluster.run(TRUE)["worker"] == frozen.name
    assert frozen.stop() == 0
    cluster.catch_up()
    [survivor] = cluster.results_so_far(stateless_source)
    [lost] = cluster.results_so_far(session_source)
    assert (survivor.value["worker"], survivor.value["attempt"]) == ("w2", 2)
    assert code_of(lost.value) == "session_lost"


def test_sigterm_finishes_running_jobs_and_leaves_the_rest_to_others(make_cluster):
    cluster = make_cluster(workers=1, slots=1)
    held, running, worker = start(cluster)
    queued = cluster.submit_all(marked("queued", 5, {**TRUE, "max_attempts": 1}))
    wait_admitted(cluster, "queued", 5)

    worker.terminate()
    wait_until(lambda: worker.get("/readyz")[0] != 200, "the worker to say that it is stopping")
    held.release()

    assert worker.wait() == 0
    assert not worker.account.cgroup.processes()
    assert cluster.result(running).value["stdout"] == "released\n"
    cluster.add_worker()
    outcomes = [(result["status"], result["worker"], result["attempt"]) for result in cluster.values(queued)]
    assert outcomes == [("ok", "w2", 1)] * 5


def test_a_session_whose_worker_stopped_says_so(cluster):
    worker = cluster.worker(cluster.run(count_in("s"))["worker"])
    assert worker.stop() == 0
    assert code_of(cluster.run(count_in("s"))) == "session_lost"
