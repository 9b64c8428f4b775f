"""The fixtures of the end-to-end tests. docs/testing.md describes them."""

import os
from contextlib import ExitStack, closing

import pytest

from harness import Cli, Cluster, Local
from harness.host import Host
from harness.proof import prove_confined
from harness.servers import KafkaServer, RedisServer

# The clusters and local workers that are open, whose logs go into the report of a test that fails.
open_services = []


def pytest_sessionstart():
    if os.geteuid() != 0:
        pytest.exit("the end-to-end tests make cgroups and change user, so they need root: use tests/run", 2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "kafka_address" in item.fixturenames or parameters.get("service") == "kafka":
            item.add_marker("servers")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for service in open_services:
            report.sections += [
                (f"log of {name}", log[-4000:]) for name, log in service.logs().items() if log
            ]


def keep_open(cleanup, service):
    cleanup.enter_context(closing(service))
    open_services.append(service)
    cleanup.callback(open_services.remove, service)
    return service


def server_address(variable, server_class):
    if variable in os.environ:
        yield os.environ[variable]
    else:
        with closing(server_class()) as server:
            yield server.address


@pytest.fixture(scope="session")
def kafka_address():
    yield from server_address("SANDQ_TEST_KAFKA", KafkaServer)


@pytest.fixture(scope="session")
def redis_url():
    yield from server_address("SANDQ_TEST_REDIS", RedisServer)


@pytest.fixture
def cleanup():
    """An ExitStack that the factories share, so that things end in the reverse of the order they began in."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def private_kafka(cleanup):
    """A broker that the test may stop."""
    return cleanup.enter_context(closing(KafkaServer()))


@pytest.fixture
def private_redis(cleanup):
    """A Redis that the test may stop, flush or reconfigure."""
    return cleanup.enter_context(closing(RedisServer()))


def open_cluster(cleanup, kafka, redis, flags):
    cluster = Cluster(kafka, redis, flags)
    cleanup.callback(cluster.delete_data)
    return keep_open(cleanup, cluster)


@pytest.fixture(scope="session")
def cluster(kafka_address, redis_url):
    """One dispatcher and two workers with default settings. Shared, so leave its daemons alone."""
    with ExitStack() as cleanup:
        cluster = open_cluster(cleanup, kafka_address, redis_url, {})
        cluster.start(dispatchers=1, workers=2)
        prove_confined(cluster)
        yield cluster


@pytest.fixture
def make_cluster(cleanup, kafka_address, redis_url):
    """make_cluster(workers=1, lease_ms=2000) is a ready cluster in a fresh namespace. None unsets a flag."""

    def make(dispatchers=1, workers=2, kafka=kafka_address, redis=redis_url, **flags):
        cluster = open_cluster(cleanup, kafka, redis, {"partitions": 2, **flags})
        cluster.start(dispatchers, workers)
        return cluster

    return make


@pytest.fixture
def local(cleanup):
    """local(slots=1) is a fresh `sandq-worker --stdio`; `rootless` and `cgroups` are as for Host."""

    def make(rootless=False, cgroups=True, **flags):
        return keep_open(cleanup, Local(flags, rootless, cgroups))

    return make


def proved_local(rootless):
    with ExitStack() as cleanup:
        worker = keep_open(cleanup, Local({}, rootless))
        prove_confined(worker)
        yield worker


@pytest.fixture(scope="session")
def root_sandbox():
    yield from proved_local(rootless=False)


@pytest.fixture(scope="session")
def rootless_sandbox():
    yield from proved_local(rootless=True)


@pytest.fixture(params=["root", "rootless"])
def sandbox(request):
    """A shared local worker whose sandboxes have been shown to hold."""
    return request.getfixturevalue(f"{request.param}_sandbox")


@pytest.fixture(params=["kafka", "local"])
def service(request):
    """The shared cluster, then a shared local worker: for what must be the same on both."""
    return request.getfixturevalue("cluster" if request.param == "kafka" else "root_sandbox")


@pytest.fixture
def make_cli(cleanup):
    """make_cli(cluster) runs `sandq` against that cluster; make_cli(rootless=True) against none."""

    def make(cluster=None, rootless=False, cgroups=True):
        return Cli(cleanup.enter_context(closing(Host(rootless, cgroups))), cluster and cluster.env)

    return make


@pytest.fixture
def cli(make_cli, cluster):
    """cli("run", "-c", "print(1)") runs `sandq` against the shared cluster."""
    return make_cli(cluster)
