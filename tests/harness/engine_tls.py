"""An engine on a TCP port of loopback that wants TLS and a client's certificate."""

import socket
import subprocess
from pathlib import Path

from .engine_server import EngineServer
from .host import Flags
from .ports import free_port
from .process import Process
from .waiting import wait_until


def make_certificates(folder: Path) -> None:
    """A new authority, ca.pem, and from it cert.pem and key.pem for a client, server-*.pem for 127.0.0.1."""

    def issue(prefix: str, subject: str, *words: str) -> None:
        key = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-noenc",
            "-keyout",
            f"{prefix}key.pem",
        ]
        command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={subject}", *key, *words]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)

    folder.mkdir(exist_ok=True)
    signed = ["-CA", "ca.pem", "-CAkey", "ca-key.pem", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca-", "sandq tests", "-out", "ca.pem")
    issue("", "client", "-out", "cert.pem", *signed)
    issue(
        "server-", "127.0.0.1", "-out", "server-cert.pem", *signed, "-addext", "subjectAltName=IP:127.0.0.1"
    )


class TlsEngineServer(EngineServer):
    """dockerd speaks TLS itself, and socat only carries the bytes into its network namespace.

    Podman's service has no TLS, so socat is the proxy that an operator would put before it.
    """

    def __init__(self, name: str) -> None:
        self._port = free_port()
        super().__init__(name)
        self.url = f"tcp://127.0.0.1:{self._port}"
        listen = f"LISTEN:{self._port},bind=127.0.0.1,reuseaddr,fork,nodelay,backlog=128"
        if name == "docker":
            inner = self.folder / "tls.sock"
            self._relay(
                self.inside(), f"UNIX-LISTEN:{inner},fork,backlog=128", f"TCP:127.0.0.1:{self._port},nodelay"
            )
            wait_until(inner.exists, "the relay's socket")
            self._relay(self.enclosure.launcher(), f"TCP-{listen}", f"UNIX:{inner}")
        else:
            tls = self.tls_dir
            files = f"cafile={tls}/ca.pem,cert={tls}/server-cert.pem,key={tls}/server-key.pem"
            self._relay(self.enclosure.launcher(), f"OPENSSL-{listen},{files}", f"UNIX:{self.socket}")
        wait_until(self._listens, "the engine's port")

    @property
    def tls_dir(self) -> Path:
        return self.folder / "tls"

    @property
    def flags(self) -> Flags:
        return {**super().flags, "engine_tls_dir": self.tls_dir}

    def _configure(self) -> dict[str, object]:
        make_certificates(self.tls_dir)
        return super()._configure()

    def _command(self) -> list[str]:
        files = {"tlscacert": "ca.pem", "tlscert": "server-cert.pem", "tlskey": "server-key.pem"}
        tls = [f"--host=tcp://127.0.0.1:{self._port}", "--tlsverify"]
        tls += [f"--{flag}={self.tls_dir / file}" for flag, file in files.items()]
        return super()._command() + (tls if self.name == "docker" else [])

    def _relay(self, place: list[str], listener: str, target: str) -> None:
        relay = Process([*place, "socat", listener, target], self.folder / "relay.log")
        self._steps.callback(relay.kill)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
