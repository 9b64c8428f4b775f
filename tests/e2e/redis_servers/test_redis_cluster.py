"""A Redis Cluster: one hash slot for each namespace, resharding, and failovers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import HeldJob, wait_until
from harness.jobs.continuity import WorkUnderWay, wait_connected, wait_loss_noticed
from harness.jobs.samples import TRUE, count_in
from harness.servers.replicated_redis import RedisCluster, data_node
from harness.servers.secured import documented_redis_user
from harness.system.ports import free_port


@pytest.fixture(scope="module")
def servers():
    """Tests share it, so must leave its nodes running and every slot whole."""
    with closing(RedisCluster()) as nodes:
        yield nodes


def keys_on(node, cluster):
    return set(node.client.scan_iter(f"*{cluster.namespace}*"))


def test_every_key_is_in_one_slot_whatever_a_job_names(cleanup, servers, cluster_on, drain):
    frozen = cleanup.closing(data_node())
    frozen.wait_ready()
    frozen.process.freeze()
    cluster = cluster_on(None, dispatchers=0, workers=0)
    slot = servers.slot_of(cluster.namespace)
    owner = servers.owner_of(slot)
    other = next(node for node in servers.nodes if node is not owner)
    url = f"redis+cluster://127.0.0.1:{free_port()},{frozen.endpoint},localhost:{other.port}"
    cluster.set_flags(redis=url)
    cluster.start(dispatchers=1, workers=1)

    for name in ("{a}", "}{b}", "{}"):
        assert cluster.run({**count_in(name), "tenant": name})["stdout"] == "1\n"

    keys = keys_on(owner, cluster)
    assert f"{{{cluster.namespace}}}:meta".encode() in keys
    assert {owner.ask("CLUSTER", "KEYSLOT", key) for key in keys} == {slot}
    assert not any(keys_on(node, cluster) for node in servers.nodes if node is not owner)
    assert "its sessions (3)" in drain(cluster, url, "w1").stdout


def test_a_half_moved_slot_is_neither_read_nor_written(servers, cluster_on):
    cluster = cluster_on(servers.address, slots=3, lease_ms=2000)
    work, slot = WorkUnderWay(cluster), servers.slot_of(cluster.namespace)
    servers.owner_of(slot).ask("CONFIG", "RESETSTAT")
    move = servers.begin_move(slot)
    # The keys of the fence stay, so that nothing else keeps a script from running.
    moved = [key for key in move.keys_on(move.source) if b":meta" not in key and b":member" not in key]
    move.move(moved)
    changes = move.source.info("persistence")["rdb_changes_since_last_save"]
    sent_meanwhile = cluster.submit(count_in("new"))
    for daemon in cluster.daemons:
        daemon.wait_unready("hash slot is being moved")

    # Now no node answers ASK, and the source would serve its half as if it were the whole.
    move.break_off()
    for daemon in cluster.daemons:
        daemon.wait_unready(f"has keys on {move.target.endpoint}", "--cluster fix")
    assert move.source.info("persistence")["rdb_changes_since_last_save"] == changes
    assert move.keys_on(move.target) == moved
    # A script that had been let in would have failed at its first missing key, perhaps after some writes.
    calls = move.source.info("commandstats")["cmdstat_evalsha"]
    assert calls["rejected_calls"] > 0 and calls["failed_calls"] == 0

    move.begin()
    move.finish()
    wait_connected(cluster, move.target.endpoint)
    assert cluster.result(sent_meanwhile).value["stdout"] == "1\n"
    work.assert_undisturbed()


def test_a_session_counts_on_while_its_slot_goes_round_the_cluster_as_the_documented_user(
    servers, cluster_on
):
    cluster = cluster_on(None, dispatchers=0, workers=0, slots=4, redis_password="p@ss")
    for node in servers.nodes:
        node.ask(*documented_redis_user(cluster.namespace, "p@ss"))
    cluster.set_flags(redis=f"redis+cluster://sandq@{servers.endpoints}")
    cluster.start(dispatchers=1, workers=1)
    work, slot = WorkUnderWay(cluster), servers.slot_of(cluster.namespace)
    first = servers.owner_of(slot)

    sources = cluster.submit_all([count_in("counted")] * 90)
    for index, target in enumerate([*(node for node in servers.nodes if node is not first), first]):
        cluster.result(sources[25 * index])
        servers.begin_move(slot, target).finish()
        wait_connected(cluster, target.endpoint)

    assert [result.get("stdout") for result in cluster.values(sources)] == [f"{n + 1}\n" for n in range(90)]
    work.assert_undisturbed()
    assert first.ask("CLIENT", "LIST").count(b"user=sandq") >= 4
    assert [node.ask("ACL", "LOG") for node in servers.nodes] == [[]] * 3


def test_the_drain_command_waits_for_the_slot(servers, bare_cluster, drain):
    move = servers.begin_move(servers.slot_of(bare_cluster.namespace))
    move.source.ask("CONFIG", "RESETSTAT")
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(drain, bare_cluster, servers.address, "w1")
        wait_until(lambda: "errorstat_ASK" in move.source.info("errorstats"), "the command to be refused")
        move.finish()
    assert "has no worker 'w1'" in draining.result().stderr


def test_a_loss_of_data_discards_only_the_namespaces_own_keys(servers, cluster_on):
    cluster = cluster_on(servers.address, lease_ms=2000)
    owner, tag = servers.owner_of(servers.slot_of(cluster.namespace)), f"{{{cluster.namespace}}}"
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    owner.client.mset({f"{tag}:stale": 1, f"{tag}neighbour": 1})

    owner.client.delete(f"{tag}:meta")

    wait_loss_noticed(cluster)
    assert cluster.run(TRUE)["status"] == "ok"
    assert owner.client.mget(f"{tag}:stale", f"{tag}neighbour") == [None, b"1"]


@pytest.mark.long
def test_failovers_disturb_nothing_even_when_the_only_seed_is_gone(cleanup, cluster_on, drain):
    servers = cleanup.closing(RedisCluster())
    cluster = cluster_on(None, dispatchers=0, workers=0, slots=3, lease_ms=2000)
    first = servers.owner_of(servers.slot_of(cluster.namespace))
    second = servers.add_node(replica_of=first)
    cluster.set_flags(redis=f"redis+cluster://{second.endpoint}")
    cluster.start(dispatchers=1, workers=1)
    work = WorkUnderWay(cluster)

    second.ask("CLUSTER", "FAILOVER")
    wait_connected(cluster, second.endpoint)
    first.wait_replicates(second)
    second.process.kill()

    wait_connected(cluster, first.endpoint)
    work.assert_undisturbed()
    assert drain(cluster, servers.address, "w1").returncode == 0


@pytest.mark.slow
def test_a_frozen_master_is_replaced_and_nothing_is_disturbed(cleanup, cluster_on):
    servers = cleanup.closing(RedisCluster(lines=["cluster-node-timeout 4000"]))
    cluster = cluster_on(servers.address, slots=3, lease_ms=2000)
    master = servers.owner_of(servers.slot_of(cluster.namespace))
    replica = servers.add_node(replica_of=master)
    work = WorkUnderWay(cluster)
    replica.wait_replicates(master)

    master.process.freeze()

    wait_connected(cluster, replica.endpoint)
    work.assert_undisturbed()


@pytest.mark.slow
def test_redis_cli_reshards_under_a_running_job(cleanup, cluster_on):
    servers = cleanup.closing(RedisCluster())
    cluster = cluster_on(servers.address, slots=3)
    held = HeldJob(cluster, session="s")
    source, owner = held.start(), servers.owner_of(servers.slot_of(cluster.namespace))

    weight = owner.ask("CLUSTER", "MYID").decode() + "=0"
    command = ["redis-cli", "--cluster", "rebalance", owner.endpoint, "--cluster-weight", weight]
    subprocess.run(command, check=True, capture_output=True)

    wait_until(lambda: not keys_on(owner, cluster), "the keys to have moved")
    held.release()
    assert cluster.result(source).value["stdout"] == "released\n"
