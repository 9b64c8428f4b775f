"""An operator's profiles: their values, their locks, and where their jobs run."""

import json
import re

import pytest

from harness.daemons.queue_state import marked, wait_admitted
from harness.jobs.samples import TRUE

PROFILES = {
    "small": {
        "limits": {"memory_mib": 64, "output_bytes": 20},
        "sandbox": {"workdir": "/tmp/small", "env": {"A": "profile", "B": "profile"}},
    },
    "strict": {
        "limits": {"memory_mib": 64, "cpus": 0.5},
        "sandbox": {"workdir": "/tmp/strict", "env": {"A": "profile"}},
        "locked": ["limits.memory_mib", "limits.cpus", "limits.pids", "sandbox"],
    },
}
LOCKED = [
    ({"limits": {"memory_mib": 32}}, "limits.memory_mib"),
    ({"limits": {"pids": 129}}, "limits.pids"),
    ({"sandbox": {"workdir": "/workspace"}}, "sandbox.workdir"),
    ({"sandbox": {"read_only_rootfs": False}}, "sandbox.read_only_rootfs"),
    ({"sandbox": {"env": {"A": "job"}}}, "sandbox.env.A"),
    ({"env": {"A": "job"}}, "env.A"),
]


@pytest.fixture
def profiles_file(tmp_path):
    def write(entries):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        path.write_text(entries if isinstance(entries, str) else json.dumps(entries))
        return path

    return write


def under(profile, job=TRUE):
    return {**job, "sandbox": {**job.get("sandbox", {}), "profile": profile}}


def refusals(results):
    return [(result["error"]["code"], result["error"]["field"]) for result in results]


def test_a_profile_gives_what_the_job_leaves_out(any_runtime, profiles_file):
    worker = any_runtime(profiles=profiles_file(PROFILES))
    show = {"command": "echo $PWD $A $B"}
    own = {**show, "limits": {"output_bytes": 99}, "sandbox": {"env": {"B": "job"}}}
    fill = {"code": "b'x' * (100 << 20)"}
    cut, mixed, full, plain = worker.run_all([*(under("small", job) for job in (show, own, fill)), fill])
    assert (cut["stdout"], cut["stdout_truncated"]) == ("/tmp/small profile p", True)
    assert mixed["stdout"] == "/tmp/small profile job\n"
    assert (full["status"], plain["status"]) == ("out_of_memory", "ok")


def test_a_session_keeps_its_profile_and_shows_it(local, profiles_file):
    session = {"session": "s"}
    _, described, same, other = local(profiles=profiles_file(PROFILES)).run_all(
        [
            under("small", TRUE | session),
            {"op": "session.get", **session},
            under("small", TRUE | session),
            under("strict", TRUE | session),
        ]
    )
    data = described["data"]
    assert (data["sandbox"]["profile"], data["sandbox"]["workdir"]) == ("small", "/tmp/small")
    assert (data["limits"]["memory_mib"], same["status"]) == (64, "ok")
    assert refusals([other]) == [("session_conflict", "sandbox.profile")]


def test_what_is_locked_cannot_be_changed_at_first_or_later(local, profiles_file):
    worker = local(profiles=profiles_file(PROFILES))
    expected = [("not_allowed", field) for _, field in LOCKED]
    fresh = worker.run_all(under("strict", TRUE | change) for change, _ in LOCKED)
    assert refusals(fresh) == expected
    assert fresh[0]["error"]["details"] == {"profile": "strict", "locked_at": 64}

    create = {"op": "session.create", "session": "s"}
    assert worker.run(under("strict", create))["status"] == "ok"
    assert refusals(worker.run_all({**TRUE, "session": "s", **change} for change, _ in LOCKED)) == expected
    assert refusals([worker.run(create | LOCKED[0][0])]) == expected[:1]


def test_a_job_may_repeat_what_is_locked_and_change_the_rest(local, profiles_file):
    job = {
        "command": "echo $A $B",
        "limits": {"memory_mib": 64, "cpus": 0.5, "pids": 128, "timeout_ms": 50_000},
        "sandbox": {"workdir": "/tmp//strict/", "network": "none", "env": {"A": "profile", "B": "job"}},
    }
    assert local(profiles=profiles_file(PROFILES)).run(under("strict", job))["stdout"] == "profile job\n"


def test_the_default_profile_holds_for_jobs_that_name_none(local, profiles_file):
    worker = local(profiles=profiles_file({"default": PROFILES["strict"]}))
    plain, dodging = worker.run_all([{"command": "pwd"}, TRUE | LOCKED[0][0]])
    assert plain["stdout"] == "/tmp/strict\n"
    assert refusals([dodging]) == [("not_allowed", "limits.memory_mib")]


def test_an_unknown_profile_is_refused(service):
    assert refusals([service.run(under("none-such"))]) == [("not_allowed", "sandbox.profile")]


def test_jobs_go_to_the_workers_that_can_follow_their_profile(make_cluster, profiles_file):
    shared = profiles_file({"fast": {"sandbox": {"labels": ["fast"]}}})
    cluster = make_cluster(workers=1, profiles=shared)
    waiting = cluster.submit(*marked("early", 1, under("fast")))
    wait_admitted(cluster, "early", 1)
    cluster.add_worker(label="fast")
    cluster.add_worker(profiles=profiles_file(PROFILES))
    assert cluster.result(waiting).value["worker"] == "w2"
    for profile, worker in (("fast", "w2"), ("small", "w3")):
        jobs = [under(profile, job) for i in range(3) for job in (TRUE, {**TRUE, "session": f"{profile}{i}"})]
        assert {(result["status"], result["worker"]) for result in cluster.run_all(jobs)} == {("ok", worker)}
    listed = cluster.status()["workers"]
    assert sorted(worker["profiles"] for worker in listed) == [["fast"]] * 2 + [["small", "strict"]]


def test_a_profiles_image_may_have_a_language_that_the_worker_lacks(make_cluster, profiles_file):
    languages = profiles_file({"bash": {"probes": [["false"]]}})
    profiles = profiles_file({"imaged": {"sandbox": {"image": "host"}}, "plain": {}})
    cluster = make_cluster(workers=1, languages=languages, profiles=profiles, placement_wait_ms=300)
    job = {"language": "bash", "code": "echo ran"}
    imaged, plain, mistyped = cluster.run_all([under("imaged", job), under("plain", job), under("plane")])
    assert imaged["stdout"] == "ran\n"
    assert plain["error"]["code"] == "no_capacity"
    assert "the nearest is 'plain'" in mistyped["error"]["message"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": {},\n}', "line 2"),
        ({"a": {"limits": {"memory_mib": 10**9}}}, "profile 'a': limits.memory_mib is above"),
        ({"default": {"sandbox": {"network": "full"}}}, "profile 'default': .*network"),
    ],
)
def test_a_bad_file_stops_the_worker(make_cli, profiles_file, content, cause):
    done = make_cli()("--stdio", "--profiles", str(profiles_file(content)), program="sandq-worker")
    assert done.returncode == 1
    assert re.search(f"--profiles .*{cause}", done.stderr)
