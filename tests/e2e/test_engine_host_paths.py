"""What an engine shows of its host, or adds from it, stays out of a sandbox."""

import pytest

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
    assert worker.run({"command": "cat /proc/keys /proc/cmdline", "session": "s"})["stdout"] == ""
