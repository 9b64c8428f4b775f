"""A folder of the source sees only the folders below it, and the build refuses a circle."""

import graphlib
import json
import re
import shutil
import subprocess
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import ROOT
from harness.paths import BUILD

SOURCE_FOLDERS = ["client", "cmake", "common", "dispatcher", "include", "packaging", "worker"]


def run(command, check=False, **options):
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, check=check, text=True, **merged, **options)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A configured copy of the source, which a test may change."""
    root = tmp_path_factory.mktemp("layers")
    for name in SOURCE_FOLDERS:
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "CMakeLists.txt", root)
    for name in ("LICENSE", "README.md", "compose"):
        (root / name).symlink_to(ROOT / name)
    run(["cmake", "-S", root, "-B", root / "build", "-G", "Ninja"], check=True)
    return root


@contextmanager
def with_line(path, line):
    original = path.read_text()
    path.write_text(f"{original}{line}\n")
    try:
        yield
    finally:
        path.write_text(original)


def compile_file(tree, path):
    """Compiles as the build would, but without first building the folders below."""
    commands = json.loads((tree / "build/compile_commands.json").read_text())
    (entry,) = [entry for entry in commands if entry["file"] == str(path)]
    return run(f"{entry['command']} -fsyntax-only", shell=True, cwd=entry["directory"])


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("worker/executor/task.c", "worker/ops/handlers.h"),
        ("worker/sandbox/sandbox.c", "worker/services/network/network.h"),
        ("common/config/table.c", "common/log/log.h"),
        ("common/protocol/job.c", "common/protocol/validation/parse.h"),
        ("worker/runtime/driver/spares.c", "worker/runtime/runtime.h"),
    ],
)
def test_an_include_from_a_higher_folder_does_not_compile(tree, source, header):
    assert (tree / header).exists() and compile_file(tree, tree / source).returncode == 0
    with with_line(tree / source, f'#include "{header}"'):
        refused = compile_file(tree, tree / source)
    assert refused.returncode != 0 and header in refused.stdout


@pytest.mark.parametrize("header", ['"../ops/handlers.h"', '"task.h"', "<../ops/handlers.h>"])
def test_a_relative_include_fails_the_build(tree, header):
    check = ["cmake", "--build", tree / "build", "--target", "check_includes"]
    assert run(check, check=False).returncode == 0
    with with_line(tree / "worker/executor/task.c", f"#include {header}"):
        refused = run(check)
    assert refused.returncode != 0 and "path from the root" in " ".join(refused.stdout.split())


def test_a_folder_cannot_declare_that_it_uses_a_higher_one(tree):
    with with_line(tree / "worker/executor/CMakeLists.txt", "sandq_use(${library} worker/ops)"):
        refused = run(["cmake", "-S", tree, "-B", tree / "other", "-G", "Ninja"])
    assert refused.returncode != 0
    assert "worker/executor uses worker/ops, which is not below it" in " ".join(refused.stdout.split())


def test_no_folders_need_each_others_symbols():
    """A declaration that is written by hand needs no include, so only the libraries show such a circle."""
    targets = subprocess.check_output(["ninja", "-C", BUILD, "-t", "targets", "all"], text=True)
    archives = [BUILD / path for path in re.findall(r"^(\S+/libsandq_\w+\.a):", targets, re.MULTILINE)]
    defined_in, needed_by = {}, defaultdict(set)
    for archive in filter(Path.exists, archives):
        folder = str(archive.parent.relative_to(BUILD))
        listing = subprocess.check_output(["nm", "--extern-only", "--portability", archive], text=True)
        for symbol, kind in (line.split()[:2] for line in listing.splitlines() if not line.endswith(":")):
            if kind == "U":
                needed_by[folder].add(symbol)
            elif kind in "TDBR":
                defined_in[symbol] = folder
    del defined_in["inflate"]  # It is zlib's, although the dispatcher intercepts it.
    uses = {
        name: {defined_in[symbol] for symbol in symbols if symbol in defined_in} - {name}
        for name, symbols in needed_by.items()
    }
    assert "worker/executor" in uses["worker/ops/steps"]
    graphlib.TopologicalSorter(uses).prepare()
