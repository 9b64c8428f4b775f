"""A result as a Kafka record: its key, its headers and its topic."""

from contextlib import closing

import pytest

from harness import HeldJob, wait_until
from harness.daemons.kafka_client import ResultReader
from harness.jobs.samples import TRUE


@pytest.mark.parametrize(("job", "status"), [(TRUE, b"ok"), ({"argv": "wrong"}, b"rejected")])
def test_a_result_has_its_headers_and_echoes_the_trace(cluster, job, status):
    headers = {"traceparent": b"00-abc-def-01", "sandq-correlation": b"\0mine", "other": b"x"}
    record = cluster.result(cluster.send({**job, "id": 12, "batch": "é"}, headers=headers))
    del headers["other"]
    assert record.headers == {
        **headers,
        "sandq-id": b"12",
        "sandq-batch": "é".encode(),
        "sandq-status": status,
    }
    assert record.key == b"12"


def test_a_sessions_result_is_keyed_by_the_session(cluster):
    record = cluster.result(cluster.send({**TRUE, "id": "a", "session": "keyed"}))
    assert (record.key, sorted(record.headers)) == (b"keyed", ["sandq-id", "sandq-status"])


def test_results_go_to_the_topic_that_the_job_names(make_cluster):
    cluster = make_cluster(workers=1)
    topic = cluster.topic("results.mine")
    cluster.kafka.create_topic(topic)
    cluster.watch("results.mine")
    results = cluster.run_all(
        {**job, "reply_to": topic} for job in (TRUE, {"argv": "wrong"}, {"op": "cluster.status"})
    )
    assert [result["status"] for result in results] == ["ok", "rejected", "ok"]
    with closing(ResultReader(cluster.kafka, cluster.topic("results"))) as shared:
        assert shared.is_at_end()


def test_a_reply_topic_that_is_missing_is_not_created_and_the_result_says_so(cluster):
    topic = cluster.topic("results.missing")
    result = cluster.run({"command": "echo hi", "reply_to": topic})
    assert (result["status"], result["stdout"]) == ("ok", "hi\n")
    assert topic in result["reply_error"]
    assert topic not in cluster.kafka.topics()


def test_a_reply_topic_that_refuses_the_record_loses_nothing(cluster):
    topic = cluster.topic("results.small")
    cluster.kafka.create_topic(topic, config={"max.message.bytes": "2000"})
    result = cluster.run({"code": "print('x' * 5000)", "reply_to": topic})
    assert (len(result["stdout"]), "too large" in result["reply_error"]) == (5001, True)


def test_the_operator_chooses_the_reply_topics(make_cluster):
    cluster = make_cluster(workers=1, reply_topics="nothing,test-*.billing")
    cluster.kafka.create_topic(cluster.topic("billing"))
    cluster.watch("billing")
    allowed, refused = cluster.run_all(
        {**TRUE, "reply_to": cluster.topic(name)} for name in ("billing", "results.a")
    )
    assert (allowed["status"], "reply_error" in allowed) == ("ok", False)
    assert (refused["error"]["code"], refused["error"]["field"]) == ("not_allowed", "reply_to")


def test_a_result_topic_that_takes_less_than_a_record_stalls_nothing(make_cluster):
    cluster = make_cluster(dispatchers=0, workers=0)
    cluster.kafka.create_topic(cluster.topic("results"), config={"max.message.bytes": "5000"})
    cluster.start(dispatchers=1, workers=1)
    result = cluster.run({"id": "big", "code": "print('x' * 9000)"})
    assert (result["id"], result["error"]["code"], result["error"]["details"]) == (
        "big",
        "internal",
        {"status": "ok"},
    )
    assert "max.message.bytes" in result["error"]["message"]
    assert cluster.run(TRUE)["status"] == "ok"


def test_results_are_cut_to_what_the_result_topic_takes(make_cluster):
    cluster = make_cluster(dispatchers=0, workers=0)
    cluster.kafka.create_topic(cluster.topic("results"), config={"max.message.bytes": "300000"})
    cluster.add_dispatcher()
    cluster.add_worker().wait_logged("results are cut to")
    printed = cluster.run({"code": "print('x' * 900_000)", "limits": {"output_bytes": 950_000}})
    assert (printed["status"], printed["stdout_bytes"]) == ("ok", 900_001)
    assert 250_000 < len(printed["stdout"]) < 300_000

    cluster.run({"command": "head -c 600000 /dev/urandom >big", "session": "s"})
    read = cluster.run({"op": "file.read", "path": "big", "session": "s"})
    assert read["status"] == "ok" and 250_000 < len(read["data"]["content_base64"]) < 300_000


@pytest.mark.long
def test_a_worker_goes_on_when_refusals_shrink_its_full_outbox(private_redis, make_cluster, redis_relay):
    size = 33 << 20  # two of these fill it
    cluster = make_cluster(redis=private_redis.address, dispatchers=0, workers=0)
    # No result is cut to a limit as low as this one.
    cluster.kafka.create_topic(cluster.topic("results"), config={"max.message.bytes": "100000"})
    cluster.add_dispatcher()
    roomy = {"max_record_bytes": 64 << 20, "max_output_bytes": size, "lease_ms": 120_000}
    worker = cluster.add_worker(redis=f"redis://{redis_relay.address}", slots=2, **roomy)
    holds = [HeldJob(cluster), HeldJob(cluster)]
    for held in holds:
        held.job["command"] += f"; head -c {size} /dev/zero | tr '\\0' x"
        held.job["limits"]["output_bytes"] = size
    sources = cluster.submit_all(held.job for held in holds)
    for held in holds:
        held.wait_running()

    redis_relay.cut()
    for held in holds:
        held.release()
    wait_until(lambda: worker.log.count("exec: ok") == 2, "both results to be in the outbox")
    redis_relay.restore()

    assert [result["error"]["code"] for result in cluster.values(sources)] == ["internal"] * 2
    assert cluster.run(TRUE)["status"] == "ok"


@pytest.mark.long
def test_ever_new_reply_topics_do_not_pile_up_in_the_producer(make_cluster):
    cluster = make_cluster(workers=0, window_jobs=1000)
    jobs = [{"op": "cluster.status", "reply_to": cluster.topic(f"results.{index}")} for index in range(520)]
    assert all("reply_error" in result for result in cluster.run_all(jobs))
    cluster.dispatchers[0].wait_logged("replacing the Kafka producer")
    assert cluster.run({"op": "cluster.status"})["status"] == "ok"
