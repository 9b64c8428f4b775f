"""Runs the cells of a Python context. docs/reference/sessions.md has its protocol with the worker."""
# ruff: noqa: E402

from __future__ import annotations

import os
import sys

# A token.py in the working directory must not stand in for what the driver imports.
SEARCH_PATH = sys.path[1:]
sys.path[:] = [folder for folder in SEARCH_PATH if os.path.abspath(folder) != os.getcwd()]

import __future__

import ast
import binascii
import builtins
import contextlib
import functools
import importlib.util
import io
import json
import linecache
import signal
import site
import traceback
import types

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

WORKER_FD = 3
# These are high, to be out of the way of cells that choose their own descriptors.
SPARE_WORKER_FD = 200
SPARE_STREAM_FDS = (201, 202, 203)
CO_COROUTINE = 0x80
CELL_PREFIX = "<cell "
DRIVER_FILE = __file__
FUTURE_FLAGS = __future__.annotations.compiler_flag


class Request:
    def __init__(self, words: list[bytes]) -> None:
        self.pairs = [os.fsdecode(word).split("=", 1) for word in words]

    def all(self, key: str) -> list[str]:
        return [value for name, value in self.pairs if name == key]

    def one(self, key: str) -> str:
        return "".join(self.all(key))


class Worker:
    def __init__(self) -> None:
        self.fd = os.dup2(WORKER_FD, SPARE_WORKER_FD, inheritable=False)
        os.close(WORKER_FD)

    def receive(self) -> Request:
        data = bytearray()
        while not data.endswith(b"\0\0"):
            more = os.read(self.fd, 65536)
            if not more:
                os._exit(0)
            data += more
        os.write(self.fd, b"\n")
        return Request(bytes(data[:-2]).split(b"\0"))

    def send(self, reply: dict[str, Any]) -> None:
        line = memoryview(json.dumps(reply).encode() + b"\n")
        while line:
            line = line[os.write(self.fd, line) :]


