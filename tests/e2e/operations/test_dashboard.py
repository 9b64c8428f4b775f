"""The dispatcher's page, and `sandq status --watch`."""

import json
import re

import pytest

from harness import HeldJob, wait_until
from harness.clients.browser import Browser
from harness.clients.terminal import Terminal
from harness.jobs.samples import TRUE

SCRIPT = "<script>alert(1)</script>"
IMAGE = "<img src=x onerror=alert(2)>"


def cells(page, section):
    rows = f"[...document.querySelectorAll('#{section} tbody tr')]"
    return page.evaluate(f"{rows}.map((row) => [...row.cells].map((cell) => cell.textContent))")


@pytest.mark.long
def test_the_page_shows_a_cluster_under_load_with_names_as_text(make_cluster, cleanup):
    cluster = make_cluster(slots=1)
    cluster.run({**TRUE, "session": SCRIPT, "tenant": IMAGE, "sandbox": {"env": {"KEY": "a-secret"}}})
    cluster.run_all([*[TRUE] * 19, {"command": "exit 3 # a-secret", "id": IMAGE}])
    holds = [HeldJob(cluster), HeldJob(cluster)]
    for held in holds:
        held.start()
    cluster.submit_all([TRUE] * 30, "jobs.bulk")

    # This dispatcher has seen none of it.
    dispatcher = cluster.add_dispatcher()

    def history_is_complete():
        body = dispatcher.get("/overview.json")[1]
        assert "a-secret" not in body
        points = json.loads(body)["history"]
        counts = [round(5 * sum(point[kind] for point in points)) for kind in ("ok", "failed", "error")]
        return counts == [20, 1, 0] and points[-1]["backlog"] == 30

    wait_until(history_is_complete, "the history")

    page = cleanup.closing(Browser()).open(f"http://127.0.0.1:{dispatcher.http_port}/")
    page.wait_for("/Waiting30/.test(document.getElementById('tiles').textContent)")
    assert [row[:3] for row in cells(page, "workers")] == [
        [name, "healthy", "1 / 1"] for name in ("w1", "w2")
    ]
    assert [row[:3] for row in cells(page, "sessions")] == [[SCRIPT, IMAGE, "idle"]]
    assert [row[1:4] for row in cells(page, "failures")] == [["failed", IMAGE, "exec, exit 3"]]
    assert page.evaluate("document.querySelectorAll('main script, main img').length") == 0
    assert page.evaluate("document.querySelectorAll('section:has(path.line)').length") == 4
    assert page.screenshot().startswith(b"\x89PNG")

    loaded = page.evaluate("performance.getEntriesByType('resource').map((each) => new URL(each.name).host)")
    assert set(loaded) == {f"127.0.0.1:{dispatcher.http_port}"}
    assert page.evaluate("document.body.innerHTML = '<b>markup</b>'") == {"threw": "TypeError"}

    page.call("Emulation.setDeviceMetricsOverride", width=360, height=700, deviceScaleFactor=1, mobile=True)
    page.wait_for("document.documentElement.scrollWidth == 360")

    for held in holds:
        held.release()
    page.wait_for("/Waiting00 in Kafka/.test(document.getElementById('tiles').textContent)")
    dispatcher.stop()
    page.wait_for("document.getElementById('health').textContent == 'out of reach'")


def test_status_watch_follows_the_cluster_and_shows_only_its_tenants_names(cluster, cli, cleanup):
    hostile, tenant = "a\x1b[31m\x07", f"watcher-{id(cli)}"
    terminal = cleanup.closing(Terminal(cli, "status", "--watch", "--tenant", tenant, rows=30))
    for text in ("backlog", "jobs a second", "w1"):
        terminal.expect(text)

    cluster.run({"command": "exit 1", "id": "another's"})
    cluster.run({"command": "exit 3", "id": f"job-{hostile}", "session": hostile, "tenant": tenant})
    for text in ("FAILED AT", "job-a", "LANGUAGE  CREATED", "idle"):
        terminal.expect(text)
    assert not re.search(rb"\x1b\[31m|\x07|another's", terminal.screen)
    terminal.type("\x03")
    wait_until(lambda: terminal.child.poll() is not None, "it to end")
    cluster.run({"op": "session.destroy", "session": hostile, "tenant": tenant})
