"""Renders the latency check's record as one HTML page, with no script and nothing to fetch.

The page is built by hand, since it is written on a device, which has no Jinja.
"""

import html
from typing import Any, Dict, List, Sequence

from edge.report_text import Section, bench_sections, checks_text

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; max-width: 52rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h2 { font-size: 1.05rem; margin: 1.8rem 0 0.4rem }
section { overflow-x: auto; break-inside: avoid }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.6rem; border-bottom: 1px solid #d8dee4; text-align: left }
td:first-child { overflow-wrap: normal }
.figures :is(th, td) + * { text-align: right; white-space: nowrap }
meter { width: 100%; min-width: 8rem }
.pass, .fail { padding: 0.7rem 1rem; font-weight: 600; border-left: 0.4rem solid }
.pass { background: #e6f4ea; border-color: #1a7f37 }
.fail { background: #ffebe9; border-color: #cf222e }
footer { margin-top: 3rem }
</style>
"""


def _element(tag: str, content: object, attributes: str = "") -> str:
    """Escapes the content. All text on the page must pass through this function."""
    return f"<{tag}{attributes}>{html.escape(str(content))}</{tag}>"


def _row(tag: str, cells: Sequence[object], more: str = "") -> str:
    return "<tr>" + "".join(_element(tag, cell) for cell in cells) + more + "</tr>"


def _section(section: Section) -> List[str]:
    lines = ["<section>", _element("h2", section.title)]
    lines += [_element("p", note) for note in section.notes]
    if section.rows:
        lines.append('<table class="figures">' if section.header else "<table>")
        if section.header:
            lines.append(_row("th", section.header))
        for at, cells in enumerate(section.rows):
            bar = f'<td><meter value="{section.bars[at]:.4f}"></meter></td>' if section.bars else ""
            lines.append(_row("td", cells, bar))
        lines.append("</table>")
    return [*lines, "</section>"]


def bench_page(record: Dict[str, Any]) -> bytes:
    title = f"Latency check of {record['bundle']}"
    lines = [_HEAD, _element("title", title), _element("h1", title)]
    outcome = "pass" if record["passed"] else "fail"
    lines.append(_element("p", checks_text(record), f' class="{outcome}"'))
    *details, checks = bench_sections(record)
    for section in [checks, *details]:
        lines += _section(section)
    lines.append(_element("footer", f"Checked by {'_' * 30}   Date {'_' * 14}"))
    # A file's name may hold bytes that are not valid UTF-8.
    return "\n".join([*lines, "</html>\n"]).encode("utf-8", "backslashreplace")
