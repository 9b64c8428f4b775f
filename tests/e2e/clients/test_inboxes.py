"""A waiting client reads its inbox instead of everyone's results, and finds a result that has no copy."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from harness import MIB, TIMEOUT, HeldJob, wait_until
from harness.clients.sdk import connect
from harness.daemons.kafka_client import Outgoing, delete_records
from harness.jobs.batches import CHEAP, EXPIRED, INBOXES, batch_records, cheap, copies, records, recreate
from harness.jobs.samples import as_lines
from harness.servers import secured
from harness.servers.kafka_and_redis import KafkaServer

FLOOD_BYTES = 8 * MIB
LARGE = {"tenant": "a", "command": "head -c 262144 /dev/zero | tr '\\0' x"}


@pytest.fixture(scope="module")
def relayed_kafka():
    with closing(KafkaServer(relays=1)) as server:
        yield server


@pytest.fixture
def relay(relayed_kafka):
    yield relayed_kafka.relays[0]
    relayed_kafka.relays[0].restore()


def wait_copies(cluster, count):
    return wait_until(lambda: len(found := copies(cluster)) >= count and found, f"{count} copies")


def content(record):
    return record.key(), record.value(), record.headers()


def ids(done):
    assert done.returncode == 0, done.stderr
    return sorted(result["id"] for result in done.results)


def flood(cluster, cli):
    """Makes FLOOD_BYTES of results or events in each of five ways, each with a client of its own."""
    large = [LARGE] * (FLOOD_BYTES // 262144)
    assert cli("submit", "--batch", "a", "-", stdin=as_lines(large)).stdout.count("x") >= FLOOD_BYTES
    assert sum(len(result["stdout"]) for result in cluster.run_all(large)) == FLOOD_BYTES
    streamed = cli("exec", "-n", "--", "sh", "-c", f"head -c {FLOOD_BYTES} /dev/zero | tr '\\0' x")
    assert len(streamed.stdout) == FLOOD_BYTES
    with connect(cluster, tenant="a") as client:
        small = [{**EXPIRED, "meta": "x" * 2048}] * (FLOOD_BYTES // 2048)
        assert sum(len(result.meta) for result in client.map(small)) == FLOOD_BYTES
    with connect(cluster, tenant="a") as client, client.session() as session:
        assert sum(len(session.exec(job["command"]).stdout) for job in large) == FLOOD_BYTES


@pytest.mark.long
def test_waiting_clients_receive_little_besides_their_own_results(
    relayed_kafka, relay, make_cluster, make_cli, start, cleanup
):
    cluster = make_cluster(workers=1, kafka=relayed_kafka.address, slots=10, partitions=None)
    cli, relayed, holds = make_cli(cluster), make_cli(cluster), []
    relayed.env["SANDQ_KAFKA"] = relay.address
    threads, pieces = cleanup.enter_context(ThreadPoolExecutor()), queue.Queue()

    def held():
        """Lets the last job start first, so that its inbox is known to be in use."""
        for hold in holds[-1:]:
            hold.wait_running()
        holds.append(HeldJob(cluster))
        cleanup.callback(holds[-1].release_if_running)
        return holds[-1].job

    before, patient = relay.bytes_to_clients, ("-n", "--timeout-ms", 250_000)
    waiters = [
        start(relayed, "run", *patient, "-l", "bash", "-c", held()["command"]),
        start(relayed, "exec", *patient, "-s", "s", "--", "sh", "-c", held()["command"]),
    ]
    waiters.append(start(relayed, "submit", "-"))
    waiters[-1].write(held())
    waiters.append(start(relayed, "shell"))
    waiters[-1].feed(f"{held()['command']}; exit\n".encode())
    batch = as_lines([held()])
    assert cli("submit", "--no-wait", "--batch", "b", "-", stdin=batch).returncode == 0
    waiters.append(start(relayed, "results", "--batch", "b", "--follow"))
    waiters.append(start(relayed, "submit", "--batch", "b", "--resume", "-"))
    waiters[-1].feed(batch.encode())
    job = held()
    sdk = cleanup.enter_context(connect(cluster, kafka=relay.address))
    call = threads.submit(sdk.exec, job["command"], limits=job["limits"], on_output=pieces.put)
    holds[-1].wait_running()

    flood(cluster, cli)
    for hold in holds:
        hold.release()

    for waiter in waiters:
        assert waiter.finish() == 0 and "released" in waiter.stdout, waiter.stderr
    assert call.result(TIMEOUT).stdout == "released\n" and not pieces.empty()
    assert relay.bytes_to_clients - before < FLOOD_BYTES / 2  # One client that read one flood would fail.


def test_a_copy_is_the_same_record_and_the_original_stays_where_it_was(make_cluster):
    cluster = make_cluster(workers=1, partitions=4)
    job = {"id": "same", "batch": "b", "command": "echo hi", "live_output": True}
    for header in b"plain", b"inbox=1;results", b"inbox=2+events;both":
        cluster.result(cluster.send(job, headers={"sandq-correlation": header, "traceparent": b"00-trace"}))
    wait_until(lambda: len(cluster.events(id="same")) == 3, "the events")

    found = {}
    for copy in wait_copies(cluster, 3):
        found.setdefault(copy.partition(), []).append(content(copy))
    results, events = records(cluster, "results"), records(cluster, "events")
    assert found == {1: [content(results[1])], 2: [content(events[2]), content(results[2])]}
    assert {record.partition() for record in results + events} == {cluster.send(b"", key="same").partition}


def test_a_sessions_copies_keep_their_order_when_some_wait_for_their_originals(make_cluster):
    cluster = make_cluster(workers=1)
    sizes = range(10_000, 250_000, 10_000)  # Each of these results is the largest so far.
    jobs = [job for size in sizes for job in ({"command": f"yes | head -c {size}"}, {"op": "session.get"})]
    texts = [json.dumps({**job, "id": number, "session": "s"}).encode() for number, job in enumerate(jobs)]
    header = {"sandq-correlation": "inbox=0;"}
    cluster.kafka.produce(Outgoing(cluster.topic("jobs"), text, "s", None, header) for text in texts)
    found = wait_copies(cluster, len(jobs))
    assert [json.loads(copy.value())["id"] for copy in found] == list(range(len(jobs)))


def test_a_result_is_copied_only_if_it_goes_to_the_result_topic(make_cluster):
    cluster = make_cluster(workers=0)
    cluster.kafka.create_topic(cluster.topic("results.mine"))
    cluster.kafka.create_topic(cluster.topic("results.small"), config={"max.message.bytes": "100"})
    cluster.watch("results.mine")
    for name in "results.mine", "results.small", "results":
        job = {**CHEAP, "id": name, "reply_to": cluster.topic(name)}
        cluster.result(cluster.send(job, headers={"sandq-correlation": "inbox=0;"}))
    found = [json.loads(copy.value()) for copy in wait_copies(cluster, 2)]
    assert {each["id"]: "reply_error" in each for each in found} == {"results.small": True, "results": False}


def test_a_client_gets_the_outcome_that_replaces_a_result_which_the_result_topic_refuses(make_cluster):
    cluster = make_cluster(dispatchers=0, workers=0)
    cluster.kafka.create_topic(cluster.topic("results"), config={"max.message.bytes": "5000"})
    cluster.start(dispatchers=1, workers=1)
    with connect(cluster) as client:
        results = client.map([{"code": f"print('x' * {size})"} for size in (1, 9000)], window=1)
        assert [result.status for result in results] == ["ok", "error"]


@pytest.mark.long
def test_an_inbox_that_does_not_exist_holds_up_no_commit(make_cluster):
    cluster = make_cluster(workers=0, partitions=1)
    source = cluster.send(CHEAP, headers={"sandq-correlation": "inbox=1023;"})
    assert cluster.result(source).value["status"] == "ok"
    group = cluster.topic("dispatchers")
    wait_until(lambda: cluster.kafka.committed(group, source.topic, 0) > source.offset, "the commit")
    cluster.dispatchers[0].wait_logged("cannot copy a result to partition 1023")
    assert (len(records(cluster, "results")), copies(cluster)) == (1, [])


@pytest.mark.long
def test_another_member_makes_the_copy_that_a_worker_could_not(relayed_kafka, relay, make_cluster):
    cluster = make_cluster(workers=0, kafka=relayed_kafka.address, lease_ms=3000)
    worker = cluster.add_worker(kafka=relay.address)
    original = relay.set_breakpoint(b"inbox=1;", delivers=True)  # A worker's first result precedes its copy.
    source = cluster.send({"command": "echo hi"}, headers={"sandq-correlation": "inbox=1;"})
    assert original.answered.wait(TIMEOUT)
    worker.freeze()
    relay.restore()
    copy = relay.set_breakpoint(b"inbox=1;")
    worker.resume()
    assert copy.hit.wait(TIMEOUT)

    (found,) = wait_copies(cluster, 1)
    assert json.loads(found.value()) == cluster.result(source).value
    relay.restore()


@pytest.mark.long
def test_a_cluster_works_without_the_topic_and_with_one_that_is_too_small(make_cluster, make_cli):
    cluster = make_cluster(dispatchers=0, workers=0, create_topics=False)
    for name in "jobs", "jobs.bulk", "control", "results", "events":
        cluster.kafka.create_topic(cluster.topic(name))
    cluster.start(dispatchers=1, workers=1)
    cli, jobs = make_cli(cluster), [{"id": size, "code": f"print('x' * {size})"} for size in (1, 9000)]
    cluster.workers[0].wait_logged("each client reads everyone's results")
    assert ids(cli("submit", "-", stdin=as_lines(jobs))) == [1, 9000]

    cluster.kafka.create_topic(cluster.topic(INBOXES), config={"max.message.bytes": "5000"})
    hold = HeldJob(cluster)  # It holds the commit back, so that only an empty copy can tell a client.
    cluster.submit_all([hold.job], "jobs.bulk")
    hold.wait_running()
    for words in [], ["--resume"]:
        assert ids(cli("submit", "--batch", "b", *words, "-", stdin=as_lines(jobs))) == [1, 9000]
    assert ids(cli("results", "--batch", "b", "--follow")) == [1, 9000]
    with connect(cluster) as client:
        assert [len(result.stdout) for result in client.map(jobs)] == [2, 9001]
    assert sum(not copy.value() for copy in copies(cluster)) == 2
    hold.release()


def ask_both(submit, sdk):
    """Sends a job through each of two long-lived clients, and waits for the results."""
    count = len(submit.wait_results(0))
    submit.write(CHEAP)
    assert sdk.submit(EXPIRED, queue="bulk").result(TIMEOUT).source
    submit.wait_results(count + 1)


def wait_both_use_inboxes(cluster, submit, sdk):
    def last_jobs_name_inboxes():
        ask_both(submit, sdk)
        return all(
            b"inbox=" in dict(job.headers())["sandq-correlation"]
            for job in records(cluster, "jobs.bulk")[-2:]
        )

    wait_until(last_jobs_name_inboxes, "both clients to use an inbox")


@pytest.mark.long
def test_long_lived_clients_take_an_inbox_once_they_can(make_cluster, make_cli, start, cleanup):
    cluster = make_cluster(dispatchers=0, workers=0, create_topics=False)
    for name in "jobs", "jobs.bulk", "control", "results", "events":
        cluster.kafka.create_topic(cluster.topic(name))
    cluster.start(dispatchers=1, workers=0)
    submit, sdk = start(make_cli(cluster), "submit", "-q", "-"), cleanup.enter_context(connect(cluster))
    ask_both(submit, sdk)
    cluster.kafka.create_topic(cluster.topic(INBOXES), config={"max.message.bytes": "5000"})
    wait_both_use_inboxes(cluster, submit, sdk)

    too_large = {**EXPIRED, "meta": "x" * 9000}
    count = len(submit.wait_results(0))
    submit.write(too_large)
    assert sdk.submit(too_large, queue="bulk").result(TIMEOUT).meta == too_large["meta"]
    assert submit.wait_results(count + 1)[-1]["meta"] == too_large["meta"]
    wait_both_use_inboxes(cluster, submit, sdk)


@pytest.mark.slow
def test_inboxes_are_added_and_recreated_while_the_commit_is_held_back(
    make_cluster, make_cli, start, cleanup
):
    cluster = make_cluster(workers=1, partitions=1, inbox_partitions=1)
    cli, hold, topic = make_cli(cluster), HeldJob(cluster), cluster.topic(INBOXES)
    cluster.submit_all([hold.job], "jobs.bulk")
    hold.wait_running()
    cluster.kafka.admin.create_partitions([NewPartitions(topic, 64)])[topic].result(TIMEOUT)
    submit, sdk = start(cli, "submit", "-q", "-"), cleanup.enter_context(connect(cluster))
    ask_both(submit, sdk)
    assert len(copies(cluster)) == 2

    cluster.kafka.delete_topics([topic])  # The daemons create it again, with one partition.
    ask_both(submit, sdk)
    wait_both_use_inboxes(cluster, submit, sdk)
    assert submit.finish() == 0, submit.stderr
    hold.release()


@pytest.mark.long
@pytest.mark.parametrize(
    "sign", ["the commit", "a re-created inbox", pytest.param("silence", marks=pytest.mark.slow)]
)
def test_clients_find_results_that_have_no_copies(bare_cluster, stand_in, make_cli, start, cleanup, sign):
    cluster, cli = bare_cluster, make_cli(bare_cluster)
    cluster.kafka.create_topic(cluster.topic(INBOXES))
    if sign != "silence":
        cluster.send(b"", INBOXES)
    assert cli("submit", "--no-wait", "--batch", "b", "-", stdin=as_lines([CHEAP])).returncode == 0
    waiters = [
        start(cli, "run", "-n", "-q", "-c", "1"),
        start(cli, "results", "-q", "--batch", "b", "--follow"),
        start(cli, "submit", "-q", "--batch", "b", "--resume", "-"),
    ]
    waiters[-1].write(CHEAP)
    future = cleanup.enter_context(connect(cluster)).submit({"code": "1"})

    group = cleanup.closing(cluster.kafka.consumer(cluster.topic("dispatchers")))
    jobs = [stand_in.take() for _ in range(3)]
    if sign == "a re-created inbox":
        recreate(cluster, INBOXES)
    for job in jobs:
        assert dict(job.headers())["sandq-correlation"].startswith(b"inbox=")
        source = {"topic": job.topic(), "partition": job.partition(), "offset": job.offset()}
        result = {"status": "ok", "stdout": "found", "batch": "b", "source": source}
        headers = {**dict(job.headers()), "sandq-status": "ok", "sandq-batch": "b"}
        cluster.send(result, "results", headers=headers)
        if sign == "the commit":
            past = TopicPartition(job.topic(), job.partition(), job.offset() + 1)
            group.commit(offsets=[past], asynchronous=False)

    for waiter in waiters:
        assert waiter.finish() == 0 and "found" in waiter.stdout, waiter.stderr
    assert future.result(TIMEOUT).stdout == "found"


@pytest.mark.parametrize("change", ["expired copies", "an older sender", "a plain producer's job"])
@pytest.mark.long
def test_a_batch_is_read_in_full_when_its_inbox_lacks_results(make_cluster, make_cli, start, change):
    cluster = make_cluster(workers=0)
    cli, jobs = make_cli(cluster), [{**job, "batch": "b"} for job in cheap(*"ab")]
    first = start(cli, "submit", "-")
    first.write(jobs[0])
    first.wait_results(1)
    wait_until(lambda: "first_job" in batch_records(cluster, "b")[-1], "the first job to be recorded")
    first.child.kill()
    record = batch_records(cluster, "b")[-1]

    if change == "expired copies":
        (copy,) = copies(cluster)
        delete_records(cluster.kafka, copy.topic(), copy.offset() + 1, copy.partition())
        assert ids(cli("results", "--batch", "b")) == ["a"]
    elif change == "an older sender":  # It keeps the fields that it does not know, and names no inbox.
        cluster.send({**record, "sender": "old", "revision": 9}, "batches", key="7:default:b")
        mark = {"sandq-correlation": f"0123456789abcdef.0;batch={record['id']}.0"}
        cluster.result(cluster.send(jobs[1], "jobs.bulk", headers=mark))
        assert ids(cli("results", "--batch", "b")) == ["a", "b"]
    else:
        cluster.result(cluster.send(jobs[1], "jobs.bulk"))
    assert ids(cli("submit", "--resume", "-", "--batch", "b", stdin=as_lines(jobs))) == ["a", "b"]
    assert "inbox" in record and "inbox" not in batch_records(cluster, "b")[-1]
    assert ids(cli("results", "--batch", "b", "--follow")) == ["a", "b"]


@pytest.mark.long
@pytest.mark.parametrize("sender", ["sandq", "sdk"])
def test_a_batch_is_read_in_full_after_a_client_that_marks_no_jobs_has_added_one(
    make_cluster, make_cli, sender
):
    """Such a client writes the record again with a new size, and keeps the fields that it does not know."""
    cluster = make_cluster(workers=0, partitions=1)
    cli, jobs = make_cli(cluster), [{**EXPIRED, "id": name, "batch": "b"} for name in "ab"]
    if sender == "sandq":
        cli("submit", "-", stdin=as_lines(jobs[:1]))
    else:
        with connect(cluster) as client:
            list(client.map(jobs[:1], batch="b"))
    record = batch_records(cluster, "b")[-1]
    assert record["size"] == 1
    source = cluster.send(jobs[1], "jobs.bulk")
    cluster.result(source)
    ends = {source.topic: [source.offset + 1]}
    cluster.send({**record, "size": 2, "job_ends": ends}, "batches", key="7:default:b")
    assert ids(cli("results", "--batch", "b", "--follow")) == ["a", "b"]


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["READ", "WRITE"])
def test_acls_that_cover_only_the_result_topic_itself_are_enough(
    cleanup, make_cluster, make_cli, tmp_path, monkeypatch, operation
):
    broker = cleanup.closing(secured.SecuredKafka(tmp_path))
    cluster = make_cluster(kafka=broker.address, workers=0)
    cluster.dispatchers[0].stop()
    cluster.kafka.create_topic(cluster.topic("batches"))
    wide, narrow = (
        f"{operation} TOPIC {kind} {cluster.topic('results')}" for kind in ("PREFIXED", "LITERAL")
    )
    acls = [acl.replace(wide, narrow) for acl in secured.documented_acls(cluster.namespace)]
    monkeypatch.setattr(secured, "documented_acls", lambda _: acls)
    broker.grant(cluster.namespace)
    cluster.add_dispatcher(**broker.flags("dispatcher"))
    cli, flags = make_cli(cluster), broker.flags("client")
    cli.env |= {f"SANDQ_{name.upper()}": value for name, value in flags.items()}

    for words in [], ["--resume"]:
        assert ids(cli("submit", "--batch", "b", *words, "-", stdin=as_lines(cheap("a")))) == ["a"]
    assert ids(cli("results", "--batch", "b", "--follow")) == ["a"]
    with connect(cluster, **flags) as client:
        assert client.call(CHEAP).ok
