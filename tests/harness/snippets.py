"""Reads the fenced blocks of a Markdown page, and compares output with what a block shows."""

import json
import re
import textwrap
from typing import Any, NamedTuple

from .paths import ROOT

FENCED_BLOCK = re.compile(r"^( *)```(\w*)(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
# A command continues after a backslash or a pipe, and to the end of a here-document that ends with EOF.
COMMAND = r"(?:.*[\\|]\n)*(?:.*<<'?EOF(?s:.*?)^EOF\n|.*\n)"
ANYTHING = "…"


class Snippet(NamedTuple):
    page: str
    line: int
    language: str
    tag: str  # what follows the language, such as "file=a.py"
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def snippets_of(page: str) -> list[Snippet]:
    text = (ROOT / page).read_text()
    found = [
        Snippet(
            page,
            text.count("\n", 0, block.start()) + 1,
            block[2],
            block[3].strip(),
            textwrap.dedent(block[4]),
        )
        for block in FENCED_BLOCK.finditer(text)
    ]
    fences = re.findall(r"^[ >]*(?:```|~~~)", text, re.MULTILINE)
    assert len(fences) == 2 * len(found), f"{page} has a fence that is not part of a plain block"
    return found


def script_commands(text: str) -> list[str]:
    return re.findall(COMMAND, text, re.MULTILINE)


def console_commands(text: str) -> list[tuple[str, str]]:
    """Returns each command that follows a `$ ` prompt, with the output that is shown for it."""
    assert text.startswith("$ "), "a console block must start with a command"
    return re.findall(rf"^\$ ({COMMAND})((?:(?!\$ ).*\n)*)", text, re.MULTILINE)


def json_values(text: str) -> list[tuple[str, Any]]:
    """Returns the source and the value of each JSON text in a sequence of them."""
    found = []
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        found.append((text[:end], value))
        text = text[end:]
    return found


def text_matches(shown: str, actual: str) -> bool:
    """An ellipsis stands for any part of a line, or alone on a line for any number of lines.

    The width of a run of blanks is ignored, because a table's columns depend on its contents.
    """

    def lines(text: str) -> list[str]:
        return [" ".join(line.split()) for line in text.splitlines()]

    pattern = "".join(
        r"(?:.*\n)*?" if line == ANYTHING else ".*".join(map(re.escape, line.split(ANYTHING))) + "\n"
        for line in lines(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in lines(actual))))


def value_matches(shown: Any, actual: Any) -> bool:
    """A shown object may leave fields out, and an ellipsis stands for any value or part of a text."""
    if isinstance(shown, dict) and isinstance(actual, dict):
        return all(name in actual and value_matches(part, actual[name]) for name, part in shown.items())
    if isinstance(shown, list) and isinstance(actual, list):
        return len(shown) == len(actual) and all(map(value_matches, shown, actual))
    if isinstance(shown, str) and isinstance(actual, str):
        return bool(re.fullmatch(".*".join(map(re.escape, shown.split(ANYTHING))), actual, re.DOTALL))
    return bool(shown in (ANYTHING, actual))
