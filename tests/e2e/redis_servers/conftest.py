"""Fixtures for the tests of Sentinel, Redis Cluster and Valkey."""

import subprocess

import pytest

from harness.paths import BUILD


@pytest.fixture
def cluster_on(make_cluster):
    """cluster_on(url, **flags) is a ready dispatcher and worker on that Redis, with one partition."""

    def make(url, dispatchers=1, workers=1, **flags):
        cluster = make_cluster(dispatchers=0, workers=0, partitions=1, **flags)
        cluster.set_flags(redis=url)
        cluster.start(dispatchers, workers)
        return cluster

    return make


@pytest.fixture
def drain():
    """drain(cluster, url, "w1") runs `sandq-worker drain`."""

    def run(cluster, url, *words):
        command = [
            BUILD / "bin/sandq-worker",
            "drain",
            *words,
            "--redis",
            url,
            "--namespace",
            cluster.namespace,
        ]
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)

    return run
