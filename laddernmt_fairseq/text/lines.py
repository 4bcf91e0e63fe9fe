"""The one reader of users' text files."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..errors import UserError

_GZIP_MAGIC = b"\x1f\x8b"
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Decoding goes on past a bad byte and leaves this, so that the message can name its line.
_BAD_BYTE = "\udcff"
codecs.register_error("laddernmt.mark", lambda error: (_BAD_BYTE, error.end))


def read_lines(path: Path | None, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a plain or gzipped file, or of standard input, without their ends.

    A byte order mark overrules `encoding`.
    """
    name = path or "standard input"
    try:
        with _open(path) as stream:
            if stream.peek(2).startswith(_GZIP_MAGIC):
                stream = gzip.GzipFile(fileobj=stream)
            start = stream.peek(4)
            encoding = next((found for mark, found in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), encoding)
            text = io.TextIOWrapper(stream, encoding, errors="laddernmt.mark", newline="\n")
            for number, line in enumerate(_split(text), start=1):
                if _BAD_BYTE in line or "\0" in line:
                    cause = "a NUL byte" if "\0" in line else "an invalid byte"
                    raise UserError(
                        f"{name}, line {number}: {cause}, so this is not {encoding} text; "
                        "name the file's encoding with --encoding (such as windows-1252 or utf-16-le)"
                    )
                yield line.removesuffix("\n").removesuffix("\r")
    except LookupError:
        raise UserError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeError as error:
        raise UserError(f"{name}: this is not {encoding} text ({error}); check --encoding") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{name}: the gzip file is damaged or cut short") from None
    except OSError as error:
        raise UserError(f"{name}: {error.strerror}") from None


def read_parallel(paths: list[Path], encoding: str = "utf-8") -> Iterator[tuple[str, ...]]:
    """Line-aligned files, side by side. Unequal files raise an error when the shortest ends."""
    rows = zip_longest(*(read_lines(path, encoding) for path in paths))
    for done, row in enumerate(rows):
        if None in row:
            counts = [done + (line is not None) for line in row]
            for rest in rows:
                counts = [count + (line is not None) for count, line in zip(counts, rest, strict=True)]
            sizes = ", ".join(f"{path} has {count}" for path, count in zip(paths, counts, strict=True))
            raise UserError(f"the files must have the same number of lines: {sizes}")
        yield row


def _split(text: Iterator[str]) -> Iterator[str]:
    """Only a line feed ends a line, as for `wc -l`, unless the file has none, as from an old Mac."""
    first = next(text, "")
    if first.endswith("\n"):
        yield first
        yield from text
    elif first:
        yield from first.removesuffix("\r").split("\r")


def _open(path: Path | None) -> AbstractContextManager[Any]:
    return nullcontext(sys.stdin.buffer) if path is None else open(path, "rb")
