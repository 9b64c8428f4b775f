"""The scripts that the daemons load into Redis."""

import hashlib
import re

from ..paths import ROOT

_FOLDER = ROOT / "common/redis"
_JOB_STEPS = ("claim", "record", "finish")


def source(script: str) -> str:
    table = (_FOLDER / "scripts.c").read_text()
    libraries = re.findall(r"LIBRARY\(([a-z_]+)\)", table)
    for extras in re.findall(rf"\[SCRIPT_{script}\] = {{(.*?)}}", table):
        libraries += re.findall(r"lua_(\w+)", extras)
    names = [*(f"lib/{name}" for name in libraries), script]
    return "".join((_FOLDER / f"lua/{name}.lua").read_text() for name in names)


def digest(script: str) -> bytes:
    """What a call of the script, or of that step of job_steps.lua, has on the wire."""
    if script in _JOB_STEPS:
        return f"${len(script)}\r\n{script}\r\n".encode()
    return hashlib.sha1(source(script).encode()).hexdigest().encode()
