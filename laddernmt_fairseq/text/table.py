"""Sentence pairs in a tab-separated file."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import require
from .lines import read_lines

# A spreadsheet puts a cell in quotes, and doubles those inside. Such a cell may go on over several lines.
# A tab within quotes is more likely between two stray quotes, so it is not allowed.
_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"|[^"]*')
_MAX_LINES_IN_A_ROW = 100

Row = tuple[int, list[str]]  # Its line number and its cells.


def read_pairs(path: Path, langs: list[str], encoding: str) -> Iterator[tuple[str, ...]]:
    """The first two columns, unless a heading names the two languages."""
    names, columns = [lang.lower() for lang in langs], [0, 1]
    rows, numbers = 0, [0, 0]
    narrowest, fullest = (sys.maxsize, 0), (0, 0)  # Each is a number of cells, and its line.
    for number, cells in _rows(path, encoding):
        filled = [column for column, cell in enumerate(cells) if cell.strip()]
        if not filled:
            yield "", ""
            continue
        if not rows and set(names) <= set(heading := [cell.strip().lower() for cell in cells]):
            columns = list(map(heading.index, names))
            continue
        require(
            len(cells) > max(columns),
            f"{path}, line {number}: a tab is missing. Give a file of tab-separated pairs, "
            f"or the prefix P of the files P.{langs[0]} and P.{langs[1]}",
        )
        narrowest, fullest = min(narrowest, (len(cells), number)), max(fullest, (filled[-1] + 1, number))
        require(
            fullest[0] <= narrowest[0],
            f"{path}, line {fullest[1]}: more cells than line {narrowest[1]}; is there a tab inside a sentence?",
        )
        pair = tuple(cells[column] for column in columns)
        rows += len(filled) > 1  # A title may stand above the heading.
        numbers = [count + cell.isdecimal() for count, cell in zip(numbers, pair, strict=True)]
        yield pair
    require(
        max(numbers) < max(3, rows - 1),
        f"{path}: a column holds only numbers; name the sentences' columns {langs[0]} and {langs[1]} in a first row",
    )


def _rows(path: Path, encoding: str) -> Iterator[Row]:
    """Quotes are a spreadsheet's only if all in the file are. In other files, such as Tatoeba's, they are text."""
    if all(_quoted_rows(path, encoding)):
        return filter(None, _quoted_rows(path, encoding))
    return enumerate((line.split("\t") for line in read_lines(path, encoding)), start=1)


def _quoted_rows(path: Path, encoding: str) -> Iterator[Row | None]:
    """None where no spreadsheet would have written the file so."""
    lines: list[str] = []
    quotes = width = 0
    for number, line in enumerate(read_lines(path, encoding), start=1):
        lines.append(line)
        quotes += line.count('"')
        if quotes % 2 == 0:
            cells = " ".join(lines).split("\t")
            width = width or len(cells)
            sound = all(map(_CELL.fullmatch, cells)) and (len(lines) == 1 or len(cells) == width)
            yield (number - len(lines) + 1, list(map(_unquote, cells))) if sound else None
            lines = []
        elif len(lines) == _MAX_LINES_IN_A_ROW:
            break
    if lines:
        yield None


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell
