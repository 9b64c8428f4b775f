"""The scripts that the daemons load into Redis."""

import hashlib
import re

from .paths import ROOT

_FOLDER = ROOT / "common/redis"


def source(script: str) -> str:
    table = (_FOLDER / "scripts.c").read_text()
    libraries = re.findall(r"LIBRARY\(([a-z_]+)\)", table.partition("EACH_EXTRA")[0])
    for extras in re.findall(rf"\[SCRIPT_{script}\] = {{(.*?)}}", table):
        libraries += re.findall(r"lua_(\w+)", extras)
    names = [*(f"lib/{name}" for name in libraries), script]
    return "".join((_FOLDER / f"lua/{name}.lua").read_text() for name in names)


def digest(script: str) -> bytes:
    """What a call of the script has on the wire."""
    return hashlib.sha1(source(script).encode()).hexdigest().encode()
