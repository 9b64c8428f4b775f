"""Ports on loopback."""

import os
import random
import socket

# The ports are below the kernel's range for outgoing connections, which could take one before its server.
_PORTS = range(12000, 32000)
_unused: list[int] = []


def use_share(index: int, processes: int) -> None:
    """Each process of a parallel run has ports of its own, so none takes that of a server which is down."""
    share = _PORTS[index::processes]
    _unused[:] = random.sample(share, len(share))


use_share(
    int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")),
    int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")),
)


def free_port() -> int:
    """A port that nothing listens on, and that this run has not handed out before."""
    while _unused:
        port = _unused.pop()
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no port is free")
