"""A real image registry on an engine's own loopback, where both engines accept plain HTTP."""

import base64
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from ..paths import program
from ..system.ports import free_port
from ..system.process import Process
from .engine import Engine


class Registry:
    """With `user`, it needs a login. The engine's client and `auth_file` then have that login."""

    def __init__(self, engine: Engine, user: str | None = None, password: str | None = None) -> None:
        self.address = f"localhost:{free_port()}"
        self._folder = Path(tempfile.mkdtemp(prefix="sandq-test-registry-"))
        self.auth_file = self._folder / "config.json"
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self._folder)}},
            "http": {"addr": self.address},
        }
        auths = {}
        if user and password:
            users = self._folder / "users"
            subprocess.run(["htpasswd", "-Bbc", users, user, password], capture_output=True, check=True)
            settings["auth"] = {"htpasswd": {"realm": "tests", "path": str(users)}}
            auths[self.address] = {"auth": base64.b64encode(f"{user}:{password}".encode()).decode()}
        self.auth_file.write_text(json.dumps({"auths": auths}))
        (self._folder / "settings.yml").write_text(json.dumps(settings))
        # The registry would take Podman's REGISTRY_AUTH_FILE for a setting of its own.
        serve = ["env", "--unset=REGISTRY_AUTH_FILE", program("registry"), "serve"]
        command = engine.inside(*serve, self._folder / "settings.yml")
        self._process = Process(command, self._folder / "registry.log")
        self._process.wait_logged("listening on")
        if user and password:
            engine.cli("login", "--username", user, "--password", password, self.address)

    def logs(self) -> dict[str, str]:
        return {"registry": self._process.log}

    def close(self) -> None:
        for pid in self._process.children():
            os.kill(pid, signal.SIGKILL)
        self._process.wait()
        shutil.rmtree(self._folder)
