"""Transactions, small topics, and topics that are made anew."""

import json

import pytest

from harness import TIMEOUT, HeldJob, wait_until
from harness.daemons.queue_state import marked, recreate_jobs_topic, wait_committed
from harness.jobs.samples import TRUE, count_in

pytestmark = pytest.mark.long


def test_a_cancel_reaches_a_job_behind_an_open_transaction(make_cluster):
    cluster = make_cluster(workers=1, partitions=1)
    stranger = cluster.kafka.transactional_producer(cluster.namespace)
    stranger.begin_transaction()
    stranger.produce(cluster.topic("jobs"), json.dumps(TRUE))
    stranger.flush(TIMEOUT)
    source = cluster.submit({**TRUE, "id": "behind"})

    cancel = cluster.send({"op": "cancel", "target": "behind"}, "control")
    assert cluster.result(cancel).value["data"]["unread"] == 2
    stranger.commit_transaction(TIMEOUT)

    assert cluster.result(source).value["status"] == "cancelled"


@pytest.mark.parametrize("topic", ["results", "results.small"])
def test_results_that_fit_their_topic_only_one_by_one_all_arrive(make_cluster, topic):
    cluster = make_cluster(dispatchers=0, workers=0, partitions=1)
    cluster.kafka.create_topic(cluster.topic(topic), config={"max.message.bytes": "5000"})
    cluster.start(dispatchers=1, workers=0)
    cluster.add_worker(kafka_property="linger.ms=1000")  # as when the broker is slow to answer
    cluster.watch(topic)
    job = {"argv": ["printf", "%3000s"], "reply_to": cluster.topic(topic)}

    results = cluster.run_all([job] * 6)

    assert [(each["status"], each.get("reply_error")) for each in results] == [("ok", None)] * 6


def use_up_offsets(cluster, count):
    producer = cluster.kafka.transactional_producer(cluster.namespace)
    producer.begin_transaction()
    for _ in range(count):
        producer.produce(cluster.topic("jobs"), b"")
    producer.flush(TIMEOUT)
    producer.abort_transaction(TIMEOUT)


def assert_each_counts_once(cluster, jobs):
    ids = [job["id"] for job in jobs]

    def counts():
        cluster.catch_up()
        told = {(each.value["id"], each.value.get("stdout")) for each in cluster.records}
        return set(ids) <= set(dict(told)) and {pair for pair in told if pair[0] in ids}

    assert wait_until(counts, "every result") == {(name, f"{n + 1}\n") for n, name in enumerate(ids)}


def test_a_recreated_topic_that_overtakes_a_long_one_is_read_from_its_start(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, lease_ms=45_000)
    use_up_offsets(cluster, 70_000)
    cluster.run(count_in("old"))
    wait_committed(cluster, 70_002)

    cluster.dispatchers[0].freeze()
    recreate_jobs_topic(cluster)
    jobs = marked("new", 8, count_in("new"))
    cluster.submit_all(jobs[:4])
    use_up_offsets(cluster, 70_000)
    cluster.submit_all(jobs[4:])
    cluster.dispatchers[0].resume()

    assert_each_counts_once(cluster, jobs)


@pytest.mark.slow
def test_a_recreated_topic_that_overtakes_one_with_a_backlog_is_read_from_its_start(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, window_jobs=1, lease_ms=45_000)
    held = HeldJob(cluster)
    held.start()
    cluster.submit_all([{**TRUE, "stdin": "x" * 600_000}] * 2)  # librdkafka then fetches no more

    recreate_jobs_topic(cluster)
    jobs = marked("new", 8, count_in("new"))
    cluster.submit_all(jobs)
    held.release()

    assert_each_counts_once(cluster, jobs)


@pytest.mark.slow
def test_a_recreated_topic_is_read_although_its_leader_epoch_is_lower(private_kafka, make_cluster):
    cluster = make_cluster(kafka=private_kafka.address, workers=1, partitions=1)
    private_kafka.process.stop()  # each partition gets a new epoch
    private_kafka.start()
    cluster.run_all([count_in("old")] * 2)
    wait_committed(cluster, 2)

    recreate_jobs_topic(cluster)
    jobs = marked("new", 3, count_in("new"))
    cluster.submit_all(jobs)

    assert_each_counts_once(cluster, jobs)
    assert cluster.result(cluster.send({"op": "cancel", "target": "x"}, "control")).value["status"] == "ok"
