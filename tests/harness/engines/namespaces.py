"""Namespaces and a cgroup that keep a container engine off the machine. See tests/scripts/engine-init."""

from pathlib import Path

from ..paths import ROOT
from ..system.cgroup import IS_V2, Cgroup, launcher
from ..system.process import Process
from ..waiting import wait_until


class EngineNamespaces:
    def __init__(self, folder: Path) -> None:
        self.cgroup = Cgroup(every_hierarchy=True)
        unshare = [
            "unshare",
            "--net",
            "--mount",
            "--cgroup",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        command = [*self.cgroup.launcher(), *unshare, str(ROOT / "tests/scripts/engine-init")]
        self._holder = Process(command, folder / "namespaces.log")

    def wait_ready(self) -> None:
        self._holder.wait_logged("ready\n")
        if IS_V2:
            self._move_to_leaf(self.cgroup.folders[0])

    def launcher(self) -> list[str]:
        """Words that run a command in the engine's cgroup but not its namespaces, so that it ends too."""
        return launcher(folder / "daemons" if IS_V2 else folder for folder in self.cgroup.folders)

    def nsenter(self, with_network: bool = True) -> list[str]:
        """Words that run a command in the engine's cgroup and namespaces, as a child of `nsenter`."""
        namespaces = ["--mount", "--cgroup", "--pid", *(["--net"] if with_network else [])]
        return [*self.launcher(), "nsenter", f"--target={self._holder.children()[0]}", *namespaces]

    def close(self) -> None:
        self._holder.kill()
        self.cgroup.remove()

    def _move_to_leaf(self, folder: Path) -> None:
        """On v2 a cgroup with processes cannot hand controllers down. `unshare` is visible only from here."""

        def is_empty() -> bool:
            pids = (folder / "cgroup.procs").read_text().split()
            for pid in pids:
                (folder / "daemons/cgroup.procs").write_text(pid)
            return not pids

        (folder / "daemons").mkdir()
        wait_until(is_empty, "the engine's processes to move")
        controllers = (folder / "cgroup.controllers").read_text().split()
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
