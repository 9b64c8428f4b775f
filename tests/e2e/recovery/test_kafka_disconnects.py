"""One daemon's view of Kafka is cut off, or out of date."""

from contextlib import closing

import pytest

from harness import TIMEOUT, Relay, wait_until
from harness.daemons.queue_state import marked, recreate_jobs_topic, wait_committed
from harness.jobs.samples import TRUE, count_in
from harness.servers.kafka_and_redis import KafkaServer

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def broker():
    with closing(KafkaServer(relays=1)) as server:
        yield server


@pytest.fixture
def relay(broker):
    """A daemon that is given `through(relay)` reaches the broker through this relay."""
    yield broker.relays[0]
    broker.relays[0].restore()


def through(relay):
    return {"kafka": relay.address}


def distinct(cluster, source):
    return {record.raw for record in cluster.results_so_far(source)}


@pytest.mark.parametrize("part", [Relay.cut, Relay.stall])
def test_a_worker_cut_off_from_kafka_has_its_results_published_for_it(broker, make_cluster, relay, part):
    cluster = make_cluster(kafka=broker.address, workers=0, partitions=1, window_jobs=4)
    worker = cluster.add_worker(**through(relay), lease_ms=5000)

    part(relay)
    sources = cluster.submit_all([count_in("s"), TRUE] * 6)

    assert [result["stdout"] for result in cluster.values(sources[::2])] == [f"{n + 1}\n" for n in range(6)]
    assert [result["attempt"] for result in cluster.values(sources)] == [1] * 12
    relay.restore()
    worker.wait_ready()
    assert worker.stop() == 0
    cluster.catch_up()
    assert [len(distinct(cluster, source)) for source in sources] == [1] * 12


def test_a_dispatcher_cut_off_from_kafka_leaves_the_answers_to_the_others(broker, make_cluster, relay):
    cluster = make_cluster(kafka=broker.address, workers=0, partitions=1, lease_ms=5000)
    cluster.add_dispatcher(**through(relay))

    relay.cut()

    # Each rejection wakes both dispatchers, and the one that asks Redis first publishes it.
    for _ in range(20):
        assert cluster.result(cluster.send(b"no job")).value["status"] == "rejected"


def test_a_commit_that_lags_after_a_flush_runs_no_new_job_twice(broker, private_redis, make_cluster, relay):
    cluster = make_cluster(0, 1, broker.address, private_redis.address, partitions=1, slots=4)
    dispatcher = cluster.add_dispatcher(**through(relay))
    wait_committed(cluster, 0)

    # Only a commit has this metadata, and the dispatcher sends the next one once it knows the job is done.
    commit = relay.set_breakpoint(b"sandq1 ", one_connection=True)
    cluster.run(TRUE)
    assert commit.hit.wait(TIMEOUT)
    private_redis.client.flushall()
    wait_until(
        lambda: "connected to Redis" in dispatcher.log.partition("has lost data")[2], "a new generation"
    )

    # The dispatcher has just moved its position, which discards a fetch that is under way. The fetch that
    # brings the second job is a later one.
    sources = []
    for name in ("first new job", "second new job"):
        fetched = relay.watch_for_answer(name.encode())
        sources.append(cluster.submit({**TRUE, "id": name}))
        assert fetched.wait(TIMEOUT)
    # Each answer takes a turn of the dispatcher's event loop. Two turns would be enough to admit the jobs.
    for _ in range(2):
        assert dispatcher.get("/healthz")[0] == 200
    dispatcher.kill()
    relay.cut()
    cluster.add_dispatcher()

    assert cluster.run(TRUE)["status"] == "ok"
    wait_committed(cluster, 4)
    cluster.catch_up()
    assert [len(distinct(cluster, source)) for source in sources] == [1, 1]


def test_a_recreated_topic_that_has_overtaken_the_old_one_is_read_from_its_start(make_cluster):
    cluster = make_cluster(workers=1, partitions=1, lease_ms=45_000)
    cluster.run_all([count_in("old")] * 3)
    wait_committed(cluster, 3)

    cluster.dispatchers[0].freeze()
    recreate_jobs_topic(cluster)
    jobs = marked("new", 8, count_in("new"))
    cluster.submit_all(jobs)
    cluster.dispatchers[0].resume()

    def counts():
        cluster.catch_up()
        told = {(each.value["id"], each.value["stdout"]) for each in cluster.records[3:]}
        return len(dict(told)) == len(jobs) and told

    assert wait_until(counts, "every result") == {(job["id"], f"{n + 1}\n") for n, job in enumerate(jobs)}
