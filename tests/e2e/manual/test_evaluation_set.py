"""The samples and solutions in client/examples/evaluation end as their files say."""

import json

import pytest

from harness import ROOT
from harness.clients.sdk import run_python

FOLDER = ROOT / "client/examples/evaluation"


def read(name):
    return [json.loads(line) for line in (FOLDER / name).read_text().splitlines()]


def outcomes(cluster, env, samples):
    """Returns each sample's status, and whether it reached the end of its tests."""
    jobs = run_python("make_jobs.py", "problems.jsonl", samples, env=env, cwd=FOLDER)
    results = cluster.run_all(map(json.loads, jobs.splitlines()))
    return [(result["status"], result["stdout"] == "all tests passed\n") for result in results]


@pytest.mark.long
def test_each_sample_has_its_expected_status(sdk_cluster, env):
    expected = [(sample["expected_status"], sample["correct"]) for sample in read("samples.jsonl")]
    assert outcomes(sdk_cluster, env, "samples.jsonl") == expected
    assert {status for status, correct in expected if not correct} == {
        "ok",
        "failed",
        "timeout",
        "out_of_memory",
    }


def test_each_canonical_solution_passes(sdk_cluster, env, tmp_path):
    samples = tmp_path / "samples.jsonl"
    with samples.open("w") as file:
        for problem in read("problems.jsonl"):
            print(
                json.dumps({"task_id": problem["task_id"], "completion": problem["canonical_solution"]}),
                file=file,
            )
    assert outcomes(sdk_cluster, env, samples) == [("ok", True)] * 40
