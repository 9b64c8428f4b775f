"""The Python SDK's jobs, futures and streams, blocking and with asyncio."""

import asyncio
import concurrent.futures
import itertools
import json
import pickle
import signal
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

import sandq
from harness import ROOT, TIMEOUT, HeldJob, wait_until
from harness.clients.sdk import connect, environment, settings_for, worker_script
from harness.daemons.kafka_client import Kafka, Outgoing
from harness.jobs.batches import publish_again
from harness.system.account import Account
from sandq import _jobs
from sandq._kafka import broker

# The dispatcher answers this job, so it needs no sandbox.
EXPIRED = {"code": "", "deadline": datetime(2020, 1, 1, tzinfo=timezone.utc)}


@pytest.fixture(scope="module")
def remote(cluster):
    with connect(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def own_worker():
    with closing(Account()) as account, sandq.Client.local(worker=worker_script(account), slots=2) as client:
        yield client


@pytest.fixture(params=["remote", "own_worker"])
def client(request):
    return request.getfixturevalue(request.param)


def result_record(cluster, **fields):
    """The result with these fields, as a plain Kafka consumer sees it."""

    def found():
        cluster.catch_up()
        return [record for record in cluster.records if fields.items() <= record.value.items()]

    return wait_until(found, f"a result with {fields}")[0]


def held(cluster):
    return HeldJob(cluster, id=uuid.uuid4().hex)


def assert_cancelled(cluster, hold):
    assert result_record(cluster, id=hold.job["id"]).value["status"] == "cancelled"
    hold.wait_gone()


def test_a_result_has_the_protocols_fields_as_attributes(client):
    code = "import os, sys; os.write(1, os.read(0, 9)); print(open('a').read(), file=sys.stderr)"
    result = client.run(code, stdin=b"\xff\x00", files={"a": "é"}, id=7, meta={"k": [1]}, collect=["a"])
    assert (result.ok, result.exit_code, result.id, result.meta) == (True, 0, 7, {"k": [1]})
    assert (result.raw_stdout, result.stdout, result.stderr) == (b"\xff\x00", "\ufffd\x00", "é\n")
    assert result.usage.wall_ms > 0 and result.source.offset == result["source"]["offset"]
    assert result.error is None and not result.stdout_truncated and not result.cases
    assert client.download(result.files[0]) == "é".encode()
    assert pickle.loads(pickle.dumps(result)) == result == json.loads(json.dumps(result.to_dict()))


def test_the_codes_own_failures_are_results(client):
    assert client.exec(["sh", "-c", "exit 3"]).exit_code == 3
    slow = client.run("sleep 60", language="bash", limits={"timeout_ms": 100})
    assert (slow.status, slow.limit_hit, slow.ok) == ("timeout", "timeout_ms", False)


def test_refusals_are_typed_exceptions(client):
    with pytest.raises(sandq.UnknownLanguage) as caught:
        client.run("1", language="cobol", id="mine")
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, sandq.Rejected) and "cobol" in str(error)
    assert (error.code, error.field, error.result.id) == ("unknown_language", "language", "mine")
    with pytest.raises(sandq.InvalidJob, match="stdin"):
        client.submit({"code": "1", "stdinn": ""}).result(TIMEOUT)
    with pytest.raises(sandq.TooLarge, match="max-record-bytes"):
        client.run("#" * 1_000_000)
    assert client.run("print('\ud800')").stdout == "\ufffd\n"


def test_what_a_later_release_may_send_is_tolerated():
    result = sandq.Result({"status": "error", "error": {"code": "new", "message": "m"}, "new": [{"a": 1}]})
    assert result.new[0].a == 1 and type(sandq.errors.error_in(result)) is sandq.ServiceError
    assert sandq.errors.error_in(sandq.Result({"status": "new"})) is None
    assert not hasattr(result, "stdot")


