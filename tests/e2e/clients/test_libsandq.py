"""libsandq, from C. The checks of its API are in tests/unit/client/libsandq_user.c."""

import re
import subprocess

import pytest

from harness import ROOT
from harness.paths import BUILD

HEADER = ROOT / "include/sandq/sandq.h"


@pytest.mark.parametrize("linkage", ["shared", "static"])
@pytest.mark.long
def test_the_api_through_kafka(cli, linkage):
    done = cli("kafka", program=f"../tests/bin/libsandq_user_{linkage}")
    assert done.returncode == 0, done.stdout + done.stderr
    # Each of cmocka's own lines starts with a bracket, and the library must print none.
    assert {line[:1] for line in (done.stdout + done.stderr).splitlines()} == {"["}


@pytest.mark.long
def test_the_api_with_a_local_worker(make_cli):
    done = make_cli()(BUILD / "bin/sandq-worker", program="../tests/bin/libsandq_user_shared")
    assert done.returncode == 0, done.stdout + done.stderr


def symbols(*words):
    listed = subprocess.check_output(["nm", *words], text=True)
    return set(re.findall(r" [B-Z] (\w+)", listed))


@pytest.mark.parametrize(("flag", "name"), [("--dynamic", "libsandq.so"), ("--extern-only", "libsandq.a")])
def test_only_the_api_is_exported(flag, name):
    declared = set(re.findall(r"^(?!typedef)[a-z].*?\b(sandq_\w+)\(", HEADER.read_text(), re.MULTILINE))
    assert symbols("--defined-only", flag, BUILD / "lib" / name) == declared != set()


def test_it_has_no_way_to_exit():
    needed = symbols("--undefined-only", "--dynamic", BUILD / "lib/libsandq.so")
    assert "calloc" in needed
    assert not needed & {"exit", "_exit", "abort", "stderr", "stdout", "printf", "puts"}


def test_the_header_is_plain_c():
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", HEADER], check=True)
