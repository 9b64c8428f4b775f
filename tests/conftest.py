"""Which tests a run includes, and how it starts. pytest reads this before it looks into e2e/."""

import os
import signal
from contextlib import ExitStack

import pytest

from harness.engines.engine import ENGINES
from harness.engines.shared import share_engines
from harness.servers.kafka_and_redis import share_servers

# A test is `long` without a mark if it uses one of these fixtures, which download or start a server,
LONG_FIXTURES = {"s3_server", "private_kafka"}
# or if its parameters' id has one of these words. A quick run installs none of these toolchains.
LONG_LANGUAGES = {"java", "go", "rust"}


def pytest_configure(config):
    if config.getoption("quick"):
        if config.getoption("engines") or config.getoption("soak"):
            raise pytest.UsageError("--quick goes with neither --engines nor --soak")
        os.environ["SANDQ_TEST_QUICK"] = "1"

    # A run that was started in the background ignores these signals, and its children would inherit that.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption(
        "--engines", action="store_true", help="run every test on Docker and Podman, and the slow ones"
    )
    parser.addoption(
        "--quick", action="store_true", help="run the tests of the native runtime that are not marked long"
    )
    parser.addoption("--soak", action="store_true", help="run the long tests of memory, and no others")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    if "SANDQ_TEST_ENGINES" not in os.environ and not config.getoption("quick"):
        share_engines(cleanup)
    share_servers(cleanup)


def variant(item):
    """What the fixtures that choose a service or a runtime have chosen for this test."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return [
        parameters[name] for name in ("runtime", "engine_name", "sandbox", "service") if name in parameters
    ]


def needs_full_run(item):
    words = item.callspec.id.split("-") if hasattr(item, "callspec") else []
    return LONG_FIXTURES.intersection(item.fixturenames) or LONG_LANGUAGES.intersection(words)


def is_wanted(item, runtime):
    if item.config.getoption("quick") and any(map(item.get_closest_marker, ("long", "engine"))):
        return False
    if bool(item.get_closest_marker("soak")) != item.config.getoption("soak"):
        return False
    only = item.get_closest_marker("runtimes")
    if only and runtime not in only.args:
        return False
    if item.config.getoption("engines"):
        return True
    return not item.get_closest_marker("slow") and (runtime == "native" or item.get_closest_marker("core"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    kept, dropped = [], []
    for item in items:
        runtime = next((name for name in variant(item) if name in ENGINES), "native")
        if runtime != "native":
            item.add_marker("engine")
        if "kafka_address" in item.fixturenames or "kafka" in variant(item):
            item.add_marker("servers")
        if needs_full_run(item):
            item.add_marker("long")
        # One process runs all of a file's tests, since they share its fixtures.
        item.add_marker(pytest.mark.xdist_group(item.path.stem + (runtime != "native") * "-engines"))
        (kept if is_wanted(item, runtime) else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    # Tests on an engine go last, since they wait until it has imported its images.
    items[:] = sorted(kept, key=lambda item: bool(item.get_closest_marker("engine")))
