"""A worker that is itself in a container makes its sandboxes beside it, through the engine's socket."""

import uuid

import pytest

from harness.daemons.service import parse_result
from harness.jobs.samples import as_lines
from harness.paths import BUILD
from harness.system.flags import flag_words

pytestmark = pytest.mark.core


def run_in_container(engine, name, jobs):
    """The programs and the socket are at paths that the engine's host lacks. /usr brings their libraries."""
    mounts = ["/usr:/usr:ro", f"{BUILD}/bin:/elsewhere/bin:ro", f"{engine.socket}:/elsewhere/engine.sock"]
    flags = {**engine.flags, "engine": "unix:///elsewhere/engine.sock", "id": name}
    printed = engine.cli(
        *("run", "--rm", "--interactive", "--network=none", "--cap-drop=ALL", f"--hostname={name}"),
        *(f"--volume={mount}" for mount in mounts),
        *(engine.need("small"), "/elsewhere/bin/sandq-worker", "--stdio", *flag_words(flags)),
        stdin=as_lines(jobs),
    )
    return sorted(map(parse_result, printed.splitlines()), key=lambda result: result["source"]["offset"])


def test_jobs_and_sessions_run_in_containers_beside_the_workers_own(private_engine):
    engine = private_engine()
    name = f"worker-{uuid.uuid4().hex[:8]}"
    look_around = "import os, socket; print(os.path.exists('/elsewhere'), socket.gethostname())"

    stateless, _, session = run_in_container(
        engine,
        name,
        [
            {"code": look_around},
            {"session": "s", "command": "echo kept >file"},
            {"session": "s", "command": "cat file"},
        ],
    )

    assert (stateless["status"], stateless["worker"]) == ("ok", name), stateless
    sees_workers_files, hostname = stateless["stdout"].split()
    assert sees_workers_files == "False" and hostname != name
    assert session["stdout"] == "kept\n"
    assert engine.containers() == []
