"""Where the project and its build are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SANDQ_TEST_BUILD", ROOT / "build")).resolve()
