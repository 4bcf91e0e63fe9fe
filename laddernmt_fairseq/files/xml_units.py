"""Reading XML as a stream of its units, such as a translation memory's <tu> or a test set's <doc>."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from ..base.errors import UserError, require
from .encoding import read_blocks, read_start

# A unit is held in memory whole.
MAX_UNIT_CHARACTERS = 20_000_000
DECLARATION = re.compile(r"""\A\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")
_PROLOG = re.compile(r"\s+|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>", re.DOTALL)
_OPENING = re.compile(r"<(?:\w+:)?([\w-]+)")
# XML forbids these, raw or as references, but translation tools write them. For a model they are spaces anyway.
_FORBIDDEN = re.compile(
    r"[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#x0*(?:1?[\da-f]|fff[ef]);|&#0*(?:[12]?\d|3[01]);", re.IGNORECASE
)
_CUT_REFERENCE = re.compile(r"&#?\w{0,8}\Z")


def root_name(path: Path, encoding: str | None) -> str | None:
    """Return the name of a file's first element, if it is on disk and begins like XML or SGML."""
    start, position = read_start(path, encoding) if path.is_file() else "", 0
    while skipped := _PROLOG.match(start, position):
        position = skipped.end()
    opening = _OPENING.match(start, position)
    return opening[1].lower() if opening else None


def read_units(path: Path, encoding: str | None, tag: str) -> Iterator[Element]:
    """Yield each element called `tag`, with the namespaces stripped from its tags, and then free it.

    The standard library's parser opens no external entity or DTD, and limits how far internal entities may expand.
    """
    parser: Any = XMLPullParser(["start", "end"])
    ancestors: list[Element] = []
    held = 0
    try:
        for block in _legal_blocks(path, encoding):
            parser.feed(block)
            held += len(block)
            require(held <= MAX_UNIT_CHARACTERS, f"{path}: no <{tag}> ends within {MAX_UNIT_CHARACTERS:,} characters")
            for event, element in parser.read_events():
                if event == "start":
                    element.tag = element.tag.rpartition("}")[2]
                    ancestors.append(element)
                elif ancestors.pop().tag == tag and ancestors:
                    yield element
                    ancestors[-1].remove(element)
                    held = 0
        parser.close()
    except ParseError as error:
        cause = str(error).rpartition(": line")[0]
        raise UserError(f"{path}, line {error.position[0]}: this is not well-formed XML ({cause})") from None


def _legal_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield the file's text in blocks, with a space for each character that XML forbids."""
    rest = ""
    for number, block in enumerate(read_blocks(path, encoding, DECLARATION)):
        text = rest + block if number else block.removeprefix("\ufeff").lstrip()
        cut = _CUT_REFERENCE.search(text, max(0, len(text) - 10))
        text, rest = (text[: cut.start()], cut[0]) if cut else (text, "")
        yield _FORBIDDEN.sub(" ", text)
    yield rest
