import re

import pytest

from tests.docs.pages import PAGES, inline, tokens
from tests.trained import ROOT


def anchors(page):
    """As GitHub makes them from the headings."""
    pairs = zip(tokens(page), tokens(page)[1:])
    headings = [text.content for opening, text in pairs if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file, from the repository's root, and the anchor of each relative link and picture."""
    found = [p.attrs.get("href") or p.attrs["src"] for p in inline(page, "link_open", "image")]
    found += re.findall(r'<img src="(.*?)"', (ROOT / page).read_text("utf-8"))
    for link in found:
        if "://" not in link:
            name, _, anchor = link.partition("#")
            path = ((ROOT / page).parent / name).resolve() if name else ROOT / page
            yield str(path.relative_to(ROOT)), anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert (ROOT / path).exists(), path
        assert not anchor or anchor in anchors(path), f"{path}#{anchor}"


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert set(PAGES[1:]) <= {path for path, _ in links("README.md")}
    pictures = {f"docs/{path.name}" for path in ROOT.glob("docs/*.png")}
    assert pictures <= {path for page in PAGES for path, _ in links(page)}
