"""However far a producer's batches expand, the dispatcher stays small and the partition moves on."""

import json

import pytest
from confluent_kafka import Producer

from harness import MIB, TIMEOUT
from harness.daemons.queue_state import wait_committed
from harness.daemons.service import Source
from harness.jobs.samples import TRUE
from harness.system.resources import peak_memory

pytestmark = pytest.mark.long

LARGE = json.dumps({**TRUE, "stdin": "a" * 900_000})


@pytest.fixture(autouse=True)
def no_quarantine(monkeypatch):
    """AddressSanitizer would keep 256 MiB of what is freed."""
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=1")


def slow(codec):
    return pytest.param(codec, marks=pytest.mark.slow)


def send_compressed(cluster, codec, values, per_batch):
    size = (per_batch + 1) * MIB
    producer = Producer(
        {
            "bootstrap.servers": cluster.kafka.address,
            "compression.codec": codec,
            "batch.num.messages": per_batch,
            "batch.size": size,
            "message.max.bytes": size,
            "linger.ms": 100_000,
            "max.in.flight": 1,
        }
    )
    producer.list_topics(cluster.topic("jobs"), TIMEOUT)  # or the first batch might leave before it is full
    reports = []
    for value in values:
        producer.produce(cluster.topic("jobs"), value, partition=0, on_delivery=lambda *r: reports.append(r))
    assert producer.flush(TIMEOUT) == 0
    assert [error for error, _ in reports] == [None] * len(values)
    return [Source(message.topic(), 0, message.offset()) for _, message in reports]


def empty_cluster(make_cluster, **flags):
    """The cluster's dispatcher is frozen, so that one fetch finds all that the test sends."""
    cluster = make_cluster(workers=0, partitions=1, lease_ms=45_000, **flags)
    wait_committed(cluster, 0)
    cluster.dispatchers[0].freeze()
    return cluster, cluster.dispatchers[0]


@pytest.mark.parametrize("codec", ["zstd", "gzip", "lz4", slow("snappy")])
def test_a_compressed_backlog_is_expanded_a_little_at_a_time(make_cluster, codec):
    cluster, dispatcher = empty_cluster(make_cluster, max_record_bytes=500_000)
    before = peak_memory(dispatcher.pid)
    sources = send_compressed(cluster, codec, [LARGE] * 80, per_batch=2)
    last = cluster.send(b"no job")
    dispatcher.resume()

    assert {result["error"]["message"] for result in cluster.values(sources)} == {
        f"the job has {len(LARGE)} bytes; the most is 500000"
    }
    assert cluster.result(last).value["error"]["code"] == "invalid_json"
    assert peak_memory(dispatcher.pid) - before < 40 * MIB


@pytest.mark.parametrize("codec", ["zstd", slow("gzip"), slow("lz4")])
def test_each_record_of_a_batch_that_expands_too_far_is_refused(make_cluster, codec):
    cluster, dispatcher = empty_cluster(make_cluster, window_jobs=50)
    before = peak_memory(dispatcher.pid)
    small = json.dumps(TRUE)
    first = send_compressed(cluster, codec, [small] * 2, per_batch=2)
    refused = send_compressed(cluster, codec, [LARGE] * 125, per_batch=125)
    last = send_compressed(cluster, codec, [small, LARGE], per_batch=2)
    dispatcher.resume()
    cluster.add_worker()

    assert [result["status"] for result in cluster.values(first + last)] == ["ok"] * 4
    errors = [result["error"] for result in cluster.values(refused)]
    assert {(error["code"], "expands to more than" in error["message"]) for error in errors} == {
        ("too_large", True)
    }
    wait_committed(cluster, 129)
    assert peak_memory(dispatcher.pid) - before < 200 * MIB


@pytest.mark.slow
def test_a_large_batch_within_the_bound_is_read(make_cluster):
    cluster, dispatcher = empty_cluster(make_cluster, max_record_bytes=500_000)
    sources = send_compressed(cluster, "zstd", [LARGE] * 70, per_batch=70)
    dispatcher.resume()
    assert all("the job has" in result["error"]["message"] for result in cluster.values(sources))
