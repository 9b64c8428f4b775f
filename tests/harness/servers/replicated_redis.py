"""Real Redis servers behind Sentinels, and a real Redis Cluster."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import redis

from ..system.ports import free_port
from ..system.process import Process
from ..waiting import wait_until

SLOTS = 16384


class Node:
    """One server or Sentinel on loopback. Its port and its files survive a restart."""

    def __init__(self, program: str, lines: Sequence[str], *flags: str) -> None:
        self.port = free_port()
        self.endpoint = f"127.0.0.1:{self.port}"
        self.address = f"redis://{self.endpoint}"
        self.client = redis.Redis(port=self.port, host="127.0.0.1")
        self._raw_client = redis.Redis(port=self.port, host="127.0.0.1")
        self._raw_client.response_callbacks.clear()
        self._files = tempfile.TemporaryDirectory(prefix="sandq-test-redis-")
        folder = Path(self._files.name)
        own = ["bind 127.0.0.1 -::1", f"port {self.port}", f"dir {folder}"]
        (folder / "redis.conf").write_text("\n".join([*own, *lines, ""]))
        self.process = Process([program, str(folder / "redis.conf"), *flags], folder / "redis.log")

    def ask(self, *words: object) -> Any:
        """The reply as it is on the wire, since the client reads some commands' replies its own way."""
        return self._raw_client.execute_command(*words)

    def info(self, section: str) -> dict[str, Any]:
        """Empty while the server cannot be reached. Sentinel closes its clients' connections."""
        with suppress(redis.ConnectionError):
            return dict(self.client.info(section))
        return {}

    def is_master(self) -> bool:
        return self.info("replication").get("role") == "master"

    def wait_ready(self) -> None:
        def answers() -> bool:
            self.process.assert_alive()
            return bool(self.info("server"))

        wait_until(answers, f"the server at {self.endpoint}")

    def start(self) -> None:
        """Starts it again after `process.kill()`."""
        self.process.start()
        self.wait_ready()

    def wait_replicates(self, master: "Node") -> None:
        """Waits until this replica has all that the master has by now."""

        def has_caught_up() -> bool:
            own = self.info("replication")
            is_linked = (
                own.get("master_link_status") == "up" and own["master_replid"] == wanted["master_replid"]
            )
            return is_linked and own["slave_repl_offset"] >= wanted["master_repl_offset"]

        def is_fed() -> bool:
            return "online" in repr(master.info("replication"))

        wait_until(is_fed, "the master to feed a replica")
        wanted = wait_until(lambda: master.info("replication"))
        wait_until(has_caught_up, f"{self.endpoint} to catch up with {master.endpoint}")

    def close(self) -> None:
        self.process.kill()
        self._files.cleanup()


def data_node(*lines: str, program: str = "redis-server") -> Node:
    """It keeps nothing on disk, unless `lines` has "appendonly yes". It has yet to become ready."""
    return Node(program, ['save ""', "repl-diskless-sync-delay 0", *lines])


def lone_sentinel(master_port: int, *lines: str, host: str = "127.0.0.1") -> Node:
    """A Sentinel that names a master called "main", and lacks the quorum to replace it."""
    sentinel = Node("redis-server", [f"sentinel monitor main {host} {master_port} 2", *lines], "--sentinel")
    with ExitStack() as cleanup:
        cleanup.callback(sentinel.close)
        sentinel.wait_ready()
        cleanup.pop_all()
    return sentinel


