"""Keeps both engines up, with their images, for many test runs. tests/scripts/engines runs this."""

import signal
import sys
from contextlib import ExitStack
from pathlib import Path

from .shared import share_engines, stock_with_images


def main(folder: Path) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    with ExitStack() as cleanup:
        for engine in share_engines(cleanup, folder):
            stock_with_images(engine)
        print(f"SANDQ_TEST_ENGINES={folder}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
