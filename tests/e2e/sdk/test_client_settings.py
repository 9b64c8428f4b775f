"""The Python SDK reads the settings that the command reads, in the same way."""

import gzip
import os
import re
import uuid

import pytest

import sandq
from harness import ROOT
from harness.daemons.kafka_client import Kafka
from harness.system.ports import free_port
from sandq._settings import DAEMON_NAMES, NAMES, Settings, load_settings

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
    page = (ROOT / "docs/reference/settings.md").read_text()
    rows = re.findall(r"^\| `(.*?)` \| D?W?C \| (.*?) \|(?: `(.*?)`)? \|", page, re.MULTILINE)
    rows = [(name.replace("-", "_"), takes, default) for name, takes, default in rows]
    secrets = [f"{name}_file" for name, takes, _ in rows if "a secret" in takes]
    assert set(NAMES) == {name for name, _, _ in rows}.union(secrets)
    assert load_settings({name: default for name, _, default in rows if default}) == Settings()


def test_it_knows_the_name_of_every_setting_of_the_daemons():
    page = (ROOT / "docs/reference/settings.md").read_text()
    rows = re.findall(r"^\| `(.*?)` \| D?W? \| (.*?) \|", page, re.MULTILINE)
    names = [name for name, _ in rows] + [f"{name}-file" for name, takes in rows if "a secret" in takes]
    assert set(DAEMON_NAMES) == {name.replace("-", "_") for name in names}, "see sandq/_setting_names.py"


GOOD = "namespace = mine\n"
REFUSED_FILES = {
    "a misspelt name": b"namspace = mine\n",
    "a misspelt name of the daemons'": b"slot = 3\n",
    "a file for what is no secret": b"namespace-file = /dev/null\n",
    "no name": b"= mine\n",
    "a space that does not break": "namespace\u00a0= mine\n".encode(),
    "such a space before a value": "kafka-user =\u00a0me\n".encode(),
    "such a space after a value": "image = mine\u00a0\n".encode(),
    "twice": b"namespace = a\nNAMESPACE = b\n",
    "twice, and overridden": b"partitions = 1\npartitions = 2\n",
    "twice, of the daemons'": b"slots = 1\nslots = 2\n",
    "a secret and its file": b"redis = a\nredis-file = b\n",
    "a NUL": GOOD.encode() + b"# \0\n",
    "UTF-16 with no mark": GOOD.encode("utf-16-le"),
    "an open quote": b'namespace = "mine\n',
    "a long list": b"kafka-property = a=1\n" * 1025,
    "an empty item": b"kafka-property = a=1,,b=2\n",
    "too large": b"\n" * ((1 << 20) + 1),
    "too large unpacked": gzip.compress(b"\n" * (8 << 20)),
    "damaged gzip": gzip.compress(GOOD.encode())[:10] + b"\xff" * 30,
    "gzip with a wrong checksum": gzip.compress(GOOD.encode(), 0, mtime=0).replace(b"mine", b"mind"),
}
TAKEN_FILES = {
    "the daemons' settings": (GOOD + "label = a\nlabel = b\nredis-file = /absent\nSlots = 3").encode(),
    "big-endian UTF-16": ("\ufeff" + GOOD).encode("utf-16-be"),
    "UTF-32": GOOD.encode("utf-32"),
    "a comment in Latin-1": (GOOD + "# é").encode("latin-1"),
}


@pytest.mark.parametrize("case", [*REFUSED_FILES, *TAKEN_FILES])
def test_it_refuses_the_files_that_the_command_refuses(make_cli, tmp_path, case):
    path = tmp_path / "conf"
    path.write_bytes({**REFUSED_FILES, **TAKEN_FILES}[case])
    done = make_cli()("--config", path, "--partitions", 3, "--print-config")
    if case in TAKEN_FILES:
        assert GOOD in done.stdout and load_settings({"config": path}).namespace == "mine"
        return
    assert done.returncode != 0 and str(path) in done.stderr
    with pytest.raises(sandq.ConfigError, match=re.escape(str(path))):
        load_settings({"config": path, "partitions": 3})


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ("SANDQ_NAMSPACE", "SANDQ_NAMESPACE"),
        ("SANDQ_namespace", "SANDQ_NAMESPACE"),
        ("SANDQ_KAKFA", "SANDQ_KAFKA"),
        ("SANDQ_CONFIGS", "SANDQ_CONFIG"),
        ("SANDQ_KAFKA_PASSWORD_FIKE", "SANDQ_KAFKA_PASSWORD_FILE"),
        ("SANDQ_KAFKA_PORT", None),  # as Kubernetes sets it for a service named sandq-kafka
        ("SANDQ_SLOTS", None),
    ],
)
def test_both_refuse_a_misspelt_variable(make_cli, monkeypatch, variable, meant):
    done = make_cli()("--print-config", env={variable: "1"})
    monkeypatch.setenv(variable, "1")
    if not meant:
        assert done.returncode == 0 and load_settings({}) == Settings()
        return
    assert done.returncode != 0 and f"did you mean '{meant}'" in done.stderr
    with pytest.raises(sandq.ConfigError, match=f"did you mean '{meant}'"):
        load_settings({})


@pytest.mark.parametrize("start", [b"BZh", b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"\xff\xfe", b"\xef\xbb\xbf"])
def test_a_secret_is_the_bytes_of_its_file(make_cli, tmp_path, start):
    path = tmp_path / "secret"
    path.write_bytes(start + b"=hunter2\r\n")
    found = load_settings({"kafka_password_file": path}).kafka_password
    assert found.encode(errors="surrogateescape") == start + b"=hunter2"
    # The command hides a secret's value, but shows the name of a property.
    done = make_cli()("--kafka-property-file", path, "--print-config")
    assert done.returncode == 0 and start + b"=***" in done.stdout_bytes


@pytest.mark.parametrize(
    ("secret", "cause"),
    [(b"a\0b", "NUL"), ("pw".encode("utf-16"), "NUL"), (b"x" * 65537, "larger than 65536")],
    ids=["NUL", "UTF-16", "large"],
)
def test_both_refuse_a_secret_that_would_be_cut(make_cli, tmp_path, secret, cause):
    (tmp_path / "secret").write_bytes(secret)
    done = make_cli()("--kafka-password-file", tmp_path / "secret", "--print-config")
    assert done.returncode != 0 and cause in done.stderr
    with pytest.raises(sandq.ConfigError, match=cause):
        load_settings({"kafka_password_file": tmp_path / "secret"})


def test_a_misspelt_setting_of_a_local_worker_is_named():
    with pytest.raises(sandq.ConfigError, match="did you mean 'slots'"):
        sandq.Client.local(slot=2)


def test_a_wrong_label_or_queue_is_refused_before_anything_is_sent():
    with sandq.Client.local(worker="true") as client:
        for wrong in {"batch": ""}, {"batch": "x" * 257}, {"queue": "bulky"}:
            with pytest.raises(sandq.ConfigError, match=next(iter(wrong))):
                list(client.map([{"command": "true"}], **wrong))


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
        ({"namespace": []}, "namespace: must not be empty"),
        ({"kafka_user": "a\0b"}, "NUL"),
        ({"kafka_property": {"client.id": b"hunter2\xff"}}, "not UTF-8"),
        ({"tenant": ""}, "tenant: must be"),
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


@pytest.mark.long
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
