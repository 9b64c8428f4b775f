"""Builds compose/'s images and runs compose.yaml, with mmdebstrap's Debian in place of a registry's.

Podman builds, since it can do so on the machine's network, where the packages are, without a daemon there.
Docker runs the services, inside its own network namespace.
"""

import json
from contextlib import closing
from pathlib import Path

import pytest

from harness import ROOT, wait_until
from harness.daemons.service import parse_result
from harness.engines.server import EngineServer
from harness.paths import BUILD, program
from harness.system.process import run_to_success

pytestmark = [pytest.mark.slow, pytest.mark.engine]

FOLDER = ROOT / "compose"


@pytest.fixture(scope="module")
def builder():
    with closing(EngineServer("podman")) as podman:
        yield podman


def build_flags(builder):
    flags = ["--network=host", "--pull-never", f"--build-arg=BASE={builder.need('base')}"]
    maven = Path.home() / ".m2"  # its mirrors, and what it has fetched already
    return [*flags, *([f"--volume={maven}:/root/.m2:O"] if maven.exists() else [])]


def run_online(builder, *words):
    run_to_success(*builder.online(*words))


def copy_image(builder, docker, image, folder):
    builder.save(image, folder / "image.tar")
    docker.cli("load", "--input", folder / "image.tar")
    (folder / "image.tar").unlink()


def test_the_script_builds_an_image_that_runs_its_language(builder, local):
    run_online(builder, FOLDER / "images/build", "--podman", "gcc", "--", *build_flags(builder))

    worker = local(**builder.flags, image=builder.need("small"))
    result = worker.run({"language": "c", "code": '#include <stdio.h>\nint main(void) { puts("built"); }'})
    assert result.get("stdout") == "built\n", result


def test_the_services_come_up_scale_run_jobs_and_leave_no_container(builder, cleanup, tmp_path):
    docker = cleanup.closing(EngineServer("docker", bridge=True))
    docker.cli("tag", docker.need("small"), "localhost/sandq/default")
    for stage in ("redis", "kafka", "sandq"):
        image = f"localhost/sandq/{stage}"
        target = ["--file", FOLDER / "Dockerfile", "--target", stage, "--tag", image]
        run_online(builder, "podman", "build", *build_flags(builder), *target, ROOT)
        copy_image(builder, docker, image, tmp_path)

    def compose(*words):
        socket = f"SANDQ_ENGINE_SOCKET={docker.socket}"
        return docker.run("env", socket, program("compose"), "--file", FOLDER / "compose.yaml", *words)

    def healthy():
        return [
            each for each in docker.containers("com.docker.compose.service") if "(healthy)" in each["Status"]
        ]

    compose("up", "--detach", "--no-build", "--scale", "worker=3")
    wait_until(lambda: len(healthy()) == 6, "three workers and the other services to be healthy")

    jobs = [{"code": "print(6 * 7)"}, *[{"session": "s", "command": "echo >>count; wc -l <count"}] * 2]
    from_the_host = docker.run(BUILD / "bin/sandq", "submit", "--ordered", "-", stdin=json.dumps(jobs))
    assert [parse_result(line)["stdout"] for line in from_the_host.splitlines()] == ["42\n", "1\n", "2\n"]
    assert compose("exec", "-T", "dispatcher", "sandq", "run", "-c", "print('inside')") == "inside\n"

    compose("down", "--volumes")
    assert docker.containers() == []
