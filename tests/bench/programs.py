"""Workloads that are batches of programs."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from harness.jobs.samples import TRUE

from .contenders import PLAIN_ENV, bare, go_judge, submit
from .humaneval import read_programs
from .measure import Contenders, Figures, Ratio, Round, Workload, quotient
from .testbed import Testbed, deployment_of

SUM = "#include <iostream>\nint main() { long a, b; std::cin >> a >> b; std::cout << a + b << '\\n'; }"


def _saved(testbed: Testbed, programs: Iterable[str], name: str) -> list[Path]:
    """Saves each program in a folder of its own, since Python lists the folder that its program is in."""
    paths = []
    for code in programs:
        paths.append(testbed.folder() / name)
        paths[-1].write_text(code)
    return paths


def humaneval_python(testbed: Testbed) -> Workload:
    arguments = testbed.arguments
    programs = list(read_programs(arguments.data).values()) * arguments.copies
    contenders = {
        "bare": partial(bare, ["/usr/bin/python3"], _saved(testbed, programs, "main.py")),
        "sandq": partial(submit, testbed.stack, [{"language": "python", "code": code} for code in programs]),
    }
    ratios = [Ratio("rate, to bare python3", quotient("sandq", "bare"), at_least=1.2)]
    if arguments.go_judge:
        contenders["go-judge"] = partial(go_judge, arguments.go_judge, programs)
        ratios.append(Ratio("rate, to go-judge", quotient("sandq", "go-judge"), at_least=1.5))
    return Workload(contenders, ratios)


def _compiled(testbed: Testbed, language: str, file: str, script: str, target: float) -> Workload:
    every = list(read_programs(testbed.arguments.data, language).values())
    count = min(testbed.arguments.compiled, len(every))
    programs = [every[index * len(every) // count] for index in range(count)]
    folders = [path.parent for path in _saved(testbed, programs, file)]
    contenders = {
        "bare": partial(bare, ["sh", "-c", f'cd "$0" && {script}'], folders),
        "sandq": partial(submit, testbed.stack, [{"language": language, "code": code} for code in programs]),
    }
    return Workload(
        contenders, [Ratio("rate, to compiling bare", quotient("sandq", "bare"), at_least=target)]
    )


def humaneval_cpp(testbed: Testbed) -> Workload:
    return _compiled(testbed, "cpp", "main.cpp", "g++ -std=gnu++20 -O2 -o main main.cpp && ./main", 0.95)


def humaneval_java(testbed: Testbed) -> Workload:
    return _compiled(testbed, "java", "Main.java", "javac Main.java && java Main", 1.3)


def _docker_runs(testbed: Testbed) -> Contenders:
    """A plain `docker run` spends much time on a network, which a sandbox lacks, so both are measured."""

    def run(*options: str) -> Figures:
        docker = testbed.docker
        command = ["docker", "run", "--rm", *options, str(docker.default_image)]
        return bare(command, ["true"] * 20, {**PLAIN_ENV, "DOCKER_HOST": docker.url})

    return {"docker run": run, "docker run, no network": partial(run, "--network=none")}


def _to_docker_runs(target: float) -> list[Ratio]:
    return [
        Ratio("rate, to docker run --rm", quotient("sandq", "docker run"), at_least=target),
        Ratio("rate, to the same with --network=none", quotient("sandq", "docker run, no network")),
    ]


def fresh_sandboxes(testbed: Testbed) -> Workload:
    def queue_cpu(figures: Round) -> float:
        ours = figures["sandq"]
        return (ours["CPU ms: dispatcher"] + ours["CPU ms: redis"]) / figures["bare"]["CPU ms: command"]

    contenders: Contenders = {
        **_docker_runs(testbed),
        "bare": partial(bare, ["/usr/bin/true"], range(2000)),
        "sandq": partial(submit, testbed.stack, [TRUE] * 2000),
    }
    ratios = [
        *_to_docker_runs(50),
        Ratio("CPU of dispatcher and Redis, to a fork and exec", queue_cpu, at_most=0.1),
    ]
    return Workload(contenders, ratios)


def on_docker(testbed: Testbed) -> Workload:
    deployment = deployment_of(testbed.cluster(1, **testbed.docker.flags))
    contenders: Contenders = {**_docker_runs(testbed), "sandq": partial(submit, deployment, [TRUE] * 60)}
    return Workload(contenders, _to_docker_runs(1.2))


def judging(testbed: Testbed) -> Workload:
    cases = [{"stdin": f"{n} {n}", "expected_stdout": f"{2 * n}"} for n in range(100)]
    job, runs = {"language": "cpp", "code": SUM}, iter(range(1 << 30))

    def separately() -> Figures:
        """No two jobs have the same source, so each is compiled."""
        return submit(
            testbed.stack, [{**job, "code": f"{SUM} // {next(runs)}", "cases": [case]} for case in cases]
        )

    contenders: Contenders = {
        "100 jobs": separately,
        "100 cases": partial(submit, testbed.stack, [{**job, "cases": cases}]),
    }
    time = quotient("100 jobs", "100 cases", times=len(cases))
    return Workload(contenders, [Ratio("time, to 100 separate jobs", time, at_most=0.1)], needs_warming=False)
