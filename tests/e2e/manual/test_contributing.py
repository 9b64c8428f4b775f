"""The examples of CONTRIBUTING.md work when they are applied to a copy of the source, as the page says."""

import json
import os
import shutil
import subprocess
import sys

import jsonschema
import pytest

from harness import ROOT
from harness.clients.sdk import run_python, worker_script
from harness.snippets import snippets_of
from harness.system.account import Account

PAGE = "CONTRIBUTING.md"
COPIED = ["client", "cmake", "common", "dispatcher", "include", "packaging", "schemas", "tests", "worker"]
LINKED = ["CMakeLists.txt", "LICENSE", "README.md", "compose", "pyproject.toml"]

SDK_USER = """
import sys, sandq
with sandq.Client.local(worker=sys.argv[1]) as client, client.session() as session:
    print(session.uptime_ms() >= 0, session.call({"op": "session.uptime"}).data.ping_ms > 0)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    return done.stdout


def patched(text, diff):
    """The lines of the diff that are not marked `+` must be in the text exactly once."""
    lines = diff.splitlines(keepends=True)
    old = "\n" + "".join(line[1:] for line in lines if not line.startswith("+"))
    assert text.count(old) == 1, f"these lines must be in the file once:{old}"
    return text.replace(old, "\n" + "".join(line[1:] for line in lines))


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("contributing")
    for name in COPIED:
        shutil.copytree(ROOT / name, root / name)
    for name in LINKED:
        (root / name).symlink_to(ROOT / name)
    for snippet in snippets_of(PAGE):
        if snippet.language == "sh":
            continue
        action, path = snippet.tag.split("=")
        assert f"`{path}`" in (ROOT / PAGE).read_text(), f"the page does not say where {snippet} goes"
        file = root / path
        file.write_text(patched(file.read_text(), snippet.text) if action == "edit" else snippet.text)
    return root


@pytest.fixture(scope="module")
def build(tree):
    """Only the worker is built, and with no optimisation, which is the cheapest way to run a job."""
    folder = tree / "build"
    run("cmake", "-S", tree, "-B", folder, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None", "-DSANDQ_WERROR=ON")
    run("cmake", "--build", folder, "--target", "sandq-worker", "--parallel", "2")
    return folder


def test_the_job_schema_knows_the_new_operation(tree):
    validator = jsonschema.Draft202012Validator(json.loads((tree / "schemas/job.schema.json").read_text()))
    job = {"op": "session.uptime", "session": "s"}
    validator.validate(job)
    assert not validator.is_valid({**job, "session": None}) and not validator.is_valid({**job, "code": ""})


@pytest.mark.long
@pytest.mark.parametrize(
    ("file", "chosen"),
    [("sessions/test_uptime.py", "local"), ("languages/test_every_language.py", "perl and native")],
    ids=["operation", "language"],
)
def test_the_pages_own_test_passes(tree, build, file, chosen):
    env = {**os.environ, "SANDQ_TEST_BUILD": str(build)}
    printed = run(sys.executable, "-B", "-m", "pytest", f"tests/e2e/{file}", "-k", chosen, cwd=tree, env=env)
    assert "1 passed" in printed


@pytest.mark.long
def test_the_sdk_has_the_new_method_and_the_step_with_a_part_runs(tree, build, cleanup):
    account = cleanup.closing(Account())
    account.bin = build / "bin"
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(tree / "client/python")}
    assert run_python("-c", SDK_USER, worker_script(account), env=env, cwd=tree) == "True True\n"
