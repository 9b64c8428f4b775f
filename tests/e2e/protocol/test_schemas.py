"""The job schema and the C validator agree. The harness checks every result against the result schema."""

import copy
import json
import re
import subprocess
from datetime import datetime

import jsonschema
import pytest

from harness import ROOT
from harness.jobs.samples import as_lines
from harness.paths import BUILD

SCHEMAS = ROOT / "schemas"
EXAMPLES = sorted((SCHEMAS / "examples").glob("*.jsonl"))
JOB_SCHEMA = json.loads((SCHEMAS / "job.schema.json").read_text())

FULL = {
    "v": 1,
    "id": "a",
    "session": "s",
    "create": True,
    "tenant": "t",
    "batch": "b",
    "meta": 1,
    "reply_to": "topic",
    "deadline": "2030-01-02T03:04:05Z",
    "max_attempts": 2,
    "limits": dict.fromkeys(JOB_SCHEMA["$defs"]["limits"]["properties"], 1),
    "sandbox": {"workdir": "/w", "env": {"A": "b"}},
    "code": "1",
    "language": "python",
    "args": ["a"],
    "stdin": "a",
    "env": {"A": "b"},
    "cwd": "d",
    "files": [{"path": "a", "mode": "644", "content": "a"}],
    "collect": ["*"],
}
SEEDS = [
    {"command": "ls", "stdin_base64": "AA==", "files": [{"path": "a", "content_base64": "AA=="}]},
    {"op": "exec", "argv": ["ls"]},
    {"code": "1", "session": "s", "stdin_process": "p", "live_output": "all"},
    {"op": "install", "session": "s", "packages": ["six"]},
    {"code": "1", "packages": ["six"]},
    {"code": "1", "cases": [{"name": "a", "args": ["a"], "expected_stdout": "a"}], "stop_on_failure": True},
    {"code": "1", "cases": [{}], "compare": {"float": 1}},
    {"code": "1", "cases": [{}], "compare": {"checker": {"language": "c", "code": "a"}}},
    {
        "code": "1",
        "sandbox": {"image": "a", "read_only_rootfs": False, "shm_mib": 1, "network": {"allow": ["a"]}},
    },
    {"code": "1", "sandbox": {"volumes": [{"name": "a", "path": "/a", "subpath": "a", "read_only": True}]}},
    {"code": "1", "sandbox": {"gpus": [0], "labels": ["a"]}},
    {"op": "session.create", "reuse_key": "k", "ttl_ms": 5},
    {"op": "session.list", "cursor": "c", "limit": 5},
]
# process.signal is left out, since the schema does not list the names of signals.
SESSION_SEEDS = {
    "file.write": {"path": "a", "content": "a", "mode": "644", "offset": 1},
    "file.read": {"path": "a", "offset": 1, "length": 1, "to_blob": True},
    "file.stat": {"path": "a", "follow": True},
    "file.list": {"path": "a", "cursor": "c", "limit": 1},
    "file.mkdir": {"path": "a", "parents": True, "exist_ok": True},
    "file.remove": {"path": "a", "recursive": True},
    "file.link": {"path": "a", "target": "b"},
    "file.move": {"path": "a", "to": "b"},
    "file.import": {"scope": "s", "attachments": [{"id": "a", "name": "a", "content": "a"}]},
    "file.export": {"scope": "s", "paths": ["/a"], "remove": True},
    "mount.add": {"path": "a", "writable": True},
    "blob.put": {"content_base64": "AA==", "upload": "u", "offset": 0, "last": True, "sha256": "0" * 64},
    "blob.get": {"blob": "sha256:" + "0" * 64, "length": 1},
    "process.start": {"command": "ls", "process": "p", "pty": {"cols": 1}, "attached_ms": 1},
    "process.write": {"process": "p", "close": True},
    "process.read": {"process": "p", "stream": "stdout", "wait_ms": 1},
    "endpoint.open": {"port": 80},
}
SEEDS += [{"op": op, "session": "s", **fields} for op, fields in SESSION_SEEDS.items()]
NUMBERS = [-1, 0, 0.005, 0.01, 1, 1.0, 1.5, 2, 100, 101, 1000, 1001, 315360000000, 315360000001, 10**30]
TEXTS = [
    "",
    "a",
    "/a",
    "a\0",
    "a\n",
    "never",
    "755",
    "755\n",
    "8",
    "07555",
    "AA",
    "AA=",
    "A A\n==",
    "AAAAA",
    "run",
]
TEXTS += ["2030-02-30T00:00:00Z", "2030-01-02 03:04:05.5+01:00", "2030-01-02T03:04:05"]
TEXTS += ["all", "full", "-a", "@a/b", "..", "a/../b", "a..b", "..\n"]
SIZES = [64, 249, 256, 1024, 4095, 16382]
TEXTS += [text for size in SIZES for text in ("a" * size, "/" * (size + 1), "é" * (size // 2 + 1))]
OTHERS = [
    None,
    True,
    [],
    [None],
    ["a"] * 65,
    {},
    {"": "a"},
    {"A=": "a"},
    {"A": None},
    {"A": 1},
    {"A" * 256: "a"},
]
OTHERS += [{"A": "a" * 65536}]


def bound_on(measure):
    def check(_validator, most, instance, _schema):
        if measure(instance) > most:
            yield jsonschema.ValidationError(f"larger than {most} bytes")

    return check


def is_rfc_3339(text):
    if not isinstance(text, str):
        return True
    match = re.fullmatch(r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d:\d\d)(\.\d+)?([Zz]|[+-]\d\d:\d\d)", text)
    return match and datetime.fromisoformat(f"{match[1]}T{match[2]}")


@pytest.fixture(scope="module")
def validator():
    def compact(value):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()

    keywords = {
        "maxBytes": bound_on(lambda value: len(value.encode()) if isinstance(value, str) else 0),
        "maxJsonBytes": bound_on(lambda value: len(compact(value))),
    }
    formats = jsonschema.FormatChecker(())
    formats.checks("date-time", raises=ValueError)(is_rfc_3339)
    # With its $schema, some versions of jsonschema go back to the plain validator.
    schema = {name: value for name, value in JOB_SCHEMA.items() if name != "$schema"}
    return jsonschema.validators.extend(jsonschema.Draft202012Validator, keywords)(
        schema, format_checker=formats
    )


def jobs_of(path):
    jobs = [json.loads(line) for line in path.read_text().splitlines()]
    assert jobs, f"{path} has no job"
    return jobs


def places(value, path=()):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for name, member in members:
        yield (*path, name)
        yield from places(member, (*path, name))


def changed(job, path, value):
    job = parent = copy.deepcopy(job)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    return job


def only(job, *names):
    return {name: job[name] for name in names}


def corpus():
    """Every field with every awkward value, and every operation with every field."""
    seeds = [only(FULL, "code", name) for name in FULL] + SEEDS
    for seed in seeds:
        for path in places(seed):
            if path != ("code",) or len(seed) == 1:
                yield from (changed(seed, path, value) for value in NUMBERS + TEXTS + OTHERS)
            if isinstance(path[-1], str):
                yield from (changed(seed, (*path[:-1], "unknown"), value) for value in (1, None))
    fields = {name: value for seed in seeds for name, value in seed.items()}
    for op in JOB_SCHEMA["$defs"]["general"]["properties"]["op"]["enum"]:
        for base in ({}, {"session": "s"}, {"code": "1"}, {"command": "ls"}):
            yield from ({name: value, **base, "op": op} for name, value in fields.items())
    for size in (131071, 131072):
        yield from ({"command": "a" * size}, {"argv": ["a"], "env": {"A": "a" * (size - 256)}})
    for count in (4096, 4097):
        yield {"argv": ["a"] * count}
    yield from ([], "a", None, {})


@pytest.mark.parametrize("name", ["job", "result"])
def test_a_schema_is_well_formed(name):
    jsonschema.Draft202012Validator.check_schema(json.loads((SCHEMAS / f"{name}.schema.json").read_text()))


@pytest.mark.long
def test_the_job_schema_and_the_validator_agree(validator):
    jobs = list(corpus())
    lines = as_lines(jobs)
    judged = subprocess.run(
        [BUILD / "tests/bin/validate_jobs"], input=lines, capture_output=True, text=True, check=True
    )
    verdicts = [word == "good" for word in judged.stdout.split()]

    disagreements = [
        f"C says {good} of {json.dumps(job):.200}"
        for job, good in zip(jobs, verdicts, strict=True)
        if good != validator.is_valid(job)
    ]
    assert not disagreements, "\n".join(disagreements)
    assert 500 < sum(verdicts) < len(jobs) - 500


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_valid(validator, path):
    assert all(map(validator.is_valid, jobs_of(path)))


# The agent's task needs a package index, so test_packages.py runs it.
@pytest.mark.parametrize(
    "path", [path for path in EXAMPLES if path.stem != "agent-task"], ids=lambda path: path.name
)
def test_an_example_runs(service, path):
    jobs = jobs_of(path)
    assert [result["status"] for result in service.run_all(jobs)] == ["ok"] * len(jobs)
