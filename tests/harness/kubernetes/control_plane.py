"""etcd, kube-apiserver and kube-controller-manager, in a network of their own. There is no node."""

import json
import secrets
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ..network.namespace import OWN_ADDRESS, NetworkNamespace
from ..system.process import Process, run_to_success
from ..waiting import TIMEOUT, wait_until
from .chart import tool

ETCD = "http://127.0.0.1:2379"
CONTROLLERS = "deployment,replicaset,serviceaccount,garbagecollector,disruption,ephemeral-volume"


class ControlPlane:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._processes: list[Process] = []
        self._env = {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}
        self._write_credentials()
        with ExitStack() as cleanup:
            self._network = cleanup.enter_context(closing(NetworkNamespace(folder, {})))
            cleanup.callback(self._kill)
            self._start_all()
            self._cleanup = cleanup.pop_all()

    def attempt(self, name: str, *words: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs helm or kubectl, which may fail."""
        for process in self._processes:
            process.assert_alive()
        command = [tool(name), *map(str, words)]
        return self._network.call(
            lambda: subprocess.run(
                command,
                input=stdin,
                env=self._env,
                capture_output=True,
                text=True,
                timeout=TIMEOUT,
                check=False,
            )
        )

    def run(self, name: str, *words: object, stdin: str = "") -> str:
        done = self.attempt(name, *words, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def items(self, kinds: str, namespace: str) -> Any:
        return json.loads(self.run("kubectl", "get", kinds, "--namespace", namespace, "--output=json"))[
            "items"
        ]

    def close(self) -> None:
        self._cleanup.close()

    def _write_credentials(self) -> None:
        token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        run_to_success(
            "openssl", "ecparam", "-genkey", "-name", "prime256v1", "-out", self.folder / "accounts.key"
        )
        cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").touch(0o600)
        (self.folder / "kubeconfig").write_text(json.dumps(config))

    def _start(self, name: str, *flags: str) -> None:
        self._processes.append(self._network.call(Process, [tool(name), *flags], self.folder / f"{name}.log"))

    def _start_all(self) -> None:
        self._start(
            "etcd", "--data-dir=etcd", f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}"
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={ETCD}",
            "--bind-address=127.0.0.1",
            f"--advertise-address={OWN_ADDRESS}",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        self._processes[-1].wait_logged("Serving securely")
        wait_until(lambda: self.attempt("kubectl", "get", "--raw=/readyz").returncode == 0, "kube-apiserver")
        self._start(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def _kill(self) -> None:
        for process in reversed(self._processes):
            process.kill()
