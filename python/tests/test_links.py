"""Every relative link in the manual leads to a file that exists, and to a heading in that file."""

import re
from collections import Counter

import pytest

from conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def without_samples(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The ids that GitHub gives to a page's headings. A repeated one gets a number."""
    seen = Counter()
    for heading in re.findall(r"^#+ +(.+?) *$", without_samples(page), re.MULTILINE):
        anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def relative_links(page):
    prose = re.sub(r"`[^`\n]*`", "", without_samples(page))
    return re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose)


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken_links(page):
    return [link for link in relative_links(page) if not resolves(page, link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in relative_links(ROOT / "README.md")}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def test_a_missing_file_and_a_missing_heading_are_noticed(tmp_path):
    (tmp_path / "other.md").write_text("## Spark's `fit`, again\n```python\n# Comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Twice\n## Twice\n"
        "[a](other.md#sparks-fit-again) [`b`](#twice-1) [c](https://example.com) `x[0](y)`\n"
        "[d](absent.md) [e](other.md#comment) [`f`](#twice-2)\n"
    )
    assert broken_links(page) == ["absent.md", "other.md#comment", "#twice-2"]
