"""What is measured. A new workload is one function here, and one row of WORKLOADS."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .contenders import Bare, Contender, ThroughKafka
from .humaneval import read_programs
from .stack import Stack


@dataclass(frozen=True)
class Workload:
    jobs: int
    contenders: Callable[[Stack, Path], list[Contender]]  # given a scratch folder; the baseline is first


def humaneval_python(data: Path, copies: int) -> Workload:
    tasks = read_programs(data)
    programs = {f"{name}#{copy}": code for copy in range(copies) for name, code in tasks.items()}

    def contenders(stack: Stack, scratch: Path) -> list[Contender]:
        return [Bare("/usr/bin/python3", programs, scratch), ThroughKafka("python", programs, stack)]

    return Workload(len(programs), contenders)


WORKLOADS: dict[str, Callable[[Path, int], Workload]] = {"humaneval-python": humaneval_python}
