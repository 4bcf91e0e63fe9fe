"""Sentence pairs in a table, whose cells are separated by tabs, commas, semicolons or bars."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from ..base.errors import UserError, require
from .columns import HOW_TO_PICK, ColumnCheck, Wanted, find_columns, named_columns, require_default_columns
from .encoding import ending
from .lines import MAX_LINE_CHARACTERS, read_lines

# Where several fit, the first wins. The comma is last, since sentences often hold one.
_SEPARATORS = {"\t": "tab", "|": "bar", ";": "semicolon", ",": "comma"}
# Excel's way to name the separator, on the first line.
_SEPARATOR_LINE = re.compile(r'"?sep=([\t|;,])"?[\t|;,]*')
_SAMPLE_LINES, _MAX_TITLE_ROWS = 200, 10
# A spreadsheet puts a cell in quotes, and doubles those inside. Such a cell may go on over several lines.
# A tab within quotes is more likely between two stray quotes, so it is not allowed.
_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"|[^"]*')
_MAX_LINES_IN_A_ROW = 100

Row = tuple[int, list[str]]  # Its line number and its cells.


def read_pairs(
    path: Path, langs: list[str], encoding: str | None, wanted: Wanted = None, check: ColumnCheck | None = None
) -> Iterator[tuple[str, ...]]:
    """Yield the `wanted` columns, or else those that a heading names by language, or else the first two."""
    separator = _find_separator(path, langs, encoding, wanted)
    rows = _tab_rows(path, encoding) if separator == "\t" else _csv_rows(path, encoding, separator)
    top = [
        row
        for row in islice(rows, _SAMPLE_LINES)
        if row[0] > 1 or not _SEPARATOR_LINE.fullmatch(separator.join(row[1]))
    ]
    heading = _find_heading(top, langs, wanted)
    columns, names = _choose_columns(top, heading, langs, wanted, path)
    narrowest, fullest = (sys.maxsize, 0), (0, 0)  # Each is a number of cells, and its line.
    for number, cells in chain(top[heading or 0 :], rows):
        filled = _filled(cells)
        if not filled:
            yield "", ""
            continue
        require(
            len(cells) > max(columns),
            f"{path}, line {number}: a {_SEPARATORS[separator]} is missing. Give a table of pairs, "
            f"or the prefix P of the files P.{langs[0]} and P.{langs[1]}",
        )
        narrowest, fullest = min(narrowest, (len(cells), number)), max(fullest, (filled[-1] + 1, number))
        require(
            fullest[0] <= narrowest[0],
            f"{path}, line {fullest[1]}: more cells than line {narrowest[1]}; "
            f"is there a {_SEPARATORS[separator]} inside a sentence?",
        )
        if heading is None or number != top[heading][0]:
            pair = tuple(cells[column] for column in columns)
            if check:
                check.add(pair, names)
            yield pair
    if check:
        check.finish()


def _filled(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if cell.strip()]


def _find_heading(top: list[Row], langs: list[str], wanted: Wanted) -> int | None:
    """Return the index of the row that names the columns. Only a title or notes may stand above it."""
    by_number = wanted and all(map(str.isdecimal, wanted))
    for place, (_, cells) in enumerate(top[:_MAX_TITLE_ROWS]):
        named = {cell.strip().casefold() for cell in cells}
        if wanted and not by_number and all(name.casefold() in named or name.isdecimal() for name in wanted):
            return place
        if named_columns(cells, langs):
            # Further down, such a row may be a pair of a glossary.
            is_pair = sum(len(_filled(above)) >= len(_filled(cells)) for _, above in top[:place]) > 1
            return None if is_pair else place
    return None


def _choose_columns(
    top: list[Row], heading: int | None, langs: list[str], wanted: Wanted, path: Path
) -> tuple[list[int], list[str]]:
    """Return the indices of the two columns, and their names for messages."""
    first = top[heading][1] if heading is not None else next((cells for _, cells in top if _filled(cells)), [])
    columns = find_columns(first, langs, wanted, path)
    if first and not columns:
        shown = ", ".join(cell[:30] for cell in first[:8])
        require(not wanted, f"{path} lacks --columns {','.join(wanted or ())}: its first row is {shown}; {HOW_TO_PICK}")
        require_default_columns([cells[: _filled(cells)[-1] + 1] for _, cells in top if _filled(cells)], langs, path)
    columns = columns or [0, 1]
    return columns, [
        f"column {column + 1}" + (f" ('{first[column][:30]}')" if column < len(first) else "") for column in columns
    ]


def _find_separator(path: Path, langs: list[str], encoding: str | None, wanted: Wanted) -> str:
    """Return the separator that gives a heading, or else the most rows of one width."""
    lines = list(islice(read_lines(path, encoding), _SAMPLE_LINES))
    if lines and (stated := _SEPARATOR_LINE.fullmatch(lines[0])):
        return stated[1]
    samples = {separator: list(enumerate(_parse_leniently(lines, separator))) for separator in _SEPARATORS}
    for separator, rows in samples.items():
        if _find_heading([row for row in rows[:_MAX_TITLE_ROWS] if len(row[1]) > 1], langs, wanted) is not None:
            return separator
    even_rows = {
        separator: max(Counter(len(cells) for _, cells in rows if len(cells) > 1).values(), default=0)
        for separator, rows in samples.items()
    }
    # Splitting at a mark within quotes leaves cells with an unpaired quote, which counts against that separator.
    unpaired_quotes = {
        separator: sum(cell.count('"') % 2 for _, cells in rows for cell in cells)
        for separator, rows in samples.items()
    }
    best = max(_SEPARATORS, key=lambda separator: (even_rows[separator], -unpaired_quotes[separator]))
    if ending(path) == ".csv":
        return best if even_rows[best] else ","
    # Any other file must be regular throughout, or else the sentences of one language would be cut at their commas.
    filled = sum(bool(cells) for _, cells in samples[best])
    return best if even_rows[best] == filled >= 3 and not even_rows["\t"] else "\t"


def _parse_leniently(lines: list[str], separator: str) -> Iterator[list[str]]:
    with suppress(csv.Error):
        yield from csv.reader(_with_line_feeds(lines), delimiter=separator, skipinitialspace=True)


def _with_line_feeds(lines: Iterable[str]) -> Iterator[str]:
    """Add the line feeds that `csv` needs in cells that span lines, and blank out carriage returns."""
    return (line.replace("\r", " ") + "\n" for line in lines)


def _csv_rows(path: Path, encoding: str | None, separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    reader = csv.reader(
        _with_line_feeds(read_lines(path, encoding)), delimiter=separator, skipinitialspace=True, strict=True
    )
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        advice = "put a cell that holds quotes in quotes, and double those inside"
        raise UserError(f"{path}, line {start}: this is not CSV ({error}); {advice}") from None


def _tab_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    """Yield a TSV file's rows. Quotes are text, as in Tatoeba, unless the whole file quotes as a spreadsheet does."""
    if all(_quoted_rows(path, encoding)):
        return filter(None, _quoted_rows(path, encoding))
    return enumerate((line.split("\t") for line in read_lines(path, encoding)), start=1)


def _quoted_rows(path: Path, encoding: str | None) -> Iterator[Row | None]:
    """Yield a TSV file's rows with a spreadsheet's quoting undone, and None for a row that breaks that quoting."""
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
