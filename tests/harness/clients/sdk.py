"""What the tests of the Python SDK share."""

import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import sandq

from ..daemons.cluster import Cluster
from ..jobs.endpoint import endpoint_flags
from ..network.indexes import pip_pages
from ..network.web import Site, page
from ..paths import ROOT
from ..servers.blob_stores import FolderStore
from ..system.account import Account
from ..system.process import clean_environment
from ..waiting import TIMEOUT

PACKAGE = ROOT / "client/python"


def settings_for(cluster: Cluster) -> dict[str, str]:
    return {"kafka": cluster.env["SANDQ_KAFKA"], "namespace": cluster.namespace}


def connect(cluster: Cluster, **settings: int | str) -> sandq.Client:
    patience = {"connect_timeout_ms": int(TIMEOUT * 1000)}
    return sandq.Client(**{**settings_for(cluster), **patience, **settings})  # type: ignore[arg-type]


def worker_script(account: Account) -> Path:
    """A `sandq-worker` in the account's folder, which starts the real one in the account's cgroup."""
    script = account.folder / "sandq-worker"
    command = [
        "env",
        *(f"{name}={value}" for name, value in account.env.items()),
        *account.command("sandq-worker"),
    ]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script


@contextmanager
def package_index() -> Iterator[str]:
    """The URL of an index that has one package, which stands in for humanize."""
    with closing(Site()) as site:
        for path, body in pip_pages("humanize", "1.0", "intcomma = '{:,}'.format").items():
            site.routes[path] = page(body, content_type="text/html")
        yield f"http://localhost:{site.port}/simple/"


@contextmanager
def cluster_with_services(kafka: str, redis_url: str) -> Iterator[Cluster]:
    """A cluster whose one worker has a blob store, endpoints and a package index."""
    with ExitStack() as cleanup:
        store = cleanup.enter_context(closing(FolderStore()))
        flags = {**store.flags, **endpoint_flags(), "pip_index": cleanup.enter_context(package_index())}
        cluster = Cluster(kafka, redis_url, {"partitions": 2, **flags})
        cleanup.callback(cluster.delete_data)
        cleanup.enter_context(closing(cluster))
        cluster.start(dispatchers=1, workers=1)
        yield cluster


def environment(cluster: Cluster, package: Path | None = PACKAGE) -> dict[str, str]:
    """The variables of a program that imports sandq from `package`, or if None from its installation."""
    patience = {"SANDQ_CONNECT_TIMEOUT_MS": str(int(TIMEOUT * 1000))}
    found = {"PYTHONPATH": str(package or ""), "PYTHONDONTWRITEBYTECODE": "1"}
    return {**clean_environment(), **cluster.env, **patience, **found}


def run_python(*words: object, env: Mapping[str, str], cwd: Path, python: object = sys.executable) -> str:
    """Returns the standard output of a program that must succeed and warn of nothing."""
    command = list(map(str, [python, "-W", "error", *words]))
    done = subprocess.run(
        command, env=env, cwd=cwd, capture_output=True, text=True, timeout=4 * TIMEOUT, check=False
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
