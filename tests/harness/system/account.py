"""The account that a program runs under: a user, a scratch folder as its home, and a cgroup."""

import os
import shutil
import tempfile
from pathlib import Path

from ..paths import BUILD
from .cgroup import Cgroup

# Debian reserves this range and assigns it to no user, so this user owns nothing on the machine.
ORDINARY_UID = 65123


class Account:
    def __init__(self, rootless: bool = False, cgroups: bool = True) -> None:
        """`rootless` chooses an ordinary user over root. That user may make cgroups only with `cgroups`."""
        self.rootless = rootless
        self.folder = Path(tempfile.mkdtemp(prefix="sandq-test-"))
        self.folder.chmod(0o755)
        self.cgroup = Cgroup()
        self.bin = BUILD / "bin"
        self.env = {name: str(self.folder) for name in ("HOME", "TMPDIR", "XDG_RUNTIME_DIR")}
        if rootless:
            self._copy_programs()
            os.chown(self.folder, ORDINARY_UID, ORDINARY_UID)
            if cgroups:
                self.cgroup.delegate(ORDINARY_UID)

    def command(self, program: str, *words: str) -> list[str]:
        user = ["setpriv", f"--reuid={ORDINARY_UID}", f"--regid={ORDINARY_UID}", "--clear-groups"]
        return [*self.cgroup.launcher(), *(user if self.rootless else []), str(self.bin / program), *words]

    def close(self) -> None:
        self.cgroup.remove()
        shutil.rmtree(self.folder)

    def _copy_programs(self) -> None:
        """The build may be in a home folder that the user cannot enter."""
        for part in ("bin", "lib"):
            if (BUILD / part).exists():
                shutil.copytree(BUILD / part, self.folder / part, symlinks=True)
        self.bin = self.folder / "bin"
        self.env["LD_LIBRARY_PATH"] = str(self.folder / "lib")
