"""Keeps both engines up, with their images, for many test runs. tests/scripts/engines runs this."""

import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from . import images
from .engine import ENGINES
from .engine_server import EngineServer


def main(folder: Path) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    with ExitStack() as cleanup:
        engines = [cleanup.enter_context(closing(EngineServer(name, folder / name))) for name in ENGINES]
        for image in images.ALL:
            for engine in engines:
                print(f"{engine.name} has {engine.need(image)}", file=sys.stderr)
        print(f"SANDQ_TEST_ENGINES={folder}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
