"""The fenced blocks of a Markdown page."""

import re
from typing import NamedTuple

from .paths import ROOT


class Snippet(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def snippets_of(page: str) -> list[Snippet]:
    """Without those that are not meant to be run, which have `synopsis` after their language."""
    text = (ROOT / page).read_text()
    return [
        Snippet(page, text.count("\n", 0, block.start()) + 1, block[1], block[3])
        for block in re.finditer(r"^```(\w*)(.*)\n((?s:.*?))^```$", text, re.MULTILINE)
        if "synopsis" not in block[2].split()
    ]
