"""The Python half of the template (docs/internals/sandboxes.md).

interpreter.c calls the functions at the end. This file imports only what every interpreter has loaded
already, and is itself in no sys.modules.
"""

import _thread
import _weakref
import builtins
import posix
import sys
from sys import getprofile, gettrace  # noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSIONS = (3, 9), (3, 14)
COMMON = "typing re collections.abc itertools functools operator math string random copy heapq bisect json"
TRIED_AT_START = {"sitecustomize", "usercustomize", "apport_python_hook"}
CODE_SUFFIXES = "", "py", "pyc", "so"
ABSENT = object()
NO_ARGUMENTS = b"python3\0/run/sandq/main.py\0"

bootstrap: "Any" = sys.modules["_frozen_importlib"]
find_spec = bootstrap._find_spec
LOADING_CODE = bootstrap._find_and_load_unlocked.__code__


def top(name: str) -> str:
    return name.partition(".")[0]


def may_hold(folder: str, names: "set[str]") -> bool:
    """Whether an entry of sys.path may have a module by one of these names."""
    try:
        entries = posix.listdir(folder or ".")
    except FileNotFoundError:
        return False
    except (OSError, TypeError, ValueError):
        return True
    return bool(entries) and any(
        top(entry) in names and entry[len(top(entry)) :].split(".")[-1] in CODE_SUFFIXES for entry in entries
    )


def record_imports(names: "list[str]") -> "dict[str, set[str]]":
    """Imports `names`. Returns what each newly loaded module has tried to import, with or without success."""
    asked: dict[str, set[str]] = {}
    loading: list[set[str]] = [set()]
    real_load, real_import = bootstrap._find_and_load, builtins.__import__

    def load(name: str, importer: object) -> "Any":
        loading[-1].add(name)
        if name in sys.modules:
            return real_load(name, importer)
        before = set(sys.modules)
        loading.append(asked.setdefault(name, {name.rpartition(".")[0] or name}))
        try:
            return real_load(name, importer)
        finally:
            # These are the modules that the import put in sys.modules by hand.
            for other in sys.modules.keys() - before - asked.keys():
                asked[other] = {name}
                asked[name].add(other)
            loading.pop()

    def import_(
        name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
    ) -> "Any":
        module = real_import(name, globals, locals, fromlist, level)
        full = bootstrap._resolve_name(name, bootstrap._calc___package__(globals), level) if level else name
        loading[-1].update(sys.modules.keys() & {full, *(f"{full}.{item}" for item in fromlist or ())})
        return module

    bootstrap._find_and_load, builtins.__import__ = load, import_
    try:
        for name in names:
            real_import(name)
    finally:
        bootstrap._find_and_load, builtins.__import__ = real_load, real_import
    return asked


def defer_calls(module: "Any", name: str, calls: "list[Any]") -> "Any":
    """Has a function that registers handlers note them instead, until `calls` is closed with None."""
    real = getattr(module, name)

    def note(*arguments: "Any", **options: "Any") -> "Any":
        if None in calls:
            return real(*arguments, **options)
        caller = sys._getframe(1)
        while caller.f_back and caller.f_code.co_name != "<module>":
            caller = caller.f_back
        calls.append((caller.f_globals["__name__"], real, arguments, options))
        return arguments[0] if arguments else None

    setattr(module, name, note)
    return real


def reach(name: str, asked: "dict[str, set[str]]") -> "set[str]":
    found, pending = set(), {name}
    while pending:
        found |= pending
        pending = {other for each in pending for other in asked.get(each, ())} - found
    return found


