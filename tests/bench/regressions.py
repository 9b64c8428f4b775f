"""The workload that compares this build with an earlier one."""

from collections.abc import Callable
from functools import partial

from harness.paths import BUILD

from .contenders import sandq_bench, submit
from .humaneval import read_programs
from .measure import Figures, Ratio, Workload, quotient
from .testbed import Testbed

NOISE = 0.05


def against_an_earlier_build(testbed: Testbed) -> Workload:
    """Each build gets a new stack, so that neither has a broker that earlier workloads have warmed up."""
    arguments = testbed.arguments
    jobs = [{"language": "python", "code": code} for code in read_programs(arguments.data).values()]
    stacks = {
        name: testbed.stack_until(testbed.for_the_workload, build)
        for name, build in (("now", BUILD), ("before", arguments.before.resolve()))
    }
    contenders: dict[str, Callable[[], Figures]] = {}
    for name, stack in stacks.items():
        contenders[f"round trip {name}"] = partial(sandq_bench, stack, "--session=bench", round_trips=1000)
    for name, stack in stacks.items():
        contenders[f"HumanEval {name}"] = partial(submit, stack, jobs * arguments.copies)
    delay = quotient("round trip now", "round trip before", "p50 ms")
    ratios = [
        Ratio("round trip p50, to before", delay, at_most=1 + NOISE),
        Ratio(
            "HumanEval's rate, to before", quotient("HumanEval now", "HumanEval before"), at_least=1 - NOISE
        ),
    ]
    return Workload(contenders, ratios)
