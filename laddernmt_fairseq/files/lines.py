"""Reading users' text files line by line."""

import os
import stat
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

from ..base.errors import UserError, require
from . import sgml, wmt
from .encoding import STDIN, Declaration, ending, name_of, open_text, require_text
from .windows import LiveWindows, full_windows
from .xml_units import DECLARATION, root_name

# A novel has about half as many. The limit keeps a wrong file from filling the memory.
MAX_LINE_CHARACTERS = 1_000_000


def read_lines(path: Path | None, encoding: str | None = None, side: str = "src") -> Iterator[str]:
    """Yield the lines of a plain or gzipped file, or of standard input, without their ends.

    For a test set in SGML or XML, yield its segments. If it has several sides, `side` picks src, ref or hyp.
    """
    if not path or not (root := root_name(path, encoding)):
        return plain_lines(path, encoding)
    require(root != "tmx", f"{path} is a translation memory, which holds pairs: only `prepare` reads it")
    if root == wmt.ROOT and ending(path) == ".xml":
        return wmt.read_side(path, encoding, side, MAX_LINE_CHARACTERS)
    if root in sgml.ROOTS or ending(path) in (".sgm", ".sgml"):
        return sgml.segments(plain_lines(path, encoding, DECLARATION), path, MAX_LINE_CHARACTERS)
    return plain_lines(path, encoding)


def plain_lines(path: Path | None, encoding: str | None, declaration: Declaration = None) -> Iterator[str]:
    """Yield a file's lines without parsing any markup. Only a line feed ends a line, as for `wc -l`."""
    name = name_of(path)
    with open_text(path, encoding, declaration) as file:
        # Files that were joined have a byte order mark on later lines too.
        lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS + len("\ufeff\r\n")).removeprefix("\ufeff"), "")
        for number, raw in enumerate(lines, start=1):
            require_text(raw, file.encoding, path, number, encoding)
            line = raw.removesuffix("\n").removesuffix("\r")
            if number == 1 and "\r" in line and not raw.endswith("\n"):
                raise UserError(f"{name}: its lines end in carriage returns, as on an old Mac; save it with line feeds")
            if len(line) > MAX_LINE_CHARACTERS:
                advice = "give one sentence a line"
                raise UserError(f"{name}, line {number}: over {MAX_LINE_CHARACTERS:,} characters; {advice}")
            yield line


def read_windows(path: Path | None, encoding: str | None = None) -> Iterator[list[str]]:
    """Yield a file's lines in groups of bounded size. A line from a pipe or terminal never waits long for others."""
    lines = read_lines(path, encoding)
    return full_windows(lines) if is_on_disk(path) else iter(LiveWindows(lines))


def read_parallel(paths: list[Path], encoding: str | None = None) -> Iterator[tuple[str, ...]]:
    """Yield the lines of aligned files, side by side."""
    return side_by_side(paths, [read_lines(path, encoding) for path in paths])


def side_by_side(paths: list[Path], files: Iterable[Iterator[str]]) -> Iterator[tuple[str, ...]]:
    """Zip the lines that were read from `paths`. The files may differ in length only by blank lines at the end."""
    counts, ends = [0] * len(paths), [0] * len(paths)
    for number, row in enumerate(zip_longest(*files), start=1):
        for side, line in enumerate(row):
            if line is not None:
                counts[side], ends[side] = number, number if line.strip() else ends[side]
        if None not in row:
            yield row
    sizes = ", ".join(f"{path} has {count}" for path, count in zip(paths, counts, strict=True))
    require(len(set(counts)) == 1 or len(set(ends)) == 1, f"the files must have the same number of lines: {sizes}")


def is_on_disk(path: Path | None) -> bool:
    try:
        return stat.S_ISREG(os.stat(path or STDIN).st_mode)
    except OSError:
        return False  # Opening the file will report the error.
