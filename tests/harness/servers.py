"""Real Kafka and Redis on free ports, started by the same scripts as in compose/stack."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import redis
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from .paths import ROOT
from .ports import free_port
from .process import Process
from .waiting import TIMEOUT, wait_until


class Server:
    """`address` is what the programs' flag takes. After `process.stop()`, `start()` keeps it and the data."""

    address: str
    port: int

    def __init__(self, name: str, *words: object) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix=f"sandq-test-{name}-"))
        command = [ROOT / "compose" / name / "serve", self._folder, *words]
        self.process = Process(list(map(str, command)), self._folder / f"{name}.log")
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
        shutil.rmtree(self._folder)

    def _wait_ready(self) -> None:
        def ready() -> bool:
            self.process.assert_alive()
            return self._answers()

        wait_until(ready, f"the server at {self.address}", 2 * TIMEOUT)

    def _answers(self) -> bool:
        raise NotImplementedError


class KafkaServer(Server):
    def __init__(self) -> None:
        subprocess.run([ROOT / "compose/kafka/fetch"], check=True, stdout=subprocess.DEVNULL)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        super().__init__("kafka", self.port, free_port())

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
