"""Jobs go in through Kafka, and every record comes out with a result."""

import json
import subprocess

import pytest

from bench.humaneval import DataAbsentError, read_programs
from harness import Source, wait_until
from harness.daemons.queue_state import group
from harness.jobs.samples import TRUE, as_lines, count_in

TOPICS = ["jobs", "jobs.bulk", "control", "results", "events"]


@pytest.fixture(scope="module")
def humaneval():
    try:
        return [{"id": name, "language": "python", "code": code} for name, code in read_programs().items()]
    except DataAbsentError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(("flags", "workers"), [([], 2), (["--local"], 1)], ids=["kafka", "local"])
@pytest.mark.long
def test_humaneval_is_all_ok(humaneval, cli, flags, workers):
    done = cli(*flags, "submit", "-", stdin=as_lines(humaneval))

    assert done.returncode == 0, done.stderr
    results = done.results
    assert len(results) == 164
    assert {result["id"]: result["status"] for result in results} == {job["id"]: "ok" for job in humaneval}
    assert len({result["worker"] for result in results}) == workers
    for usage in (result["usage"] for result in results):
        assert usage["wall_ms"] > 0
        assert usage["cpu_user_ms"] + usage["cpu_system_ms"] > 0
        assert usage["memory_peak_bytes"] > 1 << 20


def test_kcat_alone_can_send_a_job_and_read_its_result(make_cluster):
    cluster = make_cluster(workers=1)
    kcat = ["kcat", "-b", cluster.kafka.address, "-q", "-t"]

    subprocess.run([*kcat, cluster.topic("jobs"), "-P"], input=b'{"code":"print(6*7)"}\n', check=True)
    line = subprocess.check_output([*kcat, cluster.topic("results"), "-C", "-c", "1"], timeout=120)

    assert json.loads(line)["stdout"] == "42\n"


@pytest.mark.long
def test_interleaved_sessions_run_in_order_each_on_one_worker(cluster):
    sessions = [f"interleaved-{index}" for index in range(20)]
    results = cluster.run_all(count_in(session) for _ in range(50) for session in sessions)

    for session in sessions:
        own = [result for result in results if result["session"] == session]
        assert [result.get("stdout") for result in own] == [f"{count}\n" for count in range(1, 51)]
        assert len({result["worker"] for result in own}) == 1
    assert {result["worker"] for result in results} == {"w1", "w2"}
    cluster.run_all({"op": "session.destroy", "session": session} for session in sessions)


def test_a_session_stays_on_its_worker_whatever_the_key_topic_or_partition(cluster):
    places = [(topic, partition) for topic in ("jobs", "jobs.bulk") for partition in range(4)]
    results = [
        cluster.result(cluster.send(count_in("roaming"), topic, partition=partition)).value
        for topic, partition in places
    ]

    assert [int(result["stdout"]) for result in results] == list(range(1, 9))
    assert len({result["worker"] for result in results}) == 1


NOT_JOBS = {
    "bad JSON": (b'{"code": ', "invalid_json"),
    "not UTF-8": (b'{"code": "\xff\xfe"}', "invalid_json"),
    "empty": (b"", "invalid_json"),
    "tombstone": (None, "invalid_json"),
    "too deep": (b'{"code": "1", "meta": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "invalid_json"),
    "too large": (json.dumps({"code": "#" * 1_010_000}).encode(), "too_large"),
    "not an object": (b"[]", "invalid_job"),
}


@pytest.mark.parametrize("kind", NOT_JOBS)
def test_a_record_that_is_no_job_is_rejected_and_the_next_runs(cluster, kind):
    value, code = NOT_JOBS[kind]
    bad = cluster.send(value, key="k", partition=0)
    good = cluster.send(TRUE, partition=0)

    rejection, after = cluster.values([bad, good])
    assert (rejection["status"], rejection["error"]["code"]) == ("rejected", code)
    assert after["status"] == "ok"


def test_topics_have_four_partitions_by_default(cluster):
    partitions = cluster.kafka.topics()
    assert [partitions[cluster.topic(name)] for name in TOPICS] == [4] * len(TOPICS)


def test_topics_have_the_partitions_that_are_set(make_cluster):
    cluster = make_cluster(workers=0, partitions=3)
    partitions = cluster.kafka.topics()
    assert [partitions[cluster.topic(name)] for name in TOPICS] == [3] * len(TOPICS)


def test_without_create_topics_the_daemons_wait_for_the_operator(make_cluster):
    cluster = make_cluster(dispatchers=0, workers=0, create_topics=False)
    daemons = [cluster.add_dispatcher(wait=False), cluster.add_worker(wait=False)]

    for daemon in daemons:
        wait_until(lambda daemon=daemon: cluster.topic("") in daemon.get("/readyz")[1], "a topic's name")
        assert daemon.get("/readyz")[0] == 503
    assert not [name for name in cluster.kafka.topics() if name.startswith(cluster.namespace)]

    for name in TOPICS:
        cluster.kafka.create_topic(cluster.topic(name))
    assert cluster.run(TRUE)["status"] == "ok"


def test_records_of_an_aborted_transaction_do_not_run_or_stall_the_partition(make_cluster):
    cluster = make_cluster(workers=1, partitions=1)
    producer = cluster.kafka.transactional_producer(cluster.namespace)
    for finish in (producer.abort_transaction, producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(cluster.topic("jobs"), json.dumps(count_in("s")))
        producer.flush()
        finish()

    # Each transaction's marker takes an offset too.
    assert cluster.result(Source(cluster.topic("jobs"), 0, 2)).value["stdout"] == "1\n"
    assert cluster.run(count_in("s"))["stdout"] == "2\n"


@pytest.mark.long
def test_two_dispatchers_share_the_partitions_and_one_takes_over(make_cluster):
    cluster = make_cluster(dispatchers=2, partitions=4)
    sessions = [f"s{index}" for index in range(8)]

    def both_have_jobs_topics():
        assignments = [member.assignment or b"" for member in group(cluster).members]
        return len(assignments) == 2 and all(cluster.topic("jobs").encode() in each for each in assignments)

    def count_ten_times():
        return cluster.submit_all(count_in(session) for _ in range(10) for session in sessions)

    wait_until(both_have_jobs_topics, "each dispatcher to have partitions")
    sources = count_ten_times()
    cluster.values(sources)
    sources += count_ten_times()
    assert cluster.dispatchers[0].stop() == 0
    sources += count_ten_times()

    counts = [int(result["stdout"]) for result in cluster.values(sources)]
    assert counts == [count for count in range(1, 31) for _ in sessions]
