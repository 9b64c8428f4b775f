"""A Python job that is forked from a template behaves as a cold one does, or else it starts cold."""

import json
import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness import LocalWorker
from harness.jobs.confinement import assert_confined
from harness.jobs.warm import run, run_warm, templates_of
from harness.system.launchers import with_python

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]
COMPARED = "status", "exit_code", "signal", "limit_hit", "stdout", "stderr", "files", "error"


def read_programs():
    for section in Path(__file__).with_name("warm_programs.txt").read_text().split("\n=== ")[1:]:
        heading, code = section.split("\n", 1)
        name, _, fields = heading.partition(" ")
        yield pytest.param(code, json.loads(fields or "{}"), id=name)


def outcome(result):
    return {name: result.get(name) for name in COMPARED}


@pytest.fixture(
    scope="module",
    params=["root", *(pytest.param(kind, marks=pytest.mark.long) for kind in ("rootless", *VERSIONS))],
)
def pair(request):
    """A worker with the default settings, and one like it that starts every job cold.

    They run the host's Python as root and rootless, and then each version that a template can be.
    """
    launcher = with_python(request.param) if request.param in VERSIONS else ()
    with ExitStack() as cleanup:
        workers = [
            cleanup.enter_context(closing(LocalWorker(flags, request.param == "rootless", launcher=launcher)))
            for flags in ({}, {"warm": False})
        ]
        for worker in workers:
            assert_confined(worker)
        if launcher:
            assert run(workers[0], "import sys; print(sys.version)")["stdout"].startswith(request.param + ".")
        yield workers


@pytest.mark.parametrize(("code", "fields"), list(read_programs()))
def test_a_program_ends_alike_warm_and_cold(pair, code, fields):
    warm, cold = run_warm(pair[0], code, **fields), run(pair[1], code, **fields)
    assert cold["how"] == "cold"
    assert outcome(warm) == outcome(cold)


@pytest.mark.parametrize("code", ["", "def broken(:", "# coding: none\n", "print(1)\0", "x = 1\n  y = 2"])
def test_source_that_may_not_compile_ends_alike(pair, code):
    run_warm(pair[0])
    warm, cold = (worker.run({"language": "python", "code": code}) for worker in pair)
    assert cold["status"] in ("ok", "failed") and outcome(warm) == outcome(cold)


@pytest.mark.parametrize(
    "fields",
    [
        {"env": {"PYTHONHASHSEED": "1"}},
        {"env": {"TZ": "UTC-3"}},
        {"cwd": "/tmp"},
        {"limits": {"memory_mib": 24}},
        {"files": [{"path": "random.py", "content": ""}]},
        {"files": [{"path": "sitecustomize.py", "content": "import os; os.sep = '!'"}]},
        {"sandbox": {"read_only_rootfs": False}},
    ],
    ids=json.dumps,
)
def test_a_job_that_could_tell_starts_cold(pair, fields):
    run_warm(pair[0])
    code = "import os, random, sys, time; print(sys.path, sys.flags, random.__file__, time.tzname, os.sep)"
    results = [run(worker, code, **fields) for worker in pair]
    assert [result["how"] for result in results] == ["cold", "cold"]
    assert outcome(results[0]) == outcome(results[1])


def test_forks_share_the_hash_seed_and_nothing_that_a_job_does(pair):
    code = """
import builtins, os, random, string
print(hash("text"), random.random(), hasattr(builtins, "left"), string.digits, os.listdir())
builtins.left, string.digits = 1, "changed"
open("left", "w").close()"""
    first, second = (run_warm(pair[0], code)["stdout"].split() for _ in range(2))
    assert first[0] == second[0] and first[1] != second[1]
    assert first[2:] == second[2:] == ["False", "0123456789", "[]"]
    assert len({run(pair[1], 'print(hash("text"))')["stdout"] for _ in range(2)}) == 2


def test_a_fork_shares_no_namespace_with_the_template_or_the_host(pair):
    kinds = "user", "mnt", "pid", "net", "ipc", "uts", "cgroup"
    own = run_warm(pair[0], f"import os\nfor kind in {kinds}: print(os.readlink('/proc/self/ns/' + kind))")
    others = {
        os.readlink(f"/proc/{pid}/ns/{kind}") for pid in (*templates_of(pair[0]), "self") for kind in kinds
    }
    assert len(set(own["stdout"].split()) - others) == len(kinds)


def test_a_sessions_job_is_warm_until_that_could_show(local):
    worker = local()
    run_warm(worker, session="packages")
    user_site = "import os, site; os.makedirs(site.USER_SITE); open(site.USER_SITE + '/own.py', 'w').close()"
    assert run(worker, user_site, session="packages")["status"] == "ok"
    result = run(worker, "import own", session="packages")
    assert (result["how"], result["status"]) == ("cold", "ok")

    run_warm(worker, session="busy")
    assert worker.run({"op": "process.start", "session": "busy", "command": "sleep 600"})["status"] == "ok"
    assert run(worker, session="busy")["how"] == "cold"


def test_a_preloaded_module_is_there_at_once_with_fresh_random_state(local):
    worker = local(preload=["numpy", "fractions"])
    code = """
import sys
print("numpy" in sys.modules, "_multiarray_umath" in open("/proc/self/maps").read())
sys.path.append("lib")
import numpy.linalg
print(numpy.linalg.det(numpy.eye(3)), numpy.random.random())"""
    first, second = (run_warm(worker, code) for _ in range(2))
    assert first["stdout"].startswith("False True\n1.0 ") and first["stderr"] == ""
    assert first["stdout"] != second["stdout"]


@pytest.mark.parametrize(("module", "reason"), [("absent", "No module named 'absent'"), ("this", "prints")])
def test_a_module_that_cannot_be_preloaded_is_logged_and_jobs_start_cold(local, module, reason):
    worker = local(preload=[module])
    worker.worker.wait_logged(reason)
    assert (run(worker)["how"], run(worker)["status"]) == ("cold", "ok")
