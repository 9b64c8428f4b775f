"""The memory and descriptors that a process holds, and its sandbox, as /proc shows them."""

import os
from contextlib import suppress
from pathlib import Path

MIB = 1 << 20


def _status(pid: int, field: str) -> list[str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line for line in lines if line.startswith(f"{field}:")).split()[1:]


def memory(pid: int, field: str) -> int:
    """The bytes that a field of /proc/PID/status gives, such as "VmRSS" or "RssAnon"."""
    return int(_status(pid, field)[0]) << 10


def peak_memory(pid: int) -> int:
    return memory(pid, "VmHWM")


def agent_of(pid: int) -> int:
    """The first process of the sandbox that `pid` is in."""
    while (ids := _status(pid, "NSpid"))[-1] != "1":
        assert len(ids) > 1, "the process is in no sandbox"
        pid = int(_status(pid, "PPid")[0])
    return pid


def descriptors(pid: int, sockets_too: bool = True) -> int:
    """Counts them. A daemon connects to Kafka only when it needs to, so TCP sockets can be left out."""
    to_network = set() if sockets_too else _network_sockets(pid)
    targets = []
    for entry in os.scandir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            targets.append(os.readlink(entry))
    return sum(target not in to_network for target in targets)


def _network_sockets(pid: int) -> set[str]:
    rows = Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]
    return {f"socket:[{row.split()[9]}]" for row in rows}
