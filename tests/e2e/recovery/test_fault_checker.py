"""The checker of tests/faults accepts what the guarantees allow, and nothing else."""

import json

import pytest

from faults.checker import judge
from faults.history import Fault, History, JobRecord, ResultRecord

LEASE, PATIENCE = 2, 30


class Story:
    """Builds a history step by step. Each step takes a tenth of a second."""

    def __init__(self):
        self.history = History(seed=0, lease=LEASE, patience=PATIENCE)
        self.now = 1000.0
        self._runs = 0

    def wait(self, seconds=0.1):
        self.now += seconds
        return self.now

    def send(self, expect="ok", **fields):
        offset = len(self.history.jobs)
        job = {"id": f"j{offset}", "meta": {"expect": expect}, **({} if "op" in fields else {"command": ""})}
        return self.send_raw(json.dumps({**job, **fields}))

    def send_raw(self, value):
        record = JobRecord("ns.jobs", 0, len(self.history.jobs), int(1000 * self.wait()), value)
        self.history.jobs.append(record)
        return record

    def start(self, job, count=1, sandbox="a", worker="w1", init="sandq-agent"):
        self._runs += 1
        run = (f"j{job.offset}", f"r{self._runs}", sandbox, str(count), worker, init)
        self.history.effects.append(" ".join(["start", *run, str(self.wait())]))
        return run

    def end(self, run):
        """Ends the run, and returns the fields that its result would have."""
        self.history.effects.append(" ".join(["end", *run, str(self.wait())]))
        return {"stdout": f"{run[1]} {run[3]}\n", "worker": run[4]}

    def answer(self, job, status="ok", **fields):
        source = {"topic": job.topic, "partition": 0, "offset": job.offset, "timestamp": job.timestamp}
        result = {"id": f"j{job.offset}", "status": status, "attempt": 1, "source": source, **fields}
        self.history.results.append(ResultRecord(json.dumps(result), self.wait()))

    def fail(self, job, code, attempt=1, **details):
        self.answer(job, "error", attempt=attempt, error={"code": code, "details": details})

    def run(self, job, count=1, sandbox="a", worker="w1", **fields):
        self.answer(job, **self.end(self.start(job, count, sandbox, worker)), **fields)
        return job

    def count(self, count, sandbox="a", worker="w1", **fields):
        return self.run(self.send(session="s"), count, sandbox, worker, **fields)

    def fault(self, seconds=0.1, **fields):
        self.history.faults.append(Fault("a fault", [], self.wait(), self.wait(seconds), **fields))

    def kill(self, worker="w1"):
        self.fault(silences=[worker], killed_at=self.now + 0.1)

    def flush(self, commit=0):
        self.fault(lost_data_above={"ns.jobs:0": commit})

    def broken(self):
        return {(violation.guarantee, violation.rule) for violation in judge(self.history).violations}


@pytest.fixture
def story():
    """A faultless history: a stateless job, a record that is no job, and two jobs of a session."""
    story = Story()
    story.run(story.send())
    story.answer(story.send_raw("{"), "rejected", error={"code": "invalid_json"})
    story.count(1, session_created=True)
    story.count(2)
    assert story.broken() == set()
    return story


@pytest.mark.parametrize("index", range(4))
def test_a_lost_result(story, index):
    del story.history.results[index]
    assert (1, "lost") in story.broken()


def test_only_a_deleted_record_needs_no_result(story):
    story.send().deleted = True
    assert story.broken() == set()


def test_a_result_or_a_run_that_no_record_asked_for(story):
    del story.history.jobs[0]
    assert story.broken() == {(1, "stray result"), (1, "stray run")}


def test_a_result_that_no_run_gave(story):
    story.answer(story.send(), stdout="r99 1\n", worker="w1")
    assert story.broken() == {(1, "wrong result")}


def test_an_error_that_nothing_allows(story):
    story.fail(story.send(), "internal")
    assert story.broken() == {(1, "wrong result")}


def test_a_stall_is_a_long_wait_outside_of_faults(story):
    job = story.send()
    story.fault(2 * PATIENCE)
    story.run(job)
    assert story.broken() == set()

    job = story.send()
    story.wait(PATIENCE + 1)
    story.run(job)
    assert story.broken() == {(1, "stall")}


def test_a_mishap_fails_the_run(story):
    story.history.mishaps.append("w1 crashed")
    assert story.broken() == {(1, "mishap")}


def test_a_result_may_repeat_but_not_differ_by_a_byte(story):
    first = story.history.results[0]
    story.history.results.append(ResultRecord(first.value, story.wait()))
    assert story.broken() == set()

    story.kill()
    story.history.results.append(ResultRecord(first.value + " ", story.wait()))
    assert story.broken() == {(2, "two outcomes")}


