"""Runs Python jobs that say whether they were forked from a template, and finds a worker's templates."""

from typing import Any

from ..daemons.local import LocalWorker
from ..daemons.service import Service
from ..system.process import children_of
from ..waiting import wait_until

# A first line for any program. Only a fork of a template has the template's library mapped.
PRINT_WARM_OR_COLD = (
    'if __name__ == "__main__": '
    'print("warm" if b"sandq-warm" in open("/proc/self/maps", "rb").read() else "cold")\n'
)


def run(worker: Service, code: str = "", **fields: Any) -> dict[str, Any]:
    """Runs the code. The result's `how` is "warm" or "cold", and its `stdout` has only the code's output."""
    result = worker.run({"language": "python", "code": PRINT_WARM_OR_COLD + code + "\n", **fields})
    assert "stdout" in result, result
    how, _, rest = result["stdout"].partition("\n")
    return {**result, "how": how, "stdout": rest}


def run_warm(worker: Service, code: str = "", **fields: Any) -> dict[str, Any]:
    """Repeats the job until it starts warm, which it does not while its template is starting or slow."""
    wait_until(lambda: run(worker, tenant=fields.get("tenant"))["how"] == "warm", "the template")
    for _ in range(20):
        result = run(worker, code, **fields)
        if result["how"] == "warm":
            return result
    raise AssertionError(f"it always starts cold: {result}")


def templates_of(worker: LocalWorker) -> list[int]:
    (helper,) = children_of(worker.worker.pid, "sandq-helper")
    (supervisor,) = children_of(helper, "sandq-keeper")
    return children_of(supervisor, "python3")