def test_the_types_and_the_control_operations_keep_up_with_the_protocol():
    schema = json.loads((ROOT / "schemas/result.schema.json").read_text())
    assert [name for name in schema["properties"] if not hasattr(sandq.Result, name)] == ["status", "source"]
    rows = [row for row in (ROOT / "common/protocol/ops.h").read_text().splitlines() if " OP(" in row]
    assert {row.split('"')[1] for row in rows if "OP_CONTROL" in row} == set(_jobs.CONTROL_OPS)


def test_map_gives_one_result_for_each_job_whatever_it_is(client):
    jobs = [
        {"command": "echo 1"},
        {"cod": ""},
        "text",
        {"id": 3, "code": {1}},
        {"code": "#" * 10**6},
        EXPIRED,
    ]
    results = list(client.map(jobs))
    outcomes = [result.error.code if result.error else result.status for result in results]
    assert outcomes == ["ok", "invalid_job", "invalid_job", "invalid_job", "too_large", "expired"]
    assert results[3].id == 3


def test_map_takes_no_more_than_its_window_from_an_endless_source(client):
    taken = itertools.count()
    with closing(client.map(({**EXPIRED, "id": number} for number in taken), window=5)) as results:
        assert [result.id for result in itertools.islice(results, 20)] == list(range(20))
    assert next(taken) <= 25


def test_an_unordered_map_does_not_wait_for_a_slow_job_and_leaving_it_cancels_that(remote, cluster):
    hold = held(cluster)
    for result in remote.map([hold.job, {"command": "true", "id": "quick"}], ordered=False):
        assert (result.id, result.source.topic) == ("quick", cluster.topic("jobs.bulk"))
        hold.wait_running()
        break
    assert_cancelled(cluster, hold)


def test_an_async_map_gives_results_while_its_source_waits(cluster):
    async def main():
        answers = asyncio.Queue()

        async def jobs():
            number = 1
            while number < 8:
                yield {"command": f"echo $(({number} * 2))"}
                number = await answers.get()

        seen = []
        async with sandq.AsyncClient(**settings_for(cluster)) as client:
            async for result in client.map(jobs()):
                seen.append(int(result.stdout))
                answers.put_nowait(seen[-1])
        return seen

    assert asyncio.run(asyncio.wait_for(main(), TIMEOUT)) == [2, 4, 8]


def test_a_labelled_map_records_where_its_batch_starts_and_its_size(remote, cluster):
    label = f"é {uuid.uuid4().hex}"
    list(remote.map([EXPIRED]))
    results = list(remote.map([EXPIRED, "no job", EXPIRED, EXPIRED], batch=label))
    del results[1]
    with closing(cluster.kafka.consumer("sandq-test-reader")) as consumer:
        consumer.assign([TopicPartition(cluster.topic("batches"), 0, 0)])
        records = (consumer.poll(TIMEOUT) for _ in itertools.count())
        own = (
            json.loads(record.value()) for record in records if record.key() == f"7:default:{label}".encode()
        )
        first, last = next(own), next(own)
    assert (first["size"], last["size"], last["id"], last["label"]) == (None, 3, first["id"], label)
    starts, ends = (last[name][cluster.topic("jobs.bulk")] for name in ("jobs", "job_ends"))
    assert sum(starts) > 0 and sum(first["results"][cluster.topic("results")]) > 0
    for result in results:
        assert result.batch == label
        assert starts[result.source.partition] <= result.source.offset < ends[result.source.partition]


def test_a_sessions_jobs_go_where_other_producers_put_them(remote, cluster):
    jobs = [{"op": "session.get", "session": uuid.uuid4().hex[:size] + "é"} for size in range(8, 24)]
    ours = [result.source.partition for result in remote.map(jobs, queue="interactive")]
    assert ours == [source.partition for source in cluster.submit_all(jobs)]


def test_a_second_result_of_a_job_is_dropped(remote, cluster):
    name, hold = uuid.uuid4().hex, held(cluster)
    results = remote.map([{**EXPIRED, "id": name}, hold.job], ordered=False)
    assert next(results).id == name
    publish_again(cluster, result_record(cluster, id=name))
    hold.release()
    assert [result.id for result in results] == [hold.job["id"]]


