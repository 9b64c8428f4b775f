"""Redis behind Sentinel: finding the master, and following it through failovers."""

import pytest

from harness import HeldJob, wait_until
from harness.daemons.queue_state import marked
from harness.jobs.continuity import WorkUnderWay, wait_connected, wait_loss_noticed
from harness.jobs.samples import TRUE, count_in
from harness.servers.replicated_redis import SentinelSetUp, data_node, lone_sentinel
from harness.system.ports import free_port


def test_a_planned_failover_under_load_loses_and_repeats_nothing(cleanup, cluster_on):
    servers = cleanup.closing(SentinelSetUp(down_after_ms=60_000))
    # The URL names one Sentinel, and another one leads the failover.
    cluster = cluster_on(f"redis+sentinel://{servers.sentinels[0].endpoint}/main", slots=4)
    work, old = WorkUnderWay(cluster), servers.master
    leader = servers.sentinels[2]
    wait_until(lambda: leader.ask("CLIENT", "LIST").count(b" flags=P ") == 2, "both daemons to subscribe")

    sources = cluster.submit_all([count_in("counted")] * 150)
    cluster.result(sources[0])
    new = servers.fail_over(through=leader)

    wait_connected(cluster, new.endpoint)
    assert new is not old
    assert [result.get("stdout") for result in cluster.values(sources)] == [f"{n + 1}\n" for n in range(150)]
    work.assert_undisturbed()
    assert new.client.exists(f"{cluster.namespace}:meta")


@pytest.mark.parametrize("fault", ["kill", pytest.param("freeze", marks=pytest.mark.slow)])
@pytest.mark.long
def test_a_master_that_fails_with_a_current_replica_disturbs_nothing(cleanup, cluster_on, fault):
    servers = cleanup.closing(SentinelSetUp(sentinels=1))
    cluster = cluster_on(servers.address, slots=3, lease_ms=2000)
    work, old = WorkUnderWay(cluster), servers.master
    servers.replicas[0].wait_replicates(old)

    getattr(old.process, fault)()

    wait_connected(cluster, servers.wait_replaced(old).endpoint)
    work.assert_undisturbed()


@pytest.mark.long
def test_a_master_that_is_cut_off_from_its_replica_is_left_and_its_writes_count_as_lost(cleanup, cluster_on):
    servers = cleanup.closing(SentinelSetUp(sentinels=1, down_after_ms=60_000))
    cluster = cluster_on(servers.address, slots=1, lease_ms=2000)
    old, (replica,) = servers.master, servers.replicas
    assert cluster.run(count_in("idle"))["stdout"] == "1\n"
    replica.wait_replicates(old)
    replica.ask("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
    old.ask("CLIENT", "KILL", "TYPE", "REPLICA")
    held = HeldJob(cluster, session="busy")
    started = held.start()
    queued = cluster.submit_all(marked("queued", 5, TRUE))

    servers.fail_over()

    wait_loss_noticed(cluster)
    wait_connected(cluster, replica.endpoint)
    assert cluster.result(started).value["error"]["details"] == {"may_have_run": True}
    assert [result["status"] for result in cluster.values(queued)] == ["ok"] * 5
    assert cluster.run(count_in("idle"))["stdout"] == "2\n"


def test_dead_frozen_ignorant_and_stale_sentinels_are_passed_over(cleanup, cluster_on, drain):
    former, current = cleanup.closing(data_node()), cleanup.closing(data_node())
    stale = cleanup.closing(lone_sentinel(former.port, "sentinel config-epoch main 1"))
    newest = cleanup.closing(lone_sentinel(current.port, "sentinel config-epoch main 2"))
    frozen, ignorant = (cleanup.closing(lone_sentinel(former.port)) for _ in range(2))
    ignorant.ask("SENTINEL", "REMOVE", "main")
    frozen.process.freeze()
    seeds = [f"127.0.0.1:{free_port()}", frozen.endpoint, ignorant.endpoint, stale.endpoint]
    url = f"redis+sentinel://{','.join(seeds)},localhost:{newest.port}/main/3"

    cluster = cluster_on(url)
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    assert list(current.info("keyspace")) == ["db3"]
    assert "its sessions (1)" in drain(cluster, url, "w1").stdout

    # A broken connection does not lead back to the master that only the stale Sentinel names.
    newest.process.kill()
    cluster.workers[0].wait_unready("draining")
    current.ask("CLIENT", "KILL", "TYPE", "PUBSUB")
    for daemon in cluster.daemons:
        wait_until(lambda daemon=daemon: daemon.log.count("connected to Redis") == 2, "it to join again")
    assert cluster.run(count_in("s"))["stdout"] == "2\n"
    assert not former.info("keyspace")


def test_a_replica_that_a_sentinel_takes_for_the_master_is_not_used(cleanup, cluster_on):
    replica = cleanup.closing(data_node(f"replicaof 127.0.0.1 {free_port()}", "replica-read-only no"))
    sentinel = cleanup.closing(lone_sentinel(replica.port))
    cluster = cluster_on(f"redis+sentinel://{sentinel.endpoint}/main", dispatchers=0, workers=0)
    dispatcher = cluster.add_dispatcher(wait=False)
    dispatcher.wait_unready(replica.endpoint, "it is a replica")

    replica.ask("REPLICAOF", "NO", "ONE")
    dispatcher.wait_ready()


def test_a_name_that_no_sentinel_knows_is_reported(cleanup, cluster_on, drain):
    sentinel = cleanup.closing(lone_sentinel(free_port()))
    url = f"redis+sentinel://{sentinel.endpoint}/other"
    cluster = cluster_on(url, dispatchers=0, workers=0)
    cluster.add_dispatcher(wait=False).wait_unready("'other'", "knows no master of that name")
    done = drain(cluster, url, "w1")
    assert done.returncode == 1 and "knows no master of that name" in done.stderr
