"""A cluster on a broker with SASL over mutual TLS and ACLs, and on a Redis with ACLs."""

import json
import subprocess
from contextlib import ExitStack, closing

import pytest

import sandq
from harness import Cli, Cluster, HeldJob, wait_until
from harness.network.certificates import CertificateAuthority
from harness.paths import BUILD
from harness.servers.kafka_and_redis import RedisServer
from harness.servers.secured import SecuredKafka, documented_redis_user
from harness.system.account import Account
from harness.system.ports import free_port

pytestmark = pytest.mark.long

REDIS_PASSWORD = "p@ss:word"


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with closing(SecuredKafka(tmp_path_factory.mktemp("kafka"))) as server:
        yield server


@pytest.fixture(scope="module")
def secured(kafka):
    """Its topics and accounts are there, and no daemon yet."""
    with closing(RedisServer()) as redis, ExitStack() as cleanup:
        flags = {"create_topics": False, "lease_ms": 4000, "redis_password": REDIS_PASSWORD}
        cluster = Cluster(
            kafka.address, f"{redis.address}/2", {**flags, "redis": f"redis://sandq@127.0.0.1:{redis.port}/2"}
        )
        cleanup.enter_context(closing(cluster))
        for name in ("jobs", "jobs.bulk", "control", "results", "results-inboxes", "events", "batches"):
            cluster.kafka.create_topic(cluster.topic(name), 2)
        kafka.grant(cluster.namespace)
        redis.client.execute_command(*documented_redis_user(cluster.namespace, REDIS_PASSWORD))
        yield cluster


def variables(flags):
    return {f"SANDQ_{name.upper()}": value for name, value in flags.items()}


@pytest.fixture
def client(cleanup, kafka, secured):
    env = {**secured.env, **variables(kafka.flags("client")), "SANDQ_CREATE_TOPICS": "false"}
    return Cli(cleanup.closing(Account()), env)


def test_the_documented_permissions_are_enough_and_a_workers_are_not_a_clients(kafka, secured, client):
    secured.add_dispatcher(**kafka.flags("dispatcher"))
    for _ in range(2):
        secured.add_worker(**kafka.flags("worker"))
    assert client("run", "-s", "s", "-c", "print(6 * 7)").stdout == "42\n"
    jobs = [{"code": "print(1)"}, {"unknown": 1}, {"op": "session.list"}, {"op": "cancel", "target": "x"}]
    results = client(
        "submit", "--ordered", "--batch", "b", "-", stdin="\n".join(map(json.dumps, jobs))
    ).results
    assert [result["status"] for result in results] == ["ok", "rejected", "ok", "ok"]

    held = HeldJob(secured)
    source = secured.submit(held.job)
    first = held.wait_running()
    first.kill()
    held.wait_running(other_than=first)
    held.release()
    assert secured.result(source).value["attempt"] == 2
    weak = wait_until(
        lambda: secured.status()["weak_topics"], "weak topics, though DescribeConfigs is refused"
    )
    assert {each["setting"] for each in weak} == {"replication.factor"}
    assert secured.redis.execute_command("ACL", "LOG") == []
    assert not any("uthoriz" in log for log in secured.logs().values())

    done = client("run", "-c", "print(1)", env=variables(kafka.flags("worker")))
    assert done.returncode != 0 and "does not let this client write" in done.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kafka_password": "hunter2"}, "cannot log in to Kafka at localhost"),
        ({"kafka_ca": ""}, "cannot set up TLS with Kafka at localhost"),
        ({"kafka_cert": "", "kafka_key": ""}, "may want a kafka-cert and kafka-key"),
        ({"kafka_key": "/absent.key"}, "kafka-key: cannot read /absent.key: No such file"),
        ({"kafka_protocol": "ssl"}, "the user or password that is set would not be used"),
        ({"kafka_property": "sasl.passwd=hunter2"}, "has no property sasl.passwd"),
    ],
)
def test_a_client_says_once_why_it_cannot_connect(client, change, cause):
    done = client("status", env=variables(change))
    (line,) = done.stderr.splitlines()
    assert done.returncode != 0 and cause in line and "hunter2" not in line


