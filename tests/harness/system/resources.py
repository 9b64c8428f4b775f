"""What a process holds of the machine."""

import os
import re
from pathlib import Path


def anonymous_memory(pid: int) -> int:
    """Resident bytes that are no file's."""
    found = re.search(r"^RssAnon:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    assert found
    return int(found[1]) << 10


def descriptors(pid: int, sockets_too: bool = True) -> int:
    """A daemon connects to Kafka when it first needs to, so its sockets to the network may be left out."""
    to_network = set() if sockets_too else _network_sockets(pid)
    targets = []
    for entry in os.scandir(f"/proc/{pid}/fd"):
        try:
            targets.append(os.readlink(entry))
        except FileNotFoundError:
            continue
    return sum(target not in to_network for target in targets)


def _network_sockets(pid: int) -> set[str]:
    rows = Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]
    return {f"socket:[{row.split()[9]}]" for row in rows}
