"""Whether daemons notice what a server lacks after it has taken over, however the masters have changed."""

import pytest

from harness import Relay, wait_until
from harness.jobs.continuity import WorkUnderWay, wait_loss_noticed
from harness.jobs.samples import TRUE, count_in
from harness.servers.replicated_redis import data_node


@pytest.fixture
def pair(cleanup):
    """pair("appendonly yes") is a master and its replica."""

    def make(*lines):
        master = cleanup.closing(data_node(*lines))
        master.wait_ready()
        replica = cleanup.closing(data_node(f"replicaof 127.0.0.1 {master.port}", *lines))
        replica.wait_replicates(master)
        return master, replica

    return make


def promote(replica, master):
    replica.wait_replicates(master)
    replica.ask("REPLICAOF", "NO", "ONE")


def fail_back(first, second):
    first.ask("REPLICAOF", "127.0.0.1", second.port)
    promote(first, second)


def meta_of(node, cluster, field):
    return node.client.hget(f"{cluster.namespace}:meta", field)


def test_a_fail_back_does_not_hide_what_the_other_master_never_had(pair, cluster_on):
    first, second = pair("appendonly yes")
    cluster = cluster_on(first.address, lease_ms=60_000)
    (dispatcher,), (witness,) = cluster.dispatchers, cluster.workers
    promote(second, first)
    assert cluster.run_all([count_in("s")] * 2)[1]["stdout"] == "2\n"
    witness.freeze()
    assert dispatcher.stop() == 0

    fail_back(first, second)
    dispatcher.restart()
    first.client.hincrby(f"{cluster.namespace}:meta", "revision", 1000)  # Other members have gone on working.
    witness.resume()

    wait_loss_noticed(cluster)


def test_data_of_an_earlier_generation_is_not_adopted(pair, cluster_on):
    first, second = pair()
    cluster = cluster_on(first.address, dispatchers=0, lease_ms=60_000)
    cluster.add_dispatcher()
    stale = meta_of(first, cluster, "generation")
    promote(second, first)
    first.client.flushall()
    wait_loss_noticed(cluster)
    assert cluster.run(TRUE)["status"] == "ok"

    fail_back(first, second)

    for daemon in cluster.daemons:
        wait_until(lambda daemon=daemon: daemon.log.count("connected to Redis") >= 3, "it to join again")
    assert meta_of(first, cluster, "generation") != stale


def test_a_new_process_that_comes_first_waits_for_a_member_to_confirm_the_data(pair, cluster_on):
    first, second = pair()
    cluster = cluster_on(first.address, slots=3, lease_ms=60_000)
    work, members = WorkUnderWay(cluster), cluster.daemons
    for daemon in members:
        daemon.freeze()
    promote(second, first)
    fail_back(first, second)

    newcomer = cluster.add_worker(wait=False)
    newcomer.wait_unready("no daemon has yet confirmed")
    for daemon in members:
        daemon.resume()

    newcomer.wait_ready()
    work.assert_undisturbed()


def test_a_new_process_with_no_witness_discards_the_data_after_a_lease(pair, cluster_on):
    first, second = pair()
    cluster = cluster_on(first.address, dispatchers=0, workers=0, lease_ms=500)
    gone = cluster.add_dispatcher()
    stale = meta_of(first, cluster, "generation")
    gone.kill()
    promote(second, first)

    newcomer = cluster.add_worker(redis=second.address)

    assert "no daemon has yet confirmed" in newcomer.log
    assert meta_of(second, cluster, "generation") != stale


@pytest.mark.long
def test_a_session_that_one_of_two_masters_has_reported_lost_does_not_come_back(cleanup, pair, cluster_on):
    first, second = pair("appendonly yes")
    relay, onward = Relay(first.port), Relay(second.port)
    cleanup.callback(relay.cut)
    cleanup.callback(onward.cut)
    onward.cut()
    cluster = cluster_on(first.address, workers=0, lease_ms=2000)
    straggler = cluster.add_worker(redis=f"redis://{relay.address}")
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    promote(second, first)
    assert cluster.run(TRUE)["status"] == "ok"
    assert cluster.dispatchers[0].stop() == 0
    cluster.add_dispatcher(redis=second.address)
    assert cluster.run(count_in("s"))["error"]["code"] == "session_lost"

    relay.cut()
    onward.port = relay.port
    onward.restore()

    wait_until(
        lambda: "connected to Redis" in straggler.log.partition("has lost data")[2], "a new generation"
    )
    assert cluster.run(count_in("s"))["error"]["code"] == "session_lost"
