"""What workloads run on: a stack with default settings, Docker, and clusters with other settings."""

import argparse
import functools
import os
import re
import subprocess
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, Cluster, Engine
from harness.engines.server import EngineServer
from harness.paths import BUILD
from harness.servers.kafka_and_redis import RedisServer
from harness.system.process import clean_environment


@dataclass(frozen=True)
class Deployment:
    """A cluster as its client sees it."""

    env: dict[str, str]
    servers: dict[str, list[int]]  # the processes whose CPU is counted
    sandq: str = str(BUILD / "bin/sandq")


class Testbed:
    def __init__(self, arguments: argparse.Namespace, for_the_run: ExitStack) -> None:
        self.arguments = arguments
        self.for_the_workload = ExitStack()
        self._for_the_run = for_the_run
        self._scratch = for_the_run.enter_context(tempfile.TemporaryDirectory(prefix="sandq-bench-"))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    @functools.cached_property
    def stack(self) -> Deployment:
        return self.stack_until(self._for_the_run, BUILD)

    def stack_until(self, lifetime: ExitStack, build: Path) -> Deployment:
        env = clean_environment() | {"SANDQ_STACK_DIR": str(self.folder()), "SANDQ_STACK_BUILD": str(build)}

        def stack(action: str) -> str:
            return subprocess.check_output([ROOT / "compose/stack", action], env=env, text=True)

        lifetime.callback(stack, "down")
        servers: dict[str, list[int]] = {}
        for name, pid in re.findall(r"^([a-z]+)\S* +ready .* pid (\d+)$", stack("up"), re.MULTILINE):
            servers.setdefault(name, []).append(int(pid))
        addresses = dict(re.findall(r"export (\w+)=(.*)", stack("env")))
        return Deployment(clean_environment() | addresses, servers, str(build / "bin/sandq"))

    @functools.cached_property
    def docker(self) -> Engine:
        """Docker with its bridge network, as it is usually installed. The tests' engines have none."""
        engine = self._for_the_run.enter_context(closing(EngineServer("docker", bridge=True)))
        engine.default_image = engine.need("small")
        return engine

    def cluster(self, workers: int, **flags: Any) -> Cluster:
        """A cluster in a namespace of its own on the stack's servers, which lasts until the workload ends."""
        env = self.stack.env
        return self.cluster_until(
            self.for_the_workload, workers, env["SANDQ_KAFKA"], env["SANDQ_REDIS"], **flags
        )

    def cluster_until(
        self, lifetime: ExitStack, workers: int, kafka: str = "", redis: str = "", **flags: Any
    ) -> Cluster:
        """By default it has a new Redis, and the broker that SANDQ_TEST_KAFKA names or else the stack's."""
        kafka = kafka or os.environ.get("SANDQ_TEST_KAFKA") or self.stack.env["SANDQ_KAFKA"]
        cluster = Cluster(kafka, redis or lifetime.enter_context(closing(RedisServer())).address, flags)
        lifetime.callback(cluster.delete_data)
        lifetime.enter_context(closing(cluster))
        cluster.start(1, workers)
        return cluster


def deployment_of(cluster: Cluster) -> Deployment:
    return Deployment(clean_environment() | cluster.env, {})
