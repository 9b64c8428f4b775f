"""The images that tests run, made without a registry by tests/scripts/image."""

import functools
import subprocess
from pathlib import Path

from ..paths import ROOT, assert_may_download

TOOLCHAINS = ("gcc", "java", "go", "rust")  # These name one image, to save time and disk.
ALL = ("small", "tiny", "default", *TOOLCHAINS)


def full_name(name: str) -> str:
    return f"localhost/sandq/{name}"


@functools.cache
def archive(name: str) -> Path:
    """The image's root file system, as a tar."""
    if name != "tiny":  # The compiler makes this one.
        assert_may_download(f"the image {name}")
    command = [str(ROOT / "tests/scripts/image"), "toolchains" if name in TOOLCHAINS else name]
    return Path(subprocess.check_output(command, text=True).strip())
