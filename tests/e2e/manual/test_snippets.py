"""Every fenced block of the manual does what its page says."""

import re
from collections import defaultdict

import pytest
from manual_pages import CLUSTER_GUIDE, PAGES, RUN_ELSEWHERE
from page_runner import PageRunner, parts_of, python_program

from harness import ROOT
from harness.clients.sdk import environment
from harness.snippets import Snippet, snippets_of
from harness.system.ports import free_port

# This guide runs the evaluation set three times.
MARKS = {"docs/guides/evaluating-samples.md": pytest.mark.long}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=MARKS.get(page, ()))
        for page in PAGES
        if snippets_of(page) and page != CLUSTER_GUIDE
    ],
)
def test_a_page_of_the_manual(page, shell, sdk_cluster, env):
    PageRunner(page, shell, sdk_cluster, env).run(snippets_of(page))


def test_the_guide_that_starts_its_own_daemons(make_cluster, make_shell):
    """It gets an empty namespace, and a free port in place of each HTTP port that it names."""
    cluster, ports = make_cluster(dispatchers=0, workers=0), defaultdict(free_port)
    snippets = [
        each._replace(text=re.sub(r"(?<=127\.0\.0\.1:)7\d{3}", lambda port: str(ports[port[0]]), each.text))
        for each in snippets_of(CLUSTER_GUIDE)
    ]
    PageRunner(CLUSTER_GUIDE, make_shell(cluster), cluster, environment(cluster)).run(snippets)


def test_the_example_of_a_test_passes(make_cluster):
    names = {}
    exec(python_program(snippets_of("docs/internals/testing.md")), names)
    names["test_a_job_survives_its_worker"](make_cluster)


@pytest.mark.parametrize("page", RUN_ELSEWHERE)
def test_the_lines_that_are_left_out_have_their_tests(page):
    assert page in PAGES
    parts = [part for snippet in snippets_of(page) for part in parts_of(snippet)]
    tests = "".join(path.read_text() for path in ROOT.glob("tests/e2e/*/test_*.py"))
    for pattern, test in RUN_ELSEWHERE[page].items():
        assert any(re.search(pattern, part) for part in parts), f"{page} has no line with {pattern}"
        assert f"\ndef {test}(" in tests or (ROOT / test).is_file(), f"there is no {test}"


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
