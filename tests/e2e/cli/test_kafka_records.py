"""What `sandq` puts on Kafka, what it takes from there, and what it says when something is missing."""

import base64
import json
import socket
from contextlib import closing

import pytest
from confluent_kafka.admin import NewPartitions

from harness import TIMEOUT, wait_until
from harness.clients.cli import RunningCli
from harness.clients.stand_in import StandIn
from harness.system.ports import free_port

OK = {"status": "ok"}


@pytest.fixture
def start(make_cli, cleanup):
    return lambda cluster, *words: cleanup.closing(RunningCli(make_cli(cluster), *words))


def add_partitions(cluster, name, total):
    topic = cluster.topic(name)
    cluster.kafka.admin.create_partitions([NewPartitions(topic, total)])[topic].result(TIMEOUT)
    wait_until(lambda: cluster.kafka.topics()[topic] == total, "the new partitions")


@pytest.mark.parametrize(
    ("words", "topic", "key"),
    [
        (["run", "-n", "-c", "1"], "jobs", None),
        (["exec", "-n", "-s", "mine", "true"], "jobs", b"mine"),
        (["submit", "-"], "jobs.bulk", b"mine"),
        (["submit", "--queue", "interactive", "-"], "jobs", b"mine"),
        (["session", "create", "--reuse-key", "shared"], "jobs", b"shared"),
        (["session", "show", "mine"], "jobs", b"mine"),
        (["session", "destroy", "mine"], "jobs", b"mine"),
        (["session", "renew", "mine"], "control", b"mine"),
        (["session", "kill", "mine"], "control", b"mine"),
        (["session", "list"], "control", None),
        (["status"], "control", None),
        (["cancel", "--batch", "b"], "control", None),
    ],
)
@pytest.mark.long
def test_topic_and_key(bare_cluster, stand_in, start, words, topic, key):
    client = start(bare_cluster, *words)
    client.write({"op": "session.kill", "session": "mine"})
    record = stand_in.take()
    assert (record.topic(), record.key()) == (bare_cluster.topic(topic), key)
    stand_in.answer(record, OK)
    assert client.finish() == 0


def test_a_profile_is_named_in_the_sandbox(bare_cluster, stand_in, start):
    start(bare_cluster, "run", "-n", "--profile", "small", "-c", "1")
    assert json.loads(stand_in.take().value())["sandbox"] == {"profile": "small"}


def test_a_desktop_is_pointed_out(bare_cluster, stand_in, start):
    client = start(bare_cluster, "run", "-nq", "-l", "python-vnc", "-c", "1")
    stand_in.answer(stand_in.take(), {**OK, "vnc_url": "http://127.0.0.1/page"})
    assert (client.finish(), client.stderr) == (0, "sandq: the desktop is at http://127.0.0.1/page\n")


def test_jobs_and_results_travel_as_their_text(bare_cluster, stand_in, start, tmp_path):
    job = b'{"meta": [123456789012345678901234567890, 1.10], "code": "\\u0031"}'
    result = b'{ "status": "ok", "later": 123456789012345678901234567890 }'
    (tmp_path / "jobs").write_bytes(job)
    client = start(bare_cluster, "submit", tmp_path / "jobs")
    record = stand_in.take()
    stand_in.answer(record, result)
    assert (record.value(), client.finish(), client.stdout) == (job, 0, result.decode() + "\n")


def test_duplicates_and_results_of_other_clients_are_dropped(bare_cluster, stand_in, start):
    client, other = start(bare_cluster, "submit", "-q", "-"), start(bare_cluster, "submit", "-q", "-")
    other.write({"code": "other"})
    foreign = stand_in.take()
    client.write({"code": "first"})
    first = stand_in.take()
    client.write({"code": "second"})
    second = stand_in.take()

    bare_cluster.send(b"\xff not a result", "results", partition=0)
    for record, name in [(foreign, "foreign"), (first, "first"), (first, "again"), (second, "second")]:
        stand_in.answer(record, {**OK, "id": name}, partition=0)
    assert client.finish() == 0
    assert [result["id"] for result in client.wait_results(2)] == ["first", "second"]


def test_a_result_on_an_added_partition_is_found(bare_cluster, stand_in, start):
    client = start(bare_cluster, "run", "-q", "-n", "-c", "1")
    record = stand_in.take()
    add_partitions(bare_cluster, "results", 3)
    stand_in.answer(record, {**OK, "stdout": "found"}, partition=2)
    assert (client.finish(), client.stdout) == (0, "found")


def test_a_session_is_partitioned_as_other_producers_do_it(bare_cluster, stand_in, start):
    names = [f"session-{number}" for number in range(12)]
    start(bare_cluster, "submit", "-q", "-").write(*({"session": name, "code": ""} for name in names))
    ours = {record.key().decode(): record.partition() for record in [stand_in.take() for _ in names]}
    assert ours == {name: bare_cluster.send(b"", "jobs.bulk", key=name).partition for name in names}


def test_a_job_that_the_topic_refuses_is_rejected_by_its_line(bare_cluster, make_cli):
    bare_cluster.kafka.create_topic(bare_cluster.topic("jobs.bulk"), config={"max.message.bytes": "100000"})
    done = make_cli(bare_cluster)(
        "submit", "-", stdin="\n" + json.dumps({"id": "big", "code": "x" * 200_000})
    )
    [result] = done.results
    assert (done.returncode, result["id"], result["error"]["code"]) == (0, "big", "too_large")
    assert result["error"]["message"].startswith("line 2: ")


