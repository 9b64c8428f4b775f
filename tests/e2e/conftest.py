"""The fixtures of the end-to-end tests. docs/internals/testing.md describes them."""

import os
import subprocess
import uuid
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest

from harness import Cli, Cluster, Engine, LocalWorker, Relay
from harness.clients.cli import RunningCli
from harness.clients.stand_in import StandIn
from harness.engines.engine import ENGINES
from harness.engines.registry import Registry
from harness.engines.server import EngineServer, TlsEngineServer
from harness.engines.shared import import_images
from harness.jobs.confinement import assert_confined
from harness.jobs.sessions import Workspace
from harness.network.namespace import private_network
from harness.servers.blob_stores import BucketStore, FolderStore, S3Server
from harness.servers.kafka_and_redis import KafkaServer, RedisServer
from harness.system.account import Account

# The clusters and local workers that are open, whose logs go into the report of a test that fails.
open_services = []


class Cleanup(ExitStack):
    def closing(self, thing):
        """Returns `thing`, whose close() is called when the stack ends."""
        return self.enter_context(closing(thing))

    def popen(self, command, **options):
        """Returns a child process, which is killed when the stack ends."""
        child = self.enter_context(subprocess.Popen(command, **options))
        self.callback(child.kill)
        return child


def pytest_sessionstart():
    if os.geteuid() != 0:
        pytest.exit("the end-to-end tests make cgroups and change user, so they need root: use tests/run", 2)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for service in open_services:
            report.sections += [
                (f"log of {name}", log[-4000:]) for name, log in service.logs().items() if log
            ]


def keep_open(cleanup, service):
    cleanup.closing(service)
    open_services.append(service)
    cleanup.callback(open_services.remove, service)
    return service


def once(start):
    """Caches what `start` returns. It remembers a failure too, since each attempt may take minutes."""
    outcomes = {}

    def started(name):
        if name not in outcomes:
            try:
                outcomes[name] = start(name)
            except Exception as error:
                outcomes[name] = error
                raise
        if isinstance(outcomes[name], Exception):
            pytest.fail(f"{name} did not start: {outcomes[name]}", pytrace=False)
        return outcomes[name]

    return started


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
    with Cleanup() as stack:
        yield stack


@pytest.fixture
def private_kafka(cleanup):
    """A broker that the test may stop."""
    return cleanup.closing(KafkaServer())


@pytest.fixture
def private_redis(cleanup):
    """A Redis that the test may stop, flush or reconfigure."""
    return cleanup.closing(RedisServer())


@pytest.fixture
def redis_relay(cleanup, private_redis):
    """A daemon that is given `redis=f"redis://{redis_relay.address}"` can be cut off from `private_redis`."""
    relay = Relay(private_redis.port)
    cleanup.callback(relay.cut)
    return relay


def open_cluster(cleanup, kafka, redis, flags):
    cluster = Cluster(kafka, redis, flags)
    cleanup.callback(cluster.delete_data)
    return keep_open(cleanup, cluster)


@pytest.fixture(scope="session")
def cluster(kafka_address, redis_url):
    """One dispatcher and two workers with default settings. Tests share it, so must not stop its daemons."""
    with Cleanup() as cleanup:
        cluster = open_cluster(cleanup, kafka_address, redis_url, {})
        cluster.start(dispatchers=1, workers=2)
        assert_confined(cluster)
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
def bare_cluster(make_cluster):
    """A fresh namespace with no daemon."""
    return make_cluster(dispatchers=0, workers=0)


@pytest.fixture
def stand_in(cleanup, bare_cluster):
    """Lets the test answer the jobs that are sent to `bare_cluster`."""
    return cleanup.closing(StandIn(bare_cluster))


@pytest.fixture
def label():
    """A label that no other test's batch has."""
    return f"batch {uuid.uuid4().hex}"


@pytest.fixture
def local(cleanup):
    """local(slots=1) is a fresh `sandq-worker --stdio`; `rootless` and `cgroups` are as for Account."""

    def make(rootless=False, cgroups=True, launcher=(), **flags):
        return keep_open(cleanup, LocalWorker(flags, rootless, cgroups, launcher=launcher))

    return make


@pytest.fixture(scope="session")
def shared_engines():
    """shared_engines("docker") is started on first use, with the images of the languages."""

    @once
    def shared(name):
        if "SANDQ_TEST_ENGINES" in os.environ:
            engine = Engine(name, Path(os.environ["SANDQ_TEST_ENGINES"]) / name)
        else:
            engine = cleanup.closing(EngineServer(name))
        import_images(engine)
        return engine

    with Cleanup() as cleanup:
        yield shared


@pytest.fixture(params=ENGINES)
def engine_name(request):
    return request.param


@pytest.fixture
def engine(shared_engines, engine_name):
    """Docker, then Podman. Tests share it, so must leave it running and remove only what they made."""
    return shared_engines(engine_name)


