"""Workloads that are batches of programs."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from harness.jobs.samples import TRUE

from .contenders import PLAIN_ENV, bare, go_judge, submit
from .humaneval import read_programs
from .measure import Contenders, Figures, Ratio, Round, Workload, quotient
from .workshop import Workshop, site_of

SUM = "#include <iostream>\nint main() { long a, b; std::cin >> a >> b; std::cout << a + b << '\\n'; }"


def _saved(workshop: Workshop, programs: Iterable[str], name: str) -> list[Path]:
    """In a folder each, since Python lists its program's."""
    paths = []
    for code in programs:
        paths.append(workshop.folder() / name)
        paths[-1].write_text(code)
    return paths


def humaneval_python(workshop: Workshop) -> Workload:
    arguments = workshop.arguments
    programs = list(read_programs(arguments.data).values()) * arguments.copies
    contenders = {
        "bare": partial(bare, ["/usr/bin/python3"], _saved(workshop, programs, "main.py")),
        "sandq": partial(submit, workshop.stack, [{"language": "python", "code": code} for code in programs]),
    }
    ratios = [Ratio("rate, to bare python3", quotient("sandq", "bare"), at_least=1.2)]
    if arguments.go_judge:
        contenders["go-judge"] = partial(go_judge, arguments.go_judge, programs)
        ratios.append(Ratio("rate, to go-judge", quotient("sandq", "go-judge"), at_least=1.5))
    return Workload(contenders, ratios)


def _compiled(workshop: Workshop, language: str, file: str, script: str, target: float) -> Workload:
    every = list(read_programs(workshop.arguments.data, language).values())
    count = min(workshop.arguments.compiled, len(every))
    programs = [every[index * len(every) // count] for index in range(count)]
    folders = [path.parent for path in _saved(workshop, programs, file)]
    contenders = {
        "bare": partial(bare, ["sh", "-c", f'cd "$0" && {script}'], folders),
        "sandq": partial(submit, workshop.stack, [{"language": language, "code": code} for code in programs]),
    }
    return Workload(
        contenders, [Ratio("rate, to compiling bare", quotient("sandq", "bare"), at_least=target)]
    )


def humaneval_cpp(workshop: Workshop) -> Workload:
    return _compiled(workshop, "cpp", "main.cpp", "g++ -std=gnu++20 -O2 -o main main.cpp && ./main", 0.95)


def humaneval_java(workshop: Workshop) -> Workload:
    return _compiled(workshop, "java", "Main.java", "javac Main.java && java Main", 1.3)


def _docker_runs(workshop: Workshop) -> Contenders:
    """Much of a plain run is its network, which a sandbox does not have."""

    def run(*options: str) -> Figures:
        docker = workshop.docker
        command = ["docker", "run", "--rm", *options, str(docker.default_image)]
        return bare(command, ["true"] * 20, {**PLAIN_ENV, "DOCKER_HOST": docker.url})

    return {"docker run": run, "docker run, no network": partial(run, "--network=none")}


def _to_docker_runs(target: float) -> list[Ratio]:
    return [
        Ratio("rate, to docker run --rm", quotient("sandq", "docker run"), at_least=target),
        Ratio("rate, to the same with --network=none", quotient("sandq", "docker run, no network")),
    ]


def fresh_sandboxes(workshop: Workshop) -> Workload:
    def queue_cpu(figures: Round) -> float:
        ours = figures["sandq"]
        return (ours["CPU ms: dispatcher"] + ours["CPU ms: redis"]) / figures["bare"]["CPU ms: command"]

    contenders: Contenders = {
        **_docker_runs(workshop),
        "bare": partial(bare, ["/usr/bin/true"], range(2000)),
        "sandq": partial(submit, workshop.stack, [TRUE] * 2000),
    }
    ratios = [
        *_to_docker_runs(50),
        Ratio("CPU of dispatcher and Redis, to a fork and exec", queue_cpu, at_most=0.1),
    ]
    return Workload(contenders, ratios)


def on_docker(workshop: Workshop) -> Workload:
    site = site_of(workshop.cluster(1, **workshop.docker.flags))
    contenders: Contenders = {**_docker_runs(workshop), "sandq": partial(submit, site, [TRUE] * 60)}
    return Workload(contenders, _to_docker_runs(1.2))


def judging(workshop: Workshop) -> Workload:
    cases = [{"stdin": f"{n} {n}", "expected_stdout": f"{2 * n}"} for n in range(100)]
    job, runs = {"language": "cpp", "code": SUM}, iter(range(1 << 30))

    def separately() -> Figures:
        """No two have the same source, so each is compiled."""
        return submit(
            workshop.stack, [{**job, "code": f"{SUM} // {next(runs)}", "cases": [case]} for case in cases]
        )

    contenders: Contenders = {
        "100 jobs": separately,
        "100 cases": partial(submit, workshop.stack, [{**job, "cases": cases}]),
    }
    time = quotient("100 jobs", "100 cases", times=len(cases))
    return Workload(contenders, [Ratio("time, to 100 separate jobs", time, at_most=0.1)], needs_warming=False)
