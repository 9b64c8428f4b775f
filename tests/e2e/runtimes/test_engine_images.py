"""Which images an engine's sandboxes come from, and what they take from them."""

import subprocess
import uuid

import pytest

HELLO = {"argv": ["/hello"]}
SILENT_SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
sys.stdin.read()
"""


def on(image, job=HELLO):
    return {**job, "sandbox": {"image": image}}


def publish(engine, registry):
    """An image that only the registry has."""
    image = f"{registry.address}/tests/hello"
    engine.cli("tag", engine.need("tiny"), image)
    engine.push(image)
    engine.remove_image(image)
    return image


def forget(engine, image):
    if engine.has_image(image):
        engine.remove_image(image)


@pytest.fixture
def derive(engine, cleanup):
    """derive("ENV A=b") is the small image with those Dockerfile instructions."""

    def make(*instructions):
        image = f"localhost/tests/{uuid.uuid4().hex}"
        base = engine.api("POST", "/containers/create", {"Image": engine.need("small"), "Cmd": ["true"]})[
            "Id"
        ]
        changes = [word for instruction in instructions for word in ("--change", instruction)]
        engine.cli("commit", *changes, base, image)
        engine.remove(base)
        cleanup.callback(engine.remove_image, image)
        return image

    return make


@pytest.mark.core
def test_an_image_needs_no_shell(engine, local):
    job = {**HELLO, "files": [{"path": "in/file", "content": "kept"}], "collect": ["in/*"]}
    result = local(**engine.flags).run(on(engine.need("tiny"), job))
    assert (result["status"], result["stdout"].strip(), result["files"][0]["size"]) == ("ok", "hello", 4)


def test_an_image_gives_its_variables_and_nothing_else(engine, local, derive):
    image = derive(
        "ENV GREETING=hello",
        "ENV HOME=/root",
        "USER 7",
        'ENTRYPOINT ["/bin/false"]',
        "WORKDIR /opt",
        "VOLUME /var/tmp",
    )
    command = "echo $GREETING $HOME $(id -u) $PWD; touch /var/tmp/file"
    result = local(**engine.flags).run(on(image, {"command": command}))
    assert result["stdout"] == "hello /home/sandbox 1000 /workspace\n"
    assert "Read-only" in result["stderr"]


@pytest.mark.core
def test_sandboxes_share_one_pull_with_the_operators_credentials(engine, local, registry, cleanup):
    server = registry(engine, "user", "pass:word?>~")
    image = publish(engine, server)
    engine.cli("logout", server.address)
    cleanup.callback(forget, engine, image)

    refusal = local(**engine.flags).run(on(image))["error"]
    assert refusal["code"] == "image_unavailable" and "auth" in refusal["message"]

    worker = local(**engine.flags, registry_auth=server.auth_file, slots=3, log_level="info")
    assert [result["stdout"].strip() for result in worker.run_all([on(image)] * 3)] == ["hello"] * 3
    assert worker.worker.log.count(f"pulling {image}") == 1


def test_a_public_image_is_pulled_and_a_missing_one_is_unavailable(engine, local, registry, cleanup):
    image = publish(engine, registry(engine))
    cleanup.callback(forget, engine, image)
    found, missing = local(**engine.flags).run_all([on(image), on(f"{image}:absent")])
    assert found["status"] == "ok"
    assert missing["error"]["code"] == "image_unavailable"
    assert "manifest unknown" in missing["error"]["message"]


def test_a_pull_from_a_silent_registry_ends_in_time(engine, local):
    command = engine.inside("/usr/bin/python3", "-c", SILENT_SERVER)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        image = f"localhost:{int(server.stdout.readline())}/any"
        refusal = local(**engine.flags, pull_timeout_ms=1000).run(on(image))["error"]
    assert refusal["code"] == "image_unavailable" and "--pull-timeout-ms" in refusal["message"]


def test_an_images_name_never_becomes_another_call(engine, local):
    names = ["../info", "a/../../containers", "a?b=c", "a#b", "a%2fb", "a&tag=b"]
    results = local(**engine.flags).run_all([on(name) for name in names])
    assert {result["error"]["code"] for result in results} <= {"image_unavailable", "invalid_job"}
