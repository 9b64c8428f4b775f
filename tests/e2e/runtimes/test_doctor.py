"""How a worker finds what the machine can enforce, makes its cgroups, and removes those of dead workers."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.system.cgroup import IS_V2

NEED_CGROUPS = {"cpu_ms", "memory_mib", "cpus", "pids"}
LIMITS = NEED_CGROUPS | {"timeout_ms", "disk_mib", "output_bytes"}


def limits_that_are(verdict, report):
    rows = (line.split(maxsplit=1) for line in report.splitlines() if " " in line.strip())
    return {name for name, text in rows if name in LIMITS and text.startswith(verdict)}


def start(cleanup, cli, command):
    return cleanup.popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=cli.env, text=True)


def run(worker, job):
    print(json.dumps(job), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def joining(folder):
    return ["sh", "-c", f'echo $$ >{folder}/cgroup.procs && exec "$@"', "join"]


def worker_cgroups(cgroup):
    return {path.name for path in cgroup.descendants() if path.parent in cgroup.folders}


@pytest.mark.parametrize("rootless", [False, True], ids=["root", "rootless"])
def test_doctor_is_content_with_cgroups_and_leaves_none(make_cli, rootless):
    cli = make_cli(rootless=rootless)
    done = cli("doctor", program="sandq-worker")
    assert done.returncode == 0, done.stdout
    assert limits_that_are("enforced", done.stdout) == LIMITS
    assert not cli.account.cgroup.descendants()


def test_doctor_names_what_is_not_enforced_and_the_remedy(make_cli):
    done = make_cli(rootless=True, cgroups=False)("doctor", program="sandq-worker")
    assert done.returncode == 1
    assert limits_that_are("NOT ENFORCED", done.stdout) == NEED_CGROUPS
    assert ("Delegate=yes" if IS_V2 else "cgroup.procs") in done.stdout


def test_a_worker_that_cannot_enforce_a_limit_refuses_to_start(make_cli):
    done = make_cli(rootless=True, cgroups=False)(
        "--stdio", program="sandq-worker", stdin='{"command":"true"}'
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "memory_mib" in done.stderr and "--allow-unenforced" in done.stderr


def test_told_to_go_on_it_still_isolates_and_lists_what_it_cannot_enforce(local):
    worker = local(rootless=True, cgroups=False, allow_unenforced=True)
    command = "ps -eo comm= | head -n 1; head -c 3000000 /dev/zero >file; sleep 250"
    result = worker.run({"command": command, "limits": {"disk_mib": 1, "timeout_ms": 3000, "cpu_ms": 9000}})
    assert (result["status"], result["stdout"]) == ("timeout", "sandq-agent\n")
    assert "No space left" in result["stderr"]
    assert set(result["unenforced"]) == NEED_CGROUPS


@pytest.mark.parametrize("flag", ["--runtime", "--image"])
def test_an_unknown_runtime_or_image_is_refused_by_name(make_cli, flag):
    done = make_cli()("--stdio", flag, "imaginary", program="sandq-worker")
    assert done.returncode != 0 and "imaginary" in done.stderr


def test_a_state_folder_serves_one_worker_at_a_time(local, make_cli):
    first = local()
    first.run({"command": "true"})
    done = make_cli()("--stdio", "--state-dir", first.state_dir, program="sandq-worker")
    assert done.returncode == 1 and "another worker" in done.stderr


@pytest.mark.parametrize("rootless", [False, True], ids=["root", "rootless"])
def test_a_starting_worker_removes_a_dead_ones_cgroups_and_no_living_ones(make_cli, cleanup, rootless):
    cli = make_cli(rootless=rootless)
    cgroup = cli.account.cgroup
    command = cli.command("--stdio", program="sandq-worker")
    if IS_V2:
        # On v2 the parent of the workers' cgroups can hold no process, so the workers start in a child.
        shared = cgroup.folders[0] / "login"
        shared.mkdir()
        command = [*joining(shared), *command[len(cgroup.launcher()) :]]
    foreign = worker_cgroups(cgroup)

    living = start(cleanup, cli, command)
    assert run(living, {"command": "echo kept >file", "session": "s"})["status"] == "ok"
    before = worker_cgroups(cgroup)

    doomed = start(cleanup, cli, command)
    assert run(doomed, {"command": "true", "session": "s"})["status"] == "ok"
    doomed.send_signal(signal.SIGSTOP)
    helper = subprocess.check_output(["pgrep", "--parent", str(doomed.pid)])
    os.kill(int(helper), signal.SIGKILL)
    wait_until(lambda: " Z " in Path(f"/proc/{int(helper)}/stat").read_text(), "the helper to die")
    doomed.kill()
    doomed.wait()
    assert worker_cgroups(cgroup) > before > foreign

    successor = start(cleanup, cli, command)
    successor.stdin.close()
    assert successor.wait() == 0
    assert worker_cgroups(cgroup) == before
    assert run(living, {"command": "cat file", "session": "s"})["stdout"] == "kept\n"


@pytest.mark.skipif(not IS_V2, reason="only cgroup v2 minds who else is in a cgroup")
def test_a_worker_that_shares_its_cgroup_moves_nobody_and_keeps_that_cgroups_limits(make_cli, cleanup):
    cli = make_cli()
    (parent,) = cli.account.cgroup.folders
    (parent / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    shared = parent / "login"
    shared.mkdir()
    (shared / "memory.max").write_text(str(1 << 30))

    neighbour = start(cleanup, cli, [*joining(shared), "sleep", "250"])
    wait_until((shared / "cgroup.procs").read_text, "the neighbour to join")
    worker = start(cleanup, cli, [*joining(shared), cli.account.bin / "sandq-worker", "--stdio"])
    hungry = {"command": "dd if=/dev/zero of=/dev/null bs=64M count=1", "limits": {"memory_mib": 16}}
    assert run(worker, hungry)["status"] == "out_of_memory"

    (home,) = parent.glob("sandq-*")
    assert (home / "memory.max").read_text() == f"{1 << 30}\n"
    assert str(neighbour.pid) in (shared / "cgroup.procs").read_text().split()
