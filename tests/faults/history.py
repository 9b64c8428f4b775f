"""What one run leaves for the checker: the topics' records, the programs' side effects, and the faults.

Times are seconds by the machine's true wall clock.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class JobRecord:
    topic: str
    partition: int
    offset: int
    timestamp: int  # milliseconds
    value: str | None  # Latin-1, which keeps every byte
    deleted: bool = False  # with its topic
    names_inbox: bool = False

    @property
    def sent_at(self) -> float:
        return self.timestamp / 1000


@dataclass
class ResultRecord:
    value: str
    read_at: float


@dataclass
class Fault:
    kind: str
    targets: list[str]
    start: float
    end: float = 0
    silences: list[str] = field(default_factory=list)  # the workers that may lose their leases by it
    orderly: bool = False  # they were told to stop, which costs no job an attempt
    killed_at: float | None = None  # set where it killed one worker and no other daemon
    # Set where Redis lost data: the group's commits just before, by "TOPIC:PARTITION".
    lost_data_above: dict[str, int] | None = None


@dataclass
class History:
    seed: int
    lease: float
    patience: float  # the longest that a job may wait while no fault is going on
    booted_at: float = 0  # the programs tell the time since then
    ended_at: float = 0
    quotas: dict[str, int] = field(default_factory=dict)  # the most jobs that each of these tenants may run
    jobs: list[JobRecord] = field(default_factory=list)
    results: list[ResultRecord] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)  # the results in the one inbox that records name
    effects: list[str] = field(default_factory=list)  # the lines that program.sh wrote, in their order
    faults: list[Fault] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)  # a daemon crashed, or the cluster did not come to rest

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    @staticmethod
    def load(path: Path) -> "History":
        fields = json.loads(path.read_text())
        for name, kind in (("jobs", JobRecord), ("results", ResultRecord), ("faults", Fault)):
            fields[name] = [kind(**each) for each in fields[name]]
        return History(**fields)
