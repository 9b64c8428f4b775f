"""Real Kafka and Redis on free ports, started by the same scripts as in compose/stack."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import redis
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ..network.relay import Relay
from ..paths import ROOT
from ..system.ports import free_port
from ..system.process import Process
from ..waiting import TIMEOUT, wait_until


class Server:
    """`address` is the value for --kafka or --redis. The address and the data survive a restart."""

    address: str
    port: int

    def __init__(self, name: str, *words: object) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"sandq-test-{name}-"))
        command = [ROOT / "compose" / name / "serve", self.folder, *words]
        self.process = Process(list(map(str, command)), self.folder / f"{name}.log")
        try:
            self._wait_ready()
        except BaseException:
            self.close()
            raise

    def start(self) -> None:
        self.process.start()
        self._wait_ready()

    def close(self) -> None:
        self.process.kill()
        shutil.rmtree(self.folder)

    def _wait_ready(self) -> None:
        def ready() -> bool:
            self.process.assert_alive()
            return self._answers()

        wait_until(ready, f"the server at {self.address}", 2 * TIMEOUT)

    def _answers(self) -> bool:
        raise NotImplementedError


def _listeners(ports: dict[str, int]) -> str:
    return ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())


def listener_properties(
    port: int, controller_port: int, relays: Sequence[Relay], secure_port: int | None = None
) -> list[str]:
    """Each relay has a listener of its own, so a client that connects through a relay stays with it."""
    bound = {f"RELAY{index}": relay.target_port for index, relay in enumerate(relays)}
    advertised = {f"RELAY{index}": relay.port for index, relay in enumerate(relays)}
    bound |= {"PLAINTEXT": port, "CONTROLLER": controller_port}
    protocols = [f"{name}:PLAINTEXT" for name in bound]
    also_bound = also_advertised = ""
    if secure_port:
        protocols.append("SASL_SSL:SASL_SSL")
        also_bound, also_advertised = (
            f",SASL_SSL://{host}:{secure_port}" for host in ("127.0.0.1", "localhost")
        )
    return [
        f"listeners={_listeners(bound)}{also_bound}",
        f"advertised.listeners={_listeners({'PLAINTEXT': port, **advertised})}{also_advertised}",
        f"listener.security.protocol.map={','.join(protocols)}",
    ]


class KafkaServer(Server):
    def __init__(
        self, relays: int = 0, secure_port: int | None = None, properties: Sequence[str] = ()
    ) -> None:
        subprocess.run([ROOT / "compose/kafka/fetch"], check=True, stdout=subprocess.DEVNULL)
        self.port, controller_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.relays = [Relay(free_port()) for _ in range(relays)]
        listeners = listener_properties(self.port, controller_port, self.relays, secure_port)
        super().__init__("kafka", self.port, controller_port, *listeners, *properties)

    def close(self) -> None:
        for relay in self.relays:
            relay.cut()
        super().close()

    def _answers(self) -> bool:
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        try:
            return bool(admin.list_topics(timeout=0.5).brokers)
        except KafkaException:
            return False


class RedisServer(Server):
    def __init__(self, *flags: str) -> None:
        self.port = free_port()
        self.address = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.address)
        super().__init__("redis", self.port, *flags)

    def _answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.ConnectionError:
            return False


def share_servers(cleanup: ExitStack) -> None:
    for variable, server in (("SANDQ_TEST_KAFKA", KafkaServer), ("SANDQ_TEST_REDIS", RedisServer)):
        if variable not in os.environ:
            os.environ[variable] = cleanup.enter_context(closing(server())).address
