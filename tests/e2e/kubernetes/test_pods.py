"""The chart's pods under runc, with the real daemons, Kafka and Redis."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.jobs.confinement import assert_confined
from harness.jobs.samples import TRUE, count_in, succeed
from harness.jobs.warm import run_warm
from harness.kubernetes.chart import render
from harness.kubernetes.pod import Pod
from harness.network.namespace import OWN_ADDRESS
from harness.servers.blob_stores import ACCESS_KEY, SECRET_KEY, BucketStore
from harness.servers.managed import ManagedKafka, jwt
from harness.servers.secured import SecuredKafka

pytestmark = pytest.mark.long

PASSWORD = 'a "pass" #word'
SLEEP = ["sleep", "240.0"]


def port_of(address):
    return int(address.rsplit(":", 1)[1])


def from_secret(files):
    """The values and the Secret that give these settings their files."""
    values = {"secretFiles": {name: {"name": "servers", "key": name} for name in files}}
    return values, {"servers": files}


@pytest.fixture
def cluster(make_cluster, private_redis):
    """A namespace with no daemon. The daemons' Redis user has a password."""
    private_redis.client.execute_command("ACL", "SETUSER", "pods", "on", f">{PASSWORD}", "~*", "&*", "+@all")
    return make_cluster(dispatchers=0, workers=0, redis=private_redis.address)


@pytest.fixture
def start_pod(cleanup, tmp_path, cluster, kafka_address, private_redis):
    def start(name, *layers):
        settings = {
            "kafka": kafka_address,
            "redis": f"redis://pods@127.0.0.1:{private_redis.port}",
            "namespace": cluster.namespace,
            "partitions": 1,
            "lease-ms": 60_000,
        }
        values, secrets = from_secret({"redis-password-file": f"{PASSWORD}\n"})
        release = render(tmp_path, {"settings": settings}, values, *layers)
        ports = [port_of(kafka_address), private_redis.port]
        pod = cleanup.closing(Pod(tmp_path, name, release, name.split("-")[0], secrets, ports))
        pod.wait_for("startupProbe")
        pod.wait_for("readinessProbe")
        return pod

    return start


def sleepers(pod):
    return [pid for pid, command in pod.cgroup.processes().items() if command == SLEEP]


