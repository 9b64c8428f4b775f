"""A cgroup for each worker, which bounds the worker, shows what it has left behind, and cleans that up."""

import contextlib
import functools
import os
import signal
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path

from ..waiting import wait_until

MOUNT = Path("/sys/fs/cgroup")
IS_V2 = (MOUNT / "cgroup.controllers").exists()
V1_CONTROLLERS = {"memory", "pids", "cpu", "cpuacct"}

# What a worker may use with all of its sandboxes, in case their own limits fail.
BOUNDS = {"memory.max": 6 << 30, "memory.limit_in_bytes": 6 << 30, "pids.max": 8192}


@functools.cache
def _parents(every_hierarchy: bool) -> list[Path]:
    """The folders under which this process may make cgroups, one for each hierarchy."""
    own = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if not IS_V2:
        wanted = [each for each in own if every_hierarchy or V1_CONTROLLERS & set(each[0].split(","))]
        folders = [MOUNT / (names.removeprefix("name=") or "unified") / path[1:] for names, path in wanted]
        return [folder for folder in folders if folder.exists()]
    # On v2 a cgroup with processes cannot hand controllers down, so tests/run names an empty one.
    parent = Path(os.environ.get("SANDQ_TEST_CGROUP", MOUNT / own[-1][1][1:]))
    controllers = (parent / "cgroup.controllers").read_text().split()
    (parent / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
    return [parent]


def _members(folder: Path) -> set[int]:
    try:
        return set(map(int, (folder / "cgroup.procs").read_text().split()))
    except OSError:  # The cgroup has just been removed.
        return set()


def launcher(folders: Iterable[Path]) -> list[str]:
    """The start of a command line that runs the rest of it in these cgroups."""
    join = 'while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@"'
    return ["sh", "-c", join, "join", *map(str, folders), "--"]


class Cgroup:
    def __init__(self, every_hierarchy: bool = False) -> None:
        """On v1 a worker uses four hierarchies, and a container engine all of them."""
        name = f"sandq-test-{uuid.uuid4().hex[:8]}"
        self.folders = [parent / name for parent in _parents(every_hierarchy)]
        for folder in self.folders:
            folder.mkdir()
            for file, bound in BOUNDS.items():
                if (folder / file).exists():
                    (folder / file).write_text(str(bound))
            for file in ("cpuset.cpus", "cpuset.mems"):  # v1 admits no process until these are set
                if not IS_V2 and (folder / file).exists():
                    (folder / file).write_text((folder.parent / file).read_text())

    def delegate(self, uid: int) -> None:
        """Lets the user make cgroups beneath this one, but not lift its bounds."""
        for folder in self.folders:
            for name in (".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control", "tasks"):
                if (folder / name).exists():
                    os.chown(folder / name, uid, uid)

    def launcher(self) -> list[str]:
        return launcher(self.folders)

    def descendants(self) -> set[Path]:
        return {Path(path) for folder in self.folders for path, _, _ in os.walk(folder)} - set(self.folders)

    def processes(self) -> dict[int, list[str]]:
        """The command line of each process here and beneath, by its id."""
        found = {}
        for pid in set().union(*map(_members, [*self.folders, *self.descendants()])):
            with contextlib.suppress(OSError):
                found[pid] = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")[:-1]
        return found

    def pids_named(self, name: str) -> list[int]:
        """The processes here and beneath that the kernel knows by this name."""
        found = []
        for pid in self.processes():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n":
                    found.append(pid)
        return found

    def holding(self, pids: Collection[int]) -> set[Path]:
        """The cgroups beneath this one that any of the processes is in."""
        return {folder for folder in self.descendants() if _members(folder).intersection(pids)}

    def remove(self) -> None:
        wait_until(self._try_to_remove, f"{self.folders[0]} to be removed")

    def _try_to_remove(self) -> bool:
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for folder in [*sorted(self.descendants(), reverse=True), *self.folders]:
            with contextlib.suppress(OSError):
                folder.rmdir()
        return not any(folder.exists() for folder in self.folders)
