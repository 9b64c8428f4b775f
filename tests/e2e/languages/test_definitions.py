"""The operator's side of languages: the file, what workers advertise, images and caches."""

import json
import os
import re
import shutil
import uuid

import pytest

from harness import wait_until

AWK = {
    "aliases": ["mawk"],
    "file": "main.awk",
    "run": ["awk", "-v", "memory={memory_mib}", "-f", "{source}"],
    "probes": [["echo", "awk 1.2.3"]],
}
ABSENT = {"file": "main.cob", "run": ["no-such-program"], "probes": [["no-such-program", "--version"]]}
STATUS = {"op": "cluster.status"}
EMPTY_C = {"language": "c", "code": "int main(void) {}"}

# This language's cache is one file with a random name. Its code is a shell script, with the cache as $1.
CACHED = {
    "file": "main.sh",
    "run": ["sh", "{source}", "{cache}"],
    "probes": [["echo", "2.0"]],
    "cache": {"build": ["mktemp", "-p", "{cache}"]},
}


@pytest.fixture
def languages_file(tmp_path):
    def write(**entries):
        path = tmp_path / f"{uuid.uuid4().hex}.json"
        path.write_text(json.dumps(entries))
        return path

    return write


def versions_of(status):
    return {language["name"]: language["version"] for language in status["data"]["workers"][0]["languages"]}


def refusal_of(result):
    assert result["status"] == "rejected", result
    return result["error"]["code"]


@pytest.mark.core
@pytest.mark.long
def test_a_file_adds_changes_and_removes_languages(any_runtime, languages_file, tmp_path):
    driver = tmp_path / "first.sh"
    driver.write_text('echo driver; . "$1"')
    shell = {"driver": str(driver), "run": ["sh", "{driver}", "{source}"]}
    worker = any_runtime(languages=languages_file(awk=AWK, cobol=ABSENT, sh=shell, rust=None))
    added, changed, removed, absent, status = worker.run_all(
        [
            {"language": "MAWK", "code": "{ print $2, memory }", "stdin": "a b"},
            {"language": "shell", "code": "echo code"},
            {"language": "rust", "code": ""},
            {"language": "cobol", "code": ""},
            STATUS,
        ]
    )
    assert (added["stdout"], changed["stdout"]) == ("b 512\n", "driver\ncode\n")
    assert (refusal_of(removed), refusal_of(absent)) == ("unknown_language", "language_unavailable")
    assert "no-such-program" in absent["error"]["message"]

    versions = versions_of(status)
    versions.pop("python-vnc", None)  # an engine has it only once another test has imported its image
    assert (versions.pop("awk"), versions.pop("sh")) == ("1.2.3", None)
    assert set(versions) == {"python", "javascript", "typescript", "bash", "c", "cpp", "java", "go"}
    assert all(re.fullmatch(r"[\d.]+", version) for version in versions.values()), versions


def test_a_killed_compile_is_cancelled_and_no_compile_error(local, languages_file, tmp_path):
    stuck = {"file": "main", "compile": ["sh", "-c", "touch /mnt/out/started; sleep 600"], "run": ["true"]}
    worker = local(languages=languages_file(stuck=stuck), volume=f"out={tmp_path}")
    sandbox = {"volumes": [{"name": "out", "path": "/mnt/out"}]}
    source = worker.submit({"session": "s", "language": "stuck", "code": "", "sandbox": sandbox})
    wait_until((tmp_path / "started").exists, "the compile to start")
    worker.run({"op": "session.kill", "session": "s"})
    assert worker.result(source).value["status"] == "cancelled"


def test_a_bad_file_stops_the_worker(make_cli, languages_file):
    ended = make_cli()("--stdio", "--languages", str(languages_file(c={"run": []})), program="sandq-worker")
    assert ended.returncode != 0
    assert "language 'c': run must not be empty" in ended.stderr


