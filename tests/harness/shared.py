"""The servers and engines that the processes of one parallel run share. Variables tell them where."""

import fcntl
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from . import images
from .engine import ENGINES, Engine
from .engine_server import EngineServer
from .servers import KafkaServer, RedisServer


def stock_with_images(engine: Engine) -> None:
    """Whoever comes first imports them, and the others wait."""
    with (engine.folder / "images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for image in images.ALL:
            engine.need(image)


def share_servers(cleanup: ExitStack) -> None:
    for variable, server in (("SANDQ_TEST_KAFKA", KafkaServer), ("SANDQ_TEST_REDIS", RedisServer)):
        if variable not in os.environ:
            os.environ[variable] = cleanup.enter_context(closing(server())).address


def share_engines(cleanup: ExitStack, folder: Path | None = None) -> list[Engine]:
    """Their images are imported in the background."""
    if not folder:
        folder = Path(tempfile.mkdtemp(prefix="sandq-test-engines-"))
        cleanup.callback(shutil.rmtree, folder)
    os.environ["SANDQ_TEST_ENGINES"] = str(folder)
    engines: list[Engine] = [
        cleanup.enter_context(closing(EngineServer(name, folder / name))) for name in ENGINES
    ]
    importers = cleanup.enter_context(ThreadPoolExecutor())
    for engine in engines:
        importers.submit(stock_with_images, engine)
    return engines
