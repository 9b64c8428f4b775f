"""Ports on loopback."""

import os
import random
import socket

# The ports are below the kernel's range for outgoing connections, which could take one before its server.
# Each process of a parallel run has a share of its own.
_processes = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = range(12000 + _index, 32000, _processes)
_unused = iter(random.sample(_ports, len(_ports)))


def free_port() -> int:
    """A port that nothing listens on, and that this run has not handed out before."""
    for port in _unused:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no port is free")
