"""Makes a job's code seem to be a file in the folder that it starts in (docs/reference/languages.md).

This is the Python half of the module `_sandq`. It runs in the job's own Python and in each that the job
starts. Every cold start compiles it, so it is kept short. PYTEST_DONT_REWRITE
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # The functions of module.c.
    def wrap_reader(function: object, paths: list[str]) -> Any: ...
    def wrap_stdout(text: object, file: object) -> None: ...
    def before_first_line(paths: list[str], callback: object) -> None: ...


CODE_DIR = "/run/sandq"
VARIABLE = "SANDQ_PYTHON_MAIN"  # tells the job's children both paths, unless they are the usual ones
USUAL_PATHS = CODE_DIR + "/main.py:/workspace/_main.py"

script = getattr(sys, "argv", [""])[0]
inherited = os.environ.get(VARIABLE)
paths = (inherited or USUAL_PATHS).split(":", 1)  # where the code is, and where it seems to be


class MainFinder:
    """Lets the code be imported by its name, where no real module has that."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "Any":
        if not any(each.endswith(f"/{name}.py") for each in paths):
            return None
        external = sys.modules["_frozen_importlib_external"]
        spec = external.spec_from_file_location(name, paths[1])
        spec.loader.set_data = lambda *_, **__: None  # It would leave a __pycache__ in the job's folder.
        return spec


class PytestFinder:
    """Makes this module a plugin of pytest, once that begins a run. It finds nothing itself."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "_pytest.helpconfig" and "PYTEST_PLUGINS" not in os.environ:
            os.environ["PYTEST_PLUGINS"] = __name__


def pytest_load_initial_conftests(early_config: "Any", args: "list[str]") -> None:
    """pytest collects only what a folder lists, so `pytest.main([__file__])` gets a link meanwhile."""
    del os.environ["PYTEST_PLUGINS"]
    if not any(str(arg).split("::")[0] == paths[1] for arg in args) or os.access(paths[1], os.F_OK):
        return
    try:
        os.symlink(paths[0], paths[1])
        early_config.add_cleanup(pytest_collection_finish)
    except OSError:
        args[:] = [str(arg).replace(paths[1], paths[0]) for arg in args]


def pytest_collection_finish() -> None:
    if os.path.islink(paths[1]):
        os.remove(paths[1])


def putenv(name: "Any", value: "Any", real: "Any" = os.putenv) -> None:
    """Children such as multiprocessing's need this module, whatever the job sets their PYTHONPATH to."""
    prefix = CODE_DIR + ":"
    is_lost = os.fsdecode(name) == "PYTHONPATH" and not os.fsdecode(value).startswith(prefix)
    real(name, prefix + os.fsdecode(value) if is_lost else value)


def wrap_readers(names: str, *modules: str) -> None:
    for name in names.split():
        real = getattr(sys.modules[modules[0]], name)
        wrapper = wrap_reader(real, paths)
        for module in filter(None, map(sys.modules.get, modules)):
            setattr(module, name, wrapper)
        for functions in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
            if real in functions:
                functions.add(wrapper)


def place_script() -> None:
    """Chooses a name that the job neither has for a file of its own, nor is likely to write or look for."""
    folder, name = os.getcwd(), "_" + script[len(CODE_DIR) + 1 :]
    while os.access(name, os.F_OK, follow_symlinks=False):
        name = "_" + name
    chosen = [script, os.path.join(folder, name)]
    if not inherited and chosen != paths:
        paths[:] = chosen
        os.environ[VARIABLE] = ":".join(paths)
    sys.argv[0] = paths[1]
    if sys.path[0] == CODE_DIR:
        sys.path[0] = os.path.dirname(paths[1])


def restart_with_source() -> None:
    """The job has run `python3 __file__`, and Python is about to find no such file."""
    with open("/proc/self/cmdline", "rb") as file:
        words = file.read().split(b"\0")[:-1]
    words[-len(sys.argv)] = paths[0].encode()
    os.execve(sys.executable, words, {**os.environ, VARIABLE: ":".join(paths)})


if script == paths[1] and not os.access(script, os.F_OK):
    restart_with_source()
wrap_readers("open", "_io", "io", "builtins")
wrap_readers("open stat lstat listxattr remove unlink", "posix", "os")
os.putenv = putenv
sys.meta_path[:] = [PytestFinder, *sys.meta_path, MainFinder]
if script.rpartition("/")[0] == CODE_DIR:
    stdout: "Any" = sys.stdout
    if stdout and stdout.write_through:
        wrap_stdout(stdout, stdout.buffer)
    before_first_line(paths, place_script)
