"""The manual as a whole: its links lead somewhere, and the README leads to every page."""

import re

import pytest
from harness import ROOT

FOLDERS = ["backends", "conf", "core", "docs", "examples", "packaging", "plugins", "tests", "tools"]
PAGES = sorted([*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    """The headings, as GitHub names them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the tree."""
    for target in re.findall(r"\]\((?!\w+:)(.*?)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


@each_page
def test_the_files_that_a_page_names_exist(page):
    """All but those with a placeholder, such as NAME, in capitals."""
    paths = re.findall(rf"`((?:{'|'.join(FOLDERS)}|\.ci)/[a-z0-9_./*-]+)[` ]", prose(page))
    assert [path for path in paths if not any(ROOT.glob(path))] == []


def test_the_readme_links_to_every_page():
    assert set((ROOT / "docs").glob("*.md")) - {path for path, _ in links(ROOT / "README.md")} == set()