@pytest.mark.parametrize("privileged", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_worker_pod_has_the_rights_for_every_kind_of_job(cluster, start_pod, privileged):
    dispatcher = start_pod("dispatcher-1")
    values = {
        "securityContext": {"privileged": privileged},
        "profiles": {"greeting": {"sandbox": {"env": {"WORD": "it's: $(POD_NAME)"}}}},
        "endpoints": {"enabled": True},
        "settings": {"volume": "data=/data"},
        "extraVolumes": [{"name": "data", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    worker = start_pod("worker-1", {"worker": values})
    assert_confined(cluster)

    def shell(command, **sandbox):
        return succeed(cluster, {"command": command, "sandbox": sandbox})

    assert run_warm(cluster, "print(6 * 7)")["stdout"] == "42\n"
    assert shell("echo $WORD", profile="greeting") == "it's: $(POD_NAME)\n"
    assert shell("touch /usr/bin/new && ls /usr/bin/new", read_only_rootfs=False) == "/usr/bin/new\n"
    assert shell("ls /etc/sandq /var/lib/sandq-worker 2>/dev/null; env | grep SANDQ; echo none") == "none\n"
    worker.execute("chown", "1234:1234", "/data")
    shell("echo kept >/v/file", volumes=[{"name": "data", "path": "/v"}])
    assert worker.execute("cat", "/data/file") == "kept\n"
    assert cluster.run({"command": "sleep 100", "limits": {"timeout_ms": 100}})["status"] == "timeout"

    worker.execute("sh", "-c", "tar -cC /usr/lib os-release | sandq-worker image import text -")
    assert cluster.run({**TRUE, "sandbox": {"image": "text"}})["exit_code"] == 127

    server = {
        "op": "process.start",
        "session": "s",
        "command": "echo served >page; python3 -m http.server 8000",
    }
    assert cluster.run(server)["status"] == "ok"
    url = cluster.run({"op": "endpoint.open", "session": "s", "port": 8000})["data"]["url"]
    path = url.removeprefix(f"http://{OWN_ADDRESS}:8100").rstrip("/") + "/page"
    wait_until(lambda: worker.get("endpoints", path) == (200, "served\n"), "the endpoint")

    metrics = dispatcher.get("http", "/metrics")[1]
    assert "\nsandq_cluster_sessions 1\n" in metrics and "\nsandq_demand_slots " in metrics
    metrics = worker.get("http", "/metrics")[1]
    assert "\nsandq_memory_used_bytes " in metrics and "\nsandq_memory_limit_bytes " in metrics
    assert 3 << 10 < cluster.status()["workers"][0]["memory_mib"]["limit"] < 4 << 10  # the pod has 4 GiB


def test_an_outage_restarts_nothing_and_a_deletion_loses_nothing(cluster, start_pod):
    dispatcher, old = start_pod("dispatcher-1"), start_pod("worker-old")
    assert cluster.run(count_in("s"))["worker"] == "worker-old"

    for server in range(2):
        for pod in (dispatcher, old):
            pod.relays[server].cut()
        for pod in (dispatcher, old):
            pod.wait_for("readinessProbe", False)
            assert pod.passes("livenessProbe") and pod.passes("startupProbe")
            pod.relays[server].restore()
        for pod in (dispatcher, old):
            pod.wait_for("readinessProbe")
    assert cluster.run(count_in("s"))["stdout"] == "2\n"

    running = cluster.submit({"command": f"{' '.join(SLEEP)}; true", "limits": {"timeout_ms": 250_000}})
    wait_until(lambda: sleepers(old), "the long job to start")
    stream = cluster.submit_all([{"command": "sleep 0.02", "max_attempts": 1}] * 60)
    cluster.result(stream[0])
    old.begin_deletion()
    old.wait_for("readinessProbe", False)
    new = start_pod("worker-new")
    assert cluster.run(count_in("s"))["stdout"] == "3\n"
    assert cluster.run(count_in("fresh"))["worker"] == "worker-new"

    # Each pod's sandboxes have their own user ids on the node.
    users = [
        {Path(f"/proc/{pid}").stat().st_uid for pid in pod.cgroup.pids_named("sandq-agent")}
        for pod in (old, new)
    ]
    assert all(users) and users[0].isdisjoint(users[1])

    cluster.run({"op": "session.destroy", "session": "s"})
    old.process.wait_logged("drained")
    assert old.hook.running and old.passes("livenessProbe")
    os.kill(*sleepers(old), signal.SIGKILL)
    old.end_deletion()
    assert {(each["status"], each["attempt"]) for each in cluster.values([running, *stream])} == {("ok", 1)}

    dispatcher.begin_deletion()
    dispatcher.end_deletion()
    os.kill(*new.cgroup.pids_named("sandq-helper"), signal.SIGKILL)
    new.wait_for("livenessProbe", False)


@pytest.mark.parametrize("privileged", [False, True])
def test_a_worker_starts_and_stops_while_no_server_answers(cleanup, tmp_path, privileged):
    """A worker listens only once it has made a sandbox with every limit, so this also serves on cgroup v2."""
    release = render(tmp_path, {"worker": {"securityContext": {"privileged": privileged}}})
    pod = cleanup.closing(Pod(tmp_path, "worker", release, "worker", {}, []))
    pod.wait_for("startupProbe")
    assert pod.passes("livenessProbe") and not pod.passes("readinessProbe")
    assert any(
        each.parent.name == "pod" and each.name.startswith("sandq-") for each in pod.cgroup.descendants()
    )
    pod.begin_deletion()
    pod.end_deletion()


@pytest.mark.slow
def test_the_pods_log_in_with_files_from_a_secret(cleanup, tmp_path, make_cluster, private_redis, s3_server):
    kafka = cleanup.closing(SecuredKafka(tmp_path))
    cluster = make_cluster(dispatchers=0, workers=0, kafka=kafka.address, redis=private_redis.address)
    for name in ("jobs", "jobs.bulk", "control", "results", "events", "batches"):
        cluster.kafka.create_topic(cluster.topic(name))
    kafka.grant(cluster.namespace)
    store = BucketStore(s3_server)
    credentials = {"Version": 1, "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}

    for component in ("dispatcher", "worker"):
        flags = {
            name.replace("_", "-"): value for name, value in {**kafka.flags(component), **store.flags}.items()
        }
        files = {name: Path(flags.pop(name)).read_text() for name in ("kafka-ca", "kafka-cert", "kafka-key")}
        files |= {
            "kafka-password-file": flags.pop("kafka-password"),
            "s3-credentials-file": json.dumps(credentials),
        }
        del flags["s3-access-key"], flags["s3-secret-key"]
        settings = {
            **flags,
            "redis": private_redis.address,
            "namespace": cluster.namespace,
            "create-topics": False,
        }
        values, secrets = from_secret(files)
        release = render(tmp_path, {"settings": settings}, values)
        ports = [port_of(kafka.secure_address), private_redis.port, s3_server.port]
        cleanup.closing(Pod(tmp_path, component, release, component, secrets, ports)).wait_for(
            "readinessProbe"
        )

    assert cluster.run({"op": "blob.put", "content_base64": "aGk="})["status"] == "ok"
    assert store.keys()


@pytest.mark.slow
def test_a_pod_logs_in_with_a_token_from_a_secret(cleanup, tmp_path, private_redis):
    kafka = cleanup.closing(ManagedKafka(tmp_path))
    flags = kafka.flags(tmp_path / "unused")
    values, secrets = from_secret(
        {"kafka-ca": Path(flags["kafka_ca"]).read_text(), "kafka-token-file": jwt(600)}
    )
    release = render(
        tmp_path, {"settings": {"kafka": flags["kafka"], "redis": private_redis.address}}, values
    )
    ports = [port_of(flags["kafka"]), private_redis.port]
    cleanup.closing(Pod(tmp_path, "dispatcher", release, "dispatcher", secrets, ports)).wait_for(
        "readinessProbe"
    )
