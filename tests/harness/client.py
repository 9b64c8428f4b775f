"""For tests of the client: `sandq` while it still runs, and a hand that answers jobs in a cluster's place."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from .cli import Cli
from .cluster import Cluster
from .process import SANITIZER_REPORT
from .waiting import TIMEOUT, wait_until


class Running:
    """Its stdin stays open until `finish`. Its output goes to files, so it never waits for the test."""

    def __init__(self, cli: Cli, *words: object) -> None:
        folder = Path(tempfile.mkdtemp(dir=cli.host.folder))
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.child = subprocess.Popen(
                cli.command(*words), stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=cli.env
            )
        assert self.child.stdin
        self._stdin = self.child.stdin

    @property
    def stdout(self) -> str:
        return self._stdout.read_text()

    @property
    def stderr(self) -> str:
        return self._stderr.read_text()

    def write(self, *jobs: dict[str, Any]) -> None:
        self.feed("".join(json.dumps(job) + "\n" for job in jobs).encode())

    def feed(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def wait_results(self, count: int) -> list[Any]:
        """Waits for at least `count` lines, and returns all that there are."""
        results: list[Any] = []
        with self._stdout.open("rb") as stdout:

            def enough() -> bool:
                while (line := stdout.readline()).endswith(b"\n"):
                    results.append(json.loads(line))
                stdout.seek(-len(line), os.SEEK_CUR)
                return len(results) >= count

            wait_until(enough, f"{count} results")
        return results

    def wait_printed(self, text: str) -> None:
        wait_until(lambda: text in self.stdout, f"{text!r} on stdout")

    def wait_said(self, text: str) -> None:
        wait_until(lambda: text in self.stderr, f"{text!r} on stderr")

    def finish(self) -> int:
        self._stdin.close()
        return self.child.wait(TIMEOUT)

    def close(self) -> None:
        self.child.kill()
        self.finish()
        assert not SANITIZER_REPORT.search(self.stderr), self.stderr


class StandIn:
    """For a cluster without daemons, where a test must choose how often, when and where a job is answered."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        topics = [cluster.topic(name) for name in ("jobs", "jobs.bulk", "control", "results", "events")]
        for topic in topics:
            cluster.kafka.create_topic(topic, partitions=2)
        self._consumer = cluster.kafka.consumer("sandq-test-stand-in")
        self._consumer.assign([TopicPartition(t, p, OFFSET_BEGINNING) for t in topics[:3] for p in range(2)])

    def take(self) -> Any:
        """The next record on any job topic."""

        def arrived() -> list[Any]:
            record = self._consumer.poll(0)
            return [] if record is None or record.error() else [record]

        return wait_until(arrived, "a job")[0]

    def answer(self, job: Any, result: bytes | dict[str, Any], partition: int | None = None) -> None:
        headers = {**dict(job.headers()), "sandq-status": "ok"}
        self._cluster.send(result, "results", partition=partition, headers=headers)

    def tell(self, job: Any, event: bytes | dict[str, Any]) -> None:
        """Publishes an event of the job's. All go to one partition, so they keep their order."""
        self._cluster.send(event, "events", partition=0, headers=dict(job.headers()))

    def close(self) -> None:
        self._consumer.close()
