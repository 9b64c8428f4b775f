"""Waits for a condition, which is how tests wait for anything but a fault's own duration."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

# Only a failing test waits for this many seconds, so the figure is generous.
TIMEOUT = float(os.environ.get("SANDQ_TEST_TIMEOUT", "60"))

# Set under QEMU, where everything is many times slower.
EMULATED = "SANDQ_TEST_EMULATED" in os.environ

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
