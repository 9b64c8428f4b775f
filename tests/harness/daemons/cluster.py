"""Dispatchers and workers in a namespace of their own."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import redis

from ..system.flags import Flags, help_text
from ..waiting import wait_until
from .daemon import Daemon
from .kafka_client import Kafka, Outgoing, ResultReader
from .service import Job, Service, Source

DISPATCHER, WORKER = "sandq-dispatcher", "sandq-worker"


def _known_flags(program: str, flags: Flags) -> Flags:
    known = {
        flag.replace("-", "_") for flag in re.findall(r"--(?:\[no-\]|no-)?([a-z0-9-]+)", help_text(program))
    }
    return {name: value for name, value in flags.items() if name in known}


class Cluster(Service):
    """Topics are named without the namespace: "jobs", "jobs.bulk", "control", "results", "events"."""

    def __init__(self, kafka: str, redis_url: str, flags: Flags) -> None:
        """Each of `flags` goes to whichever of the two programs has it."""
        super().__init__()
        self.namespace = f"test-{uuid.uuid4().hex[:8]}"
        self.kafka = Kafka(kafka)
        self.redis = redis.Redis.from_url(redis_url)
        self.env = {"SANDQ_KAFKA": kafka, "SANDQ_NAMESPACE": self.namespace}
        self.dispatchers: list[Daemon] = []
        self.workers: list[Daemon] = []
        self._flags: Flags = {"kafka": kafka, "redis": redis_url, "namespace": self.namespace, **flags}
        if flags.get("partitions"):  # A cluster that is kept small needs few inboxes too.
            self._flags = {"inbox_partitions": 6, **self._flags}
        self._readers: dict[str, ResultReader] = {}
        self._event_reader: ResultReader | None = None
        unknown = set(flags).difference(_known_flags(DISPATCHER, flags), _known_flags(WORKER, flags))
        assert not unknown, f"no daemon has the settings {unknown}"

    @property
    def daemons(self) -> list[Daemon]:
        return self.dispatchers + self.workers

    def set_flags(self, **flags: Any) -> None:
        """Gives these to the daemons that start from now on. A new `redis` does not change `self.redis`."""
        self._flags = {**self._flags, **flags}

    def start(self, dispatchers: int, workers: int) -> None:
        started = [self.add_dispatcher(wait=False) for _ in range(dispatchers)]
        started += [self.add_worker(wait=False) for _ in range(workers)]
        for daemon in started:
            daemon.wait_ready()

    def add_dispatcher(self, wait: bool = True, launcher: Sequence[str] = (), **flags: Any) -> Daemon:
        return self._add_daemon(
            self.dispatchers, DISPATCHER, f"d{len(self.dispatchers) + 1}", flags, wait, launcher
        )

    def add_worker(self, wait: bool = True, launcher: Sequence[str] = (), **flags: Any) -> Daemon:
        return self._add_daemon(self.workers, WORKER, f"w{len(self.workers) + 1}", flags, wait, launcher)

    def worker(self, name: str) -> Daemon:
        """The worker that a result's `worker` field names."""
        return next(worker for worker in self.workers if worker.name == name)

    def topic(self, name: str) -> str:
        return f"{self.namespace}.{name}"

    def send(
        self,
        value: bytes | Job | None,
        topic: str = "jobs",
        key: bytes | str | None = None,
        partition: int | None = None,
        headers: Mapping[str, bytes | str] | None = None,
    ) -> Source:
        """Produces one record exactly as given. A value of None is a tombstone."""
        raw = json.dumps(value).encode() if isinstance(value, dict) else value
        return self.kafka.produce([Outgoing(self.topic(topic), raw, key, partition, headers)])[0]

    def submit_all(
        self, jobs: Iterable[Job], topic: str = "jobs", partition: int | None = None
    ) -> list[Source]:
        def outgoing(job: Job) -> Outgoing:
            key = str(job["session"]).encode(errors="replace") if job.get("session") else None
            return Outgoing(self.topic(topic), json.dumps(job).encode(), key, partition)

        return self.kafka.produce(map(outgoing, jobs))

    def watch(self, topic: str) -> None:
        """Takes results from this topic too, for jobs with `reply_to`."""
        if topic not in self._readers:
            self._readers[topic] = ResultReader(self.kafka, self.topic(topic))

    def catch_up(self) -> None:
        """Reads every result that Kafka has by now, so that a test can say that one is not there."""

        def at_end() -> bool:
            self._receive()
            return all(reader.is_at_end() for reader in self._readers.values())

        wait_until(at_end, "the end of the result topic")

    def catch_up_on_events(self) -> None:
        def at_end() -> bool:
            self._receive_events()
            return bool(self._event_reader and self._event_reader.is_at_end())

        wait_until(at_end, "the end of the event topic")

    def keys(self) -> list[str]:
        """The namespace's keys in Redis."""
        return sorted({key.decode() for key in self.redis.scan_iter(f"{self.namespace}:*", count=1000)})

    def logs(self) -> dict[str, str]:
        return {daemon.name: daemon.log for daemon in self.daemons}

    def close(self) -> None:
        """Fails if a daemon crashed, does not stop cleanly, or has a sanitizer report in its log."""
        with ExitStack() as steps:
            for reader in filter(None, [*self._readers.values(), self._event_reader]):
                steps.callback(reader.close)
            for daemon in self.daemons:
                steps.callback(daemon.close)

    def delete_data(self) -> None:
        self.kafka.delete_topics([name for name in self.kafka.topics() if name.startswith(self.topic(""))])
        for key in self.keys():
            self.redis.delete(key)

    def _add_daemon(
        self, group: list[Daemon], program: str, name: str, flags: Flags, wait: bool, launcher: Sequence[str]
    ) -> Daemon:
        daemon = Daemon(program, name, {**_known_flags(program, self._flags), **flags}, launcher)
        group.append(daemon)
        if wait:
            daemon.wait_ready()
        return daemon

    def _receive(self) -> None:
        for daemon in self.daemons:
            daemon.assert_alive()
        self.watch("results")
        for reader in self._readers.values():
            for record in reader.arrived():
                source = record.value["source"]
                self._add(Source(source["topic"], source["partition"], source["offset"]), record)

    def _receive_events(self) -> None:
        self._receive()
        if not self._event_reader:
            self._event_reader = ResultReader(self.kafka, self.topic("events"), "event")
        self.event_records += self._event_reader.arrived()