class SentinelSetUp:
    """A master with replicas, and Sentinels. `address` is the value for --redis."""

    NAME = "main"

    def __init__(
        self,
        replicas: int = 1,
        sentinels: int = 3,
        down_after_ms: int = 1000,
        lines: Sequence[str] = (),
        sentinel_lines: Sequence[str] = (),
        program: str = "redis-server",
    ) -> None:
        """`lines` go into each server's configuration, and `sentinel_lines` into each Sentinel's."""
        with ExitStack() as cleanup:
            first = cleanup.enter_context(closing(data_node(*lines, program=program)))
            first.wait_ready()
            self.nodes = [first]
            for _ in range(replicas):
                replica = data_node(f"replicaof 127.0.0.1 {first.port}", *lines, program=program)
                self.nodes.append(cleanup.enter_context(closing(replica)))
            self._wait_replicated(first)
            watch = [
                f"sentinel monitor {self.NAME} 127.0.0.1 {first.port} {sentinels // 2 + 1}",
                f"sentinel down-after-milliseconds {self.NAME} {down_after_ms}",
                f"sentinel failover-timeout {self.NAME} 3000",
                *sentinel_lines,
            ]
            self.sentinels = [
                cleanup.enter_context(closing(Node(program, watch, "--sentinel"))) for _ in range(sentinels)
            ]
            self._wait_acquainted()
            self._cleanup = cleanup.pop_all()
        self.endpoints = ",".join(sentinel.endpoint for sentinel in self.sentinels)
        self.address = f"redis+sentinel://{self.endpoints}/{self.NAME}"

    @property
    def master(self) -> Node:
        """The master by the newest configuration that a running Sentinel has."""
        running = [sentinel for sentinel in self.sentinels if sentinel.process.running]
        newest = max(map(self._description, running), key=lambda about: int(about["config-epoch"]))
        return next(node for node in self.nodes if node.port == int(newest["port"]))

    @property
    def replicas(self) -> list[Node]:
        master = self.master
        return [node for node in self.nodes if node is not master]

    def fail_over(self, through: Node | None = None) -> Node:
        """A planned failover, which a Sentinel is asked for. Returns the new master."""
        old = self.master

        def is_accepted() -> bool:
            with suppress(redis.ResponseError):  # It has no good replica yet.
                return bool((through or self.sentinels[0]).ask("SENTINEL", "FAILOVER", self.NAME))
            return False

        wait_until(is_accepted, "Sentinel to begin a failover")
        return self.wait_replaced(old)

    def wait_replaced(self, old: Node) -> Node:
        """Waits for the failover that follows `old.process.kill()` or `freeze()`. Returns the new master."""
        wait_until(lambda: self.master is not old, "Sentinel to promote a replica")
        return self.master

    def make_replica(self, node: Node) -> None:
        """Does at once what Sentinel does to an old master after eight seconds."""
        master = self.master
        node.ask("REPLICAOF", "127.0.0.1", master.port)
        node.wait_replicates(master)

    def close(self) -> None:
        self._cleanup.close()

    def _description(self, sentinel: Node) -> dict[str, str]:
        words = [word.decode() for word in sentinel.ask("SENTINEL", "MASTER", self.NAME)]
        return dict(zip(words[::2], words[1::2], strict=True))

    def _wait_replicated(self, master: Node) -> None:
        for replica in self.nodes[1:]:
            replica.wait_replicates(master)

    def _wait_acquainted(self) -> None:
        def knows_all(sentinel: Node) -> bool:
            about = self._description(sentinel)
            known = int(about["num-slaves"]), int(about["num-other-sentinels"])
            return known == (len(self.nodes) - 1, len(self.sentinels) - 1)

        for sentinel in self.sentinels:
            sentinel.wait_ready()
        wait_until(lambda: all(map(knows_all, self.sentinels)), "the Sentinels to find each other")


