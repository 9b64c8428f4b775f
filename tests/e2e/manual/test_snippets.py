"""Every fenced block of the manual does what its page says."""

import re

import pytest
from manual_pages import PAGES, PREPARATIONS, RUN_ELSEWHERE
from page_runner import PageRunner, parts_of

from harness import ROOT
from harness.snippets import Snippet, snippets_of


@pytest.mark.parametrize("page", [page for page in PAGES if snippets_of(page)])
def test_a_page_of_the_manual(page, shell, sdk_cluster, env):
    PageRunner(page, shell, sdk_cluster, env).run(snippets_of(page))


@pytest.mark.parametrize("page", RUN_ELSEWHERE)
def test_the_lines_that_are_left_out_have_their_tests(page):
    assert page in PAGES
    parts = [part for snippet in snippets_of(page) for part in parts_of(snippet)]
    tests = "".join(path.read_text() for path in ROOT.glob("tests/e2e/*/test_*.py"))
    for pattern, test in RUN_ELSEWHERE[page].items():
        assert any(re.search(pattern, part) for part in parts), f"{page} has no line with {pattern}"
        assert f"\ndef {test}(" in tests or (ROOT / test).is_file(), f"there is no {test}"


def test_each_preparation_is_for_a_block():
    blocks = "".join(snippet.text for page in PAGES for snippet in snippets_of(page))
    assert [text for text in PREPARATIONS if text not in blocks] == []


WRONG_PAGES = {
    "other output": [("console", "", "$ echo one\ntwo\n")],
    "no output": [("console", "", "$ true\none\n")],
    "more output": [("console", "", "$ echo one; echo two >&2\no…\n")],
    "a hidden failure": [("console", "", "$ false\n")],
    "a failure midway": [("sh", "", "false\ntrue\n")],
    "a failure at the end": [("sh", "", "false && true\n")],
    "a silent C program": [("c", "", "int main(void) { return 0; } /* live_output */\n")],
    "a wrong comment": [("python", "", "print(1)  # 2\n")],
    "a rejected job": [("json", "", '{"cod": "1"}')],
    "another result": [("json", "", '{"command": "true"}'), ("json", "excerpt", '{"exit_code": 1}')],
    "a result against its schema": [("json", "", '{"status": "fine"}')],
    "an event against its schema": [("json", "", '{"type": "output"}')],
    "an unknown setting": [("ini", "", "slotz = 1\n")],
    "an unused file": [("python", "file=a.py", "")],
    "an unknown kind": [("perl", "", "1;\n")],
}


@pytest.mark.parametrize("fault", WRONG_PAGES)
def test_a_wrong_page_fails(fault, shell, sdk_cluster, env):
    with pytest.raises(AssertionError):
        PageRunner(fault, shell, sdk_cluster, env).run(
            [Snippet(fault, 1, *block) for block in WRONG_PAGES[fault]]
        )
