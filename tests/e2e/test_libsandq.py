"""libsandq, from C. The checks of its API are in tests/unit/client/libsandq_user.c."""

import re
import subprocess

import pytest

from harness import ROOT
from harness.paths import BUILD

HEADER = ROOT / "include/sandq/sandq.h"


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_the_api_through_kafka(cli, linkage):
    done = cli("kafka", program=f"../tests/bin/libsandq_user_{linkage}")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(line.startswith("[") for line in (done.stdout + done.stderr).splitlines()), "it printed"


def test_the_api_with_a_local_worker(make_cli):
    done = make_cli()(BUILD / "bin/sandq-worker", program="../tests/bin/libsandq_user_shared")
    assert done.returncode == 0, done.stdout + done.stderr


def symbols(*words):
    listed = subprocess.check_output(["nm", *words], text=True)
    return set(re.findall(r" [B-Z] (\w+)", listed))


@pytest.mark.parametrize(("flag", "name"), [("--dynamic", "libsandq.so"), ("--extern-only", "libsandq.a")])
def test_only_the_api_is_exported(flag, name):
    declared = set(re.findall(r"^(?!typedef)[a-z].*?\b(sandq_\w+)\(", HEADER.read_text(), re.MULTILINE))
    assert symbols("--defined-only", flag, BUILD / "lib" / name) == declared


def test_it_has_no_way_to_exit():
    needed = symbols("--undefined-only", "--dynamic", BUILD / "lib/libsandq.so")
    assert "calloc" in needed
    assert not needed & {"exit", "_exit", "abort", "stderr", "stdout", "printf", "puts"}


def test_the_header_is_plain_c():
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", HEADER], check=True)


def test_the_example_of_the_manual(cli, tmp_path):
    [example] = re.findall(r"```c\n(#include.*?)```", (ROOT / "docs/libsandq.md").read_text(), re.DOTALL)
    (tmp_path / "example.c").write_text(example)
    sanitized = "SANDQ_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
    flags = ["-Wall", "-Werror", *(["-fsanitize=address,undefined"] if sanitized else [])]
    library = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsandq"]
    subprocess.run(["cc", *flags, "example.c", *library, "-o", "example"], cwd=tmp_path, check=True)
    assert cli(program=str(tmp_path / "example")).stdout == "ok: 42\n"
