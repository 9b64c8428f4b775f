"""The Python SDK reads the settings that the command reads, in the same way."""

import gzip
import os
import re
import uuid

import pytest

import sandq
from harness import ROOT
from harness.kafka import Kafka
from harness.ports import free_port
from sandq._settings import NAMES, Settings, load_settings

FILE = """
# a comment
kafka = "a:1,b:2"  # another
Namespace = from-file
max_record_bytes = 500000
slots = 3
kafka-user = a#b #c
kafka-property = x=1, y=2\\,3
kafka-property = z=4
create-topics = OFF
"""


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("SANDQ_"):
            monkeypatch.delenv(name)


def test_it_has_every_setting_of_a_client_with_the_same_default():
    page = (ROOT / "docs/settings-reference.md").read_text()
    rows = re.findall(r"^\| `(.*?)` \| D?W?C \| (.*?) \|(?: `(.*?)`)? \|", page, re.MULTILINE)
    rows = [(name.replace("-", "_"), takes, default) for name, takes, default in rows]
    secrets = [f"{name}_file" for name, takes, _ in rows if "a secret" in takes]
    assert set(NAMES) == {name for name, _, _ in rows}.union(secrets)
    assert load_settings({name: default for name, _, default in rows if default}) == Settings()


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode())]
)
def test_arguments_beat_variables_which_beat_the_file(tmp_path, monkeypatch, save):
    (tmp_path / "conf").write_bytes(save(FILE))
    (tmp_path / "secret").write_text("p w\n")
    variables = {"CONFIG": tmp_path / "conf", "NAMESPACE": "from-variable", "PARTITIONS": 2, "KAFKA": ""}
    for name, value in {**variables, "KAFKA_PASSWORD_FILE": tmp_path / "secret"}.items():
        monkeypatch.setenv(f"SANDQ_{name}", str(value))
    found = load_settings({"partitions": 5})
    assert (found.kafka, found.namespace, found.partitions) == ("a:1,b:2", "from-variable", 5)
    assert (found.kafka_user, found.kafka_password, found.max_record_bytes) == ("a#b", "p w", 500000)
    assert found.kafka_property == ("x=1", "y=2,3", "z=4") and not found.create_topics
    assert "p w" not in repr(found)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"namespce": "a"}, "did you mean 'namespace'"),
        ({"namespace": "a b"}, "namespace: must be"),
        ({"partitions": 0}, "from 1 to 1024"),
        ({"config": "/missing"}, "cannot read /missing"),
        ({"kafka_password": "hunter2"}, "would not be used"),
        ({"kafka_property": {"no.such": "hunter2"}}, "no.such"),
        ({"kafka_property": ["enable.idempotence=hunter2"]}, "enable.idempotence"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(sandq.ConfigError, match=cause) as caught:
        sandq.Client(f"127.0.0.1:{free_port()}", **settings)
    assert "hunter2" not in str(caught.value)


def test_an_absent_broker_gives_one_error_and_prints_nothing(capfd):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(sandq.ConnectionFailed, match=f"cannot reach Kafka at {address}: "):
        sandq.Client(address, connect_timeout_ms=300)
    assert capfd.readouterr() == ("", "")


def test_missing_topics_are_created_unless_that_is_off(kafka_address, cleanup):
    kafka, namespace = Kafka(kafka_address), f"test-{uuid.uuid4().hex[:8]}"

    def topics():
        return {name: count for name, count in kafka.topics().items() if name.startswith(namespace)}

    cleanup.callback(lambda: kafka.delete_topics(list(topics())))
    with pytest.raises(sandq.ConnectionFailed, match="create-topics is off"):
        sandq.Client(kafka_address, namespace=namespace, create_topics=False)
    assert topics() == {}
    sandq.Client(kafka_address, namespace=namespace, partitions=2).close()
    assert topics() == {
        f"{namespace}.{name}": 2 for name in ("jobs", "jobs.bulk", "control", "results", "events")
    }
