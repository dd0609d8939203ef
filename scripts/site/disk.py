"""Make Quarto's pages work when they are opened as files, with no server.

From disk a browser loads no JavaScript module, fetches nothing, and shows a folder as a listing.
So Quarto's modules become one plain script, and the search index another.
"""

import html
import json
import re
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup, Tag

MODULES = re.compile(r'<script src="([^"]*quarto-html)/quarto\.js" type="module"></script>\n')
OTHER_MODULES = re.compile(r'<script src="[^"]*quarto-html/[^"]*" type="module"></script>\n')
HOME_FOLDER = re.compile(r'(<div class="sidebar-title[^>]*>\s*<a href="[./]*)"')
UNSEARCHED = "#refs, #references, #colophon, thead, summary, script, style, annotation, .modal, nav"


def adapt(site: Path) -> None:
    """Adapt every page, and index them all. A page that has been adapted stays as it is."""
    scripts = site / "site_libs/quarto-html"
    if not scripts.exists():  # nothing was rendered as HTML
        return
    (scripts / "plain.js").write_text(plain_script(scripts))
    sections: list[dict[str, str]] = []
    for file in sorted(site.rglob("*.html")):
        page = MODULES.sub(r'<script src="\1/plain.js" defer></script>\n', file.read_text())
        page = HOME_FOLDER.sub(r'\1index.html"', OTHER_MODULES.sub("", page))
        file.write_text(page)
        sections += searchable(page, file.relative_to(site).as_posix())
    (site / "search-index.js").write_text(f"var siteSections = {json.dumps(sections)};\n")


def plain_script(folder: Path) -> str:
    """Quarto's main module, with the one that it imports written in its place."""
    tabsets = (folder / "tabsets/tabsets.js").read_text().replace("export function", "function")
    imported = f"const tabsets = (() => {{\n{tabsets}\nreturn {{ init }};\n}})();"
    main = (folder / "quarto.js").read_text()
    main = main.replace('import * as tabsets from "./tabsets/tabsets.js";', imported)
    return f'(() => {{\n"use strict";\n{main}\n}})();\n'


def searchable(page: str, address: str) -> Iterator[dict[str, str]]:
    """The page's opening and each section, for docs/theme/search.js to rank.

    A section's `prose` is kept apart from the `rest`, its code and tables, which count for less.
    """
    main = BeautifulSoup(page, "html.parser").main
    if main is None:
        return
    title = _take(main, "h1")
    _take(main, UNSEARCHED)
    # The last comes first, so that a subsection is taken out before its section is read.
    for part in [*reversed(main.select("section[id]:not(.footnotes)")), main]:
        heading, rest = _take(part, "h2, h3, h4"), _take(part, "pre, table")
        yield {
            # With no anchor, Quarto would list an opening before its page's better matches.
            "href": f"{address}#{'top' if part is main else part['id']}",
            "title": title,
            "section": heading,
            "prose": html.escape(_text(part.extract()), quote=False),
            "rest": html.escape(rest, quote=False),
        }


def _take(part: Tag, selector: str) -> str:
    """Remove the elements that match, and return their text."""
    return " ".join(_text(element.extract()) for element in part.select(selector))


def _text(element: Tag) -> str:
    return " ".join(element.get_text().split())
