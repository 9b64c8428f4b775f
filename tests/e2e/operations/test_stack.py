"""compose/stack, on a state folder of its own."""

import json
import socket
import subprocess

import pytest

from harness import ROOT
from harness.paths import BUILD
from harness.system.process import SANITIZER_REPORT, clean_environment

pytestmark = [pytest.mark.servers, pytest.mark.long]

NAMES = ["kafka", "redis", "dispatcher", "worker-1", "worker-2"]


class Stack:
    def __init__(self, state):
        self.state = state
        self.env = {**clean_environment(), "SANDQ_STACK_DIR": str(state), "SANDQ_STACK_BUILD": str(BUILD)}

    def __call__(self, *words, succeeds=True):
        command = [ROOT / "compose/stack", *words]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300, check=False)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout

    def pids(self):
        return {line.split()[0]: int(line.split()[-1]) for line in self("status").splitlines()}

    def exports(self):
        return dict(line.removeprefix("export ").split("=") for line in self("env").splitlines())


@pytest.fixture(scope="module")
def stack_folder(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("stack"))
    yield stack
    stack("down")
    assert stack("status", succeeds=False).split() == [word for name in NAMES for word in (name, "down")]
    for log in (stack.state / f"{name}.log" for name in NAMES):
        assert not SANITIZER_REPORT.search(log.read_text()), log.read_text()


@pytest.fixture
def stack(stack_folder):
    stack_folder("up")
    return stack_folder


def test_the_example_batch_runs_on_the_stack(stack, make_cli):
    batch = ROOT / "schemas/examples/batch.jsonl"
    done = make_cli()("submit", batch, env=stack.exports())
    assert done.returncode == 0, done.stderr
    assert len(done.results) == len(batch.read_text().splitlines())
    assert not [result for result in done.results if result["status"] in ("rejected", "error")]


def test_up_names_the_languages_that_it_found(stack):
    report = stack("up").splitlines()[len(NAMES) :]
    assert report == ["Languages: bash c cpp go java javascript python python-vnc rust sh typescript"]


def test_a_language_that_is_missing_comes_with_the_way_to_add_it():
    names = ["bash", "c", "cpp", "java", "javascript", "python", "python-vnc", "sh", "typescript"]
    status = {"workers": [{"languages": [{"name": name} for name in names]}]}
    script = """
        source packages.sh; source languages.sh
        installed_packages() { printf '%s\\n' gcc libc6-dev; }
        report_languages
    """
    printed = subprocess.check_output(
        ["bash", "-c", script], cwd=ROOT / "compose/lib", input=json.dumps(status), text=True
    )
    assert printed.splitlines()[1:3] == [
        "Not found: go rust. To add them:",
        "    sudo apt-get install --no-install-recommends golang-go rustc",
    ]


def test_up_starts_only_what_is_missing(stack):
    before = stack.pids()
    stack("down", "worker-2")
    assert "worker-2    down" in stack("status", succeeds=False)

    stack("up")

    after = stack.pids()
    assert [name for name in NAMES if after[name] != before[name]] == ["worker-2"]


def test_a_port_that_is_taken_moves_the_server_and_the_daemons_follow(stack, make_cli):
    old = stack.exports()["SANDQ_REDIS"]
    stack("down", "redis")

    with socket.create_server(("127.0.0.1", int(old.rpartition(":")[2]))):
        stack("up")

        assert stack.exports()["SANDQ_REDIS"] != old
        assert make_cli()("run", "-c", "print(1)", env=stack.exports()).stdout == "1\n"


def test_down_spares_a_stranger_that_has_a_recorded_id(tmp_path):
    stack = Stack(tmp_path)
    stack("up", "redis")
    record = (tmp_path / "redis.id").read_text()
    stack("down", "redis")

    with subprocess.Popen(["sleep", "60"]) as stranger:
        (tmp_path / "redis.id").write_text(f"{stranger.pid} {record.partition(' ')[2]}")
        stack("down", "redis")
        assert stranger.poll() is None
        stranger.kill()
