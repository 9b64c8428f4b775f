"""A busy cluster of the last release is upgraded by the manual's steps, and loses nothing."""

import json
from collections import Counter, defaultdict

import pytest

from harness import TIMEOUT, wait_until
from harness.daemons.daemon import Daemon
from harness.daemons.queue_state import admitted, committed, marked, wait_admitted
from harness.jobs.samples import TRUE, as_lines, code_of, deadline_in
from harness.paths import BUILD
from harness.releases import programs_of

pytestmark = pytest.mark.long

RELEASE = "2e639f7"
WINDOW, PARTITIONS, SLOTS = 8, 2, 2
BACKLOG, SESSION_JOBS, BATCH_JOBS = 12 * WINDOW, 4 * WINDOW, 20
SANDBOX = {"volumes": [{"name": "ledger", "path": "/ledger"}]}
IMPORT = {"op": "file.import", "scope": "run-1", "attachments": [{"id": "a", "name": "a", "content": "a"}]}


def wait_for(gate):
    return f"until [ -e /ledger/{gate} ]; do sleep 0.05; done"


class OldCluster:
    """A cluster of the last release with work at every stage. Each program notes its run in one file."""

    def __init__(self, cluster, cli, redis, folder):
        self.cluster, self.cli, self.redis, self.folder = cluster, cli, redis, folder
        self.old = programs_of(RELEASE)
        self.ledger = folder / "ledger"
        self.ledger.mkdir()
        (self.ledger / "runs").touch()
        self.worker_flags = {"slots": SLOTS, "volume": f"ledger={self.ledger}"}
        self.sent = {}  # by source: the job, and the outcome that it must have
        self._serial = 0

    def start(self, program, name, **flags):
        shared = {"kafka": self.cluster.kafka.address, "redis": self.redis.address, "partitions": PARTITIONS}
        own = {"namespace": self.cluster.namespace, "placement_wait_ms": 600_000, **flags}
        daemon = Daemon(str(self.old / program), name, {**shared, **own})
        (self.cluster.workers if program == "sandq-worker" else self.cluster.dispatchers).append(daemon)
        daemon.wait_ready()
        return daemon

    def start_worker(self, name, **flags):
        own = {"id": name, "state_dir": self.folder / name}
        return self.start("sandq-worker", name, **{**self.worker_flags, **own, **flags})

    def start_new_version(self, daemon):
        """Starts a daemon that has stopped, with the same settings and state folder."""
        daemon.command = [word.replace(str(self.old), str(BUILD / "bin")) for word in daemon.command]
        daemon.restart()

    def program(self, then="true", **fields):
        self._serial += 1
        command = f"echo {self._serial} >>/ledger/runs; {then}; echo >>count; wc -l <count"
        limits = {"timeout_ms": 600_000}
        return {"command": command, "sandbox": SANDBOX, "limits": limits, "meta": self._serial, **fields}

    def send(self, jobs, topic="jobs", partition=None, expect="ok"):
        sources = self.cluster.submit_all(jobs, topic, partition)
        self.sent |= {source: (job, expect) for source, job in zip(sources, jobs, strict=True)}
        return sources

    def send_session(self, name, topic, partition):
        jobs = [self.program(session=name) for _ in range(SESSION_JOBS)]
        self.send([*jobs, {"op": "session.destroy", "session": name}], topic, partition)

    def runs(self):
        return Counter(map(int, (self.ledger / "runs").read_text().split()))

    def hold_a_slot(self, gate="go", then="true", **fields):
        job = self.program(f"{wait_for(gate)}; {then}", **fields)
        [source] = self.send([job], partition=0)
        wait_until(lambda: job["meta"] in self.runs(), "the job to start")
        return source

    def meanwhile(self):
        """Lets the held jobs end, and sends more to every topic."""
        (self.ledger / "go").touch()
        for topic in ("jobs", "jobs.bulk"):
            self.send([self.program() for _ in range(WINDOW)], topic)
        self.send([{"op": "session.list"}] * 4 * WINDOW, "control", partition=0)


def end_sessions(old):
    ending = [{**IMPORT, "session": "ended"}, {"op": "session.destroy", "session": "ended"}]
    old.cluster.values(old.send([*ending, old.program(session="idle")]))


