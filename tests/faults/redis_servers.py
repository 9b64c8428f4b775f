"""A testbed's Redis, which is one server or a master and a replica behind Sentinels."""

import re
from contextlib import ExitStack, closing

from harness import Relay
from harness.servers.kafka_and_redis import RedisServer
from harness.servers.replicated_redis import Node, SentinelSetUp
from harness.system.process import Process

# Each change then reaches the kernel before its answer, so that killing Redis loses none.
DURABLE = {"appendonly": "yes", "appendfsync": "no", "auto-aof-rewrite-percentage": "0"}
# Sentinels take no master for dead until a fault lets them, so a busy machine causes no failover.
NEVER_MS = 3_600_000

_PORT = re.compile(rb"(?<=[\n :])\d{5}(?=[\r ])")


class RedisServers:
    def __init__(self, cleanup: ExitStack, behind_sentinel: bool) -> None:
        self._cleanup = cleanup
        self.sentinels: SentinelSetUp | None = None
        if behind_sentinel:
            lines = [f"{name} {value}" for name, value in DURABLE.items()]
            self.sentinels = cleanup.enter_context(
                closing(SentinelSetUp(down_after_ms=NEVER_MS, lines=lines))
            )
        else:
            flags = [word for name, value in DURABLE.items() for word in (f"--{name}", value)]
            self._only = cleanup.enter_context(closing(RedisServer(*flags)))

    @property
    def master(self) -> RedisServer | Node:
        return self.sentinels.master if self.sentinels else self._only

    @property
    def processes(self) -> list[Process]:
        servers = [*self.sentinels.nodes, *self.sentinels.sentinels] if self.sentinels else [self._only]
        return [server.process for server in servers]

    def make_relays(self) -> tuple[str, list[Relay]]:
        """One daemon's --redis, and the relays that all of its traffic then takes."""
        if not self.sentinels:
            relays = [Relay(self._only.port)]
            url = f"redis://{relays[0].address}"
        else:

            def rewrite(answer: bytes) -> bytes:
                """Names this daemon's relays in place of the servers. Every port has five digits."""
                return _PORT.sub(lambda port: relayed.get(port[0], port[0]), answer)

            # No daemon runs yet, so nothing is rewritten before `relayed` is set.
            seeds = [Relay(sentinel.port, rewrite_answer=rewrite) for sentinel in self.sentinels.sentinels]
            relays = [*seeds, *(Relay(node.port) for node in self.sentinels.nodes)]
            relayed = {b"%d" % relay.target_port: b"%d" % relay.port for relay in relays}
            url = f"redis+sentinel://{','.join(seed.address for seed in seeds)}/{self.sentinels.NAME}"
        for relay in relays:
            self._cleanup.callback(relay.cut)
        return url, relays
