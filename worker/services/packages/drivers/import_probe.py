"""Imports modules in turn. Writes a line of JSON with the search path, and then one for each module.

Usage: import_probe.py REPORT_FILE MODULE...
"""

from __future__ import annotations

import importlib
import json
import os
import signal
import sys

IMPORT_SECONDS = 60
MAX_ERROR_LENGTH = 200


def main() -> None:
    path, *modules = sys.argv[1:]
    # A module may read the arguments, and must not find the files beside this one.
    del sys.argv[1:], sys.path[0]
    own_pid, seen = os.getpid(), set(sys.modules)
    with open(path, "a") as report:
        print(json.dumps({"path": sys.path}), file=report, flush=True)
        for module in modules:
            errors = []
            signal.alarm(IMPORT_SECONDS)
            try:
                importlib.import_module(module)
            except BaseException as error:
                errors.append(" ".join(f"{type(error).__name__}: {error}".split())[:MAX_ERROR_LENGTH])
            if os.getpid() != own_pid:
                break
            loaded = set(sys.modules) - seen
            seen |= loaded
            print(json.dumps({"errors": errors, "loaded": sorted(loaded)}), file=report, flush=True)
    os._exit(0)  # A module's threads could keep the interpreter from ending.


if __name__ == "__main__":
    main()
