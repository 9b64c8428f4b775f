"""The engines that the processes of a parallel run share, and find through SANDQ_TEST_ENGINES.

As a program, which tests/scripts/engines runs, it keeps them up for many test runs.
"""

import fcntl
import os
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from . import images
from .engine import ENGINES, Engine
from .server import EngineServer


def import_images(engine: Engine) -> None:
    """The first process to call this imports the images, and the others wait for it."""
    with (engine.folder / "images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for image in images.ALL:
            engine.need(image)


def share_engines(cleanup: ExitStack, folder: Path | None = None) -> list[Engine]:
    """Starts Docker and Podman, and imports their images in the background."""
    if not folder:
        folder = Path(tempfile.mkdtemp(prefix="sandq-test-engines-"))
        cleanup.callback(shutil.rmtree, folder)
    os.environ["SANDQ_TEST_ENGINES"] = str(folder)
    engines: list[Engine] = [
        cleanup.enter_context(closing(EngineServer(name, folder / name))) for name in ENGINES
    ]
    importers = cleanup.enter_context(ThreadPoolExecutor())
    for engine in engines:
        importers.submit(import_images, engine)
    return engines


def main(folder: Path) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    with ExitStack() as cleanup:
        for engine in share_engines(cleanup, folder):
            import_images(engine)
        print(f"SANDQ_TEST_ENGINES={folder}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
