"""Records that Kafka deletes before a dispatcher has read them are counted and logged."""

import json

import pytest

from harness import TIMEOUT, HeldJob
from harness.daemons.kafka_client import delete_records
from harness.daemons.metrics import Metrics
from harness.daemons.queue_state import wait_committed
from harness.jobs.samples import TRUE


def deleted(dispatcher):
    return Metrics([dispatcher]).total("jobs_deleted_total")


@pytest.mark.parametrize("kept", [0, 2])
@pytest.mark.long
def test_records_that_were_deleted_before_the_first_dispatcher_came_are_counted(make_cluster, kept):
    cluster = make_cluster(dispatchers=0, workers=1, partitions=1)
    sources = cluster.submit_all([TRUE] * (5 + kept))
    delete_records(cluster.kafka, cluster.topic("jobs"), below=5)

    dispatcher = cluster.add_dispatcher()

    assert [result["status"] for result in cluster.values(sources[5:])] == ["ok"] * kept
    wait_committed(cluster, 5 + kept)
    assert deleted(dispatcher) == 5
    assert "deleted 5 records of jobs:0 before they were read, at offsets 0 to 4" in dispatcher.log


def test_neither_admitted_jobs_nor_aborted_records_count_as_deleted(make_cluster):
    cluster = make_cluster(workers=1, partitions=1)
    held = HeldJob(cluster)
    running = cluster.submit(held.job)
    cluster.run_all([TRUE] * 2)
    (dispatcher,) = cluster.dispatchers
    assert dispatcher.stop() == 0
    cluster.submit_all([TRUE] * 4)
    producer = cluster.kafka.transactional_producer(cluster.namespace)
    producer.begin_transaction()
    producer.produce(cluster.topic("jobs"), json.dumps(TRUE))
    producer.flush(TIMEOUT)
    producer.abort_transaction(TIMEOUT)
    delete_records(cluster.kafka, cluster.topic("jobs"), below=7)

    dispatcher.restart()

    assert cluster.run(TRUE)["status"] == "ok"
    assert deleted(dispatcher) == 4
    held.release()
    assert cluster.result(running).value["stdout"] == "released\n"


def test_a_backlog_that_is_deleted_under_a_running_dispatcher_is_counted(make_cluster):
    cluster = make_cluster(workers=0, partitions=1, window_jobs=1)
    sources = cluster.submit_all([{**TRUE, "stdin": "x" * 600_000}] * 8)
    delete_records(cluster.kafka, cluster.topic("jobs"), below=7)

    cluster.add_worker()

    wait_committed(cluster, 8)
    cluster.catch_up()
    lost = [source for source in sources if not cluster.results_so_far(source)]
    assert deleted(cluster.dispatchers[0]) == len(lost) > 0
