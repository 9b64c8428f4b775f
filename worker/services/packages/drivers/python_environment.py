"""Compares what Python can import with two user folders: as it was before an install, and as it is now."""

from __future__ import annotations

import json
import mmap
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent

# These are not imported by a package's users, and may do anything when they are.
SKIPPED_NAMES = {"__pycache__", "__main__", "conftest", "setup", "test", "tests", "examples"}

# Parsing every module would take many times as long, and a false match only costs an import.
FROM_IMPORT = re.compile(rb"from +(\w+)[\w.]* +import")
PLAIN_IMPORT = re.compile(rb"import +([\w., ]+)")
IMPORT_CALL = re.compile(rb"""import\w*\(\s*["'](\w+)""")


def list_modules(folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Gives each module file and each folder that could be imported, with its name. Folders come last."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.is_dir())
    except OSError:
        return
    for entry in entries:
        name = entry.name if entry.is_dir() else entry.name.partition(".")[0]
        is_module = entry.is_dir() or entry.name.endswith((".py", ".so"))
        if is_module and name.isidentifier() and name not in SKIPPED_NAMES:
            yield name, entry


def list_packages(folder: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Gives names and paths. The parts of a namespace, such as google.protobuf, are packages of their own."""
    for name, entry in list_modules(folder):
        if not entry.is_dir() or os.path.exists(entry.path + "/__init__.py"):
            yield prefix + name, entry.path
        elif not entry.is_symlink():
            yield from list_packages(entry.path, f"{prefix}{name}.")


def list_files(name: str, path: str) -> Iterator[tuple[str, str]]:
    """Gives the name and the path of each of a package's modules."""
    if not os.path.isdir(path):
        yield name, path
        return
    for child, entry in list_modules(path):
        if not (entry.is_symlink() and entry.is_dir()):
            yield from list_files(name if child == "__init__" else f"{name}.{child}", entry.path)


def fingerprint(name: str, path: str) -> set[tuple[str, int, int]]:
    found = ((module, os.lstat(file)) for module, file in list_files(name, path))
    return {(module, facts.st_size, facts.st_mtime_ns) for module, facts in found}


def top_level(name: str) -> str:
    return name.partition(".")[0]


class Environment:
    """The packages that are in reach with one user folder."""

    def __init__(self, user_base: Path) -> None:
        self._home = HERE / "home"
        self._home.mkdir(exist_ok=True)
        self._variables = {**os.environ, "PYTHONUSERBASE": str(user_base), "HOME": str(self._home)}
        report = self._probe([])
        self.starts = bool(report)
        # This program runs without `site`, so its own path is the standard library.
        self._path = [folder for folder in report[0]["path"] if folder not in sys.path] if report else []
        found = dict(package for folder in reversed(self._path) for package in list_packages(folder))
        # A package hides a namespace of the same name, wherever on the path that is.
        self.packages = {
            name: path for name, path in found.items() if "." not in name or top_level(name) not in found
        }

    def _probe(self, modules: list[str]) -> list[dict[str, list[str]]]:
        report = HERE / "report"
        report.write_text("")
        subprocess.run(
            [sys.executable, "-B", str(HERE / "import_probe.py"), str(report), *modules],
            env=self._variables,
            cwd=self._home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=False,
        )
        return [json.loads(line) for line in report.read_text().splitlines()]

    def try_imports(self, modules: list[str]) -> tuple[dict[str, str], set[str]]:
        """Returns the error of each module that fails, and the names of all that were loaded on the way."""
        errors: dict[str, str] = {}
        loaded: set[str] = set()
        while modules:
            reports = self._probe(modules)[1:]
            for module, report in zip(modules, reports):  # noqa: B905
                loaded.update(report["loaded"])
                errors.update((module, error) for error in report["errors"])
            if len(reports) < len(modules):
                errors[modules[len(reports)]] = "the interpreter crashed or hung"
            modules = modules[len(reports) + 1 :]
        return errors, loaded

    def distributions_of(self, packages: Iterable[str]) -> set[tuple[str, str]]:
        """The names and versions that pip knows those packages by."""
        from importlib import metadata  # Python 3.7 lacks it, and most installs do not get here.

        found = set()
        for package in set(packages) & self.packages.keys():
            parts = package.split(".")
            folder = Path(self.packages[package]).parents[len(parts) - 1]
            own_file = re.compile("/".join(parts) + "[./]")
            for each in metadata.distributions(path=[str(folder)]):
                name = each.metadata["Name"] or ""
                # Debian's packages have no list of files, and some no list of modules either.
                record = each.read_text("RECORD") or ""
                modules = [*(each.read_text("top_level.txt") or "").split(), name.lower().replace("-", "_")]
                owns = any(map(own_file.match, record.splitlines())) if record else parts[0] in modules
                if owns and name and each.version:
                    found.add((name, each.version))
        return found


def source_imports(path: str, names: set[bytes]) -> bool:
    with open(path, "rb", buffering=0) as file:
        source = file.read()
    found = FROM_IMPORT.findall(source) + IMPORT_CALL.findall(source)
    listed = b",".join(PLAIN_IMPORT.findall(FROM_IMPORT.sub(b"", source)))
    return not names.isdisjoint(found + re.findall(rb"(?:^|,) *(\w+)", listed))


def binary_imports(path: str, names: set[bytes]) -> bool:
    """A compiled module holds the name of what it imports as a C string."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code:
        return any(code.find(b"\0" + name + end) >= 0 for name in names for end in (b"\0", b"."))


def find_suspects(after: Environment, changed: set[str], replaced: set[str]) -> dict[str, set[str]]:
    """For each package that imports a changed one, the modules whose import would show a fault."""
    changed_names, replaced_names = (
        {top_level(name).encode() for name in each} for each in (changed, replaced)
    )
    suspects: dict[str, set[str]] = {}
    for package in sorted(after.packages.keys() - changed):
        for module, file in list_files(package, after.packages[package]):
            # Python source is reached through the public part of the package that holds it.
            is_binary = file.endswith(".so")
            public = ".".join(module.split(".")[: package.count(".") + 2])
            chosen = module if is_binary else package if "._" in public else public
            with suppress(OSError, ValueError):
                if chosen not in suspects.get(package, ()) and (
                    binary_imports(file, replaced_names) if is_binary else source_imports(file, changed_names)
                ):
                    suspects.setdefault(package, {package}).add(chosen)
    return suspects


@dataclass
class Damage:
    errors: dict[str, str] = field(default_factory=dict)  # by module
    packages: set[str] = field(default_factory=set)  # that hold those modules
    causes: set[str] = field(default_factory=set)  # the replaced packages that those used to load


def find_damage(before: Environment, after: Environment, broken_earlier: Iterable[str] = ()) -> Damage:
    if before.starts and not after.starts:
        return Damage({"site": "the interpreter does not start"})

    def is_changed(name: str) -> bool:
        old, new = before.packages.get(name), after.packages.get(name)
        return old != new and (not old or not new or fingerprint(name, old) != fingerprint(name, new))

    changed = set(filter(is_changed, before.packages.keys() | after.packages.keys()))
    replaced = changed & before.packages.keys()
    # A new release may drop modules of its own. It must import, and so must those that it was meant to mend.
    suspects = {}
    for name in replaced & after.packages.keys():
        modules = {module for module, _ in list_files(name, after.packages[name])}
        suspects[name] = {name} | modules.intersection(broken_earlier)
    suspects.update(find_suspects(after, changed, replaced) if changed else {})
    damage = Damage()
    for package, modules in suspects.items():
        errors, _ = after.try_imports(sorted(modules))
        if not errors:
            continue
        old_errors, loaded = before.try_imports(sorted(modules))
        new_errors = {module: error for module, error in errors.items() if module not in old_errors}
        if new_errors:
            damage.errors.update(new_errors)
            damage.packages.add(package)
            damage.causes |= replaced & loaded
    return damage
