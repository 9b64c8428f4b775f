"""Runs Python jobs that say whether they were forked from a template, and finds a worker's templates."""

import subprocess
from typing import Any

from ..daemons.local import LocalWorker
from ..daemons.service import Service
from ..waiting import wait_until

# A first line for any program. The template's library is the plainest trace of a fork.
PRINT_WARM_OR_COLD = (
    'if __name__ == "__main__": '
    'print("warm" if b"sandq-warm" in open("/proc/self/maps", "rb").read() else "cold")\n'
)


def run(worker: Service, code: str = "", **fields: Any) -> dict[str, Any]:
    """The result, without that first line of output, which is in `how`."""
    result = worker.run({"language": "python", "code": PRINT_WARM_OR_COLD + code + "\n", **fields})
    assert "stdout" in result, result
    how, _, rest = result["stdout"].partition("\n")
    return {**result, "how": how, "stdout": rest}


def run_warm(worker: Service, code: str = "", **fields: Any) -> dict[str, Any]:
    """A job starts cold while its tenant's template starts, and whenever that is slow to answer."""
    wait_until(lambda: run(worker, tenant=fields.get("tenant"))["how"] == "warm", "the template")
    for _ in range(20):
        result = run(worker, code, **fields)
        if result["how"] == "warm":
            return result
    raise AssertionError(f"it always starts cold: {result}")


def _children(pid: int, name: str) -> list[int]:
    command = ["pgrep", "--parent", str(pid), "--exact", name]
    return list(map(int, subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout.split()))


def templates_of(worker: LocalWorker) -> list[int]:
    (helper,) = _children(worker.worker.pid, "sandq-helper")
    (keeper,) = _children(helper, "sandq-keeper")
    return _children(keeper, "python3")