def test_jobs_go_to_the_worker_that_has_their_language(make_cluster, languages_file):
    cluster = make_cluster(workers=0)
    cluster.add_worker(id="without", languages=languages_file(awk={**AWK, "probes": [["false"]]}))
    cluster.add_worker(id="with", languages=languages_file(awk=AWK))
    results = cluster.run_all([{"language": "mawk", "code": "BEGIN {}"}] * 8)
    assert {(result["status"], result["worker"]) for result in results} == {("ok", "with")}


@pytest.mark.core
def test_an_image_without_the_toolchain_is_not_the_codes_failure(local, engine):
    worker = local(**engine.flags)
    named, _, in_session = worker.run_all(
        [
            {"language": "js", "code": "", "sandbox": {"image": engine.need("tiny")}},
            {"op": "session.create", "session": "s", "language": "python"},
            {"session": "s", "language": "rust", "code": "fn main() {}"},
        ]
    )
    assert (refusal_of(named), refusal_of(in_session)) == ("language_unavailable", "language_unavailable")


def test_the_operators_image_stands_in_for_an_absent_one(local, engine, languages_file):
    absent = {"image": "localhost/sandq/absent"}
    flags = {**engine.flags, "image": engine.need("gcc")}
    others = {
        "cobol": {**ABSENT, "image": "localhost:9/absent"},
        "algol": {**ABSENT, **absent},
        "ada": ABSENT,
    }
    worker = local(**flags, languages=languages_file(c=absent, **others))
    assert worker.run(EMPTY_C)["status"] == "ok"
    versions = versions_of(worker.run(STATUS))
    assert versions["c"] == versions["cpp"] is not None
    assert versions["cobol"] is None, "it may yet be pulled"
    assert not {"ada", "algol"} & versions.keys()


def test_a_cache_is_built_once_and_no_job_can_change_it(local, languages_file, tmp_path):
    flags = {"languages": languages_file(cached=CACHED), "state_dir": tmp_path / "state"}
    job = {"language": "cached", "code": 'cd "${1:?}" || exit; rm -f tmp.*; touch mine; ls'}
    first = local(**flags)
    first.run({"op": "session.create", "session": "early"})
    results = first.run_all([job, job, {**job, "session": "early"}])
    first.finish()
    results.append(local(**flags).run(job))

    assert all("Read-only file system" in result["stderr"] for result in results)
    (listing,) = {result["stdout"] for result in results}
    assert re.fullmatch(r"tmp\.\w+\n", listing)


def test_sessions_start_after_the_cache_folder_was_cleaned(local, languages_file):
    worker = local(languages=languages_file(cached=CACHED))
    assert worker.run({"language": "cached", "code": ""})["status"] == "ok"
    shutil.rmtree(worker.state_dir / "languages")
    assert worker.run({"session": "s", "language": "cached", "code": ""})["status"] == "ok"


@pytest.mark.parametrize("cache", [{"build": ["false"]}, {**CACHED["cache"], "from_version": "10.0"}])
def test_jobs_run_without_a_cache_that_failed_or_is_not_needed(local, languages_file, cache):
    worker = local(languages=languages_file(cached={**CACHED, "cache": cache}))
    assert worker.run({"language": "cached", "code": 'echo "[$1]"'})["stdout"] == "[]\n"
    assert ("could not be built" in worker.worker.log) == ("from_version" not in cache)


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/usr/local/go/bin/go"), reason="needs Go from its own installer")
def test_a_go_without_a_precompiled_library_gets_one(local, languages_file):
    """Compiling net/http afresh would not fit on this disk."""
    worker = local(languages=languages_file(go={"env": {"PATH": "/usr/local/go/bin:/usr/bin"}}))
    code = 'package main\nimport ("fmt"; "net/http")\nfunc main() { fmt.Print(http.StatusOK) }'
    source = worker.submit({"language": "go", "code": code, "limits": {"disk_mib": 24}})
    (record,) = wait_until(lambda: worker.results_so_far(source), "the cache and the job", timeout=500)
    assert record.value.get("stdout") == "200", record.value
