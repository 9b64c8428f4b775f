"""A network namespace with no route off the machine, so that a network guard that fails harms nothing."""

import ctypes
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ParamSpec, TypeVar
from unittest.mock import patch

CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000

# Servers in the namespace answer at these addresses. No interface has them, so they look like other machines.
RANGES = ["11.0.0.0/24", "10.0.0.0/24", "169.254.7.0/24"]
OWN_ADDRESS = "11.0.1.1"

MACHINES_OWN_SETTINGS = re.compile(r"pip_.*|npm_config_.*|.*_proxy|.*_ca_.*|ssl_cert_.*", re.IGNORECASE)

P = ParamSpec("P")
T = TypeVar("T")


class NetworkNamespace:
    """A thread with its own network and mount namespaces, which its sockets and its children inherit."""

    def __init__(self, folder: Path, hosts: Mapping[str, str]) -> None:
        """`hosts` gives each name's addresses, with spaces between. No other name resolves."""
        self._thread = ThreadPoolExecutor(max_workers=1)
        lines = [f"{address} {name}\n" for name, addresses in hosts.items() for address in addresses.split()]
        (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        self.call(self._unshare, folder)

    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._thread.submit(function, *args, **kwargs).result()

    def close(self) -> None:
        self._thread.shutdown()

    @staticmethod
    def _unshare(folder: Path) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "unshare")
        for kind in ("mnt", "net"):
            of_child = subprocess.check_output(["readlink", f"/proc/self/ns/{kind}"], text=True).strip()
            assert of_child != os.readlink(f"/proc/self/ns/{kind}"), (
                "the commands below would hit the machine"
            )
        for command in [
            ["mount", "--make-rslave", "/"],
            *(["mount", "--bind", f"{folder}/{name}", f"/etc/{name}"] for name in ("hosts", "nsswitch.conf")),
            ["ip", "link", "set", "lo", "up"],
            ["ip", "address", "add", OWN_ADDRESS, "dev", "lo"],
            *(["ip", "route", "add", "local", addresses, "dev", "lo"] for addresses in RANGES),
        ]:
            subprocess.run(command, check=True)


@contextmanager
def private_network(folder: Path, hosts: Mapping[str, str]) -> Iterator[NetworkNamespace]:
    """Programs that start within the block do not inherit the machine's proxies, indexes or certificates."""
    kept = {name: value for name, value in os.environ.items() if not MACHINES_OWN_SETTINGS.fullmatch(name)}
    nothing = dict.fromkeys(["PIP_CONFIG_FILE", "NPM_CONFIG_GLOBALCONFIG"], os.devnull)
    with (
        patch.dict(os.environ, {**kept, **nothing}, clear=True),
        closing(NetworkNamespace(folder, hosts)) as made,
    ):
        yield made
