"""The manual, as a Markdown reader sees it."""

import functools
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.trained import ROOT

PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
PAGES += sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))


class Block(NamedTuple):
    page: str
    language: str  # empty if the block is indented, or names none
    text: str


@functools.lru_cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text("utf-8"))


def inline(page, *kinds):
    return [part for token in tokens(page) for part in token.children or [] if part.type in kinds]


def blocks(page):
    found = [token for token in tokens(page) if token.type in ("fence", "code_block")]
    return [Block(page, token.info, token.content) for token in found]


def find(page, phrase):
    found = [block for block in blocks(page) if phrase in block.text]
    assert len(found) == 1, f"{page} has {len(found)} blocks with {phrase!r}"
    return found[0]