@pytest.fixture
def private_engine(cleanup, engine_name):
    """private_engine(tls=True) is Docker, then Podman, for the test to stop. It has the small image alone."""

    def make(tls=False):
        engine = keep_open(cleanup, TlsEngineServer(engine_name) if tls else EngineServer(engine_name))
        engine.default_image = engine.need("small")
        return engine

    return make


@pytest.fixture
def registry(cleanup):
    """registry(engine, user, password) is an empty registry that this engine alone can reach."""

    def make(engine, user=None, password=None):
        return keep_open(cleanup, Registry(engine, user, password))

    return make


@pytest.fixture(params=["native", *ENGINES])
def runtime(request):
    return request.param


@pytest.fixture
def runtime_flags(shared_engines, runtime):
    """make_cluster(**runtime_flags) is a cluster on each runtime in turn."""
    return {} if runtime == "native" else shared_engines(runtime).flags


@pytest.fixture
def any_runtime(cleanup, shared_engines, runtime):
    """any_runtime(slots=1) is a fresh local worker, on each runtime in turn."""
    engine = None if runtime == "native" else shared_engines(runtime)

    def make(**flags):
        return keep_open(cleanup, LocalWorker(flags, engine=engine))

    return make


@pytest.fixture(scope="session")
def shared_workers(shared_engines):
    """shared_workers("rootless") is started on first use, and its sandboxes have been shown to hold."""

    @once
    def shared(kind):
        engine = shared_engines(kind) if kind in ENGINES else None
        worker = keep_open(cleanup, LocalWorker({}, rootless=kind == "rootless", engine=engine))
        assert_confined(worker)
        return worker

    with Cleanup() as cleanup:
        yield shared


@pytest.fixture(scope="session")
def root_sandbox(shared_workers):
    return shared_workers("root")


@pytest.fixture
def any_sandbox(shared_workers, runtime):
    """A shared local worker on each runtime in turn."""
    return shared_workers("root" if runtime == "native" else runtime)


@pytest.fixture(params=["root", "rootless", *ENGINES])
def sandbox(request, shared_workers):
    """As any_sandbox, and on `native` also as an ordinary user."""
    return shared_workers(request.param)


@pytest.fixture
def space(cleanup, sandbox):
    """A fresh session on each `sandbox` in turn, for tests of its files."""
    return cleanup.closing(Workspace(sandbox))


@pytest.fixture(params=["kafka", "local", *ENGINES])
def service(request, shared_workers):
    """The shared cluster, then a shared local worker on each runtime: for what must be the same on all."""
    if request.param == "kafka":
        return request.getfixturevalue("cluster")
    return shared_workers("root" if request.param == "local" else request.param)


@pytest.fixture
def make_cli(cleanup):
    """make_cli(cluster) runs `sandq` against that cluster; make_cli(rootless=True) against none."""

    def make(cluster=None, rootless=False, cgroups=True):
        return Cli(cleanup.closing(Account(rootless, cgroups)), cluster and cluster.env)

    return make


@pytest.fixture
def cli(make_cli, cluster):
    """cli("run", "-c", "print(1)") runs `sandq` against the shared cluster."""
    return make_cli(cluster)


@pytest.fixture
def local_cli(make_cli):
    """local_cli("run", "-c", "print(1)") runs `sandq --local`."""
    return partial(make_cli(), "--local")


@pytest.fixture(scope="session")
def s3_server():
    with closing(S3Server()) as server:
        yield server


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.long)])
def blob_store(request, cleanup):
    """An empty blob store: a folder, and then an S3 bucket."""
    store = FolderStore() if request.param == "folder" else BucketStore(request.getfixturevalue("s3_server"))
    return cleanup.closing(store)


@pytest.fixture
def blob_flags(blob_store):
    """make_cluster(**blob_flags) is a cluster on each kind of store in turn."""
    return blob_store.flags


@pytest.fixture
def netns(request, cleanup, tmp_path):
    """A private network, in which the names in the test module's HOSTS resolve."""
    return cleanup.enter_context(private_network(tmp_path, request.module.HOSTS))


@pytest.fixture
def serve(cleanup, netns):
    """serve(WebServer, 80, pages) is a server in that private network."""
    return lambda kind, *arguments: cleanup.closing(netns.call(kind, *arguments))


@pytest.fixture(params=["kafka", "local"])
def kafka_or_local(request, make_cli):
    """A `Cli` and the first words of its command line, for a cluster and then for --local."""
    return (make_cli(), ["--local"]) if request.param == "local" else (request.getfixturevalue("cli"), [])


@pytest.fixture
def start(cleanup):
    """start(cli, "exec", "true") is a `sandq` that still runs."""
    return lambda cli, *words: cleanup.closing(RunningCli(cli, *words))
