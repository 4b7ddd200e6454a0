"""Every relative link in the manual leads to a file, and every anchor to a heading."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_and_a_missing_heading_are_both_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The `keep` key\n[`a`](#the-keep-key) [b](a.md#keep) [c](b.md) [d](https://example.org)"
    )
    assert list(broken_links(page)) == ["a.md#keep", "b.md"]
