"""The system calls that ordinary programs make are allowed."""

import pytest


@pytest.mark.core
def test_a_tree_with_a_link_can_be_copied(any_sandbox):
    code = (
        "import os, shutil\nos.mkdir('a')\nos.symlink('x', 'a/link')\n"
        "shutil.copytree('a', 'b', symlinks=True)\nprint(os.readlink('b/link'))"
    )
    result = any_sandbox.run({"code": code})
    assert (result["status"], result["stdout"]) == ("ok", "x\n"), result


def test_the_state_of_the_clock_can_be_read(root_sandbox):
    code = "import ctypes\nassert ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) >= 0"
    assert root_sandbox.run({"code": code})["status"] == "ok"
