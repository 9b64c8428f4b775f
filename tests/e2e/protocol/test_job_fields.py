"""What jobs mean, through Kafka and with no server alike."""

import base64
import hashlib
import json
import uuid

import pytest

from harness.jobs.samples import TRUE


def refusal(result):
    return result["status"], result["error"]["code"], result["error"].get("field")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        (None, "import sys; print(sys.argv[1])"),
        ("PY", "import sys; print(sys.argv[1])"),
        ("bash", 'words=("$@"); echo "${words[0]}"'),
        ("Shell", 'echo "$1"'),
    ],
)
def test_each_language_runs_by_any_name_with_its_arguments(service, language, code):
    result = service.run({"language": language, "code": code, "args": ["two  $words"]})
    assert (result["op"], result["status"], result["stdout"]) == ("run", "ok", "two  $words\n")


def test_a_command_is_never_taken_for_a_flag_and_needs_no_path(service):
    dashed, pathless = service.run_all(
        [{"command": "-x"}, {"command": "echo hi", "env": {"PATH": "/nowhere"}}]
    )
    assert (dashed["status"], dashed["exit_code"]) == ("failed", 127)
    assert pathless["stdout"] == "hi\n"


def test_labels_are_echoed_as_written(service):
    meta = b'{"big":123456789012345678901234567890,"tenth":0.1,"list":[null,"\\u0000"]}'
    record = service.result(
        service.send(b'{"command":"true","id":7,"batch":"b","tenant":"t","meta":%s}' % meta)
    )
    assert [record.value[name] for name in ("id", "batch", "tenant")] == [7, "b", "t"]
    assert meta in record.raw


def test_a_job_with_no_id_gets_a_uuid_and_a_repeated_id_runs_again(service):
    fresh = {"id": "same", "command": "cat /proc/sys/kernel/random/uuid"}
    first, second, *repeated = service.run_all([TRUE, TRUE, fresh, fresh])
    assert uuid.UUID(first["id"]) != uuid.UUID(second["id"])
    assert repeated[0]["stdout"] != repeated[1]["stdout"]


def test_forgiving_forms_are_accepted(service):
    job = {"code": "print(ascii(input()))", "stdin": "\ud800", "limits": {"timeout_ms": 20000.0}, "cwd": None}
    wrapped = {"argv": ["wc", "-c"], "stdin_base64": base64.encodebytes(bytes(200)).decode()}
    assert [result["stdout"] for result in service.run_all([job, wrapped])] == ["'\\ufffd'\n", "200\n"]


@pytest.mark.parametrize(
    ("job", "code", "field"),
    [
        ({"code": "1", "limits": {"memory": 64}}, "invalid_job", "limits.memory"),
        ({"code": "1", "command": "true"}, "invalid_job", "command"),
        ({"argv": ["a", 1]}, "invalid_job", "argv.1"),
        ({"op": "session.get"}, "invalid_job", "session"),
        ({"op": "sesion.get"}, "invalid_job", "op"),
        ({"code": "1", "v": 7}, "unsupported_version", "v"),
        ({"code": "1", "language": "klingon"}, "unknown_language", "language"),
        ({"code": "1", "limits": {"cpus": 4000}}, "limit_exceeded", "limits.cpus"),
        ({"code": "1", "limits": {"timeout_ms": 10**30}}, "limit_exceeded", "limits.timeout_ms"),
        ({"code": "1", "cwd": "missing"}, "not_found", "cwd"),
        ({"code": "1", "sandbox": {"workdir": "/proc/x"}}, "invalid_job", "sandbox.workdir"),
        ({"code": "1", "files": [{"path": "/usr/x", "content": ""}]}, "read_only", "files.0.path"),
    ],
)
def test_a_refusal_names_its_cause_and_echoes_the_labels(service, job, code, field):
    result = service.run({**job, "id": 1, "batch": "b", "meta": [2]})
    assert refusal(result) == ("rejected", code, field)
    assert (result["id"], result["batch"], result["meta"], result["error"]["retryable"]) == (
        1,
        "b",
        [2],
        False,
    )


def test_meta_has_a_bound(service):
    fits, too_large = service.run_all({**TRUE, "meta": "é" * count} for count in (8191, 8192))
    assert fits["meta"] == "é" * 8191
    assert refusal(too_large) == ("rejected", "invalid_job", "meta")
    assert "16384" in too_large["error"]["message"]


