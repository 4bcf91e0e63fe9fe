"""The one reader of users' text files."""

import io
import os
import re
import stat
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path

from ..errors import UserError, require
from . import sgml, wmt
from .decoding import STDIN, choose_encoding, ending, open_text, require_text
from .windows import LiveWindows, full_windows
from .xml_units import DECLARATION, root_name

# A novel has about half as many. The limit keeps a wrong file from filling the memory.
MAX_LINE_CHARACTERS = 1_000_000


def read_lines(path: Path | None, encoding: str = "utf-8", side: str = "src") -> Iterator[str]:
    """Give the lines of a plain or gzipped file, or of standard input, without their ends.

    Of a test set in SGML or XML, give the segments. Where that holds several sides, `side` is src, ref or hyp.
    """
    if not path or not (root := root_name(path, choose_encoding(path, encoding))):
        return plain_lines(path, encoding)
    require(root != "tmx", f"{path} is a translation memory, which holds pairs: only `prepare` reads it")
    if root == wmt.ROOT and ending(path) == ".xml":
        return wmt.read_side(path, encoding, side, MAX_LINE_CHARACTERS)
    if root in sgml.ROOTS or ending(path) in (".sgm", ".sgml"):
        return sgml.segments(plain_lines(path, encoding, DECLARATION), path, MAX_LINE_CHARACTERS)
    return plain_lines(path, encoding)


def plain_lines(path: Path | None, encoding: str, declaration: re.Pattern[str] | None = None) -> Iterator[str]:
    """Give a file's lines, whatever they hold. `declaration` finds the encoding in the header of its format."""
    name = path or "standard input"
    with open_text(path, choose_encoding(path, encoding, declaration)) as file:
        for number, line in enumerate(_split(file), start=1):
            require_text(line, file.encoding, name, number)
            # Files that were joined have a byte order mark on later lines too.
            yield _short(line.removesuffix("\n").removesuffix("\r"), name, number).removeprefix("\ufeff")


def read_windows(path: Path | None, encoding: str = "utf-8") -> Iterator[list[str]]:
    """`read_lines` in groups of a bounded size. A line from a pipe or a terminal never waits long for later ones."""
    lines = read_lines(path, encoding)
    return full_windows(lines) if _is_on_disk(path) else iter(LiveWindows(lines))


def read_parallel(paths: list[Path], encoding: str = "utf-8", sides: Sequence[str] = ()) -> Iterator[tuple[str, ...]]:
    """Line-aligned files, side by side. Unequal files raise an error at their end, unless all text ends together."""
    counts, ends = [0] * len(paths), [0] * len(paths)
    files = [read_lines(path, encoding, side) for path, side in zip(paths, sides or ["src"] * len(paths), strict=True)]
    for number, row in enumerate(zip_longest(*files), start=1):
        for side, line in enumerate(row):
            if line is not None:
                counts[side], ends[side] = number, number if line.strip() else ends[side]
        if None not in row:
            yield row
    sizes = ", ".join(f"{path} has {count}" for path, count in zip(paths, counts, strict=True))
    require(len(set(counts)) == 1 or len(set(ends)) == 1, f"the files must have the same number of lines: {sizes}")


def _split(text: io.TextIOWrapper) -> Iterator[str]:
    """Only a line feed ends a line, as for `wc -l`, unless the file has none, as from an old Mac."""
    blocks = iter(partial(text.readline, MAX_LINE_CHARACTERS + len("\r\n")), "")
    first = next(blocks, "")
    if first.endswith("\n"):
        yield from chain([first], blocks)
        return
    rest = ""
    for block in chain([first.removeprefix("\ufeff")], blocks):
        *lines, rest = (rest + block).split("\r")
        yield from lines
        if len(rest) > MAX_LINE_CHARACTERS:
            break
    if rest:
        yield rest


def _short(line: str, name: object, number: int) -> str:
    if len(line) > MAX_LINE_CHARACTERS:
        raise UserError(f"{name}, line {number}: over {MAX_LINE_CHARACTERS:,} characters; give one sentence a line")
    return line


def _is_on_disk(path: Path | None) -> bool:
    try:
        return stat.S_ISREG(os.stat(path or STDIN).st_mode)
    except OSError:
        return False  # Reading it gives the message.
