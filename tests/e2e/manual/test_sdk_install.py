"""The Python SDK installs in each of the ways that its page gives."""

import re
import shutil
import subprocess
import sys

import pytest
from page_runner import assert_prints_its_comments, python_program

from harness import ROOT
from harness.clients.sdk import PACKAGE, environment, run_python
from harness.snippets import snippets_of

PAGE = "docs/reference/python.md"


def first_block(language):
    return next(snippet.text for snippet in snippets_of(PAGE) if snippet.language == language)


@pytest.fixture
def checkout(tmp_path):
    """A repository with just the package, since pip builds in the source's folder."""
    folder = tmp_path / "checkout"
    shutil.copytree(PACKAGE, folder / "client/python", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm Start"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("way", [pytest.param("folder", marks=pytest.mark.slow), "git", "wheel"])
@pytest.mark.long
def test_pip_installs_a_package_that_runs_a_job(sdk_cluster, checkout, tmp_path, way):
    """With no index: the system has setuptools and confluent-kafka."""
    ways = dict(zip(["folder", "git"], first_block("sh").splitlines(), strict=True))
    ways["wheel"] = "pip wheel ./client/python && pip install sandq-*-py3-none-any.whl"
    target = tmp_path / "installed"
    pip = f'pip() {{ {sys.executable} -m pip "$@" --quiet --no-index --no-deps --no-build-isolation; }}'
    env = {**environment(sdk_cluster, None), "PIP_TARGET": str(target)}
    subprocess.run(f"{pip}; {ways[way]}", shell=True, cwd=checkout, env=env, check=True)
    shutil.rmtree(checkout)

    assert (target / "sandq/py.typed").exists()
    version = re.search(r"project\(sandq VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert (target / f"sandq-{version}.dist-info").exists()
    first = first_block("python")
    assert len(first.splitlines()) <= 5
    assert_prints_its_comments(
        first, run_python("-c", first, env=environment(sdk_cluster, target), cwd=tmp_path)
    )


@pytest.mark.slow
def test_the_snippets_run_in_a_fresh_environment_with_the_current_confluent_kafka(env, checkout, tmp_path):
    env, venv = {**env, "PYTHONPATH": ""}, tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run(
        f". {venv}/bin/activate\n{first_block('sh')}", shell=True, cwd=checkout, env=env, check=True
    )
    code = python_program(snippets_of(PAGE))
    assert_prints_its_comments(
        code, run_python("-c", code, env=env, cwd=tmp_path, python=venv / "bin/python")
    )
