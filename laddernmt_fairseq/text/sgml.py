"""The sentences in the SGML of WMT's and NIST's test sets. It is not XML: a segment may hold a bare & or <."""

import re
from collections.abc import Iterable, Iterator

from ..errors import require

_TAG = re.compile(r"<(?P<closing>/?)seg(?:\s[^<>]*?)?(?P<empty>/?)>", re.IGNORECASE)
_QUOTES = {"&quot;": '"', "&apos;": "'"}


def segments(lines: Iterable[str], name: object) -> Iterator[tuple[int, str]]:
    """Each <seg>'s first line number and its text, in the file's order."""
    from xml.sax.saxutils import unescape  # It imports urllib, which would slow every start.

    parts: list[str] | None = None
    opened = 0
    for number, line in enumerate(lines, start=1):
        position = 0
        for tag in _TAG.finditer(line):
            if parts is None:
                require(not tag["closing"], f"{name}, line {number}: this </seg> has no <seg>")
                parts, opened = [], number
            else:
                require(tag["closing"], f"{name}, line {opened}: this <seg> is never closed")
                parts.append(line[position : tag.start()])
            if tag["closing"] or tag["empty"]:
                yield opened, unescape(" ".join(parts).strip(), _QUOTES)
                parts = None
            position = tag.end()
        if parts is not None:
            parts.append(line[position:])
    require(parts is None, f"{name}, line {opened}: this <seg> is never closed")
    require(opened, f"{name} holds no <seg>")
