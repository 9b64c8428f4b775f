"""Installing the Python SDK, every snippet of docs/python.md, and the examples."""

import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from harness import ROOT
from harness.clients.sdk import PACKAGE, cluster_with_services, environment, run_python, worker_script
from harness.system.account import Account

EXAMPLES = ROOT / "client/examples"


def snippets():
    found = {"sh": [], "python": []}
    for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S):
        found[kind].append(text)
    return found


@pytest.fixture(scope="module")
def sdk_cluster(kafka_address, redis_url):
    with cluster_with_services(kafka_address, redis_url) as cluster:
        yield cluster


@pytest.fixture
def env(sdk_cluster, cleanup):
    """With a sandq-worker on PATH."""
    folder = worker_script(cleanup.enter_context(closing(Account()))).parent
    made = environment(sdk_cluster)
    return {**made, "PATH": f"{folder}:{made['PATH']}"}


@pytest.fixture
def checkout(tmp_path):
    """A repository with just the package, since pip builds in the source's folder."""
    folder = tmp_path / "checkout"
    shutil.copytree(PACKAGE, folder / "client/python", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm Start"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return folder


def assert_prints_its_comments(code, printed):
    expected = re.findall(r"^ *print\(.*  # (.*)$", code, re.M)
    lines = iter(printed.splitlines())
    for start in expected:
        assert any(line.startswith(start) for line in lines), f"{start!r} is not in its place in:\n{printed}"
    assert expected


def test_the_snippets_print_what_they_say(env, tmp_path):
    code = "\n".join(snippets()["python"])
    assert_prints_its_comments(code, run_python("-c", code, env=env, cwd=tmp_path))


@pytest.mark.parametrize("way", [pytest.param("folder", marks=pytest.mark.slow), "git", "wheel"])
def test_pip_installs_a_package_that_runs_a_job(sdk_cluster, checkout, tmp_path, way):
    """With no index: the system has setuptools and confluent-kafka."""
    (commands,) = snippets()["sh"]
    ways = dict(zip(["folder", "git"], commands.splitlines(), strict=True))
    ways["wheel"] = "pip wheel ./client/python && pip install sandq-*-py3-none-any.whl"
    target = tmp_path / "installed"
    pip = f'pip() {{ {sys.executable} -m pip "$@" --quiet --no-index --no-deps --no-build-isolation; }}'
    env = {**environment(sdk_cluster, None), "PIP_TARGET": str(target)}
    subprocess.run(f"{pip}; {ways[way]}", shell=True, cwd=checkout, env=env, check=True)
    shutil.rmtree(checkout)

    assert (target / "sandq/py.typed").exists()
    version = re.search(r"project\(sandq VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert (target / f"sandq-{version}.dist-info").exists()
    first = snippets()["python"][0]
    assert len(first.splitlines()) <= 5
    assert_prints_its_comments(
        first, run_python("-c", first, env=environment(sdk_cluster, target), cwd=tmp_path)
    )


@pytest.mark.slow
def test_the_snippets_run_in_a_fresh_environment_with_the_current_confluent_kafka(env, checkout, tmp_path):
    env, venv = {**env, "PYTHONPATH": ""}, tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run(
        f". {venv}/bin/activate\n{snippets()['sh'][0]}", shell=True, cwd=checkout, env=env, check=True
    )
    code = "\n".join(snippets()["python"])
    assert_prints_its_comments(
        code, run_python("-c", code, env=env, cwd=tmp_path, python=venv / "bin/python")
    )


@pytest.mark.parametrize("where", [[], ["--local"]], ids=["kafka", "local"])
def test_pass_at_k(env, where):
    words = ["pass_at_k.py", "problems.jsonl", "samples.jsonl", "--timeout-ms", 60000, *where, "-k", 1, 2, 3]
    assert run_python(*words, env=env, cwd=EXAMPLES) == "pass@1 0.500\npass@2 0.833\npass@3 1.000\n"


def test_the_pipeline(env):
    assert run_python("pipeline.py", env=env, cwd=EXAMPLES) == "16 of 20 right\n"


def test_the_agent(env):
    printed = run_python("agent.py", env=env, cwd=EXAMPLES)
    assert "TypeError" in printed and printed.endswith("Sales come to 67.\n")
