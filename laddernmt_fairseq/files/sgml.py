"""Reading the SGML or XML of WMT's, IWSLT's and NIST's test sets. A segment may hold a bare & or <."""

import re
import sys
from collections.abc import Iterable, Iterator

from ..base.errors import require

ROOTS = {"mteval", "srcset", "refset", "tstset"}
_TAG = re.compile(r"<(?P<closing>/?)seg(?:\s[^<>]*?)?(?P<empty>/?)>", re.IGNORECASE)
_ESCAPED = re.compile(
    r"&(?P<name>amp|lt|gt|quot|apos);|&#(?P<decimal>[0-9]{1,7});|&#x(?P<hex>[0-9a-fA-F]{1,6});"
    r"|\A<!\[CDATA\[(?P<literal>.*)\]\]>\Z"
)
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}


def segments(lines: Iterable[str], name: object, limit: int) -> Iterator[str]:
    """Yield each <seg>'s text in the file's order, and refuse one as soon as it has over `limit` characters."""
    parts: list[str] | None = None
    opened = size = 0

    def add(parts: list[str], part: str) -> None:
        nonlocal size
        size += len(part) + bool(parts)
        require(size <= limit, f"{name}, line {opened}: this <seg> has over {limit:,} characters, or is never closed")
        parts.append(part)

    for number, line in enumerate(lines, start=1):
        position = 0
        for tag in _TAG.finditer(line):
            if parts is None:
                require(not tag["closing"], f"{name}, line {number}: this </seg> has no <seg>")
                parts, opened, size = [], number, 0
            else:
                require(tag["closing"], f"{name}, line {opened}: this <seg> is never closed")
                add(parts, line[position : tag.start()])
            if tag["closing"] or tag["empty"]:
                yield _ESCAPED.sub(_unescape, " ".join(parts).strip())
                parts = None
            position = tag.end()
        if parts is not None:
            add(parts, line[position:])
    require(parts is None, f"{name}, line {opened}: this <seg> is never closed")
    require(opened, f"{name} holds no <seg>")


def _unescape(match: re.Match[str]) -> str:
    """Return an entity's or a CDATA section's text. `html.unescape` would also change `&copy` in a URL."""
    if match["name"] or match["literal"] is not None:
        return _ENTITIES.get(match["name"], match["literal"])
    code = int(match["decimal"]) if match["decimal"] else int(match["hex"], 16)
    return chr(code) if code <= sys.maxunicode and chr(code).isprintable() else " "
