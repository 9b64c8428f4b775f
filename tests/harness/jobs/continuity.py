"""Shows whether a cluster's work went on undisturbed through a change of its Redis."""

from ..daemons.cluster import Cluster
from ..waiting import wait_until
from .held import HeldJob
from .samples import count_in


class WorkUnderWay:
    """An idle session, a session's running job and a running stateless job. It needs three slots."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        assert cluster.run(count_in("idle"))["stdout"] == "1\n"
        self._held = [HeldJob(cluster), HeldJob(cluster, session="busy")]
        self._sources = [held.start() for held in self._held]

    def assert_undisturbed(self) -> None:
        assert self._cluster.run(count_in("idle"))["stdout"] == "2\n"
        for held in self._held:
            held.release_if_running()
        results = self._cluster.values(self._sources)
        assert [(result.get("stdout"), result["attempt"]) for result in results] == [("released\n", 1)] * 2
        assert not any("has lost data" in log for log in self._cluster.logs().values())


def wait_connected(cluster: Cluster, endpoint: str) -> None:
    """Waits until the Redis that each daemon joined last is the one at HOST:PORT."""

    def is_there(log: str) -> bool:
        return log.rpartition("connected to Redis at ")[2].startswith(f'{endpoint}"')

    def are_all_there() -> bool:
        for daemon in cluster.daemons:
            daemon.assert_alive()
        return all(is_there(daemon.log) for daemon in cluster.daemons if daemon.running)

    wait_until(are_all_there, f"every daemon to join Redis at {endpoint}")


def wait_loss_noticed(cluster: Cluster) -> None:
    for daemon in cluster.daemons:
        daemon.wait_logged("has lost data")
