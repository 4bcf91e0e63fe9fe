"""The one reader of users' text files."""

import codecs
import gzip
import io
import os
import stat
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from ..errors import UserError, require
from .sgml import segments
from .windows import LiveWindows, full_windows

# A novel has about half as many. The limit keeps a wrong file from filling the memory.
MAX_LINE_CHARACTERS = 1_000_000
STDIN = 0

_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_MAGIC = {b"PK\x03\x04": "a zip, Excel or Word", b"\xfd7zXZ": "an xz", b"BZh91AY": "a bzip2", b"%PDF-": "a PDF"}
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Decoding goes on past a bad byte and leaves this, so that the message can name its line.
_BAD_BYTE = "\udcff"
codecs.register_error("laddernmt.mark", lambda error: (_BAD_BYTE, error.end))


def read_lines(path: Path | None, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a plain or gzipped file, or of standard input, without their ends. Of SGML, the segments.

    A byte order mark overrules `encoding`, and so does a file that is plainly UTF-8.
    """
    if encoding != "utf-8" and path and path.is_file() and _is_utf8(path, encoding):
        encoding = "utf-8"
    lines = _decode(path, encoding)
    if path and path.name.lower().removesuffix(".gz").endswith((".sgm", ".sgml")):
        first = next(filter(str.strip, _decode(path, encoding)), "")
        if first.lstrip().startswith("<"):
            return (_short(text, path, number) for number, text in segments(lines, path))
    return lines


def read_windows(path: Path | None, encoding: str = "utf-8") -> Iterator[list[str]]:
    """`read_lines` in groups of a bounded size. A line from a pipe or a terminal never waits long for later ones."""
    lines = read_lines(path, encoding)
    return full_windows(lines) if _is_on_disk(path) else iter(LiveWindows(lines))


def read_parallel(paths: list[Path], encoding: str = "utf-8") -> Iterator[tuple[str, ...]]:
    """Line-aligned files, side by side. Unequal files raise an error at their end, unless all text ends together."""
    counts, ends = [0] * len(paths), [0] * len(paths)
    for number, row in enumerate(zip_longest(*(read_lines(path, encoding) for path in paths)), start=1):
        for side, line in enumerate(row):
            if line is not None:
                counts[side], ends[side] = number, number if line.strip() else ends[side]
        if None not in row:
            yield row
    sizes = ", ".join(f"{path} has {count}" for path, count in zip(paths, counts, strict=True))
    require(len(set(counts)) == 1 or len(set(ends)) == 1, f"the files must have the same number of lines: {sizes}")


def _is_utf8(path: Path, named: str) -> bool:
    """One --encoding serves all of a command's files, and those that we wrote are UTF-8."""
    try:
        beyond_ascii = {not line.isascii() for line in _decode(path, "utf-8")}
    except UserError:
        return False
    return True in beyond_ascii or named.lower().startswith("utf-16")


def _decode(path: Path | None, encoding: str) -> Iterator[str]:
    name = path or "standard input"
    try:
        with _open(path) as stream:
            if stream.peek(2).startswith(_GZIP_MAGIC):
                stream = gzip.GzipFile(fileobj=stream)
            start = stream.peek(8)
            for magic, kind in _OTHER_MAGIC.items():
                require(not start.startswith(magic), f"{name} is {kind} file: give plain or gzipped text")
            encoding = next((found for mark, found in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), encoding)
            text = io.TextIOWrapper(stream, encoding, errors="laddernmt.mark", newline="\n")
            for number, line in enumerate(_split(text), start=1):
                if _BAD_BYTE in line or "\0" in line:
                    cause = "a NUL byte" if "\0" in line else "an invalid byte"
                    raise UserError(
                        f"{name}, line {number}: {cause}, so this is not {encoding} text; "
                        "name the file's encoding with --encoding (such as windows-1252 or utf-16-le)"
                    )
                # Files that were joined have a byte order mark on later lines too.
                yield _short(line.removesuffix("\n").removesuffix("\r"), name, number).removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeError as error:
        raise UserError(f"{name}: this is not {encoding} text ({error}); check --encoding") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{name}: the gzip file is damaged or cut short") from None
    except OSError as error:
        raise UserError(f"{name}: {error.strerror}") from None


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


def _open(path: Path | None) -> Any:
    # Not `sys.stdin`: Python aborts if it exits while a thread is waiting on that.
    return open(path or STDIN, "rb", closefd=path is not None)
