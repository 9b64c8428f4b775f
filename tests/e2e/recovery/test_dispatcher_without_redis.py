"""A dispatcher that reaches Kafka but not Redis gives up its partitions, even if no lease runs out."""

import pytest

from harness import Relay, wait_until
from harness.daemons.queue_state import committed, group
from harness.jobs.samples import TRUE, count_in

pytestmark = pytest.mark.long


@pytest.mark.parametrize("part", [Relay.cut, pytest.param(Relay.stall, marks=pytest.mark.slow)])
def test_a_dispatcher_cut_off_during_a_flush_gives_up_its_partitions(
    private_redis, make_cluster, redis_relay, part
):
    cluster = make_cluster(redis=private_redis.address, workers=1, lease_ms=2000)
    (other,) = cluster.dispatchers
    cut_off = cluster.add_dispatcher(redis=f"redis://{redis_relay.address}")

    def on_every_partition(job):
        return cluster.values([cluster.send(job(index), partition=index) for index in range(2)])

    def counts():
        return [result.get("stdout") for result in on_every_partition(lambda index: count_in(f"s{index}"))]

    assert counts() == ["1\n"] * 2
    wait_until(lambda: [committed(cluster, partition=index) for index in range(2)] == [1, 1], "the commits")

    part(redis_relay)
    private_redis.client.flushall()
    assert [result["status"] for result in on_every_partition(lambda _: TRUE)] == ["ok"] * 2
    cut_off.wait_logged("leaving its partitions")
    assert counts() == ["2\n"] * 2
    wait_until(lambda: [committed(cluster, partition=index) for index in range(2)] == [3, 3], "the commits")

    redis_relay.restore()
    wait_until(lambda: len(group(cluster).members) == 2, "it to join again")
    assert other.stop() == 0
    assert counts() == ["3\n"] * 2
    cluster.catch_up()
    assert len({record.raw for record in cluster.records}) == 8


@pytest.mark.slow
def test_a_dispatcher_keeps_no_partition_that_it_got_before_it_noticed_the_silence(
    private_redis, make_cluster, redis_relay
):
    cluster = make_cluster(redis=private_redis.address, workers=1, lease_ms=2000)
    cut_off = cluster.add_dispatcher(redis=f"redis://{redis_relay.address}")

    redis_relay.stall()
    assert cluster.dispatchers[0].stop() == 0

    cut_off.wait_logged("leaving its partitions")
