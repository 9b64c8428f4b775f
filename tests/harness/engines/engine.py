"""A running Docker or Podman, as its operator sees it. server.py starts one."""

import http.client
import json
import os
import shlex
import socket
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..paths import program
from ..system.flags import Flags
from ..system.process import clean_environment
from ..waiting import TIMEOUT
from . import images

ENGINES = ("docker", "podman")


class EngineError(Exception):
    pass


class Engine:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self.socket = folder / "engine.sock"
        self.url = f"unix://{self.socket}"
        self.default_image: str | None = None

    @property
    def flags(self) -> Flags:
        """The flags that make a worker use this engine."""
        image = {"image": self.default_image} if self.default_image else {}
        return {"runtime": self.name, "engine": self.url, **image}

    def inside(self, *words: object) -> list[str]:
        """A command line that runs in the engine's namespaces, where its own client is set up to reach it."""
        return [*json.loads((self.folder / "nsenter.json").read_text()), *map(str, words)]

    def cli(self, *words: object, stdin: str = "") -> str:
        """Runs `docker` or `podman`, and returns what it prints."""
        return self.run(self.name, *words, stdin=stdin)

    def run(self, *words: object, stdin: str = "") -> str:
        """Runs any program `inside`, and returns what it prints."""
        command = self.inside(*words)
        done = subprocess.run(
            command,
            input=stdin,
            env=clean_environment(),
            capture_output=True,
            text=True,
            timeout=20 * TIMEOUT,
            check=False,
        )
        if done.returncode != 0:
            raise EngineError(f"{' '.join(map(str, words))}: {done.stdout[-3000:]}{done.stderr}")
        return done.stdout

    def api(self, method: str, path: str, body: object = None) -> Any:
        """The answer's JSON, or None if it has none."""
        connection = http.client.HTTPConnection("engine")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(TIMEOUT)
            connection.sock.connect(str(self.socket))
            payload = None if body is None else json.dumps(body)
            connection.request(method, path, payload, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 400:
            raise EngineError(f"{self.name} answers {method} {path} with {response.status}: {answer!r}")
        return json.loads(answer) if answer and "json" in response.getheader("Content-Type", "") else None

    def containers(self, label: str | None = None) -> list[dict[str, Any]]:
        """The containers, running or not. `label` selects some of them, as KEY or KEY=VALUE."""
        filters = quote(json.dumps({"label": [label]} if label else {}))
        listed = self.api("GET", f"/containers/json?all=1&filters={filters}")
        # Docker may go on listing, with no name, a container that it removed while it was starting up.
        return [each for each in listed if each["Names"]]

    def remove(self, container: str) -> None:
        self.api("DELETE", f"/containers/{container}?force=1")

    def has_image(self, image: str) -> bool:
        tags = {tag for each in self.api("GET", "/images/json") for tag in each["RepoTags"] or []}
        return not tags.isdisjoint([image, f"{image}:latest"])

    def import_image(self, root_tar: Path, image: str) -> None:
        self.cli("import", root_tar, image)

    def save(self, image: str, path: Path) -> None:
        self.cli("save", "--output", path, image)

    def push(self, image: str) -> None:
        self.cli("push", image)

    def remove_image(self, image: str) -> None:
        self.cli("rmi", image)

    def need_gvisor(self, *flags: str) -> None:
        """Makes the engine's OCI runtime `runsc`, which is an empty file at first, run gVisor."""
        draft = self.folder / f"runsc.{os.getpid()}"
        draft.write_text(f'#!/bin/sh\nexec {shlex.join([program("runsc"), "--network=none", *flags])} "$@"\n')
        draft.chmod(0o755)
        draft.replace(self.folder / "runsc")

    def need(self, name: str) -> str:
        """Imports one of images.py's images unless the engine has it, and returns its full name."""
        image = images.full_name(name)
        if not self.has_image(image):
            if name in images.TOOLCHAINS[1:]:
                self.cli("tag", self.need(images.TOOLCHAINS[0]), image)
            else:
                self.import_image(images.archive(name), image)
        return image
