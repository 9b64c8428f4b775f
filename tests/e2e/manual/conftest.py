"""What the tests of the manual share: an installed tree, one cluster, and a user's shell."""

import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from user_shell import UserShell

from harness import wait_until
from harness.clients.sdk import cluster_with_services, environment, worker_script
from harness.jobs.confinement import assert_confined
from harness.paths import BUILD
from harness.system.account import Account


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """What `cmake --install` leaves, moved to another path. Its `cc` is strict, and its `python3` is ours."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True, capture_output=True
    )
    moved = (folder / "first").rename(folder / "moved")
    sanitized = "SANDQ_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
    flags = "-Wall -Wextra -Werror" + " -fsanitize=address,undefined" * sanitized
    for name, command in {"cc": f"{shutil.which('cc')} {flags}", "python3": sys.executable}.items():
        (moved / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (moved / "bin" / name).chmod(0o755)
    return moved


@pytest.fixture(scope="session")
def manual_cluster(kafka_address, redis_url):
    with cluster_with_services(kafka_address, redis_url) as cluster:
        assert_confined(cluster)
        yield cluster


@pytest.fixture
def sdk_cluster(manual_cluster):
    """The shared cluster. It forgets a test's sessions afterwards, so that pages may use the same names."""
    yield manual_cluster

    def all_are_killed():
        live = manual_cluster.run({"op": "session.list"})["data"]["sessions"]
        manual_cluster.run_all({"op": "session.kill", "session": each["session"]} for each in live)
        return not live

    wait_until(all_are_killed, "the sessions to end")
    for key in manual_cluster.keys():
        if key.startswith(f"{manual_cluster.namespace}:session:default/"):
            manual_cluster.redis.delete(key)


@pytest.fixture
def env(sdk_cluster, cleanup):
    """The environment of a program that uses the SDK, with a sandq-worker on PATH."""
    folder = worker_script(cleanup.enter_context(closing(Account()))).parent
    made = environment(sdk_cluster)
    return {**made, "PATH": f"{folder}:{made['PATH']}"}


@pytest.fixture
def make_shell(redis_url, prefix, cleanup):
    """make_shell(cluster) is a shell whose variables name that cluster's servers and namespace."""

    def make(cluster):
        account = cleanup.enter_context(closing(Account()))
        variables = {**environment(cluster), "SANDQ_REDIS": redis_url}
        return cleanup.enter_context(closing(UserShell(account, prefix, variables)))

    return make


@pytest.fixture
def shell(make_shell, sdk_cluster):
    return make_shell(sdk_cluster)
