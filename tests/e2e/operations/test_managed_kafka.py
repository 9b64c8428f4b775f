"""Every program on a broker that wants tokens which expire, and that refuses some settings of topics."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from confluent_kafka.admin import ConfigResource

import sandq
from harness import TIMEOUT, HeldJob, wait_until
from harness.clients.cli import RunningCli
from harness.jobs.samples import TRUE, count_in
from harness.servers.managed import REAUTH_MS, ManagedKafka, jwt

pytestmark = pytest.mark.long

LIFE_S = 5


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with closing(ManagedKafka(tmp_path_factory.mktemp("kafka"))) as server:
        yield server


@pytest.fixture
def empty(kafka, make_cluster):
    """A cluster with no topics and no daemons yet."""
    return make_cluster(0, 0, kafka.address)


class Secret:
    """A file that is replaced as Kubernetes does it, by renaming a link to its folder."""

    def __init__(self, folder, token=None):
        folder.mkdir(exist_ok=True)
        self.folder, self.path, self.versions = folder, folder / "token", 0
        self.path.symlink_to("..data/token")
        if token:
            self.write(token)

    def write(self, token):
        self.versions += 1
        version = self.folder / f"..{self.versions}"
        version.mkdir()
        (version / "token").write_text(f"{token}\n")
        (self.folder / "..new").symlink_to(version.name)
        (self.folder / "..new").rename(self.folder / "..data")


def words(flags):
    return [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]


@contextmanager
def renewing(secret):
    """Keeps a short-lived token in the file, as a sidecar would."""
    done = threading.Event()

    def renew():
        while not done.wait(LIFE_S / 10):
            secret.write(jwt(LIFE_S))

    secret.write(jwt(LIFE_S))
    with ThreadPoolExecutor() as pool:
        renewal = pool.submit(renew)
        try:
            yield
        finally:
            done.set()
            renewal.result()


def test_every_program_outlives_its_first_token(kafka, empty, make_cli, cleanup, tmp_path):
    secret = Secret(tmp_path)
    flags = kafka.flags(secret.path)
    with renewing(secret):
        daemons = [empty.add_dispatcher(**flags), empty.add_worker(**flags)]
        client = cleanup.closing(sandq.Client(**flags, namespace=empty.namespace))
        command = cleanup.closing(RunningCli(make_cli(empty), "submit", "--batch", "b", *words(flags), "-"))
        command.write(TRUE)
        command.wait_results(1)
        assert client.exec("echo 1").stdout == "1\n"

    secret.write("opaque")
    lapsed_at = time.time() + LIFE_S + REAUTH_MS / 1000
    sources = []
    while time.time() < lapsed_at:  # The SDK and the command are idle until every JWT has expired.
        sources.append(empty.submit(count_in("s")))
        assert empty.result(sources[-1]).value["stdout"] == f"{len(sources)}\n"

    secret.write("")
    assert [result.stdout for result in client.map([{"command": "echo 2"}], batch="sdk")] == ["2\n"]
    command.write(TRUE)
    assert [result["status"] for result in command.wait_results(2)] == ["ok", "ok"]
    assert (command.finish(), command.stderr.count("Kafka")) == (0, 0)
    for daemon in daemons:
        daemon.wait_logged(f"{secret.path} is empty; using the last token")


def test_daemons_wait_for_a_good_token_and_lose_nothing(kafka, make_cluster, tmp_path):
    cluster = make_cluster(0, 0, kafka.address, lease_ms=3000)
    own, workers = Secret(tmp_path / "dispatcher"), Secret(tmp_path / "worker", jwt(600))
    dispatcher = cluster.add_dispatcher(wait=False, **kafka.flags(own.path))
    worker = cluster.add_worker(**kafka.flags(workers.path))
    held = HeldJob(cluster)
    source = cluster.submit(held.job)
    dispatcher.wait_unready(str(own.path), "No such file")
    own.write(jwt(600))
    held.wait_running()

    workers.write(expired := jwt(-60))
    worker.wait_unready(f"the token in {workers.path} expired at")
    held.release()
    assert cluster.result(source).value["attempt"] == 1  # The dispatcher has published it.
    workers.write(jwt(600))
    worker.wait_ready()
    assert cluster.run(TRUE)["status"] == "ok"
    assert expired.split(".")[1] not in worker.log


def test_clients_name_the_file_of_a_token_that_does_not_work(kafka, empty, make_cli, cleanup, tmp_path):
    cases = {
        "expired": (jwt(-60).encode(), "the token in {} expired at 20"),
        "refused": (b"hunter2", "it refuses the token in {}: "),
        "two": (b"Bearer hunter2", "{} must hold only the token"),
        "absent": (None, "{}: No such file"),
        "pipe": (None, "{} is not a regular file"),
    }
    os.mkfifo(tmp_path / "pipe")
    commands = {}
    for name, (content, _) in cases.items():
        if content:
            (tmp_path / name).write_bytes(content)
        flags = words(kafka.flags(tmp_path / name))
        commands[name] = cleanup.closing(RunningCli(make_cli(empty), "status", *flags))
    for name, (content, cause) in cases.items():
        is_sent = name in ("expired", "refused")
        with pytest.raises(sandq.AuthenticationFailed if is_sent else sandq.ConfigError) as caught:
            sandq.Client(**kafka.flags(tmp_path / name), connect_timeout_ms=60_000 if is_sent else 100)
        assert commands[name].finish() != 0
        (line,) = commands[name].stderr.splitlines()
        for message in (line, str(caught.value)):
            assert cause.format(tmp_path / name) in message
            assert not content or content.decode()[-7:] not in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_token_may_be_saved_on_windows(kafka, empty, make_cli, tmp_path, encoding):
    (tmp_path / "token").write_text(jwt(600) + "\r\n", encoding)
    flags = kafka.flags(tmp_path / "token")
    done = make_cli(empty)("submit", *words(flags), "-")
    assert done.returncode == 0, done.stderr
    sandq.Client(**flags, namespace=empty.namespace).close()


def test_extensions_go_with_the_token(kafka, empty, make_cli, tmp_path):
    submit = ["submit", *words(kafka.flags(Secret(tmp_path, "opaque").path)), "--kafka-property"]
    cli = make_cli(empty)
    cli.env["ASAN_OPTIONS"] = "detect_leaks=0"  # librdkafka 2.8 leaks its copy of the extensions.
    assert cli(*submit, r"sasl.oauthbearer.extensions=a=1\,pool=ours", "-").returncode == 0
    assert "no such pool" in cli(*submit, r"sasl.oauthbearer.extensions=a=1\,pool=other", "-").stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kafka_protocol": "ssl"}, "needs the kafka-protocol sasl_ssl or sasl_plaintext"),
        ({"kafka_mechanism": "PLAIN"}, "needs the kafka-mechanism OAUTHBEARER"),
        ({"kafka_property": "sasl.mechanisms=PLAIN"}, "needs the kafka-mechanism OAUTHBEARER"),
        ({"kafka_user": "me"}, "cannot be used with kafka-user"),
        ({"kafka_property": "enable.sasl.oauthbearer.unsecure.jwt=true"}, "gets tokens in another way"),
        ({"kafka_property": "sasl.oauthbearer.extensions=a1=b"}, "only letters in a name"),
        (
            {"kafka_token_file": None, "kafka_protocol": "sasl_ssl", "kafka_mechanism": "OAUTHBEARER"},
            "OAUTHBEARER needs kafka-token-file",
        ),
    ],
)
def test_settings_that_conflict_with_a_token_are_refused(kafka, make_cli, tmp_path, change, cause):
    flags = {name: value for name, value in (kafka.flags(tmp_path / "token") | change).items() if value}
    done = make_cli()("status", *words(flags))
    assert done.returncode != 0 and cause in done.stderr
    with pytest.raises(sandq.ConfigError, match=cause):
        sandq.Client(**flags)


def settings_of(cluster, name):
    """The topic's partitions, and the properties that it was created with."""
    resource = ConfigResource("topic", cluster.topic(name))
    found = cluster.kafka.admin.describe_configs([resource])[resource].result(TIMEOUT)
    own = {name: entry.value for name, entry in found.items() if entry.source == 1}  # 1 is the topic itself
    return cluster.kafka.topics()[cluster.topic(name)], own


