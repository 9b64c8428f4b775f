"""What workloads run on: a stack with default settings, Docker, and clusters with other settings."""

import argparse
import functools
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
from harness.system.process import clean_environment


@dataclass(frozen=True)
class Deployment:
    """A cluster as its client sees it."""

    env: dict[str, str]
    servers: dict[str, list[int]]  # the processes whose CPU is counted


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
        env = clean_environment() | {"SANDQ_STACK_DIR": str(self.folder()), "SANDQ_STACK_BUILD": str(BUILD)}

        def stack(action: str) -> str:
            return subprocess.check_output([ROOT / "compose/stack", action], env=env, text=True)

        self._for_the_run.callback(stack, "down")
        servers: dict[str, list[int]] = {}
        for name, pid in re.findall(r"^([a-z]+)\S* +ready .* pid (\d+)$", stack("up"), re.MULTILINE):
            servers.setdefault(name, []).append(int(pid))
        return Deployment(clean_environment() | dict(re.findall(r"export (\w+)=(.*)", stack("env"))), servers)

    @functools.cached_property
    def docker(self) -> Engine:
        """Docker with its bridge network, as it is usually installed. The tests' engines have none."""
        engine = self._for_the_run.enter_context(closing(EngineServer("docker", bridge=True)))
        engine.default_image = engine.need("small")
        return engine

    def cluster(self, workers: int, **flags: Any) -> Cluster:
        """A cluster in a namespace of its own on the stack's servers, which lasts until the workload ends."""
        cluster = Cluster(self.stack.env["SANDQ_KAFKA"], self.stack.env["SANDQ_REDIS"], flags)
        self.for_the_workload.callback(cluster.delete_data)
        self.for_the_workload.enter_context(closing(cluster))
        cluster.start(1, workers)
        return cluster


def deployment_of(cluster: Cluster) -> Deployment:
    return Deployment(clean_environment() | cluster.env, {})
