"""Starts a real dockerd or Podman service, with its own data, in namespaces of its own."""

import json
import os
import resource
import shutil
import signal
import socket
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from ..network.certificates import CertificateAuthority
from ..system.flags import Flags
from ..system.ports import free_port
from ..system.process import Process
from ..waiting import EMULATED, TIMEOUT, wait_until
from .engine import Engine
from .namespaces import EngineNamespaces

# Podman's default ulimits need CAP_SYS_RESOURCE, which root may lack.
PODMAN_FILES = {
    "CONTAINERS_CONF": """
[containers]
default_ulimits = ["nofile={nofile}:{nofile}", "nproc={nproc}:{nproc}"]
[engine]
runtime = "{runtime}"
cgroup_manager = "cgroupfs"
events_logger = "file"
image_copy_tmp_dir = "{folder}"
[engine.runtimes]
runsc = ["{folder}/runsc"]
[network]
network_config_dir = "{folder}/networks"
""",
    "CONTAINERS_STORAGE_CONF": """
[storage]
driver = "overlay"
graphroot = "{folder}/data"
runroot = "/run/containers/storage"
""",
    "CONTAINERS_REGISTRIES_CONF": """
[[registry]]
location = "localhost"
insecure = true
""",
}


def _hard_limit(kind: int) -> int:
    limit = resource.getrlimit(kind)[1]
    return 1 << 20 if limit == resource.RLIM_INFINITY else limit


class EngineServer(Engine):
    """After `stop()` or `kill()`, `start()` keeps the address and the images."""

    def __init__(
        self, name: str, folder: Path | None = None, bridge: bool = False, oci_runtime: str = "runc"
    ) -> None:
        """Only with `bridge` can Docker's containers have a network, which needs more of the kernel.

        `oci_runtime` is the engine's default. Podman's service uses no other.
        """
        super().__init__(name, folder or Path(tempfile.mkdtemp(prefix=f"sandq-test-{name}-")))
        self._bridge = bridge
        self._oci_runtime = oci_runtime
        with ExitStack() as steps:
            self.folder.mkdir(parents=True, exist_ok=True)
            steps.callback(shutil.rmtree, self.folder)
            self.namespaces = steps.enter_context(closing(EngineNamespaces(self.folder)))
            self.namespaces.wait_ready()
            self._variables = [f"{name}={value}" for name, value in self._configure().items()]
            (self.folder / "nsenter.json").write_text(
                json.dumps([*self.namespaces.nsenter(), "env", *self._variables])
            )
            # crun refuses a mix of cgroup v1 and v2. Only the engine's own namespace loses the mount.
            if oci_runtime == "crun":
                self.run(
                    "sh", "-c", "! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified"
                )
            if name == "docker" and EMULATED:
                self._start_containerd(steps)
            self._process = Process(self.inside(*self._command()), self.folder / f"{name}.log")
            steps.callback(self._process.kill)
            self._wait_ready()
            self._steps = steps.pop_all()

    def start(self) -> None:
        self._process.start()
        self._wait_ready()

    def stop(self) -> None:
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        os.kill(self._pid, signal.SIGSTOP)

    def resume(self) -> None:
        os.kill(self._pid, signal.SIGCONT)
        self._process.resume()  # nsenter stops when its child does

    def online(self, *words: object) -> list[str]:
        """As `inside`, but on the machine's network: for a Podman build that installs packages."""
        return [*self.namespaces.nsenter(with_network=False), "env", *self._variables, *map(str, words)]

    def logs(self) -> dict[str, str]:
        return {self.name: self._process.log}

    def close(self) -> None:
        self._steps.close()

    def _end(self, number: signal.Signals) -> None:
        self.resume()
        os.kill(self._pid, number)
        self._process.wait()

    def _start_containerd(self, steps: ExitStack) -> None:
        """dockerd waits only 15 seconds for a containerd that it starts, which is too short under QEMU."""
        containerd = Process(self.inside("containerd"), self.folder / "containerd.log")
        steps.callback(containerd.kill)
        containerd.wait_logged("successfully booted")

    def _configure(self) -> dict[str, object]:
        """Writes the engine's settings, and returns the variables that it and its client need."""
        (self.folder / "config.json").write_text("{}")
        (self.folder / "runsc").touch(0o755)
        if self._oci_runtime == "runsc":
            self.need_gvisor()
        if self.name == "docker":
            return {
                "DOCKER_HOST": f"unix://{self.socket}",
                "DOCKER_CONFIG": self.folder,
                "DOCKER_CONTEXT": "",
            }
        limits = {"nofile": _hard_limit(resource.RLIMIT_NOFILE), "nproc": _hard_limit(resource.RLIMIT_NPROC)}
        files = {variable: self.folder / variable.lower() for variable in PODMAN_FILES}
        for variable, path in files.items():
            path.write_text(
                PODMAN_FILES[variable].format(folder=self.folder, runtime=self._oci_runtime, **limits)
            )
        return {**files, "REGISTRY_AUTH_FILE": self.folder / "config.json"}

    def _command(self) -> list[str]:
        if self.name == "podman":
            return ["podman", "system", "service", "--time=0", f"unix://{self.socket}"]
        paths = [f"--host=unix://{self.socket}", f"--data-root={self.folder}/data"]
        network = [] if self._bridge else ["--bridge=none", "--iptables=false"]
        runtimes = [f"--add-runtime=runsc={self.folder}/runsc", f"--default-runtime={self._oci_runtime}"]
        return [
            "dockerd",
            *paths,
            *network,
            *runtimes,
            "--exec-opt=native.cgroupdriver=cgroupfs",
            "--log-level=warn",
        ]

    def _wait_ready(self) -> None:
        def ready() -> bool:
            self._process.assert_alive()
            try:
                self.api("GET", "/_ping")
            except OSError:
                return False
            return True

        wait_until(ready, f"{self.name} to answer", 2 * TIMEOUT)
        (self._pid,) = self._process.children()


class TlsEngineServer(EngineServer):
    """An engine on a TCP port of loopback, which wants TLS and a client's certificate.

    dockerd speaks TLS itself, and socat only carries the bytes into its network namespace.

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
            self._relay(self.namespaces.launcher(), f"TCP-{listen}", f"UNIX:{inner}")
        else:
            tls = self.tls_dir
            files = f"cafile={tls}/ca.pem,cert={tls}/server.pem,key={tls}/server.key"
            self._relay(self.namespaces.launcher(), f"OPENSSL-{listen},{files}", f"UNIX:{self.socket}")
        wait_until(self._listens, "the engine's port")

    @property
    def tls_dir(self) -> Path:
        return self.folder / "tls"

    @property
    def flags(self) -> Flags:
        return {**super().flags, "engine_tls_dir": self.tls_dir}

    def _configure(self) -> dict[str, object]:
        self.tls_dir.mkdir()
        CertificateAuthority(self.tls_dir, "127.0.0.1").issue("client", "cert.pem", "key.pem")
        return super()._configure()

    def _command(self) -> list[str]:
        files = {"tlscacert": "ca.pem", "tlscert": "server.pem", "tlskey": "server.key"}
        tls = [f"--host=tcp://127.0.0.1:{self._port}", "--tlsverify"]
        tls += [f"--{flag}={self.tls_dir / file}" for flag, file in files.items()]
        return super()._command() + (tls if self.name == "docker" else [])

    def _relay(self, launcher: list[str], listener: str, target: str) -> None:
        relay = Process([*launcher, "socat", listener, target], self.folder / "relay.log")
        self._steps.callback(relay.kill)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