def test_the_python_sdk_needs_only_a_clients_permissions(kafka, secured, cleanup):
    cleanup.callback(secured.add_dispatcher(**kafka.flags("dispatcher")).stop)
    cleanup.callback(secured.add_worker(**kafka.flags("worker")).stop)
    settings = {"namespace": secured.namespace, "create_topics": False}
    with sandq.Client(**kafka.flags("client"), **settings) as client:
        assert client.exec("echo 1", on_output=repr).stdout == "1\n"
        assert [result.status for result in client.map([{"command": "true"}], batch="sdk")] == ["ok"]
    with pytest.raises(sandq.NotAllowed), sandq.Client(**kafka.flags("worker"), **settings) as client:
        client.exec("true")


@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        (
            {"kafka_password": "hunter2"},
            sandq.AuthenticationFailed,
            "cannot log in .*Invalid username or password",
        ),
        ({"kafka_ca": None}, sandq.ConnectionFailed, "cannot set up TLS with Kafka at localhost"),
        ({"kafka_cert": None, "kafka_key": None}, sandq.ConnectionFailed, "cannot set up TLS .* kafka-cert"),
        ({"kafka_key": "/absent.key"}, sandq.ConfigError, "kafka-key: cannot read /absent.key: No such file"),
    ],
)
def test_the_python_sdk_says_once_why_it_cannot_connect(kafka, capfd, change, kind, cause):
    with pytest.raises(kind, match=cause) as caught:
        sandq.Client(**{**kafka.flags("client"), **change}, connect_timeout_ms=600_000)
    assert "hunter2" not in str(caught.value) and capfd.readouterr() == ("", "")


def test_a_property_beats_a_setting(kafka, client):
    pair = "sasl.password=" + kafka.flags("client")["kafka_password"]
    done = client("submit", "-", env={"SANDQ_KAFKA_PASSWORD": "wrong", "SANDQ_KAFKA_PROPERTY": pair})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("kafka_password", "Invalid username or password"), ("redis_password", "WRONGPASS")],
)
def test_a_daemon_with_a_wrong_password_gives_one_message(kafka, secured, setting, cause):
    daemon = secured.add_dispatcher(wait=False, **{**kafka.flags("dispatcher"), setting: "hunter2"})
    daemon.wait_logged(cause)
    daemon.kill()
    lines = map(json.loads, daemon.log.splitlines())
    (message,) = {line["message"] for line in lines if line["level"] != "info"}
    assert cause in message and "hunter2" not in daemon.log


def test_rediss_works_where_hiredis_has_tls_and_is_refused_where_it_has_not(cleanup, make_cluster, tmp_path):
    authority, port = CertificateAuthority(tmp_path, "localhost"), free_port()
    files = ["--tls-cert-file", tmp_path / "server.pem", "--tls-key-file", tmp_path / "server.key"]
    redis = cleanup.closing(RedisServer("--tls-port", port, "--tls-auth-clients", "no", *files))
    cluster = make_cluster(redis=redis.address, dispatchers=0, workers=0)
    trusting = {"redis": f"rediss://localhost:{port}", "redis_ca": authority.certificate}
    if "hiredis_ssl" not in subprocess.check_output(["ldd", BUILD / "bin/sandq-dispatcher"], text=True):
        refused = cluster.add_dispatcher(wait=False, **trusting)
        assert refused.wait() == 1 and "rediss:// needs hiredis 1.0" in refused.log
        return

    cluster.add_dispatcher(**trusting)
    cluster.add_worker(**trusting)
    assert cluster.run({"code": "print('x' * 200000)"})["stdout"] == "x" * 200000 + "\n"
    for change in ({"redis": f"rediss://127.0.0.1:{port}"}, {"redis_ca": None}):
        doubting = cluster.add_dispatcher(wait=False, **{**trusting, **change})
        wait_until(lambda daemon=doubting: "cannot reach Redis" in daemon.log, "the handshake to fail")
        assert "connected to Redis" not in doubting.log
