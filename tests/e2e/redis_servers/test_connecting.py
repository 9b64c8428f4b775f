"""URLs that name the wrong kind of server, logins, TLS, managed servers and Valkey."""

import re
import shutil
import socket
import subprocess
from contextlib import closing

import pytest

from harness import wait_until
from harness.jobs.continuity import WorkUnderWay, wait_connected
from harness.jobs.samples import TRUE, count_in
from harness.network.certificates import CertificateAuthority
from harness.paths import BUILD, ROOT, program
from harness.servers.replicated_redis import (
    SLOTS,
    RedisCluster,
    SentinelSetUp,
    data_node,
    lone_sentinel,
)
from harness.servers.secured import documented_redis_user
from harness.system.ports import free_port


def cluster_node(*lines):
    return data_node("cluster-enabled yes", f"cluster-port {free_port()}", *lines)


@pytest.fixture(scope="module")
def kinds():
    with (
        closing(data_node()) as plain,
        closing(lone_sentinel(plain.port)) as sentinel,
        closing(cluster_node()) as node,
    ):
        plain.wait_ready()
        node.wait_ready()
        yield {"plain": plain, "sentinel": sentinel, "node": node}


@pytest.mark.parametrize(
    ("form", "kind", "cause"),
    [
        ("redis://{}", "sentinel", "it is a Sentinel, which needs redis+sentinel://"),
        ("redis://{}/2", "node", "it is a node of a Redis Cluster, which needs redis+cluster://"),
        ("redis+sentinel://{}/main", "plain", "it is not a Sentinel"),
        ("redis+sentinel://{}/main", "node", "it is not a Sentinel"),
        ("redis+cluster://{}", "plain", "it is not a node of a Redis Cluster"),
        ("redis+cluster://{}", "sentinel", "it is a Sentinel"),
    ],
)
def test_a_server_of_another_kind_than_the_url_says_stops_the_daemon(kinds, cluster_on, form, kind, cause):
    cluster = cluster_on(form.format(kinds[kind].endpoint), dispatchers=0, workers=0)
    dispatcher = cluster.add_dispatcher(wait=False)
    assert dispatcher.wait() == 1
    assert cause in dispatcher.log


def test_a_cluster_that_is_down_is_waited_for(kinds, cluster_on):
    cluster = cluster_on(f"redis+cluster://{kinds['node'].endpoint}", dispatchers=0, workers=0)
    cluster.add_dispatcher(wait=False).wait_unready("CLUSTERDOWN")


def test_sentinels_have_no_login_or_the_masters_or_their_own(cleanup, cluster_on, tmp_path):
    master = cleanup.closing(data_node())
    sentinel = cleanup.closing(lone_sentinel(master.port))
    cluster = cluster_on(f"redis+sentinel://sandq:p%40ss@{sentinel.endpoint}/main", dispatchers=0, workers=0)
    master.wait_ready()
    master.ask(*documented_redis_user(cluster.namespace, "p@ss"))
    cluster.add_dispatcher()

    (line,) = re.findall(r"^user sandq .*", (ROOT / "docs/reference/redis.md").read_text(), re.MULTILINE)
    rules = line.split()[2:]
    sentinel.ask("ACL", "SETUSER", "sandq", *(rule.replace("PASSWORD", "p@ss") for rule in rules))
    sentinel.ask("ACL", "SETUSER", "default", "resetpass", ">other")
    cluster.add_worker()
    wait_until(
        lambda: re.search(rb" flags=P .* user=sandq", sentinel.ask("CLIENT", "LIST")), "a subscription"
    )
    assert cluster.run(count_in("s"))["stdout"] == "1\n"
    assert sentinel.ask("ACL", "LOG") == master.ask("ACL", "LOG") == []

    (tmp_path / "password").write_bytes(b"other\r\n")
    cluster.add_worker(redis_sentinel_password_file=tmp_path / "password")
    sentinel.ask("ACL", "SETUSER", "least", "on", ">third", "+sentinel|get-master-addr-by-name")
    cluster.add_worker(redis_sentinel_user="least", redis_sentinel_password="third")

    wrong = cluster.add_worker(wait=False, redis=f"redis+sentinel://:hunter2@{sentinel.endpoint}/main")
    wrong.wait_unready("WRONGPASS", "redis-sentinel-password")
    assert "hunter2" not in wrong.log


def test_a_server_that_hides_info_and_config_and_drops_its_scripts_still_serves(cleanup, cluster_on):
    server = cleanup.closing(data_node('rename-command INFO ""', 'rename-command CONFIG ""'))
    cluster = cluster_on(server.address, slots=3)
    work = WorkUnderWay(cluster)
    server.ask("SCRIPT", "FLUSH")
    work.assert_undisturbed()
    assert all("gives no run_id" in log for log in cluster.logs().values())


