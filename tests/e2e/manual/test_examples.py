"""The programs in client/examples."""

import json
from pathlib import Path

import pytest

from harness import ROOT
from harness.clients.sdk import run_python

EXAMPLES = ROOT / "client/examples"
# These scores are easy to work out by hand: two of three samples are right, and then one of three.
TINY_SET = [Path(__file__).parent / "tiny_set" / name for name in ("problems.jsonl", "samples.jsonl")]


def test_the_c_example(shell):
    shell("cc client/examples/squares.c $(pkg-config --cflags --libs sandq) -o squares")
    for flag in ("", "--local"):
        assert sorted(shell(f"./squares {flag}").splitlines()) == [
            f"{n} squared is {n * n}" for n in range(1, 6)
        ]


def test_the_kcat_example(shell):
    assert json.loads(shell("client/examples/kcat.sh"))["stdout"] == "42\n"


@pytest.mark.parametrize("where", [[], ["--local"]], ids=["kafka", "local"])
def test_pass_at_k(env, where):
    words = ["pass_at_k.py", *TINY_SET, "--timeout-ms", 60000, *where, "-k", 1, 2, 3]
    assert run_python(*words, env=env, cwd=EXAMPLES) == "pass@1 0.500\npass@2 0.833\npass@3 1.000\n"


def test_the_pipeline(env):
    assert run_python("pipeline.py", env=env, cwd=EXAMPLES) == "16 of 20 right\n"


def test_the_agent(env):
    printed = run_python("agent.py", env=env, cwd=EXAMPLES)
    assert "TypeError" in printed and printed.endswith("Sales come to 67.\n")
