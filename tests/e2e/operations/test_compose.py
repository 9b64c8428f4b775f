"""What the real Docker Compose makes of compose.yaml."""

import re
import subprocess

import pytest
import yaml

from harness import ROOT
from harness.paths import program
from harness.system.process import clean_environment

pytestmark = pytest.mark.long

FOLDER = ROOT / "compose"


def services(**variables):
    command = [program("compose"), "--file", FOLDER / "compose.yaml", "config"]
    printed = subprocess.check_output(command, env={**clean_environment(), **variables}, text=True)
    return yaml.safe_load(printed)["services"]


def published(service):
    """Compose 1 prints a port as text, and later ones as its parts."""
    return [
        port.rpartition(":")[0] if isinstance(port, str) else f"{port.get('host_ip')}:{port['published']}"
        for port in service.get("ports", [])
    ]


def test_every_service_has_a_health_check():
    checked = {name for name, service in services().items() if service["healthcheck"]["test"]}
    assert checked == {"kafka", "redis", "dispatcher", "worker"}


@pytest.mark.parametrize(("variables", "port"), [({}, 9092), ({"SANDQ_KAFKA_PORT": "19092"}, 19092)])
def test_only_kafka_has_a_port_and_that_on_loopback_where_it_says_it_is(variables, port):
    found = services(**variables)
    ports = {name: published(service) for name, service in found.items() if published(service)}
    assert ports == {"kafka": [f"127.0.0.1:{port}"]}
    assert f"HOST://127.0.0.1:{port}" in " ".join(found["kafka"]["command"])
    assert not [name for name, service in found.items() if "network_mode" in service]


def test_every_image_is_a_stage_of_the_dockerfile():
    stages = set(re.findall(r"^FROM \S+ AS (\S+)", (FOLDER / "Dockerfile").read_text(), re.MULTILINE))
    found = services().values()
    built = {service["image"]: service["build"]["target"] for service in found if "build" in service}
    assert set(built) == {service["image"] for service in found}
    assert built and set(built.values()) <= stages