@pytest.mark.parametrize("names_inbox", [False, True])
@pytest.mark.parametrize("copy", [None, "the same", "different"])
def test_the_inbox_has_exact_copies_for_the_records_that_name_it(story, names_inbox, copy):
    story.history.jobs[0].names_inbox = names_inbox
    result = story.history.results[0].value
    story.history.copies = {None: [], "the same": [result] * 2, "different": [result + " "]}[copy]
    is_right = copy == ("the same" if names_inbox else None)
    assert story.broken() == (set() if is_right else {(2, "wrong copy")})


def test_after_a_loss_of_data_the_inbox_has_at_least_one_of_the_results(story):
    job = story.history.jobs[0]
    job.names_inbox = True
    story.flush()
    story.run(job)
    assert story.broken() == {(2, "wrong copy")}

    story.history.copies = [story.history.results[-1].value]
    assert story.broken() == set()


def test_a_loss_of_data_allows_one_more_result(story):
    job = story.history.jobs[0]
    story.flush()
    story.run(job)
    story.fail(story.history.jobs[3], "session_lost", may_have_run=True)
    assert story.broken() == set()

    story.run(job)
    assert story.broken() == {(2, "two outcomes")}


def test_a_loss_of_data_excuses_no_job_that_was_committed(story):
    story.flush(commit=1)
    story.run(story.history.jobs[0])
    assert story.broken() == {(2, "two outcomes"), (5, "double run")}


def test_a_loss_of_data_excuses_no_job_that_came_after_it(story):
    story.flush()
    story.run(story.run(story.send()))
    assert story.broken() == {(2, "two outcomes"), (5, "double run")}


def test_a_loss_of_data_lets_no_sessions_job_run_again(story):
    story.flush()
    story.run(story.history.jobs[3], 3)
    assert story.broken() == {(4, "double run"), (6, "two outcomes")}


def test_a_double_run_that_only_the_side_effects_show(story):
    story.kill()
    story.start(story.history.jobs[3], 3)
    assert story.broken() == {(4, "double run")}


def test_a_swapped_order(story):
    first, second = story.send(session="s"), story.send(session="s")
    story.run(second, 3)
    story.run(first, 4)
    assert (3, "order") in story.broken()


def test_two_jobs_of_a_session_at_once(story):
    first, second = story.send(session="s"), story.send(session="s")
    run = story.start(first, 3)
    story.run(second, 4)
    story.answer(first, **story.end(run))
    assert story.broken() == {(3, "overlap")}


def test_a_job_that_was_written_off_may_overlap_a_new_sandbox(story):
    job = story.send(session="s")
    run = story.start(job, 3)
    story.fault(3 * LEASE, silences=["w1"])
    story.fail(job, "session_lost", may_have_run=True)
    story.answer(story.send(session="s", op="session.create"), worker="w2", session_created=True)
    story.count(1, "b", "w2")
    story.end(run)
    assert story.broken() == set()

    story.count(4)
    assert story.broken() >= {(3, "two owners"), (4, "silent loss")}


def test_a_count_that_skips(story):
    story.count(4)
    assert story.broken() == {(4, "wrong state")}


@pytest.mark.parametrize("says_created", [False, True])
def test_a_session_that_begins_again_unasked(story, says_created):
    story.kill()
    story.count(1, "b", "w2", session_created=says_created)
    assert story.broken() == {(4, "silent loss")}


def test_only_with_its_data_may_redis_forget_that_a_session_was_lost(story):
    story.kill()
    story.flush()
    story.count(1, "b", "w2", session_created=True)
    assert story.broken() == set()


def test_a_refused_job_that_ran(story):
    job = story.send(session="s")
    story.start(job, 3)
    story.kill()
    story.fail(job, "session_lost")
    assert story.broken() == {(4, "denied run")}


@pytest.mark.parametrize("may_have_run", [False, True])
@pytest.mark.parametrize("cause", ["nothing", "an outage", "another worker", "an old flush", "its worker"])
def test_a_session_is_lost_only_with_its_worker(story, cause, may_have_run):
    if cause == "an old flush":
        story.flush()
        story.wait(2 * LEASE)
    job = story.send(session="s")
    if cause == "an outage":
        story.fault(3 * LEASE)
    elif "worker" in cause:
        story.kill("w1" if cause == "its worker" else "w2")
    story.fail(job, "session_lost", may_have_run=may_have_run)
    assert story.broken() == (set() if cause == "its worker" else {(6, "needless loss")})


def test_a_fault_that_a_session_outlived_does_not_explain_its_loss(story):
    story.fault(silences=["w1"])
    story.wait(2 * LEASE)
    story.count(3)
    story.fail(story.send(session="s"), "session_lost")
    assert story.broken() == {(6, "needless loss")}