def test_cancelling_a_future_cancels_its_job_and_no_other_of_that_id(remote, cluster):
    hold = held(cluster)
    twin = HeldJob(cluster, id=hold.job["id"])
    future, other = remote.submit(hold.job), remote.submit(twin.job)
    hold.wait_running()
    assert future.cancel() and concurrent.futures.wait([future], TIMEOUT).done
    assert_cancelled(cluster, hold)
    twin.release()
    assert other.result(TIMEOUT).stdout == "released\n"


def test_a_cancelled_local_job_gives_up_its_slot(own_worker):
    def interrupt(_):
        raise KeyboardInterrupt

    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            own_worker.exec("echo started; sleep 240", limits={"timeout_ms": 250_000}, on_output=interrupt)
    assert own_worker.submit({"command": "true"}).result(TIMEOUT).ok


def test_a_cancelled_task_cancels_its_job(cluster):
    hold = held(cluster)

    async def main():
        async with sandq.AsyncClient(**settings_for(cluster)) as client:
            task = asyncio.create_task(client.call(hold.job))
            await asyncio.to_thread(hold.wait_running)
            task.cancel()
            await asyncio.to_thread(assert_cancelled, cluster, hold)

    asyncio.run(main())


@pytest.mark.parametrize("survives", [False, True])
def test_ctrl_c_cancels_the_job(cluster, cleanup, survives):
    hold = held(cluster)
    program = f"""
import sandq, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    sandq.Client().call({hold.job})
finally:
    {survives} and input()
"""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = cleanup.popen([sys.executable, "-c", program], env=environment(cluster), **pipes)
    hold.wait_running()
    child.send_signal(signal.SIGINT)
    assert_cancelled(cluster, hold)
    assert child.communicate(b"\n", TIMEOUT)[1].endswith(b"KeyboardInterrupt\n")


def test_closing_cancels_what_has_no_result_and_ends_the_threads(cluster):
    hold, before = held(cluster), set(threading.enumerate())
    with connect(cluster) as client:
        future = client.submit(hold.job)
    assert isinstance(future.exception(0), sandq.ClientClosed) and set(threading.enumerate()) <= before
    assert_cancelled(cluster, hold)
    with pytest.raises(sandq.ClientClosed):
        client.status()


def test_cancel_by_batch_and_status(remote, cluster):
    hold = HeldJob(cluster, batch=uuid.uuid4().hex)
    future = remote.submit(hold.job)
    hold.wait_running()
    assert remote.cancel(batch=hold.job["batch"]).running == 1
    assert future.result(TIMEOUT).status == "cancelled"
    status = remote.status()
    assert status.available and len(status.workers) == 2


def test_live_output_comes_before_the_job_ends_and_each_byte_once(remote, cluster):
    hold, pieces = held(cluster), []

    def show(piece):
        pieces.append(piece)
        if len(pieces) == 1:
            hold.release()

    result = remote.exec(f"echo first; {hold.job['command']}", on_output=show)
    assert pieces[0] == sandq.Output("stdout", b"first\n")
    for stream in ("stdout", "stderr"):
        assert "".join(piece.text for piece in pieces if piece.stream == stream) == result[stream]


def test_live_output_goes_past_what_the_result_keeps(client):
    pieces = []
    result = client.exec("seq 20000", limits={"output_bytes": 100}, on_output=pieces.append)
    assert result.stdout_truncated
    assert b"".join(piece.data for piece in pieces).split() == [b"%d" % n for n in range(1, 20001)]


def test_all_of_a_flood_arrives_when_that_is_asked_for(client):
    pieces = []
    client.exec("seq 1000000", live_output="all", on_output=pieces.append)
    assert b"".join(piece.data for piece in pieces) == b"".join(b"%d\n" % n for n in range(1, 1000001))


