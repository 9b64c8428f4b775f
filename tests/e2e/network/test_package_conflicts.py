"""An install never breaks a package that imported before, and one that fails leaves nothing of itself."""

import pytest

from harness import wait_until
from harness.jobs.samples import install, succeed
from harness.network.indexes import join_pages, npm_pages, pip_pages
from harness.network.web import WebServer

pytestmark = pytest.mark.long

HOSTS = {"index.test": "127.0.0.1"}
ORIGIN = "http://index.test"


def npm(name, version, code="", **fields):
    return npm_pages(ORIGIN, name, code, {"version": version, **fields})


def plugin(version, abi):
    """A package that, like a compiled one, fails in a submodule with another `basis` and does not say so."""
    files = {
        "plugin/__init__.py": "",
        "plugin/draw.py": f"import basis\nassert basis.ABI == {abi}, 'wrong ABI'",
    }
    return pip_pages("plugin", version, files, ["basis"])


HANGS = {"scripts": {"install": "node index.js"}, "hasInstallScript": True}
PAGES = join_pages(
    # Debian's matplotlib cannot load with this numpy.
    pip_pages("numpy", "99.0", {"numpy/__init__.py": ""}),
    pip_pages("frames", "1.0", "import numpy; VERSION = 1", ["numpy"]),
    pip_pages("frames", "2.0", "import numpy; VERSION = 2", ["numpy>=99"]),
    *(
        pip_pages("basis", version, f"ABI = {version[0]}; V = '{version}'")
        for version in ("1.0", "1.5", "2.0", "3.0")
    ),
    plugin("1.0", 1),
    plugin("2.0", 2),
    pip_pages("modern", "1.0", "", ["basis>=1.5"]),
    pip_pages(
        "careful", "1.0", "try:\n    import extra\nexcept ImportError:\n    pass\nelse:\n    extra.old_api"
    ),
    pip_pages("extra", "1.0", ""),
    pip_pages("fatal", "1.0", {"fatal.pth": "import os; os._exit(1)"}),
    pip_pages("huge", "1.0", {"huge.py": "#" * (24 << 20)}, ["basis>=2"]),
    npm("basis", "1.0.0", "exports.old = () => 1"),
    npm("basis", "2.0.0"),
    npm("plugin", "1.0.0", "require('basis').old()"),
    npm("parent", "1.0.0", dependencies={"basis": "1"}),
    npm("parent", "2.0.0"),
    npm(
        "slow",
        "1.0.0",
        "require('http').get(process.env.npm_config_registry + 'begun'); setInterval(Date, 999)",
        **HANGS,
    ),
)

LIST_HOME = {"session": "s", "command": "find ~ /tmp -type f -exec cksum {} + | sort; ls -A ~ /tmp"}


@pytest.fixture
def index(serve):
    return serve(WebServer, 80, PAGES)


@pytest.fixture
def worker(netns, index, any_runtime):
    return netns.call(any_runtime, pip_index=f"{ORIGIN}/simple/", npm_registry=f"{ORIGIN}/npm/")


def python(worker, code):
    return succeed(worker, {"session": "s", "language": "python", "code": code})


def fail_without_a_trace(worker, job):
    before = succeed(worker, LIST_HOME)
    result = worker.run(job)
    assert result["status"] == "failed" and succeed(worker, LIST_HOME) == before
    return result["stderr"]


def test_a_package_of_the_image_is_not_shadowed_by_one_that_breaks_others(worker):
    succeed(worker, install("python", "frames"))
    assert python(worker, "import frames, matplotlib.transforms; print(frames.VERSION)") == "1\n"


def test_an_earlier_install_keeps_working_or_the_later_one_is_refused(worker):
    succeed(worker, install("python", "plugin==1.0", "basis==1.0"))
    version = "import basis, plugin.draw; print(basis.V)"
    succeed(worker, install("python", "modern"))
    assert python(worker, version) == "1.5\n"

    complaint = fail_without_a_trace(worker, install("python", "basis==3.0"))
    assert complaint.endswith("imported before:\n  plugin.draw: AssertionError: wrong ABI\n")


@pytest.mark.slow
def test_a_broken_package_is_upgraded_where_nothing_else_helps(worker):
    succeed(worker, install("python", "plugin==1.0", "basis==1.0"))
    succeed(worker, install("python", "basis==2.0"))
    assert python(worker, "import basis, plugin.draw; print(basis.V)") == "2.0\n"


@pytest.mark.slow
def test_a_new_package_can_break_another_or_python_itself(worker):
    succeed(worker, install("python", "careful"))
    assert "careful: AttributeError" in fail_without_a_trace(worker, install("python", "extra"))
    assert "does not start" in fail_without_a_trace(worker, install("python", "fatal"))


def test_an_install_that_fills_the_disk_is_undone(worker):
    succeed(worker, install("python", "basis==1.0", limits={"disk_mib": 32}))
    job = install("python", "huge", limits={"disk_mib": 32})
    assert "No space left" in fail_without_a_trace(worker, job)


def test_npm_neither_removes_nor_replaces_what_a_package_uses(worker):
    succeed(worker, install("javascript", "parent@1", "plugin"))
    succeed(worker, install("javascript", "parent@2"))
    succeed(worker, {"session": "s", "language": "javascript", "code": "require('plugin')"})
    assert "plugin: TypeError" in fail_without_a_trace(worker, install("javascript", "basis@2"))


@pytest.mark.core
def test_an_install_that_is_killed_is_undone(worker, index):
    succeed(worker, install("javascript", "basis@1"))
    before = succeed(worker, LIST_HOME)
    source = worker.submit(install("javascript", "basis@2", "slow", id="slow"))
    wait_until(lambda: any("/begun" in request.line for request in index.requests), "the install script")
    worker.run({"op": "cancel", "target": "slow"})
    assert worker.result(source).value["status"] == "cancelled"
    assert succeed(worker, LIST_HOME) == before
