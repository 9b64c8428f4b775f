"""The workload that compares this build with an earlier one."""

import statistics
from functools import partial

from harness.paths import BUILD

from .contenders import sandq_bench, submit
from .humaneval import read_programs
from .measure import Contenders, Figures, Ratio, Round, Workload, quotient
from .testbed import Deployment, Testbed

NOISE = 0.05


def _round_trips(stacks: dict[str, Deployment]) -> Figures:
    """The builds take short turns, because a delay drifts by more within seconds than builds differ."""
    turns = [
        {name: sandq_bench(stack, "--session=bench", round_trips=100) for name, stack in stacks.items()}
        for _ in range(10)
    ]
    return {f"p50 ms {name}": statistics.median(turn[name]["p50 ms"] for turn in turns) for name in stacks}


def against_an_earlier_build(testbed: Testbed) -> Workload:
    """Each build gets a new stack, so that neither has a broker that earlier workloads have warmed up."""
    arguments = testbed.arguments
    jobs = [{"language": "python", "code": code} for code in read_programs(arguments.data).values()]
    stacks = {
        name: testbed.stack_until(testbed.for_the_workload, build)
        for name, build in (("now", BUILD), ("before", arguments.before.resolve()))
    }

    def delay(figures: Round) -> float:
        return figures["round trip"]["p50 ms now"] / figures["round trip"]["p50 ms before"]

    contenders: Contenders = {
        "round trip": partial(_round_trips, stacks),
        **{name: partial(submit, stack, jobs * arguments.copies) for name, stack in stacks.items()},
    }
    ratios = [
        Ratio("round trip p50, to before", delay, at_most=1 + NOISE),
        Ratio("HumanEval's rate, to before", quotient("now", "before"), at_least=1 - NOISE),
    ]
    return Workload(contenders, ratios)