@pytest.mark.parametrize(("leases", "broken"), [(1.5, set()), (2.5, {(5, "slow takeover")})])
def test_a_killed_workers_job_runs_again_within_two_leases(story, leases, broken):
    job = story.send()
    story.start(job)
    story.kill()
    story.wait(leases * LEASE)
    story.run(job, worker="w2", attempt=2)
    assert story.broken() == broken
    assert judge(story.history).takeovers == [pytest.approx(leases, abs=0.2)]


def test_an_orderly_stop_uses_up_no_attempt(story):
    job = story.send()
    story.fault(silences=["w1"], orderly=True)
    story.run(job, attempt=2)
    assert story.broken() == {(5, "attempts")}


@pytest.mark.parametrize(("max_attempts", "broken"), [(1, set()), (2, {(5, "attempts")})])
def test_a_job_is_given_up_only_after_its_last_attempt(story, max_attempts, broken):
    job = story.send(max_attempts=max_attempts)
    story.kill()
    story.fail(job, "worker_lost")
    assert story.broken() == broken


def test_a_job_that_outran_its_limit(story):
    job = story.send("timeout")
    story.end(story.start(job))
    story.answer(job, "timeout")
    assert story.broken() == {(7, "limit broken")}


@pytest.mark.parametrize("place", [{"init": "systemd"}, {"count": 2}])
def test_a_job_outside_a_fresh_sandbox(story, place):
    job = story.send()
    story.answer(job, **story.end(story.start(job, **place)))
    assert story.broken() == {(7, "no sandbox")}


def test_a_job_that_no_worker_can_serve_is_refused_and_never_runs(story):
    story.fail(story.send("no_capacity"), "no_capacity", attempt=0)
    assert story.broken() == set()

    story.run(story.send("no_capacity"))
    assert story.broken() == {(1, "wrong result"), (7, "limit broken")}


@pytest.mark.parametrize(("expect", "code"), [("ok", "no_capacity"), ("no_capacity", "worker_lost")])
def test_only_such_a_job_gets_no_capacity_and_it_gets_nothing_else(story, expect, code):
    job = story.send(expect, max_attempts=1)
    story.kill()
    story.fail(job, code)
    assert story.broken() == {(1, "wrong result")}


@pytest.mark.parametrize("job_is", ["named", "of another batch", "of another tenant", "later"])
def test_a_cancel_ends_only_the_jobs_that_it_names(story, job_is):
    fields = {"batch": "b", "tenant": "t"}
    fields |= {"of another batch": {"batch": "c"}, "of another tenant": {"tenant": "u"}}.get(job_is, {})
    earlier = None if job_is == "later" else story.send(**fields)
    story.answer(story.send(op="cancel", tenant="t", target_batch="b"))
    story.answer(earlier or story.send(**fields), "cancelled")
    assert story.broken() == (set() if job_is == "named" else {(1, "wrong result")})


@pytest.mark.parametrize("excuse", [None, "it had been claimed", "an outage", "a loss of data"])
def test_a_cancelled_job_does_not_start(story, excuse):
    job = story.send(batch="b")
    story.answer(story.send(op="cancel", target_batch="b"))
    if excuse == "a loss of data":
        story.flush()
    if excuse == "an outage":
        story.fault(2 * LEASE)
    elif excuse != "it had been claimed":
        story.wait(2 * LEASE)
    story.run(job)
    assert story.broken() == (set() if excuse else {(1, "cancel ignored")})


@pytest.mark.parametrize(("quota", "broken"), [(3, set()), (2, {(7, "quota broken")})])
def test_a_tenant_runs_no_more_jobs_than_its_quota(story, quota, broken):
    story.history.quotas = {"t": quota}
    story.run(story.send(tenant="t"))
    jobs = [story.send(tenant=tenant) for tenant in "tutt"]
    runs = [story.start(job) for job in jobs]
    for job, run in zip(jobs, runs, strict=True):
        story.answer(job, **story.end(run))
    assert story.broken() == broken


def test_a_run_that_was_written_off_counts_toward_no_quota(story):
    story.history.quotas = {"t": 1}
    job = story.send(tenant="t")
    first = story.start(job)
    story.fault(3 * LEASE, silences=["w1"])
    story.run(job, worker="w2", attempt=2)
    story.end(first)
    assert story.broken() == set()


def test_a_history_is_judged_the_same_from_its_file(story, tmp_path):
    story.flush()
    story.count(4)
    story.history.save(tmp_path / "history.json")
    assert judge(History.load(tmp_path / "history.json")) == judge(story.history)
