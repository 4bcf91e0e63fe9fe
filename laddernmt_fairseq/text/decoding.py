"""From a plain or gzipped file, or standard input, to its text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import UserError, require

STDIN = 0
BLOCK_CHARACTERS = 2**16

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


def ending(path: Path) -> str:
    """Return the suffix that tells a file's format: `.tmx` for `Memory.TMX.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path | None, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Open a file, or standard input. A byte order mark overrules `encoding`. Pass what is read to `require_text`."""
    name = path or "standard input"
    try:
        with _open(path) as stream:
            if stream.peek(2).startswith(_GZIP_MAGIC):
                stream = gzip.GzipFile(fileobj=stream)
            start = stream.peek(8)
            for magic, kind in _OTHER_MAGIC.items():
                require(not start.startswith(magic), f"{name} is {kind} file: give plain or gzipped text")
            encoding = next((found for mark, found in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), encoding)
            yield io.TextIOWrapper(stream, encoding, errors="laddernmt.mark", newline="\n")
    except LookupError:
        raise UserError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeError as error:
        raise UserError(f"{name}: this is not {encoding} text ({error}); check --encoding") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{name}: the gzip file is damaged or cut short") from None
    except OSError as error:
        raise UserError(f"{name}: {error.strerror}") from None


def require_text(text: str, encoding: str, name: object, first_line: int) -> None:
    """Refuse text that did not decode, and name the line of the fault."""
    if _BAD_BYTE in text or "\0" in text:
        fault, cause = ("\0", "a NUL byte") if "\0" in text else (_BAD_BYTE, "an invalid byte")
        number = first_line + text.count("\n", 0, text.index(fault))
        raise UserError(
            f"{name}, line {number}: {cause}, so this is not {encoding} text; "
            "name the file's encoding with --encoding (such as windows-1252 or utf-16-le)"
        )


def read_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Give a file's text in blocks, for a format whose lines mean nothing and may have any length."""
    with open_text(path, encoding) as file:
        number = 1
        for block in iter(partial(file.read, BLOCK_CHARACTERS), ""):
            require_text(block, file.encoding, path, number)
            number += block.count("\n")
            yield block


def read_start(path: Path, encoding: str) -> str:
    """Return a file's first block, unchecked, to look for a header in."""
    with open_text(path, encoding) as file:
        return file.read(BLOCK_CHARACTERS).removeprefix("\ufeff")


def choose_encoding(path: Path | None, named: str, declaration: re.Pattern[str] | None = None) -> str:
    """Return the encoding that the user `named`, or else the one that the file's header declares.

    A file that is plainly UTF-8 overrules both: one --encoding serves all of a command's files, those that we wrote
    are UTF-8, and an editor that converts a file leaves its header as it was.
    """
    if not (path and path.is_file()):
        return named
    if named == "utf-8" and declaration and (declared := declaration.search(read_start(path, named))):
        try:
            named = codecs.lookup(declared[1]).name
        except LookupError:
            return named
    return "utf-8" if named == "utf-8" or _is_utf8(path, named) else named


def _is_utf8(path: Path, named: str) -> bool:
    try:
        beyond_ascii = {not block.isascii() for block in read_blocks(path, "utf-8")}
    except UserError:
        return False
    return True in beyond_ascii or named.lower().startswith("utf-16")


def _open(path: Path | None) -> Any:
    # Not `sys.stdin`: Python aborts if it exits while a thread is waiting on that.
    return open(path or STDIN, "rb", closefd=path is not None)
