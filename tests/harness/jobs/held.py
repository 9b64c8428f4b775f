"""A job that runs for exactly as long as its test wants."""

import itertools
import os
import signal
from typing import Any

from ..daemons.cluster import Cluster
from ..daemons.daemon import Daemon
from ..daemons.service import Job, Source
from ..waiting import wait_until

_serials = itertools.count(1)


class HeldJob:
    """The job waits for a `sleep`, whose unique duration identifies it among a worker's processes."""

    def __init__(self, cluster: Cluster, **fields: Any) -> None:
        self._cluster = cluster
        self._sleep = ["sleep", f"240.{next(_serials)}"]
        command = f"{' '.join(self._sleep)}; echo released"
        self.job: Job = {"command": command, "limits": {"timeout_ms": 250_000}, **fields}

    def start(self) -> Source:
        """Submits the job, and waits until it runs."""
        source = self._cluster.submit(self.job)
        self.wait_running()
        return source

    def runs(self) -> dict[int, Daemon]:
        """The worker of each run that is going on, by the process id of its `sleep`."""
        return {
            pid: worker
            for worker in self._cluster.workers
            for pid, command in worker.account.cgroup.processes().items()
            if command == self._sleep
        }

    def wait_running(self, other_than: Daemon | None = None) -> Daemon:
        def workers() -> list[Daemon]:
            return [worker for worker in self.runs().values() if worker is not other_than]

        return wait_until(workers, "the held job to start")[0]

    def wait_gone(self) -> None:
        wait_until(lambda: not self.runs(), "the held job to be gone")

    def release(self) -> None:
        """Waits for the job to run, then lets it print "released" and end."""
        self.wait_running()
        self.release_if_running()

    def release_if_running(self) -> None:
        for pid in self.runs():
            os.kill(pid, signal.SIGKILL)
