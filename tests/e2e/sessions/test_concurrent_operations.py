"""Process operations run beside a session's jobs, and beside each other."""

import pytest

from harness.jobs import sessions
from harness.jobs.samples import TRUE

LONG_MS = 60_000


class Session(sessions.Session):
    def job(self, op, **fields):
        named = {"process": "p"} if op.startswith("process.") and op != "process.list" else {}
        return super().job(op, **named | fields)

    def queue(self, *jobs):
        return self.service.submit_all(jobs)

    def send_control(self, *jobs):
        """Sends the jobs to the control topic, or to a local worker's only input."""
        return (
            self.service.submit_all(jobs, "control") if hasattr(self.service, "kafka") else self.queue(*jobs)
        )

    def start_cat(self):
        assert self.service.run(self.job("process.start", argv=["cat"]))["status"] == "ok"

    def poll(self, **fields):
        return self.job("process.read", **{"wait_ms": LONG_MS, **fields})

    def sleep(self):
        job = self.job("exec", command="echo started; sleep 200", id=self.name, live_output=True)
        [source] = self.queue({**job, "limits": {"timeout_ms": 250_000}})
        self.service.wait_output(b"started", id=self.name)
        return source


@pytest.fixture(params=["kafka", "local"])
def session(request, shared_workers):
    made = Session(request.getfixturevalue("cluster") if request.param == "kafka" else shared_workers("root"))
    yield made
    made.service.values(made.send_control(made.job("session.kill")))


def test_a_poll_holds_up_neither_jobs_nor_other_operations(session):
    service = session.service
    session.start_cat()
    [poll] = session.send_control(session.poll())
    service.values(session.send_control(session.job("process.list")))
    assert service.run({**TRUE, "session": session.name})["status"] == "ok"
    sleeping = session.sleep()
    assert not service.results_so_far(poll)

    session.send_control(session.job("process.write", stdin="hello\n"))

    assert service.result(poll).value["data"]["output"] == "hello\n"
    assert not service.results_so_far(sleeping)


def test_operations_start_in_order_behind_the_start_of_their_process(session):
    lines = [f"{index}\n" for index in range(150)]
    sources = session.queue(
        session.job("process.start", command='sleep 0.2; text=$(cat); echo "$text"'),
        *(session.job("process.write", stdin=line) for line in lines),
        session.job("process.write", close=True),
        session.poll(),
        session.job("session.destroy"),
    )

    results = session.service.values(sources)
    assert {result["status"] for result in results} == {"ok"}
    assert results[-2]["data"]["output"] == "".join(lines)


def test_on_a_job_topic_an_operation_keeps_its_place(session):
    service = session.service
    session.start_cat()
    session.sleep()
    queued, listing = session.queue(
        session.job("process.start", process="q", argv=["cat"]), session.job("process.list")
    )
    service.run({"op": "cancel", "target": session.name})

    assert service.result(queued).value["status"] == "ok"
    assert {each["process"] for each in service.result(listing).value["data"]["processes"]} == {"p", "q"}


def test_on_the_control_topic_an_operation_passes_queued_jobs(cluster):
    session = Session(cluster)
    session.start_cat()
    session.sleep()
    waiting = session.queue(session.job("session.get"), session.job("session.destroy"))
    cluster.result(cluster.send({"op": "cluster.status"}, key=session.name))

    assert cluster.values(session.send_control(session.job("process.list")))[0]["status"] == "ok"

    assert not any(map(cluster.results_so_far, waiting))
    cluster.values(session.send_control(session.job("session.kill")))


def test_destroy_does_not_wait_for_a_poll_of_the_control_topic(cluster):
    session = Session(cluster)
    session.start_cat()
    poll, listing = session.send_control(session.poll(), session.job("process.list"))
    cluster.result(listing)

    assert cluster.run(session.job("session.destroy"))["status"] == "ok"

    assert cluster.result(poll).value["error"]["code"] == "session_closed"


def test_a_poll_can_be_cancelled_and_ends_with_a_kill(session):
    service = session.service
    session.start_cat()
    first, second, listing = session.send_control(
        session.poll(id=session.name), session.poll(), session.job("process.list")
    )
    service.result(listing)

    service.run({"op": "cancel", "target": session.name})
    assert service.result(first).value["status"] == "cancelled"
    assert not service.results_so_far(second)
    session.send_control(session.job("session.kill"))
    assert service.result(second).value["status"] == "cancelled"


def test_a_poll_keeps_its_session_from_expiring(session):
    sources = session.queue(
        session.job("session.create", ttl_ms=LONG_MS),
        session.job("process.start", command="sleep 2; echo late"),
        session.job("session.renew", ttl_ms=500),
        session.poll(),
    )
    assert session.service.values(sources)[-1]["data"]["output"] == "late\n"


def test_polls_do_not_fill_the_window_or_keep_a_worker_from_stopping(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, window_jobs=2)
    session = Session(cluster)
    session.start_cat()

    *polls, listing = session.send_control(*[session.poll()] * 10, session.job("process.list"))

    assert cluster.result(listing).value["status"] == "ok"
    assert not any(map(cluster.results_so_far, polls))
    assert cluster.workers[0].stop() == 0
    assert {result["error"]["code"] for result in cluster.values(polls)} == {"session_lost"}


def test_polls_do_not_fill_a_local_workers_window(local):
    worker = local()
    polls = []
    for session in [Session(worker) for _ in range(17)]:
        session.start_cat()
        polls += session.queue(*[session.poll(batch="polls")] * 64)

    assert worker.run(TRUE)["status"] == "ok"

    assert worker.run({"op": "cancel", "target_batch": "polls"})["data"]["running"] == len(polls)
