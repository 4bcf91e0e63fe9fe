#!/usr/bin/env python3
"""Write the docs' tables and the README's plot from the records.

A page marks the place of each table with <!-- table: NAME --> and <!-- end -->. The functions in pages/
say what they hold.
"""

import argparse
import difflib
import re
import sys
from pathlib import Path

from laddernmt_fairseq import UserError
from laddernmt_fairseq.base.errors import require
from laddernmt_fairseq.files import atomic
from pages import (
    quality_plot,
    study_tables,  # noqa: F401  # These two register their tables.
    text_tables,  # noqa: F401
)
from pages.registry import TABLES
from pages.speed_tables import plotted_systems

ROOT = Path(__file__).resolve().parent.parent
RECORDS, PLOT = Path("research", "records"), Path("docs", "quality_and_speed.svg")
START = "<!-- table:"
BLOCK = re.compile(r"(?P<start><!-- table: (?P<name>\S+) -->\n)(?:(?!<!-- ).)*(?P<end><!-- end -->)", re.DOTALL)


def with_tables(page: Path, text: str, records: Path) -> str:
    """Return the text of a page, with each of its tables written anew."""

    def block(match: re.Match[str]) -> str:
        require(match["name"] in TABLES, f"{page}: there is no table called {match['name']}")
        return match["start"] + TABLES[match["name"]](records) + match["end"]

    written, count = BLOCK.subn(block, text)
    require(count == text.count(START), f"{page}: a table's mark is misspelt, or has no <!-- end -->")
    return written


def update(root: Path, check: bool) -> bool:
    """Write the tables or, with `check`, show what would change. Return whether they were up to date."""
    pages = [root / "README.md", *sorted(root.glob("docs/*.md")), *sorted(root.glob("research/*.md"))]
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    placed = {match["name"] for text in texts.values() for match in BLOCK.finditer(text)}
    written = {page: with_tables(page, text, root / RECORDS) for page, text in texts.items()}
    require(TABLES.keys() <= placed, f"no page has the table {', '.join(TABLES.keys() - placed)}")
    stale = [page for page in texts if written[page] != texts[page]]
    for page in stale:
        if check:
            old, new = (text.splitlines(keepends=True) for text in (texts[page], written[page]))
            sys.stdout.writelines(difflib.unified_diff(old, new, str(page), "the records", n=0))
        else:
            with atomic.new_file(page) as scratch:
                scratch.write_text(written[page], encoding="utf-8")
    return not stale


def update_plot(root: Path, check: bool) -> bool:
    """Draw the plot, unless it is up to date or `check` is set. Return whether it was up to date."""
    path, points = root / PLOT, plotted_systems(root / RECORDS)
    if quality_plot.shows(path, points):
        return True
    if check:
        print(f"{path} shows other figures than the records")
    else:
        quality_plot.draw(points, path)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a table would change")
    args = parser.parse_args()
    if not all([update(ROOT, args.check), update_plot(ROOT, args.check)]) and args.check:
        sys.exit("tables.py: the docs differ from the records; run research/tables.py")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"tables.py: {error}")