class RedisCluster:
    """Three masters, which share the hash slots evenly. `address` is the value for --redis."""

    def __init__(self, lines: Sequence[str] = (), program: str = "redis-server") -> None:
        self._lines, self._program = lines, program
        self._cleanup = ExitStack()
        self.nodes: list[Node] = []
        try:
            for _ in range(3):
                self._start_node()
            for index, node in enumerate(self.nodes):
                node.wait_ready()
                node.ask("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
                node.ask("CLUSTER", "ADDSLOTS", *range(index * SLOTS // 3, (index + 1) * SLOTS // 3))
            for node in self.nodes:
                self._introduce(node)
            self._wait_agreed()
        except BaseException:
            self.close()
            raise
        self.endpoints = ",".join(node.endpoint for node in self.nodes)
        self.address = f"redis+cluster://{self.endpoints}"

    def add_node(self, replica_of: Node | None = None) -> Node:
        """Adds a master with no slot, or a replica."""
        node = self._start_node()
        node.wait_ready()
        self._introduce(node)
        self._wait_agreed()
        if replica_of:
            node.ask("CLUSTER", "REPLICATE", _id_of(replica_of))
            node.wait_replicates(replica_of)
            listed = b"slave " + _id_of(replica_of)
            wait_until(lambda: all(listed in each.ask("CLUSTER", "NODES") for each in self._running()))
        return node

    def slot_of(self, namespace: str) -> int:
        return int(self._running()[0].ask("CLUSTER", "KEYSLOT", namespace))

    def owner_of(self, slot: int) -> Node:
        ranges = self._running()[0].ask("CLUSTER", "SLOTS")
        (port,) = [master[1] for first, last, master, *_ in ranges if first <= slot <= last]
        return next(node for node in self.nodes if node.port == port)

    def begin_move(self, slot: int, target: Node | None = None) -> "SlotMove":
        source = self.owner_of(slot)
        others = [node for node in self._running() if node is not source and node.is_master()]
        return SlotMove(slot, source, target or others[0], others)

    def close(self) -> None:
        self._cleanup.close()

    def _running(self) -> list[Node]:
        return [node for node in self.nodes if node.process.running]

    def _start_node(self) -> Node:
        own = ["cluster-enabled yes", f"cluster-port {free_port()}", "cluster-node-timeout 1500"]
        # A master that is left with no slot would otherwise become a replica.
        node = data_node(*own, "cluster-allow-replica-migration no", *self._lines, program=self._program)
        self.nodes.append(self._cleanup.enter_context(closing(node)))
        return node

    def _introduce(self, node: Node) -> None:
        bus_port = node.ask("CONFIG", "GET", "cluster-port")[1]
        for other in self._running():
            if other is not node:
                other.ask("CLUSTER", "MEET", "127.0.0.1", node.port, bus_port)

    def _wait_agreed(self) -> None:
        def agrees(node: Node) -> bool:
            listing = node.ask("CLUSTER", "NODES")
            knows_all = all(_id_of(other) in listing for other in self._running())
            return knows_all and b"cluster_state:ok" in node.ask("CLUSTER", "INFO")

        wait_until(lambda: all(map(agrees, self._running())), "the cluster's nodes to agree")


def _id_of(node: Node) -> bytes:
    return bytes(node.ask("CLUSTER", "MYID"))


class SlotMove:
    """The steps of `redis-cli --cluster reshard` for one slot, between which a test can stop."""

    def __init__(self, slot: int, source: Node, target: Node, other_masters: Sequence[Node]) -> None:
        self.slot, self.source, self.target, self._other_masters = slot, source, target, other_masters
        self.begin()

    def begin(self) -> None:
        self.target.ask("CLUSTER", "SETSLOT", self.slot, "IMPORTING", _id_of(self.source))
        self.source.ask("CLUSTER", "SETSLOT", self.slot, "MIGRATING", _id_of(self.target))

    def keys_on(self, node: Node) -> list[bytes]:
        return sorted(node.ask("CLUSTER", "GETKEYSINSLOT", self.slot, 1_000_000))

    def move(self, keys: Sequence[bytes]) -> None:
        self.source.ask("MIGRATE", "127.0.0.1", self.target.port, "", 0, 60_000, "KEYS", *keys)

    def break_off(self) -> None:
        """Both nodes forget the move, as they do when they fail over, and the keys stay where they are."""
        for node in (self.source, self.target):
            node.ask("CLUSTER", "SETSLOT", self.slot, "STABLE")

    def finish(self) -> None:
        while keys := self.keys_on(self.source):
            self.move(keys)
        for node in dict.fromkeys([self.target, self.source, *self._other_masters]):
            node.ask("CLUSTER", "SETSLOT", self.slot, "NODE", _id_of(self.target))
