"""python-vnc: a session's display. test_browser.py looks at it."""

import pytest

from harness import wait_until
from harness.jobs.endpoint import Endpoint, endpoint_flags, read_until

pytestmark = pytest.mark.long

SCREEN = "import tkinter; root = tkinter.Tk(); print(root.winfo_screenwidth(), root.winfo_screenheight())"
JOB = {"session": "s", "language": "python-vnc", "code": SCREEN}
SERVER_PID = "grep -l Xtigervnc /proc/[0-9]*/comm | cut -d/ -f3"


@pytest.mark.parametrize("rootless", [False, True])
def test_the_display_starts_once_and_serves_later_jobs(local, rootless):
    worker = local(rootless=rootless, **endpoint_flags())
    first, pid, second, same_pid, later, started, listed = worker.run_all(
        {"session": "s", **job}
        for job in [
            JOB,
            {"command": SERVER_PID},
            {**JOB, "code": "raise SystemExit(3)"},
            {"command": SERVER_PID},
            {"argv": ["python3", "-c", SCREEN]},
            {"op": "process.start", "argv": ["python3", "-c", SCREEN]},
            {"op": "process.list"},
        ]
    )
    assert first.get("stdout") == later.get("stdout") == "1280 800\n", first
    assert (second["exit_code"], second["vnc_url"]) == (3, first["vnc_url"])
    assert pid["stdout"] == same_pid["stdout"] != ""
    assert len(listed["data"]["processes"]) == 1
    read = {"session": "s", "op": "process.read", "process": started["data"]["process"], "wait_ms": 1000}
    wait_until(lambda: worker.run(read)["data"]["output"] == "1280 800\n", "the process's output")

    desktop = Endpoint(first["vnc_url"])
    upgrade = ("Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: a2V5")
    with desktop.send(desktop.head("websockify", *upgrade)) as peer:
        read_until(peer, b"RFB 003.008")


def test_a_display_that_was_killed_starts_again_at_the_same_url(local):
    worker = local(**endpoint_flags())
    url = worker.run(JOB)["vnc_url"]
    worker.run({"session": "s", "command": f"kill -9 $({SERVER_PID})"})

    # A job that starts before the worker has heard of the death finds no display.
    smaller = {**JOB, "env": {"SANDQ_SCREEN": "640x480"}}
    again = wait_until(lambda: (done := worker.run(smaller))["status"] == "ok" and done, "a new display")
    assert (again["stdout"], again["vnc_url"]) == ("640 480\n", url)
    assert b"noVNC" in Endpoint(url).ask().body


def test_a_context_keeps_its_window(local):
    cell = {**JOB, "context": "c"}
    drawn, later = local(**endpoint_flags()).run_all([cell, {**cell, "code": "root.winfo_exists()"}])
    assert (later.get("value"), later.get("vnc_url")) == ("1", drawn["vnc_url"]), later


def test_a_job_whose_desktop_nobody_could_see_is_refused(root_sandbox):
    alone, unserved = root_sandbox.run_all([{**JOB, "session": None}, {**JOB, "session": "no-desktop"}])
    assert (alone["error"]["code"], alone["error"]["field"]) == ("invalid_job", "session")
    assert unserved["error"]["code"] == "not_allowed" and "--endpoints" in unserved["error"]["message"]


def test_a_desktop_that_cannot_start_says_why(local):
    worker = local(**endpoint_flags())
    odd, tight = worker.run_all(
        [{**JOB, "env": {"SANDQ_SCREEN": "big"}}, {**JOB, "session": "t", "limits": {"memory_mib": 16}}]
    )
    assert odd["error"]["code"] == "invalid_job" and "WIDTHxHEIGHT" in odd["error"]["message"]
    assert tight["error"]["code"] == "limit_exceeded", tight
    assert worker.run(JOB)["status"] == "ok"


@pytest.mark.core
def test_missing_packages_are_named(engine, local):
    worker = local(**engine.flags, **endpoint_flags())
    error = worker.run({**JOB, "sandbox": {"image": engine.need("small")}})["error"]
    assert error["code"] == "language_unavailable"
    assert error["message"].endswith("tigervnc-standalone-server, openbox, websockify, novnc")
