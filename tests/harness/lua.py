"""The scripts that the daemons load into Redis."""

import hashlib
import re

from .paths import ROOT

_FOLDER = ROOT / "common/redis"


def source(script: str) -> str:
    libraries = re.findall(r"(?<![A-Z_])LIBRARY\(([a-z_]+)\)", (_FOLDER / "scripts.c").read_text())
    names = [*(f"lib/{name}" for name in libraries), script]
    return "".join((_FOLDER / f"lua/{name}.lua").read_text() for name in names)


def digest(script: str) -> bytes:
    """What a call of the script has on the wire."""
    return hashlib.sha1(source(script).encode()).hexdigest().encode()
