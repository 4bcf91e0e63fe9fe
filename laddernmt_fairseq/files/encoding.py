"""Decoding a plain or gzipped file, or standard input, into text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import webencodings

from ..base.errors import UserError, require

STDIN = 0
BLOCK_CHARACTERS = 2**16
# The limit for a document that is held in memory whole.
MAX_TEXT_CHARACTERS = 100_000_000

# A pattern whose first group finds the encoding that a file's header declares.
Declaration = re.Pattern[str] | None

_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_MAGIC = {b"PK\x03\x04": "a zip, Excel or Word", b"\xfd7zXZ": "an xz", b"BZh91AY": "a bzip2", b"%PDF-": "a PDF"}
_HEADER_BYTES = 2**16
# Decoding goes on past a bad byte and leaves this, so that the message can name its line.
_BAD_BYTE = "\udcff"
codecs.register_error("laddernmt.mark", lambda error: (_BAD_BYTE, error.end))


def ending(path: Path) -> str:
    """Return the suffix that tells a file's format: `.tmx` for `Memory.TMX.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path | None, encoding: str | None, declaration: Declaration = None) -> str:
    """Return the whole text of a file or of standard input. Its line ends stay, and so does a byte order mark."""
    blocks, size = [], 0
    for block in read_blocks(path, encoding, declaration):
        blocks.append(block)
        size += len(block)
        require(size <= MAX_TEXT_CHARACTERS, f"{name_of(path)} has over {MAX_TEXT_CHARACTERS:,} characters: split it")
    return "".join(blocks)


def read_blocks(path: Path | None, encoding: str | None, declaration: Declaration = None) -> Iterator[str]:
    """Yield a file's text in blocks, for a format whose lines mean nothing and may have any length."""
    with open_text(path, encoding, declaration) as file:
        number = 1
        for block in iter(partial(file.read, BLOCK_CHARACTERS), ""):
            require_text(block, file.encoding, path, number, encoding)
            number += block.count("\n")
            yield block


def read_start(path: Path, encoding: str | None) -> str:
    """Return a file's first block, for detecting its format. Undecodable bytes are not reported."""
    with open_text(path, encoding) as file:
        return file.read(BLOCK_CHARACTERS).removeprefix("\ufeff")


@contextmanager
def open_text(path: Path | None, encoding: str | None, declaration: Declaration = None) -> Iterator[io.TextIOWrapper]:
    """Open a file, or standard input. Pass what is read to `require_text`.

    The codec comes from the byte order mark, or else `encoding`, or else the `declaration`, and by default is UTF-8.
    """
    name = name_of(path)
    try:
        with _open(path) as stream:
            if stream.peek(2).startswith(_GZIP_MAGIC):
                stream = gzip.GzipFile(fileobj=stream)
            if declaration:
                stream = io.BufferedReader(stream, _HEADER_BYTES)  # So that `peek` waits for the whole header.
            start = stream.peek(8)
            for magic, kind in _OTHER_MAGIC.items():
                require(not start.startswith(magic), f"{name} is {kind} file: give plain or gzipped text")
            codec = _codec(start, encoding or declared_codec(start, declaration) or "utf-8")
            yield io.TextIOWrapper(stream, codec, errors="laddernmt.mark", newline="\n")
    except LookupError:
        raise UserError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeError as error:
        raise UserError(f"{name}: this is not {encoding} text ({error}); check --encoding") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{name}: the gzip file is damaged or cut short") from None
    except OSError as error:
        raise UserError(f"{name}: {error.strerror}") from None


def require_text(text: str, codec: str, path: Path | None, first_line: int, named: str | None) -> None:
    """Refuse text that did not decode, and name the line of the fault. `named` is the `encoding` of `open_text`."""
    if _BAD_BYTE not in text and "\0" not in text:
        return
    if "\0" in text:
        fault, cause, likely = "\0", "a NUL byte (as in UTF-32, or UTF-16 with no mark)", "utf-32 or utf-16-le"
    else:
        fault, cause, likely = _BAD_BYTE, "an invalid byte", "windows-1252"
    number = first_line + text.count("\n", 0, text.index(fault))
    advice = "save it as UTF-8" if named == "utf-8" else f"name the file's encoding with --encoding (such as {likely})"
    raise UserError(f"{name_of(path)}, line {number}: {cause}, so this is not {codec} text; {advice}")


def name_of(path: Path | None) -> str:
    return str(path or "standard input")


def _codec(start: bytes, encoding: str) -> str:
    """Return the codec for a file with this `start`, by WHATWG's rule: a byte order mark overrules `encoding`."""
    codec = codecs.lookup(encoding)
    if codec.name.startswith("utf-32"):  # WHATWG has no UTF-32, and would take its mark for that of UTF-16.
        return codec.name
    _, marked = webencodings.decode(start[:3], webencodings.lookup("ascii"), "ignore")
    return str(marked.codec_info.name) if marked.name.startswith("utf") else codec.name


def declared_codec(header: bytes, declaration: Declaration) -> str | None:
    """Return the codec that a header declares, by WHATWG's labels or else Python's. Any other label is ignored."""
    if declaration and (found := declaration.search(header.decode("latin-1"))):
        known = webencodings.lookup(found[1])
        codec = str(known.codec_info.name if known else found[1])
        with suppress(LookupError, ValueError):
            # The header was read as ASCII, so it cannot be right about an encoding such as UTF-16.
            return codec if "<?".encode(codec) == b"<?" else None
    return None


def _open(path: Path | None) -> Any:
    # Not `sys.stdin`: Python aborts if it exits while a thread is waiting on that.
    return open(path or STDIN, "rb", closefd=path is not None)
