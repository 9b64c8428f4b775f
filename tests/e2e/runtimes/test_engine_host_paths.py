"""An engine's defaults and settings do not show its host's files to a sandbox."""

import pytest

from harness.engines.server import EngineServer

pytestmark = pytest.mark.core


@pytest.mark.runtimes("docker")
def test_dockers_own_masked_paths_stay(engine, local):
    def masked(container):
        return set(engine.api("GET", f"/containers/{container}/json")["HostConfig"]["MaskedPaths"])

    plain = engine.api("POST", "/containers/create", {"Image": engine.need("tiny"), "Cmd": ["/hello"]})["Id"]
    dockers = masked(plain)
    engine.remove(plain)
    worker = local(**engine.flags)
    ours = masked(worker.run({"op": "session.create", "session": "s"})["data"]["container"])
    assert "/proc/kcore" in dockers and ours > dockers
    assert (
        worker.run({"command": "cat /proc/keys /proc/cmdline; echo end", "session": "s"})["stdout"] == "end\n"
    )


@pytest.mark.runtimes("podman")
@pytest.mark.parametrize("oci_runtime", ["runc", pytest.param("runsc", marks=pytest.mark.slow)])
def test_podmans_mounts_conf_reaches_no_job(cleanup, engine_name, local, oci_runtime):
    engine = cleanup.closing(EngineServer(engine_name, oci_runtime=oci_runtime))
    engine.default_image = engine.need("busybox")
    # A time zone is a mount of Podman's too, and a harmless one.
    settings = engine.folder / "containers_conf"
    settings.write_text(settings.read_text().replace("[containers]", '[containers]\ntz = "local"'))
    engine.restart()
    configure = """
        mount -t tmpfs tmpfs /etc/containers && cd /etc/containers
        mkdir secrets && echo entitlement >secrets/key && echo token >token
        printf '%s\\n' $PWD/secrets:/run/secrets $PWD/token:/etc/token >mounts.conf
    """
    engine.run("sh", "-ec", configure)
    read = "cat /run/secrets/key /etc/token; echo done"
    plain = engine.cli("run", "--rm", "--network=none", engine.default_image, "sh", "-c", read)
    assert plain.split() == ["entitlement", "token", "done"]
    worker = local(**engine.flags, oci_runtime=oci_runtime, prewarm=0)
    assert [worker.run({"command": read})["stdout"] for _ in range(2)] == ["done\n"] * 2


@pytest.mark.runtimes("podman")
def test_podman_is_refused_rather_than_left_to_use_another_oci_runtime(engine, make_cli):
    words = ["--runtime", engine.name, "--engine", engine.url, "--oci-runtime", "runsc"]
    done = make_cli()("--stdio", *words, program="sandq-worker")
    assert done.returncode == 1 and "Podman would use 'runc'" in done.stderr