def fill_windows(old):
    """Every slot is held, so each of these jobs waits, in Redis or behind a full window."""
    elsewhere = {**SANDBOX, "labels": ["new"]}
    old.send(
        [old.program(sandbox=elsewhere), old.program(sandbox=elsewhere, session="unplaced")], partition=1
    )
    old.send([old.program(deadline=deadline_in(3600), id="<early-0>")], partition=1)
    old.send([old.program(id="twin")], "jobs.bulk", partition=0, expect="cancelled")
    old.send_session("busy", "jobs", 0)
    old.send_session("queued", "jobs.bulk", 1)
    for topic in ("jobs", "jobs.bulk"):
        for partition in range(PARTITIONS):
            jobs = [old.program(tenant=f"t{n % 3}") for n in range(BACKLOG)]
            ids = marked(f"{topic}-{partition}", BACKLOG, {})
            old.send([job | name for job, name in zip(jobs, ids, strict=True)], topic, partition)
        old.send_session(f"unread in {topic}", topic, 0)
    wait_admitted(old.cluster, "early", 1)
    wait_admitted(old.cluster, "jobs.bulk-0", WINDOW - 1)
    assert len(admitted(old.cluster, "jobs.bulk-0")) < 2 * WINDOW


def leave_a_cancel_pending(old):
    """A cancel that finds its id in Redis does not read ahead, so it waits for that id's other job."""
    [unread] = old.send([old.program(id="twin")], "jobs.bulk", partition=0, expect="cancelled")
    [cancel] = old.send([{"op": "cancel", "target": "twin"}], "control")
    assert old.cluster.result(cancel).value["data"]["queued"] == 1
    old.cluster.catch_up()
    assert not old.cluster.results_so_far(unread)


def leave_an_outcome_unpublished(old, worker, relay, source):
    """The worker dies once Redis has its job's outcome. It is stopping, so it has claimed no other job."""
    worker.terminate()
    worker.wait_unready("stopping")
    point = relay.set_breakpoint(b"recorded-42", delivers=True)
    (old.ledger / "record").touch()
    assert point.answered.wait(TIMEOUT)
    worker.kill()
    relay.cut()
    assert not old.cluster.results_so_far(source)


def one_at_a_time(old):
    """The steps of "Upgrading" in docs/reference/operations.md."""
    with_sessions, without_sessions, _ = old.cluster.workers
    for daemon in [*old.cluster.dispatchers, without_sessions]:
        assert daemon.stop() == 0
        old.start_new_version(daemon)
        old.meanwhile()
    old.cluster.add_worker(**old.worker_flags)
    with_sessions.expect_exit()
    flags = ["--redis", old.redis.address, "--namespace", old.cluster.namespace]
    assert old.cli("drain", with_sessions.name, *flags, program="sandq-worker").returncode == 0
    old.send([old.program(session="idle"), {"op": "session.destroy", "session": "idle"}])
    assert with_sessions.wait() == 0


def all_at_once(old):
    daemons = [daemon for daemon in old.cluster.daemons if daemon.running]
    for daemon in daemons:
        daemon.terminate()
    for worker in old.cluster.workers[:2]:
        worker.wait_unready("stopping")
    old.meanwhile()
    assert [daemon.wait() for daemon in daemons] == [0] * len(daemons)
    for daemon in daemons:
        old.start_new_version(daemon)
    old.send([old.program(session="idle")])


def wait_committed_to_the_end(cluster, topic, partition):
    cluster.catch_up()
    sources = [record.value["source"] for record in cluster.records]
    place = (cluster.topic(topic), partition)
    if offsets := [each["offset"] for each in sources if (each["topic"], each["partition"]) == place]:
        wait_until(lambda: committed(cluster, topic, partition) == max(offsets) + 1, f"the commit of {place}")


def assert_sessions_kept_order(old, results, lost):
    """A session's jobs count up. Those of a session that ended with its worker are refused from then on."""
    outputs = defaultdict(list)
    for source, (job, _) in old.sent.items():
        if "session" in job and "command" in job:
            outputs[job["session"]].append(results[source].get("stdout") or code_of(results[source]))
    for name, seen in outputs.items():
        ran = 1 if name in lost else len(seen)
        assert seen == [f"{n + 1}\n" for n in range(ran)] + ["session_lost"] * (len(seen) - ran), name


