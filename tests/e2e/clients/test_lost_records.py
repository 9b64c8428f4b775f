"""A client stops waiting, and says why, when Kafka has deleted a job or its result."""

import json
import signal
import subprocess
import sys

import pytest

import sandq
from harness import TIMEOUT, HeldJob, wait_until
from harness.clients.sdk import connect, environment
from harness.daemons.kafka_client import delete_records
from harness.jobs.batches import CHEAP, cheap, copies, records, recreate
from harness.jobs.samples import as_lines
from harness.servers import secured

pytestmark = pytest.mark.long

SDK_PROGRAM = """
import sandq, sys
with sandq.Client() as client:
    for line in sys.stdin:
        try:
            print(client.call({"op": "session.list"}).status, flush=True)
        except sandq.RecordDeleted as error:
            print(error, flush=True)
"""


@pytest.fixture
def start_sdk(cleanup):
    """Runs the SDK in a process, so that a test can pause it. Each line of its input sends a job."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [sys.executable, "-c", SDK_PROGRAM]
    return lambda cluster: cleanup.popen(command, env=environment(cluster), **pipes)


def wait_records(cluster, topic, count):
    wait_until(lambda: len(records(cluster, topic)) >= count, f"{count} records in {topic}")


def last_line(child):
    return child.communicate(timeout=TIMEOUT)[0].splitlines()[-1]


def test_deleted_jobs_end_every_kind_of_wait_and_one_that_was_read_still_runs(make_cluster, make_cli, start):
    cluster = make_cluster(workers=1, partitions=1)
    cli, hold = make_cli(cluster), HeldJob(cluster)
    running = start(cli, "submit", "-q", "--queue", "interactive", "-")
    running.write(hold.job)
    hold.wait_running()
    cluster.dispatchers[0].stop()

    submit = start(cli, "submit", "-q", "--ordered", "--batch", "b", "-")
    submit.write({"code": "", "id": 0, "meta": {"n": 2**70}}, *cheap(1, 2))
    wait_records(cluster, "jobs.bulk", 3)
    with connect(cluster) as client:
        future = client.submit({"code": "", "id": "sdk"}, queue="bulk")
        wait_records(cluster, "jobs.bulk", 4)
        run = start(cli, "run", "-n", "-c", "1")
        wait_records(cluster, "jobs", 2)
        submit.write(*cheap(3))
        wait_records(cluster, "jobs.bulk", 5)
        delete_records(cluster.kafka, cluster.topic("jobs.bulk"), 4)
        delete_records(cluster.kafka, cluster.topic("jobs"), 2)
        cluster.add_dispatcher()

        with pytest.raises(sandq.RecordDeleted, match="retention deleted the job") as caught:
            future.result(TIMEOUT)
    assert caught.value.result.id == "sdk"
    assert submit.finish() == 125 and "Kafka has deleted 3 of the jobs" in submit.stderr
    results = submit.wait_results(4)
    assert [(each["id"], each["status"]) for each in results] == [*enumerate(["error"] * 3 + ["ok"])]
    assert (results[0]["batch"], results[0]["meta"]) == ("b", {"n": 2**70})
    assert results[0]["error"]["code"] == "record_deleted"
    for follow in [], ["--follow"]:
        done = cli("results", "--batch", "b", *follow)
        assert (done.returncode, len(done.results)) == (125, 1) and "3 of the batch's 4 jobs" in done.stderr

    hold.release()
    assert running.finish() == 0 and json.loads(running.stdout)["stdout"] == "released\n"
    assert run.finish() == 125 and "retention deleted the job" in run.stderr


@pytest.mark.slow
def test_after_a_job_topic_is_recreated_a_running_job_is_awaited_and_an_unread_one_is_not(
    make_cluster, make_cli, start
):
    cluster = make_cluster(workers=1, partitions=1)
    cli = make_cli(cluster)
    job = {"command": "echo started; sleep 25", "live_output": True}
    running = start(cli, "submit", "-q", "-")
    running.write({**job, "id": "c"})
    cluster.wait_output(b"started", id="c")
    with connect(cluster) as client:
        future = client.submit({**job, "id": "sdk"}, queue="bulk")
        cluster.wait_output(b"started", id="sdk")
        cluster.dispatchers[0].stop()
        unread, unread_future = start(cli, "submit", "-q", "-"), client.submit({"code": ""}, queue="bulk")
        unread.write(CHEAP)
        wait_records(cluster, "jobs.bulk", 4)
        recreate(cluster, "jobs.bulk")
        cluster.add_dispatcher()
        assert (future.result(TIMEOUT).status, running.finish()) == ("ok", 0)
        with pytest.raises(sandq.RecordDeleted, match="topic was deleted"):
            unread_future.result(2 * TIMEOUT)
    assert unread.finish() == 125 and "topic was deleted" in unread.stdout


def paused_with_a_job_each(cluster, cli, start, start_sdk):
    """Two clients and a follower that have had results, and now wait for jobs that no dispatcher has read."""
    submit, sdk = start(cli, "submit", "-q", "-"), start_sdk(cluster)
    submit.write(CHEAP)
    submit.wait_results(1)
    sdk.stdin.write("\n")
    assert sdk.stdout.readline() == "ok\n"
    sender = start(cli, "submit", "-q", "--batch", "b", "--no-wait", "-")
    sender.write(CHEAP)
    wait_records(cluster, "results", 3)
    follower = start(cli, "results", "-q", "--batch", "b", "--follow")
    follower.wait_results(1)
    cluster.dispatchers[0].stop()

    for client in submit, sender:
        client.write(CHEAP)
    sdk.stdin.write("\n")
    assert sender.finish() == 0
    wait_records(cluster, "jobs.bulk", 4)
    wait_records(cluster, "control", 2)
    for child in submit.child, sdk, follower.child:
        child.send_signal(signal.SIGSTOP)
    return submit, sdk, follower


def test_results_that_were_deleted_unread_end_the_wait(make_cluster, make_cli, start, start_sdk):
    cluster = make_cluster(workers=0, partitions=1)
    submit, sdk, follower = paused_with_a_job_each(cluster, make_cli(cluster), start, start_sdk)
    cluster.add_dispatcher()
    wait_records(cluster, "results", 6)
    delete_records(cluster.kafka, cluster.topic("results"), 6)
    for copy in wait_until(lambda: len(found := copies(cluster)) == 6 and found, "the copies"):
        delete_records(cluster.kafka, copy.topic(), copy.offset() + 1, copy.partition())
    for child in submit.child, sdk, follower.child:
        child.send_signal(signal.SIGCONT)

    assert submit.finish() == 125 and "deleted the job's result" in submit.stdout
    assert "deleted the job's result" in last_line(sdk)
    assert follower.finish() == 125 and "Kafka has deleted" in follower.stderr


@pytest.mark.slow
@pytest.mark.parametrize("restarted", [False, True])
def test_a_recreated_result_topic_is_read(request, make_cluster, make_cli, start, start_sdk, restarted):
    """The new topic is as long as the old one. After a broker's restart, its leader epoch is lower too."""
    broker = request.getfixturevalue("private_kafka") if restarted else None
    cluster = make_cluster(0, 0, create_topics=False, **({"kafka": broker.address} if broker else {}))
    for name in (
        "jobs",
        "jobs.bulk",
        "control",
        "results",
        "events",
    ):  # Without inboxes, clients read the topic.
        cluster.kafka.create_topic(cluster.topic(name))
    cluster.add_dispatcher()
    if broker:
        broker.process.stop()
        broker.start()
    submit, sdk, follower = paused_with_a_job_each(cluster, make_cli(cluster), start, start_sdk)
    recreate(cluster, "results")
    cluster.add_dispatcher()
    wait_records(cluster, "results", 3)
    for child in submit.child, sdk, follower.child:
        child.send_signal(signal.SIGCONT)

    assert submit.finish() == 0 and [each["status"] for each in submit.wait_results(2)] == ["ok", "ok"]
    assert last_line(sdk) == "ok"
    assert follower.finish() == 0 and len(follower.wait_results(2)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("sees_group", [True, False])
def test_a_deleted_job_is_reported_under_the_documented_acls_and_those_before(
    cleanup, make_cluster, make_cli, start, tmp_path, monkeypatch, sees_group
):
    broker = cleanup.closing(secured.SecuredKafka(tmp_path))
    cluster = make_cluster(kafka=broker.address, workers=0, partitions=1)
    cluster.kafka.create_topic(cluster.topic("batches"))
    acls = [
        acl for acl in secured.documented_acls(cluster.namespace) if sees_group or "DESCRIBE GROUP" not in acl
    ]
    monkeypatch.setattr(secured, "documented_acls", lambda _: acls)
    broker.grant(cluster.namespace)
    cli, flags = make_cli(cluster), broker.flags("client")
    cli.env |= {f"SANDQ_{name.upper()}": value for name, value in flags.items()}
    killed = start(cli, "submit", "--batch", "b", "-")
    killed.write(CHEAP)
    killed.wait_results(1)
    killed.child.kill()
    cluster.dispatchers[0].stop()

    resumed = start(cli, "submit", "--batch", "b", "--resume", "-")
    resumed.write(CHEAP, CHEAP)
    wait_records(cluster, "jobs.bulk", 3)  # with the fence
    with sandq.Client(**flags, namespace=cluster.namespace) as client:
        future = client.submit({"code": ""}, queue="bulk")
        wait_records(cluster, "jobs.bulk", 4)
        delete_records(cluster.kafka, cluster.topic("jobs.bulk"), 4)
        if sees_group:
            cluster.add_dispatcher()
        with pytest.raises(sandq.RecordDeleted):
            future.result(TIMEOUT)
    assert resumed.finish() == 125
    assert [each["status"] for each in resumed.wait_results(2)] == ["ok", "error"]


@pytest.mark.slow
def test_a_job_that_went_with_its_topic_ends_the_wait(make_cluster, make_cli, start):
    cluster = make_cluster(dispatchers=0, workers=0)
    cli = make_cli(cluster)
    submit = start(cli, "submit", "-q", "-")
    submit.feed(as_lines([CHEAP]).encode())
    wait_records(cluster, "jobs.bulk", 1)
    with connect(cluster) as client:
        future = client.submit({"code": ""}, queue="bulk")
        wait_records(cluster, "jobs.bulk", 2)
        recreate(cluster, "jobs.bulk")
        with pytest.raises(sandq.RecordDeleted, match="topic was deleted"):
            future.result(TIMEOUT)
    assert submit.finish() == 125 and "topic was deleted" in submit.stdout