def test_a_sentinel_and_its_master_are_reached_over_ipv6(cleanup, cluster_on):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("loopback has no IPv6 address")
    master = cleanup.closing(data_node())
    sentinel = cleanup.closing(lone_sentinel(master.port, host="::1"))
    cluster = cluster_on(f"redis+sentinel://[::1]:{sentinel.port}/main", workers=0)
    wait_connected(cluster, f"[::1]:{master.port}")


def test_a_sandbox_reaches_no_server_that_sentinel_has_named(cleanup, cluster_on):
    servers = cleanup.closing(SentinelSetUp(sentinels=1))
    harmless = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    cluster = cluster_on(servers.address, network="full", network_private="127.0.0.1")
    ports = [harmless.getsockname()[1], *(node.port for node in servers.nodes + servers.sentinels)]
    code = f"""
import os, socket, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["https_proxy"])
for port in {ports}:
    with socket.create_connection((proxy.hostname, proxy.port)) as connection:
        connection.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\\r\\n\\r\\n" % port)
        print(connection.recv(12).split()[1].decode())
"""
    result = cluster.run({"code": code, "sandbox": {"network": "full"}})
    assert result["stdout"].split() == ["200", "403", "403", "403"]


@pytest.mark.long
def test_tls_reaches_sentinels_and_cluster_nodes_where_hiredis_has_it(cleanup, cluster_on, tmp_path):
    authority = CertificateAuthority(tmp_path, "localhost")
    authority.issue("stranger.test", "stranger.pem", "stranger.key")

    def tls(port, name="server"):
        files = [f"tls-cert-file {tmp_path}/{name}.pem", f"tls-key-file {tmp_path}/{name}.key"]
        return [
            f"tls-port {port}",
            f"tls-ca-cert-file {authority.certificate}",
            "tls-auth-clients no",
            *files,
        ]

    def behind_sentinel(name):
        master_port, port = free_port(), free_port()
        cleanup.closing(data_node(*tls(master_port, name)))
        cleanup.closing(lone_sentinel(master_port, *tls(port), "tls-replication yes"))
        return f"rediss+sentinel://localhost:{port}/main"

    # The Sentinel names the master by its IP address, which the certificate does not have.
    cluster = cluster_on(behind_sentinel("server"), dispatchers=0, workers=0, redis_ca=authority.certificate)
    if "hiredis_ssl" not in subprocess.check_output(["ldd", BUILD / "bin/sandq-dispatcher"], text=True):
        refused = cluster.add_dispatcher(wait=False)
        assert refused.wait() == 1 and "rediss:// needs hiredis 1.0" in refused.log
        return
    cluster.start(dispatchers=1, workers=1)
    assert cluster.run(TRUE)["status"] == "ok"
    doubting = cluster.add_worker(wait=False, redis=behind_sentinel("stranger"))
    doubting.wait_unready("cannot reach Redis at 127.0.0.1")

    port = free_port()
    node = cleanup.closing(cluster_node(*tls(port), "tls-cluster yes"))
    node.wait_ready()
    node.ask("CLUSTER", "ADDSLOTS", *range(SLOTS))
    cluster = cluster_on(f"rediss+cluster://localhost:{port}", redis_ca=authority.certificate)
    assert cluster.run(TRUE)["status"] == "ok"
    assert "connected to Redis" not in doubting.log


@pytest.fixture(scope="module")
def valkey():
    if not shutil.which("valkey-server") and not shutil.which("micromamba"):
        pytest.skip("there is no valkey-server, and no micromamba to fetch it with")
    return program("valkey")


@pytest.mark.long
def test_valkey_fails_over_behind_its_sentinel(cleanup, cluster_on, valkey):
    servers = cleanup.closing(SentinelSetUp(sentinels=1, down_after_ms=60_000, program=valkey))
    assert "valkey_version" in servers.master.info("server")
    cluster = cluster_on(servers.address, slots=3)
    work = WorkUnderWay(cluster)

    wait_connected(cluster, servers.fail_over().endpoint)

    work.assert_undisturbed()
    alone = cluster.add_worker(redis=servers.master.address)
    assert cluster.workers[0].stop() == 0
    assert cluster.run(TRUE)["worker"] == alone.name
    misled = cluster.add_worker(wait=False, redis=servers.sentinels[0].address)
    assert misled.wait() == 1 and "it is a Sentinel" in misled.log


@pytest.mark.slow
def test_a_valkey_cluster_moves_the_slot(cleanup, cluster_on, valkey):
    servers = cleanup.closing(RedisCluster(program=valkey))
    cluster = cluster_on(servers.address, slots=3)
    work = WorkUnderWay(cluster)
    move = servers.begin_move(servers.slot_of(cluster.namespace))
    move.move(move.keys_on(move.source)[::2])
    cluster.dispatchers[0].wait_unready("hash slot is being moved")

    move.finish()

    wait_connected(cluster, move.target.endpoint)
    work.assert_undisturbed()