def test_a_job_past_its_deadline_never_starts(service):
    late, early = service.run_all(
        {**TRUE, "deadline": f"{year}-01-01T00:00:00-05:00"} for year in (1969, 2999)
    )
    assert (late["status"], early["status"]) == ("expired", "ok")
    assert "usage" not in late
    assert service.run({"op": "cluster.status", "deadline": "2001-01-01T00:00:00Z"})["status"] == "expired"


@pytest.mark.core
def test_the_sandbox_has_its_workdir_and_variables_and_the_job_may_override_them(service):
    sandbox = {"workdir": "/srv//app/./", "env": {"A": "sandbox", "B": "sandbox"}}
    result = service.run({"command": "echo $PWD $A $B", "sandbox": sandbox, "env": {"B": "job"}})
    assert result["stdout"] == "/srv/app sandbox job\n"


def test_python_imports_from_its_directory_beside_the_jobs_own_path(service):
    files = [{"path": "sub/near.py", "content": "A = 1"}, {"path": "/tmp/far.py", "content": "B = 2"}]
    code = "import near, far; print(near.A + far.B)"
    result = service.run({"code": code, "files": files, "cwd": "sub", "env": {"PYTHONPATH": "/tmp"}})
    assert result["stdout"] == "3\n"


@pytest.mark.core
def test_files_go_in_with_their_modes_and_come_out_by_glob(service):
    data = bytes(range(256))
    files = [
        {
            "path": "bin/go",
            "content": "#!/bin/sh\nmkdir -p out/deep; cp data out/deep/b; : >out/a",
            "mode": "755",
        },
        {"path": "data", "content_base64": base64.b64encode(data).decode()},
    ]
    result = service.run({"argv": ["bin/go"], "files": files, "collect": ["out/**", "out/a", "nothing*"]})
    assert result["files"] == [
        {
            "path": path,
            "size": len(content),
            "sha256": hashlib.sha256(content).hexdigest(),
            "content_base64": base64.b64encode(content).decode(),
        }
        for path, content in (("out/a", b""), ("out/deep/b", data))
    ]


def test_files_are_collected_after_a_timeout_too(service):
    result = service.run(
        {"command": "echo a >log; sleep 60", "limits": {"timeout_ms": 1500}, "collect": ["log"]}
    )
    assert (result["status"], result["files"][0]["size"]) == ("timeout", 2)


def test_a_result_is_cut_to_fit_a_record(service):
    command = "head -c 2000000 /dev/zero | tee big; printf END; echo small | tee small >&2"
    job = {"command": command, "limits": {"output_bytes": 4000000}, "collect": ["*"], "meta": "m" * 16000}
    record = service.result(service.submit(job))
    result = record.value

    assert 900_000 < len(record.raw) < 1_000_000
    assert (result["stdout_bytes"], result["stdout_tail"][-4:], result["stderr"]) == (
        2000003,
        "\0END",
        "small\n",
    )
    assert [file.get("omitted") for file in result["files"]] == ["too_large", None]
    assert result["files"][0]["sha256"] == hashlib.sha256(bytes(2000000)).hexdigest()


def test_the_operators_ceiling_also_lowers_a_default(local):
    worker = local(max_output_bytes=5)
    cut, refused = worker.run_all([{"command": "echo 123456"}, {**TRUE, "limits": {"output_bytes": 6}}])
    assert cut["stdout"] == "12345"
    assert refused["error"]["details"] == {"limit": 5, "actual": 6}


def test_the_cluster_describes_itself(service):
    data = service.status()
    assert (data["available"], data["reason"]) == (True, None)
    assert data["capacity"]["limit"] == sum(worker["sessions"]["limit"] for worker in data["workers"])
    assert data["capacity"]["used"] + data["capacity"]["remaining"] == data["capacity"]["limit"]
    for worker in data["workers"]:
        assert worker["runtime"]["healthy"]
        assert {"python", "bash", "sh"} <= {language["name"] for language in worker["languages"]}


def test_a_cluster_with_no_worker_says_so(make_cluster):
    data = make_cluster(workers=0).status()
    assert (data["available"], data["reason"], data["workers"]) == (False, "no worker is alive", [])


def test_a_local_worker_answers_every_line_whatever_it_holds(local):
    worker = local()
    lines = [
        b"",
        b"\xff",
        b"[]",
        b'{"id":"long","code":"%s"}' % (b"x" * 3_000_000),
        json.dumps(TRUE).encode(),
    ]
    results = worker.values([worker.send(line) for line in lines])
    codes = [result.get("error", {}).get("code") for result in results]
    assert codes == ["invalid_json", "invalid_json", "invalid_job", "too_large", None]
    assert results[3]["id"] == "long"
    assert (worker.finish(), len(worker.records)) == (0, len(lines))
