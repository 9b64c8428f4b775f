"""Where and as whom a program runs: a scratch folder, a cgroup, and root or an ordinary user."""

import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .cgroup import Cgroup
from .paths import BUILD
from .process import clean_environment

# In the range that Debian reserves and gives to nobody, so the user owns nothing on the machine.
ORDINARY_UID = 65123

Flags = Mapping[str, str | int | bool | Path | list[str] | None]


def flag_words(flags: Flags) -> list[str]:
    """a_b=5 is --a-b 5, x=True is --x, x=False is --no-x, a list repeats its flag, and None is left out."""
    words = []
    for name, value in flags.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, list):
            words += [word for item in value for word in (f"--{flag}", str(item))]
        elif value is not None:
            words += [f"--{flag}", str(value)]
    return words


@functools.cache
def help_text(program: str) -> str:
    return subprocess.check_output([BUILD / "bin" / program, "--help"], env=clean_environment(), text=True)


class Host:
    def __init__(self, rootless: bool = False, cgroups: bool = True) -> None:
        """With `rootless` and without `cgroups`, the user is in a cgroup but may make none."""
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