class Preloaded:
    """The preloaded modules. Each stays out of sys.modules until a job imports it, and this is its loader."""

    def __init__(self, names: "list[str]") -> None:
        started, finders = set(sys.modules), dict(sys.path_importer_cache)
        asked = record_imports(["gc", "atexit"])
        self.registrations: list[Any] = []
        registrars = (sys.modules["os"], "register_at_fork"), (sys.modules["atexit"], "register")
        originals = {each: defer_calls(*each, self.registrations) for each in registrars}
        asked.update(record_imports(names))
        for (module, name), original in originals.items():
            setattr(module, name, original)
        self.registrations.append(None)

        self.modules: dict[str, Any] = dict(sys.modules)
        self.waiting = self.modules.keys() - started
        order = {
            name: place for place, name in enumerate([*self.modules, *(asked.keys() - self.modules.keys())])
        }
        self.needs = {
            name: sorted(reach(name, asked) & order.keys(), key=order.__getitem__) for name in self.waiting
        }
        self.specs = {name: getattr(self.modules[name], "__spec__", None) for name in self.waiting}
        self.names = {top(name) for name in order} - {"__main__"} | TRIED_AT_START
        self.path, self.meta_path, self.importer = sys.path[2:], sys.meta_path[:], builtins.__import__
        self.unbound = {name for name in self.waiting if self.unbind(name)}
        for name in self.waiting:
            del sys.modules[name]
        for folder in sys.path_importer_cache.keys() - finders.keys():
            del sys.path_importer_cache[folder]

    def unbind(self, name: str) -> bool:
        """Takes a module from its package, if importing only the package would not have loaded it."""
        parent, _, child = name.rpartition(".")
        if name in self.needs.get(parent, ()) or parent not in self.modules:
            return False
        members = vars(self.modules[parent])
        return members.get(child) is self.modules[name] and members.pop(child) is not None

    def can_give(self, name: str) -> bool:
        """Whether importing `name` now would find the very modules that it found in the template."""
        missing = set()
        for other in self.needs[name]:
            ours = self.modules.get(other, ABSENT)
            if other not in sys.modules and (ours is ABSENT or other in self.waiting):
                missing.add(top(other))
            elif sys.modules.get(other) is not ours:
                return False
        if builtins.__import__ is not self.importer:
            return False
        for finder in sys.meta_path:
            if finder not in self.meta_path and self.may_find(finder, missing):
                return False
        path = dict.fromkeys(sys.path)
        return [folder for folder in path if folder in self.path] == self.path and not any(
            may_hold(folder, missing) for folder in path if folder not in self.path
        )

    @staticmethod
    def may_find(finder: "Any", names: "set[str]") -> bool:
        return not hasattr(finder, "find_spec") or any(finder.find_spec(name, None, None) for name in names)

    def create_module(self, spec: "Any") -> "Any":
        return self.modules[spec.name]

    def exec_module(self, module: "Any") -> None:
        name = module.__spec__.name
        module.__spec__ = self.specs[name]
        for other in self.needs[name]:
            if other in self.waiting:
                self.give(other)

    def give(self, name: str) -> None:
        self.waiting.discard(name)
        module = sys.modules[name] = self.modules[name]
        if name in self.unbound:
            parent, _, child = name.rpartition(".")
            setattr(self.modules[parent], child, module)
        for owner, register, arguments, options in self.registrations[:-1]:
            if owner == name:
                register(*arguments, **options)
                # This is how `random` gets a seed of its own.
                options.get("after_in_child", tuple)()
        if name == "numpy.random":
            module.seed()
        elif name == "threading":
            module.main_thread()._set_native_id()


def find_preloaded_spec(name: str, path: "Any", target: "Any" = None) -> "Any":
    preloaded = find_preloaded()
    if preloaded and sys._getframe(1).f_code is LOADING_CODE:
        if name in preloaded.waiting and preloaded.specs[name] and preloaded.can_give(name):
            return bootstrap.ModuleSpec(name, preloaded)
        preloaded.waiting.discard(name)
        loaded.append(name)
    return find_spec(name, path, target)


def fingerprint() -> "list[object]":
    marks: list[object] = []
    for path in watched:
        try:
            status = posix.stat(path)
            marks.append((status.st_ino, status.st_mtime_ns))
        except OSError:
            marks.append(None)
    return marks


def shares_with_forks() -> "tuple[object, ...]":
    with open("/proc/self/maps", "rb") as maps:
        return posix.listdir("/proc/self/fd"), [line for line in maps if line.split()[1][1::2] == b"ws"]