def test_collected_files_stay_in_their_folder(bare_cluster, stand_in, start, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "link").symlink_to(tmp_path)
    client = start(bare_cluster, "run", "-n", "-c", "1", "--collect", "*", "-o", folder)
    paths = ["../climbed", "link/followed", "/tmp/absolute"]
    files = [{"path": path, "content_base64": base64.b64encode(b"x").decode()} for path in paths]
    stand_in.answer(stand_in.take(), {**OK, "files": files})
    assert client.finish() == 125
    assert not (tmp_path / "climbed").exists() and not (tmp_path / "followed").exists()
    assert (folder / "tmp/absolute").read_text() == "x"


def test_session_list_follows_the_cursor(bare_cluster, stand_in, start):
    client = start(bare_cluster, "session", "list")
    stand_in.answer(stand_in.take(), {**OK, "data": {"sessions": [{"session": "one"}], "cursor": "more"}})
    second = stand_in.take()
    stand_in.answer(second, {**OK, "data": {"sessions": [{"session": "two"}]}})
    assert (json.loads(second.value())["cursor"], client.finish()) == ("more", 0)
    assert [line.split()[0] for line in client.stdout.splitlines()] == ["SESSION", "one", "two"]


@pytest.mark.parametrize("words", [["status"], ["session", "list"]])
@pytest.mark.long
def test_a_question_without_a_dispatcher_is_given_up(bare_cluster, stand_in, make_cli, words):
    done = make_cli(bare_cluster)(*words, "--connect-timeout-ms", 3000)
    assert done.returncode == 125
    assert "no dispatcher answered (it may be down or unable to reach Redis)" in done.stderr


@pytest.mark.long
def test_a_job_waits_for_a_dispatcher_and_a_worker_and_says_so(bare_cluster, start):
    client = start(bare_cluster, "run", "-n", "-c", "print('at last')")
    client.wait_stderr("still waiting: no dispatcher answered")
    bare_cluster.add_dispatcher()
    client.wait_stderr("still waiting: the cluster has no worker")
    bare_cluster.add_worker()
    assert (client.finish(), client.stdout) == (0, "at last\n")


@pytest.mark.long
def test_submit_says_why_it_waits_and_prints_only_its_jobs(make_cluster, start):
    cluster = make_cluster(workers=0)
    client = start(cluster, "submit", "-")
    client.write({"id": "mine", "code": "1"})
    client.wait_stderr("still waiting: the cluster has no worker")
    cluster.add_worker()
    assert client.finish() == 0
    assert [result["id"] for result in client.wait_results(1)] == ["mine"]


@pytest.mark.parametrize("words", [["run", "-c", "1"], ["submit", "-"], ["status"]])
def test_kafka_refuses_from_the_start(make_cli, words):
    address = f"127.0.0.1:{free_port()}"
    done = make_cli()("--kafka", address, *words, "--connect-timeout-ms", 500, stdin='{"code": "1"}')
    assert (done.returncode, done.stdout) == (125, "")
    assert f"cannot reach Kafka at {address}" in done.stderr


@pytest.mark.long
def test_a_silent_kafka_is_given_up_by_default_within_30_s(make_cli):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        done = make_cli()("run", "-c", "1", env={"SANDQ_KAFKA": address}, timeout=30)
    assert done.returncode == 125
    assert f"cannot reach Kafka at {address}" in done.stderr


@pytest.mark.parametrize("fault", ["freeze", "kill"])
def test_kafka_goes_away_later(private_kafka, make_cluster, start, fault):
    cluster = make_cluster(dispatchers=0, workers=0, kafka=private_kafka.address)
    with closing(StandIn(cluster)) as stand_in:
        waiting, idle = start(cluster, "submit", "--ordered", "-"), start(cluster, "submit", "-")
        idle.write({"nonsense": 1})
        idle.wait_results(1)
        waiting.write({"code": "never answered"}, {"id": "held back"})
        stand_in.take()

    getattr(private_kafka.process, fault)()
    try:
        codes = [client.child.wait(30) for client in (waiting, idle)]
    finally:
        private_kafka.process.resume() if fault == "freeze" else private_kafka.start()
    assert codes == [125, 125]
    assert all(f"cannot reach Kafka at {private_kafka.address}" in c.stderr for c in (waiting, idle))
    assert "1 of the 2 jobs that were read got no result" in waiting.stderr
    assert [result["id"] for result in waiting.wait_results(1)] == ["held back"]


def test_topics_are_created_unless_that_is_forbidden(bare_cluster, make_cli):
    refused = make_cli(bare_cluster)("--no-create-topics", "submit", "-")
    assert (refused.returncode, bare_cluster.topic("jobs") in bare_cluster.kafka.topics()) == (125, False)
    assert "create-topics is off" in refused.stderr
    assert make_cli(bare_cluster)("submit", "-", "--partitions=3").returncode == 0
    assert bare_cluster.kafka.topics()[bare_cluster.topic("results")] == 3