def test_daemons_keep_what_the_broker_allows_and_stay_correct(kafka, empty):
    kafka.set_policy(empty.namespace, "partitions 1 3", "max.message.bytes")
    flags = {"partitions": 8, "max_record_bytes": 4_000_000}
    dispatcher = empty.add_dispatcher(**flags)
    empty.add_worker(**flags)
    assert settings_of(empty, "jobs") == settings_of(empty, "results") == (3, {})

    lines = [json.loads(line)["message"] for line in dispatcher.log.splitlines()]
    (partitions,) = [line for line in lines if "refused partitions=8, so sandq used 3" in line]
    (size,) = [line for line in lines if "max.message.bytes=4048588" in line and empty.topic("jobs") in line]
    assert empty.topic("events") in partitions and "the broker's default. A job above" in size
    limits = {"output_bytes": 3_000_000}
    fits, cut = empty.run_all({"code": f"print('x' * {n})", "limits": limits} for n in (900_000, 2_000_000))
    assert len(fits["stdout"]) == 900_001
    assert (cut["status"], cut["stdout_truncated"], cut["stdout_bytes"]) == ("ok", True, 2_000_001)


@pytest.mark.parametrize("creator", ["sandq", "sdk"])
@pytest.mark.parametrize(
    ("rules", "batches", "refused"),
    [
        (
            ["segment.ms 14400000 9999999999", "max.message.bytes 0 2097164"],
            (1, {"cleanup.policy": "compact", "segment.ms": "14400000", "max.message.bytes": "2097164"}),
            "refused segment.ms=3600000, so sandq used 14400000",
        ),
        (
            ["cleanup.policy", "segment.ms", "partitions 5 20"],
            (5, {"max.message.bytes": "4048588"}),
            "refused cleanup.policy=compact, so sandq used the broker's default",
        ),
    ],
    ids=["capped", "forbidden"],
)
def test_clients_keep_what_the_broker_allows(
    kafka, empty, make_cli, caplog, creator, rules, batches, refused
):
    kafka.set_policy(empty.namespace, *rules)
    flags = {"max_record_bytes": 4_000_000}
    cli = make_cli(empty)
    if creator == "sandq":
        said = cli("submit", "--no-wait", "--batch", "b", *words(flags), "-", stdin=json.dumps(TRUE)).stderr
        empty.start(1, 1)
    else:
        with sandq.Client(kafka.address, namespace=empty.namespace, **flags) as client:
            empty.start(1, 1)
            list(client.map([TRUE], batch="b"))
        said = caplog.text
    assert settings_of(empty, "batches") == batches
    assert said.count(refused) == 1 and said.count(empty.topic("control")) == 1
    done = cli("results", "--batch", "b", "--follow")
    assert [result["status"] for result in done.results] == ["ok"] and "refused" not in done.stderr


def test_a_broker_that_allows_no_topic_is_quoted(kafka, empty, make_cli):
    kafka.set_policy(empty.namespace, "partitions")
    cause = f"cannot create topic {empty.topic('jobs')}: your plan does not allow this"
    assert cause in make_cli(empty)("status").stderr
    with pytest.raises(sandq.ConnectionFailed, match=cause):
        sandq.Client(kafka.address, namespace=empty.namespace)

    worker = empty.add_worker(wait=False)
    worker.wait_unready(cause)
    kafka.set_policy(empty.namespace)
    wait_until(lambda: empty.topic("events") in empty.kafka.topics(), "the topics")
