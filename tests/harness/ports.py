"""Ports on loopback."""

import random
import socket

# Below the kernel's range for outgoing connections, one of which could take the port before its server does.
_unused = iter(random.sample(range(12000, 32000), 20000))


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
