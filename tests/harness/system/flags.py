"""The flags of sandq's programs, which tests give as keywords."""

import functools
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ..paths import BUILD
from .process import clean_environment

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