@pytest.mark.parametrize(("upgrade", "lost"), [(one_at_a_time, ()), (all_at_once, ("idle", "busy"))])
def test_an_upgrade_loses_nothing(
    make_cluster, make_cli, private_redis, redis_relay, tmp_path, upgrade, lost
):
    cluster = make_cluster(0, 0, redis=private_redis.address)
    old = OldCluster(cluster, make_cli(cluster), private_redis, tmp_path)
    for name in ("d1", "d2"):
        old.start("sandq-dispatcher", name, window_jobs=WINDOW)
    old.start_worker("w1")
    end_sessions(old)
    old.hold_a_slot(session="busy")
    old.hold_a_slot()
    old.start_worker("w2", max_sessions=0, slots=1)
    old.hold_a_slot()
    doomed = old.start_worker(
        "w3", max_sessions=0, slots=1, redis=f"redis://{redis_relay.address}", lease_ms=6000
    )
    unpublished = old.hold_a_slot("record", "echo recorded-$((6 * 7))")
    fill_windows(old)
    batch = [old.program() for _ in range(BATCH_JOBS)]
    sending = old.cli(
        "submit", "--no-wait", "--batch=b", "-", stdin=as_lines(batch), program=old.old / "sandq"
    )
    assert sending.returncode == 0, sending.stderr
    leave_a_cancel_pending(old)
    leave_an_outcome_unpublished(old, doomed, redis_relay, unpublished)

    upgrade(old)

    cluster.add_worker(**old.worker_flags, label="new")
    old.send([{"op": "session.get", "session": "ended"}], expect="session_closed")
    old.send([{**IMPORT, "session": "another"}], expect="scope_bound")
    results = dict(zip(old.sent, cluster.values(old.sent), strict=True))
    of_batch = old.cli("results", "--batch=b", "--follow").results
    for topic in ("jobs", "jobs.bulk", "control"):
        for partition in range(PARTITIONS):
            wait_committed_to_the_end(cluster, topic, partition)
    cluster.catch_up()

    assert sorted((each["meta"], each["status"]) for each in of_batch) == [
        (job["meta"], "ok") for job in batch
    ]
    for source, (job, expected) in old.sent.items():
        assert job.get("session") in lost or code_of(results[source]) == expected, (job, results[source])
    assert (results[unpublished]["worker"], results[unpublished]["stdout"]) == ("w3", "recorded-42\n1\n")
    assert_sessions_kept_order(old, results, lost)
    outcomes = {record.raw: record.value for record in cluster.records}.values()
    sources = Counter(json.dumps(each["source"]) for each in outcomes)
    assert len(sources) == len(old.sent) + BATCH_JOBS and set(sources.values()) == {1}
    ran = [each for each in outcomes if each["status"] == "ok" and "meta" in each]
    assert old.runs() == Counter(each["meta"] for each in ran)
    assert {each["attempt"] for each in ran} == {1}
    assert not [name for name, log in cluster.logs().items() if "lost data" in log]


def test_new_daemons_may_start_beside_an_old_dispatcher(make_cluster, private_redis, redis_relay, tmp_path):
    """A rolling update of Kubernetes stops an old pod only once a new one is ready."""
    cluster = make_cluster(0, 0, redis=private_redis.address)
    old_dispatcher = OldCluster(cluster, None, private_redis, tmp_path).start("sandq-dispatcher", "old")
    dispatcher = cluster.add_dispatcher(redis=f"redis://{redis_relay.address}")
    worker = cluster.add_worker(wait=False)
    worker.wait_unready("a dispatcher of an earlier release")
    assert worker.get("/livez")[0] == 200
    source = cluster.submit(TRUE)

    redis_relay.cut()
    dispatcher.wait_unready("cannot reach Redis")
    redis_relay.restore()
    dispatcher.wait_ready()

    assert old_dispatcher.stop() == 0
    worker.wait_ready()
    assert cluster.result(source).value["status"] == "ok"