class Figures:
    """What the cell has shown. It is also an import hook, which waits for a cell to import pyplot."""

    def __init__(self) -> None:
        self.images: list[str] = []
        self.max_count = self.bytes_left = 0
        self.left_out = self.is_finding = False

    def begin(self, request: Request) -> None:
        self.images, self.left_out = [], False
        self.max_count, self.bytes_left = int(request.one("figures")), int(request.one("figure_bytes"))

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name != "matplotlib.pyplot" or self.is_finding:
            return None
        self.is_finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_finding = False
        if spec:
            spec.loader.exec_module = functools.partial(self.load_pyplot, spec.loader.exec_module)
        return spec

    def load_pyplot(self, load: Any, pyplot: Any) -> None:
        load(pyplot)
        pyplot.show = functools.wraps(pyplot.show)(lambda *_, **__: self.show_open())
        pyplot.Figure.show = lambda figure, *_, **__: self.show(figure)

    def add(self, png: bytes) -> None:
        if len(self.images) < self.max_count and len(png) <= self.bytes_left:
            self.bytes_left -= len(png)
            self.images.append(binascii.b2a_base64(png, newline=False).decode())
        else:
            self.left_out = True

    def show(self, figure: Any) -> None:
        png = io.BytesIO()
        try:
            if len(self.images) < self.max_count:
                figure.savefig(png, format="png")
            self.add(png.getvalue())
        finally:
            if "matplotlib.pyplot" in sys.modules:
                sys.modules["matplotlib.pyplot"].close(figure)

    def show_open(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        for figure in map(pyplot.figure, pyplot.get_fignums()) if pyplot else ():
            if len(figure.get_children()) > 1:  # the first is its background
                self.show(figure)

    def show_value(self, value: Any) -> None:
        module = sys.modules.get("matplotlib.figure")
        if module and isinstance(value, module.Figure):
            self.show_open_or(value)
        elif hasattr(type(value), "_repr_png_"):
            png = value._repr_png_()
            if isinstance(png, bytes):
                self.add(png)

    def show_open_or(self, figure: Any) -> None:
        """A figure that pyplot has open is left for show_open()."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if not pyplot or figure not in map(pyplot.figure, pyplot.get_fignums()):
            self.show(figure)

    def close_all(self) -> None:
        with contextlib.suppress(Exception):
            sys.modules["matplotlib.pyplot"].close("all")


def current_folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


@contextlib.contextmanager
def temporary_cwd(folder: str) -> Iterator[None]:
    """Goes back afterwards, unless the cell has changed folder itself."""
    before = current_folder()
    if folder:
        os.chdir(folder)
    entered = current_folder()
    yield
    if folder and before and current_folder() == entered:
        with contextlib.suppress(OSError):
            os.chdir(before)


@contextlib.contextmanager
def temporary_variables(assignments: list[str]) -> Iterator[None]:
    """Afterwards restores the variables that the cell has not set itself."""
    given = dict(assignment.split("=", 1) for assignment in assignments)
    before = {name: os.environ.get(name) for name in given}
    os.environ.update(given)
    yield
    for name, value in before.items():
        if os.environ.get(name) == given[name]:
            del os.environ[name]
            if value is not None:
                os.environ[name] = value


def renew_streams() -> None:
    """Each cell has an input of its own, and none may silence the next by closing an output."""
    with contextlib.suppress(OSError):
        for fd, spare in enumerate(SPARE_STREAM_FDS):
            os.dup2(spare, fd)
        sys.stdin = open(0, encoding="utf-8", errors="surrogateescape", newline="\n", closefd=False)  # noqa: SIM115
    for fd, name in enumerate(("stdout", "stderr"), 1):
        with contextlib.suppress(OSError, ValueError):
            if getattr(getattr(sys, name), "closed", False):
                raw = io.FileIO(fd, "w", closefd=False)
                setattr(sys, name, io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True))


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def hide_driver(report: traceback.TracebackException) -> None:
    """Leaves the frames from the first cell's on: before it are the driver's, and its event loop's."""
    names = [frame.filename for frame in report.stack]
    if DRIVER_FILE in names:
        first = next((i for i, name in enumerate(names) if name.startswith(CELL_PREFIX)), len(names))
        report.stack[:] = [frame for frame in report.stack[first:] if frame.filename != DRIVER_FILE]
    for other in (report.__cause__, report.__context__, *(getattr(report, "exceptions", None) or ())):
        if other:
            hide_driver(other)


def describe(error: BaseException, max_chars: int) -> dict[str, str]:
    try:
        message = str(error)
    except Exception:
        message = "<str() failed>"
    if isinstance(error, SyntaxError) and error.filename and error.lineno and not error.text:
        error.text = linecache.getline(error.filename, error.lineno)
    try:
        report = traceback.TracebackException.from_exception(error)
        hide_driver(report)
        text = "".join(report.format())
    except Exception:
        text = f"{type(error).__name__}: {message}\n"
    if len(text) > max_chars:
        text = f"{text[: max_chars // 3]}\n...\n{text[-max_chars // 3 :]}"
    return {"type": type(error).__name__, "message": message[:max_chars], "traceback": text}


def exit_code_of(error: BaseException) -> int:
    if not isinstance(error, SystemExit):
        return 1
    return error.code & 0xFF if isinstance(error.code, int) else int(error.code is not None)


def ignore_signal(number: int, frame: object) -> None:
    """Unlike SIG_IGN, this is not inherited."""


class Interpreter:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.driver = sys.modules["__main__"]  # or its globals would be cleared
        self.main = sys.modules["__main__"] = types.ModuleType("__main__")
        vars(self.main)["__builtins__"] = builtins
        self.flags = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
        self.loop: Any = None
        self.figures = Figures()
        self.on_interrupt: Any = signal.default_int_handler
        self.packages_changed_at = 0
        signal.signal(signal.SIGINT, ignore_signal)
        sys.meta_path.insert(0, self.figures)
        sys.path[:] = ["", *SEARCH_PATH]

    def notice_new_packages(self) -> None:
        """The folder that pip installs into may not have been there at the start."""
        importlib.invalidate_caches()
        folder = site.getusersitepackages()
        changed_at = os.stat(folder).st_mtime_ns if site.ENABLE_USER_SITE and os.path.isdir(folder) else 0
        if changed_at in (0, self.packages_changed_at):
            return
        self.packages_changed_at = changed_at
        if folder not in sys.path:
            system = [i for i, other in enumerate(sys.path) if other in site.getsitepackages()]
            sys.path.insert(min(system, default=len(sys.path)), folder)
        site.addsitedir(folder)

    def compile(self, source: str, name: str) -> list[types.CodeType]:
        """The statements, and the last expression if there is one. A syntax error anywhere runs nothing."""
        lines = [line + "\n" for line in source.split("\n")]
        linecache.cache[name] = (len(source), None, lines, name)
        tree = compile(source, name, "exec", self.flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        parts = [compile(tree, name, "exec", self.flags, dont_inherit=True)]
        self.flags |= parts[0].co_flags & FUTURE_FLAGS
        if last:
            parts.append(compile(ast.Expression(last.value), name, "eval", self.flags, dont_inherit=True))
        return parts

    def wait_for(self, coroutine: Any) -> Any:
        """One loop serves every cell, and runs only while one awaits, so asyncio.run() still works."""
        import asyncio

        if not self.loop or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if task.cancel():
                with contextlib.suppress(asyncio.CancelledError):
                    self.loop.run_until_complete(task)

    def evaluate(self, request: Request, reply: dict[str, Any]) -> None:
        source = os.fsencode("\0".join(request.all("code"))).decode()
        value = None
        for part in self.compile(source, f"{CELL_PREFIX}{request.one('number')}>"):
            value = eval(part, vars(self.main))
            if part.co_flags & CO_COROUTINE:
                value = self.wait_for(value)
        if value is not None:
            vars(builtins)["_"] = value
            reply["value"] = repr(value)[: int(request.one("value_bytes")) + 1]
            self.figures.show_value(value)

    def attempt(self, action: Any) -> BaseException | None:
        """Only in here does SIGINT raise, or go to the handler that a cell has set."""
        try:
            try:
                signal.signal(signal.SIGINT, self.on_interrupt)
                action()
            finally:
                self.on_interrupt = signal.signal(signal.SIGINT, ignore_signal) or signal.SIG_DFL
        except BaseException as error:
            signal.signal(signal.SIGINT, ignore_signal)
            return error
        return None

    def end_if_forked(self, error: BaseException | None, max_chars: int) -> None:
        """A child that runs off the cell's end exits, as it would at a program's."""
        if os.getpid() == self.pid:
            return
        if error and not isinstance(error, SystemExit):
            sys.stderr.write(describe(error, max_chars)["traceback"])
        flush_streams()
        os._exit(exit_code_of(error) if error else 0)

    def run(self, request: Request) -> dict[str, Any]:
        reply: dict[str, Any] = {"exit_code": 0}
        max_chars = int(request.one("exception_chars"))
        self.figures.begin(request)
        error = self.attempt(lambda: self.evaluate(request, reply))
        self.end_if_forked(error, max_chars)
        if not isinstance(error, KeyboardInterrupt):
            drawing_error = self.attempt(self.figures.show_open)
            error = error or drawing_error
        self.figures.close_all()
        flush_streams()
        if error and exit_code_of(error):
            reply.update(exit_code=exit_code_of(error), exception=describe(error, max_chars))
            reply.update(out_of_memory=isinstance(error, MemoryError))
        reply.update(figures=self.figures.images, figures_left_out=self.figures.left_out)
        return reply

    def serve(self, request: Request) -> dict[str, Any]:
        if request.one("path"):
            os.environ["PATH"] = request.one("path") + os.environ.get("PATH", "")
        sys.argv = ["", *request.all("arg")]
        renew_streams()
        self.attempt(self.notice_new_packages)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(temporary_cwd(request.one("cwd")))
            except OSError as error:
                return {"bad_cwd": error.errno}
            stack.enter_context(temporary_variables(request.all("env")))
            return self.run(request)


def main() -> None:
    for fd, spare in enumerate(SPARE_STREAM_FDS):
        os.dup2(fd, spare, inheritable=False)
    worker, interpreter = Worker(), Interpreter()
    worker.send({})
    while True:
        worker.send(interpreter.serve(worker.receive()))


main()
