"""Starts a real dockerd or Podman service, with its own data, in an enclosure."""

import json
import os
import resource
import shutil
import signal
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from .enclosure import Enclosure
from .engine import Engine
from .process import Process
from .waiting import TIMEOUT, wait_until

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
            self.enclosure = steps.enter_context(closing(Enclosure(self.folder)))
            self.enclosure.wait_ready()
            self._variables = [f"{name}={value}" for name, value in self._configure().items()]
            (self.folder / "entrance.json").write_text(
                json.dumps([*self.enclosure.entrance(), "env", *self._variables])
            )
            if (
                oci_runtime == "crun"
            ):  # It refuses a mix of v1 and v2, and only the enclosure loses this mount.
                self.run(
                    "sh", "-c", "! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified"
                )
            if name == "docker" and "SANDQ_TEST_EMULATED" in os.environ:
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
        return [*self.enclosure.entrance(with_network=False), "env", *self._variables, *map(str, words)]

    def logs(self) -> dict[str, str]:
        return {self.name: self._process.log}

    def close(self) -> None:
        self._steps.close()

    def _end(self, number: signal.Signals) -> None:
        self.resume()
        os.kill(self._pid, number)
        self._process.wait()

    def _start_containerd(self, steps: ExitStack) -> None:
        """dockerd uses one that is running, and would wait only 15 seconds for one of its own."""
        containerd = Process(self.inside("containerd"), self.folder / "containerd.log")
        steps.callback(containerd.kill)

        def ready() -> bool:
            containerd.assert_alive()
            return "successfully booted" in containerd.log

        wait_until(ready, "containerd")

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
        places = [f"--host=unix://{self.socket}", f"--data-root={self.folder}/data"]
        network = [] if self._bridge else ["--bridge=none", "--iptables=false"]
        runtimes = [f"--add-runtime=runsc={self.folder}/runsc", f"--default-runtime={self._oci_runtime}"]
        return [
            "dockerd",
            *places,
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
