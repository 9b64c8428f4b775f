"""Tests wait for conditions, never for time to pass."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

# Seconds. Only a failing test waits this long, so it is generous.
TIMEOUT = float(os.environ.get("SANDQ_TEST_TIMEOUT", "60"))

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str = "a condition", timeout: float = TIMEOUT) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return value
