"""One of the chart's pods under runc, in a network of its own. It is probed and stopped as by a kubelet."""

import http.client
import subprocess
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from ..network.namespace import OWN_ADDRESS, NetworkNamespace
from ..network.relay import Relay
from ..system.cgroup import IS_V2, MOUNT, Cgroup
from ..system.process import SANITIZER_REPORT, Process, run_to_success
from ..waiting import TIMEOUT, wait_until
from .chart import Release
from .oci_bundle import Bundle, Secrets

# Beside v1, runc 1.1 would make its v2 cgroup at the machine's top, so it does not get to see that hierarchy.
WITHOUT_V2 = ["unshare", "--mount", "sh", "-c", 'umount --all --types cgroup2 && exec "$@"', "without-v2"]


class Pod:
    def __init__(
        self, node: Path, name: str, release: Release, component: str, secrets: Secrets, ports: Iterable[int]
    ) -> None:
        """The pod reaches the servers at these ports of loopback, and nothing else."""
        self.name = name
        folder = node / "pods" / name
        folder.mkdir(parents=True)
        self._runc = ["runc", f"--root={folder}/runc"]
        self._bundle = Bundle(folder, node, release, component, secrets)
        with ExitStack() as cleanup:
            self.cgroup = Cgroup(every_hierarchy=True)
            cleanup.callback(self.cgroup.remove)
            self._network = cleanup.enter_context(closing(NetworkNamespace(folder, {})))
            self.relays = [Relay(port, self._network) for port in ports]
            for relay in self.relays:
                cleanup.callback(relay.cut)

            # On v1 the hierarchies have different paths, so the container's is relative to runc's own.
            self._bundle.write(f"/{self.cgroup.folders[0].relative_to(MOUNT)}/pod" if IS_V2 else "pod")
            launcher = [] if IS_V2 else [*self.cgroup.launcher(), *WITHOUT_V2]
            command = [*launcher, *self._runc, "run", name]
            self.process = self._network.call(Process, command, folder / f"{name}.log")
            cleanup.callback(self.process.kill)
            self._cleanup = cleanup.pop_all()

    def passes(self, probe: str) -> bool:
        """`probe` is startupProbe, livenessProbe or readinessProbe."""
        request = self._bundle.container[probe]["httpGet"]
        return self.get(request["port"], request["path"])[0] == 200

    def get(self, port_name: str, path: str) -> tuple[int, str]:
        """The status and the body from the pod's address; the status is 0 while nothing answers."""
        self.process.assert_alive()
        (port,) = (
            each["containerPort"] for each in self._bundle.container["ports"] if each["name"] == port_name
        )
        with closing(http.client.HTTPConnection(OWN_ADDRESS, port, timeout=TIMEOUT)) as connection:
            try:
                self._network.call(connection.request, "GET", path)
                response = connection.getresponse()
                return response.status, response.read().decode()
            except OSError as error:
                return 0, str(error)

    def wait_for(self, probe: str, passes: bool = True) -> None:
        wait_until(lambda: self.passes(probe) == passes, f"the {probe} of {self.name} to be {passes}")

    def execute(self, *words: str, stdin: str = "") -> str:
        """Runs a command in the container, as `kubectl exec` does."""
        return run_to_success(*self._runc, "exec", self.name, *words, input=stdin, timeout=TIMEOUT).stdout

    def begin_deletion(self) -> None:
        """Starts the preStop hook, if there is one."""
        self.process.expect_exit()
        hook = self._bundle.container.get("lifecycle", {}).get("preStop")
        command = [*self._runc, "exec", self.name, *hook["exec"]["command"]] if hook else ["true"]
        self.hook = Process(command, self._bundle.folder / "hook.log")
        self._cleanup.callback(self.hook.kill)

    def end_deletion(self) -> None:
        """Waits for the hook, sends SIGTERM, and fails unless the hook and the container both end well."""
        assert self.hook.wait() == 0, self.hook.log
        subprocess.run(
            [*self._runc, "kill", self.name], capture_output=True, check=False
        )  # it may have ended
        assert self.process.wait() == 0, self.process.log

    def logs(self) -> dict[str, str]:
        return {self.name: self.process.log}

    def close(self) -> None:
        self._cleanup.close()
        assert not SANITIZER_REPORT.search(self.process.log), self.process.log
