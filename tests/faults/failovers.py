"""Faults of Redis behind Sentinel, in the form of those in daemon_faults.py."""

import time
from collections.abc import Callable

from harness import wait_until
from harness.servers.replicated_redis import Node, SentinelSetUp

from .daemon_faults import Injector
from .history import Fault
from .redis_servers import NEVER_MS
from .testbed import Testbed

DOWN_AFTER_MS = 2000


def _set_down_after(servers: SentinelSetUp, milliseconds: int) -> None:
    for sentinel in servers.sentinels:
        sentinel.ask("SENTINEL", "SET", servers.NAME, "down-after-milliseconds", milliseconds)


def by_command(servers: SentinelSetUp, _: Node) -> None:
    servers.fail_over()


def by_killing(servers: SentinelSetUp, master: Node) -> None:
    master.process.kill()
    _wait_for_election(servers, master)
    master.start()
    wait_until(lambda: master.info("persistence").get("loading") == 0, "the old master to load its data")


def by_freezing(servers: SentinelSetUp, master: Node) -> None:
    master.process.freeze()
    _wait_for_election(servers, master)
    master.process.resume()


def _wait_for_election(servers: SentinelSetUp, master: Node) -> None:
    _set_down_after(servers, DOWN_AFTER_MS)
    servers.wait_replaced(master)
    _set_down_after(servers, NEVER_MS)


def _losses_noticed(testbed: Testbed) -> int:
    return sum(log.count("has lost data") for log in testbed.cluster.logs().values())


def fail_over(replace: Callable[[SentinelSetUp, Node], None], lags: bool = False) -> Injector:
    """A replica may lack the last writes. If no daemon says that it did, the checker excuses nothing."""

    def inject(testbed: Testbed, fault: Fault, seconds: float) -> None:
        servers = testbed.redis.sentinels
        assert servers
        old, (replica,) = servers.master, servers.replicas
        noticed, fault.lost_data_above = _losses_noticed(testbed), testbed.commits()
        if lags:
            replica.ask("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
            old.ask("CLIENT", "KILL", "TYPE", "REPLICA")
            testbed.sender.burst(10)
            time.sleep(seconds)
        replace(servers, old)
        testbed.cluster.redis = replica.client
        old.ask("CONFIG", "SET", "masteruser", "", "masterauth", "")  # It may have been made to lag before.
        servers.make_replica(old)
        time.sleep(testbed.history.lease)
        for daemon in testbed.cluster.daemons:
            daemon.wait_ready()
        if _losses_noticed(testbed) == noticed:
            fault.lost_data_above = None

    return inject


def kill_sentinel(testbed: Testbed, _: Fault, seconds: float) -> None:
    assert testbed.redis.sentinels
    first = testbed.redis.sentinels.sentinels[0]
    first.process.kill()
    time.sleep(seconds)
    first.start()
