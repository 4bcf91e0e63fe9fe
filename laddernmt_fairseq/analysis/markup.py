"""HTML in which every string is text, unless it was made here."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from html import escape
from typing import Any

_WITHOUT_END = {"img", "meta"}


class Html(str):
    """Markup, which is not escaped again."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def tag(name: str, /, *children: str, **attributes: Any) -> Html:
    """An attribute's underscores become hyphens, but for a last one, as in `class_`."""
    listed = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(at))}"' for key, at in attributes.items())
    return Html(f"<{name}{listed}>" + ("" if name in _WITHOUT_END else f"{join(children)}</{name}>"))


def image(png: bytes, description: str) -> Html:
    picture = tag("img", src=f"data:image/png;base64,{b64encode(png).decode()}", alt=description)
    return tag("div", picture, class_="wide")


def table(header: Sequence[str], groups: Iterable[tuple[str, Sequence[Sequence[str]]]], labels: int = 1) -> Html:
    """Each group is a heading and its rows. A row's first `labels` cells are words, and the rest numbers."""

    def cells(name: str, row: Sequence[str]) -> list[Html]:
        return [tag(name, cell, class_="label" if at < labels else "number") for at, cell in enumerate(row)]

    def body(heading: str, rows: Sequence[Sequence[str]]) -> Html:
        first = tag("th", heading, rowspan=len(rows), scope="rowgroup")
        return tag("tbody", *(tag("tr", "" if at else first, *cells("td", row)) for at, row in enumerate(rows)))

    head = tag("thead", tag("tr", tag("th", header[0]), *cells("th", header[1:])))
    return tag("div", tag("table", head, *(body(*group) for group in groups)), class_="wide")


def changes(old: str, new: str) -> Html:
    """`new`, with its new words marked and the words that it dropped struck out."""
    before, after, parts = old.split(), new.split(), list[str]()
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if kind == "delete":
            parts += [tag("del", " ".join(before[start:end])), " "]
        else:
            words = " ".join(after[new_start:new_end])
            parts += [words if kind == "equal" else tag("mark", words), " "]
    return join(parts[:-1])
