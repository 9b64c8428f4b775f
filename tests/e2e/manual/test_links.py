"""Every link of the manual leads somewhere, and every path that a page or a source file names exists."""

import re
from pathlib import Path

import pytest

from harness import ROOT
from harness.snippets import FENCED_BLOCK, snippets_of

FOLDERS = "client cmake common compose dispatcher docs include packaging schemas tests worker".split()  # noqa: SIM905
FILES = [
    path
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*"))
    if path.is_file() and not {"__pycache__", "build", "seeds"} & set(path.relative_to(ROOT).parts)
]
PAGES = [*sorted(ROOT.glob("*.md")), *(path for path in FILES if path.suffix == ".md")]

# A path counts if it starts at one of the project's folders, and has no wildcard or placeholder in it.
PATH = re.compile(rf"(?<![\w./$}}-])(?:{'|'.join(FOLDERS)})/[\w./-]*[\w/](?![\w./-]*[*{{$])")
SOURCE_SUFFIXES = {".c", ".h", ".cmake", ".json", ".lua", ".md", ".py", ".sh", ".txt"}
# The internals also name a source file, or the end of its path, under a heading that gives its folder.
SHORT_PATH = re.compile(r"`([\w/]+\.(?:c|h|lua|py))`")


def name_of(path):
    return str(path.relative_to(ROOT))


def prose_of(page):
    return FENCED_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """The anchors are those that GitHub makes of the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    links = re.findall(r"\]\((?!https?:)([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [link for link in links if not resolves(link)]


def absent_paths(text):
    return {path for path in PATH.findall(text) if "NAME" not in path and not (ROOT / path).exists()}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_resolve(page):
    assert not broken_links(page)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_paths_on_a_page_exist(page):
    created = {snippet.tag.removeprefix("file=") for snippet in snippets_of(name_of(page))}
    assert not absent_paths(page.read_text()) - created


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/internals/*.md")), ids=name_of)
def test_the_files_that_the_internals_name_exist(page):
    names = SHORT_PATH.findall(prose_of(page))
    assert not [name for name in names if not any(str(path).endswith(f"/{name}") for path in FILES)]


def test_the_files_that_the_source_names_exist():
    absent = [
        f"{name_of(file)} names {path}"
        for file in FILES
        if file.suffix != ".md" and file != Path(__file__)
        for path in absent_paths(file.read_text(errors="replace"))
        if Path(path).suffix in SOURCE_SUFFIXES
    ]
    assert not absent, "\n".join(absent)


def test_a_wrong_link_or_path_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `job`'s way\n[a](#a-jobs-way) [b](page.md#a-jobs-way) [c](#way) [d](other.md)\n")
    assert broken_links(page) == ["#way", "other.md"]
    assert absent_paths("See docs/gone.md, `worker/main.c` and tests/*/a.c.") == {"docs/gone.md"}