@pytest.mark.long
def test_ten_thousand_awaits_share_one_consumer(make_cluster, monkeypatch):
    cluster, consumers, real = make_cluster(workers=1), [], broker.Consumer
    monkeypatch.setattr(broker, "Consumer", lambda config: consumers.append(config) or real(config))

    async def main():
        async with sandq.AsyncClient(**settings_for(cluster)) as client:
            jobs = [
                {**(EXPIRED if number % 500 else {"command": "true"}), "id": number}
                for number in range(10_000)
            ]
            return await asyncio.gather(*map(client.call, jobs))

    results = asyncio.run(asyncio.wait_for(main(), 4 * TIMEOUT))
    assert [result.id for result in results] == list(range(10_000))
    assert sum(result.ok for result in results) == 20
    # A wait of some seconds also looks up the dispatchers' commits, with handles that read no records.
    groups = [
        config["group.id"] for config in consumers if config["group.id"] != cluster.topic("dispatchers")
    ]
    assert groups == [f"{cluster.namespace}.clients"]


def wake_ups(threads):
    lines = [
        Path(f"/proc/self/task/{thread.native_id}/status").read_text().splitlines() for thread in threads
    ]
    return sum(int(line.split()[1]) for status in lines for line in status if "ctxt_switches" in line)


def test_an_idle_client_sleeps_while_others_work_and_then_finds_its_results(cluster, remote):
    before = set(threading.enumerate())
    with connect(cluster) as idle:
        (thread,) = set(threading.enumerate()) - before
        assert idle.exec("true").ok

        def sleeps_through_a_second_of_traffic():
            start, until = wake_ups([thread]), time.monotonic() + 1.2
            while time.monotonic() < until:
                remote.exec("sleep 0.3")
            return wake_ups([thread]) == start

        wait_until(sleeps_through_a_second_of_traffic, "the client's thread to sleep")
        assert idle.submit({"command": "true"}).result(TIMEOUT).ok


@pytest.mark.long
def test_reply_topics_and_added_partitions_are_read(make_cluster):
    cluster = make_cluster(workers=1, partitions=1)
    topic, hold = cluster.topic("results.mine"), HeldJob(cluster)
    cluster.kafka.create_topic(topic)
    with connect(cluster) as client:
        assert client.exec("true", reply_to=topic).reply_error is None
        future = client.submit({**hold.job, "id": "held"})
        hold.wait_running()
        client.call({**EXPIRED, "id": "before"})
        record = result_record(cluster, id="before")
        token, number = record.headers["sandq-correlation"].split(b".")
        cluster.kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result(TIMEOUT)
        headers = {**record.headers, "sandq-correlation": b"%s.%d" % (token, int(number) - 1)}
        plain = Kafka(cluster.kafka.address)
        wait_until(lambda: plain.topics()[topic] == 2, "the new partition")
        plain.produce([Outgoing(topic, json.dumps(record.value).encode(), None, 1, headers)])
        assert future.result(TIMEOUT).id == "before"
        hold.release()


def test_a_local_worker_that_ends_fails_its_jobs_and_says_how(cleanup):
    script = worker_script(cleanup.closing(Account()))
    with sandq.Client.local(worker=script, slots=0) as client:
        for _ in range(2):
            with pytest.raises(sandq.ConnectionFailed, match="exited with code 2"):
                client.run("1")
    with pytest.raises(sandq.ConnectionFailed, match="cannot start .*: No such file"):
        sandq.Client.local(worker=script.with_name("missing"))


@pytest.mark.slow
def test_an_outage_fails_the_waiting_jobs_and_the_client_goes_on_after_it(private_kafka, make_cluster):
    cluster = make_cluster(workers=1, kafka=private_kafka.address)
    with connect(cluster, connect_timeout_ms=5000) as client:
        assert client.exec("true").ok
        private_kafka.process.kill()
        with pytest.raises(sandq.ConnectionFailed, match=f"cannot reach Kafka at {private_kafka.address}"):
            client.exec("true")
        private_kafka.start()
        wait_until(lambda: not client.submit({"command": "true"}).exception(4 * TIMEOUT), "a job to succeed")
