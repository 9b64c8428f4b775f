"""Where the project, its build and the optional data set are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SANDQ_TEST_BUILD", ROOT / "build")).resolve()
DATA = Path(os.environ.get("SANDQ_TEST_DATA", ROOT.parent / "shared" / "data"))
