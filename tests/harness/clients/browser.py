"""Headless Chromium, driven through the DevTools protocol on a pair of pipes. It reaches loopback alone."""

import base64
import json
import os
import select
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..waiting import TIMEOUT, wait_until

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Chromium's sandbox refuses root, and the pages are the tests' own.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="sandq-browser-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name) / "log"
        # The protocol's pipes are descriptors 3 and 4.
        words = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh", *FLAGS]
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                [*words, f"--user-data-dir={self._folder.name}/profile"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={"PATH": os.environ["PATH"], "HOME": self._folder.name, "TMPDIR": self._folder.name},
                start_new_session=True,
            )
        self._unread = b""
        self._last_id = 0

    def call(self, method: str, session: str | None = None, **params: Any) -> dict[str, Any]:
        assert self._child.stdin
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": params}
        self._child.stdin.write(
            json.dumps({**message, **({"sessionId": session} if session else {})}).encode() + b"\0"
        )
        self._child.stdin.flush()
        while (answer := self._receive()).get("id") != self._last_id:
            pass
        assert "result" in answer, answer
        return dict(answer["result"])

    def _receive(self) -> dict[str, Any]:
        assert self._child.stdout
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._child.stdout], [], [], TIMEOUT)
            piece = ready and os.read(self._child.stdout.fileno(), 1 << 20)
            assert piece, f"Chromium does not answer; its log ends:\n{self._log.read_text()[-3000:]}"
            self._unread += piece
        message, self._unread = self._unread.split(b"\0", 1)
        return dict(json.loads(message))

    def attach(self, target: str) -> "Page":
        return Page(
            self, target, self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        )

    def open(self, url: str) -> "Page":
        page = self.attach(self.call("Target.createTarget", url="about:blank")["targetId"])
        page.call(
            "Emulation.setDeviceMetricsOverride", width=1280, height=800, deviceScaleFactor=1, mobile=False
        )
        assert "errorText" not in (went := page.call("Page.navigate", url=url)), went
        page.wait_for("location.href != 'about:blank' && document.readyState == 'complete'")
        return page

    def frame(self, url: str) -> "Page":
        """Waits for an iframe of another site, which is a target of its own."""

        def found() -> list[str]:
            targets = self.call("Target.getTargets")["targetInfos"]
            return [each["targetId"] for each in targets if (each["type"], each["url"]) == ("iframe", url)]

        return self.attach(wait_until(found, "the iframe")[0])

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.communicate()
        self._folder.cleanup()


class Page:
    def __init__(self, browser: Browser, target: str, session: str) -> None:
        self._browser, self._target, self._session = browser, target, session

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        return self._browser.call(method, self._session, **params)

    def evaluate(self, script: str) -> Any:
        """Runs as the page's own script does. What it throws comes back as {"threw": NAME}."""
        answer = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True, userGesture=True
        )
        if "exceptionDetails" in answer:
            return {"threw": answer["exceptionDetails"]["exception"].get("description", "").split(":")[0]}
        return answer["result"].get("value")

    def wait_for(self, script: str) -> None:
        wait_until(lambda: self.evaluate(script) is True, script)

    def click(self, x: int, y: int) -> None:
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def close(self) -> None:
        self._browser.call("Target.closeTarget", targetId=self._target)