def prepare(modules: bytes) -> bool:
    global find_preloaded, loaded, watched, marks, streams, gc, atexit, collections  # noqa: PLW0603
    if not VERSIONS[0] <= sys.version_info[:2] <= VERSIONS[1]:
        raise SystemExit("its version is not from {}.{} to {}.{}".format(*VERSIONS[0], *VERSIONS[1]))
    if "t" in sys.abiflags:
        raise SystemExit("it is a free-threaded build")
    startup = sys.modules.get("_sandq")
    if not startup:
        raise SystemExit("it cannot load extension modules")
    # The module waits for the script's first line. Each fork has it wait again.
    sys.setprofile(None)
    startup.place_script()
    watched = [sys.executable, *sys.path[2:]]
    marks = fingerprint()
    shared = shares_with_forks()
    # By default a thread would get as much as the main stack has room for.
    _thread.stack_size(1 << 23)
    preloaded = Preloaded([*COMMON.split(), *filter(None, modules.decode().split(","))])
    _thread.stack_size(0)
    if shares_with_forks() != shared:
        raise SystemExit("a preloaded module keeps a descriptor or shared memory, which jobs must not share")

    # The object goes when sys.modules does, so finalizing finds nothing alive that would not be alive anyway.
    vars(sys.modules["site"].__spec__)["preloaded"] = preloaded
    find_preloaded = _weakref.ref(preloaded)
    bootstrap._find_spec = find_preloaded_spec
    loaded, streams = [], (sys.stdout, sys.stderr)
    gc, atexit = preloaded.modules["gc"], preloaded.modules["atexit"]
    gc.collect()
    collections = gc.get_stats()[1:]
    return True


def is_outdated() -> bool:
    return fingerprint() != marks


def resume(arguments: bytes) -> bool:
    """Each object that this touches costs the fork a copy of its page, so the usual job skips most of it."""
    if posix.access("/home/sandbox/.local", posix.F_OK):
        return False
    # A global would keep that module, and through it `os`, alive while Python finalizes.
    startup, place_script = sys.modules["_sandq"], None
    if posix.listdir():
        preloaded = find_preloaded()
        if not preloaded or may_hold(sys.path[1], preloaded.names):
            return False
        place_script = startup.place_script
    if arguments != NO_ARGUMENTS:
        more = arguments.decode("utf-8", "surrogateescape").split("\0")[2:-1]
        sys.argv += more
        getattr(sys, "orig_argv", []).extend(more)
    startup.before_first_line(startup.paths, place_script)
    return True


def has_finalizer(kind: type) -> bool:
    try:
        type.__getattribute__(kind, "__del__")
    except AttributeError:
        return False
    return True


def leaves_nothing_to_finalize() -> bool:
    """True only if finalizing could run none of the job's code, and write nothing."""
    if loaded or _thread._count() or atexit._ncallbacks() or "gc" in sys.modules:
        return False
    if getattr(sys.modules.get("threading"), "_threading_atexits", None):
        return False
    # Until an older generation is collected, the job's objects are exactly those in the younger two.
    if sys.stdout is not streams[0] or sys.stderr is not streams[1] or gc.get_stats()[1:] != collections:
        return False
    objects = gc.get_objects(0) + gc.get_objects(1)
    kinds = set(map(type, objects))
    if any(map(has_finalizer, kinds)) or _weakref.ProxyType in kinds or _weakref.CallableProxyType in kinds:
        return False
    references = tuple(kind for kind in kinds if issubclass(kind, _weakref.ref))
    for each in objects if references else ():
        # Abstract classes forget their subclasses with _destroy.
        if type(each) in references and each.__callback__ and each.__callback__.__name__ != "_destroy":
            return False
    for stream in streams:
        stream.flush()
    return True


find_preloaded: "_weakref.ReferenceType[Preloaded]"
loaded: "list[str]"  # what a job has imported that was not preloaded
watched: "list[str]"
marks: "list[object]"
streams: "tuple[Any, Any]"
gc: "Any"
atexit: "Any"
collections: "list[object]"
