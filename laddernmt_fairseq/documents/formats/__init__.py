"""One module for each kind of file. Each parses a file into a `Document`: see ../document.py."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from ...base.direction import Direction
from ..document import Document
from ..inline import Text

# The endings of each format's files. Each format but `text` is the module of its name, imported at its first use.
ENDINGS = {
    "text": [".txt"],
    "html": [".html", ".htm", ".xhtml"],
    "xml": [".xml"],
    "markdown": [".md", ".markdown", ".mdown", ".mkd"],
    "po": [".po", ".pot"],
    "xliff": [".xliff", ".xlf", ".sdlxliff", ".mqxliff", ".mxliff"],
    "json": [".json", ".arb"],
    "srt": [".srt"],
    "vtt": [".vtt"],
}
BYTE_ORDER_MARK = "\ufeff"


class _AsSaved(NamedTuple):
    """A document with the byte order mark and the line ends of its file, which its format never sees."""

    inner: Document
    mark: str
    line_end: str

    @property
    def texts(self) -> Sequence[Text]:
        return self.inner.texts

    def write(self, translations: Sequence[Text]) -> str:
        return self.mark + self.inner.write(translations).replace("\n", self.line_end)


def read(format: str, source: str, direction: Direction) -> Document:
    """Parse a whole file's text. One that is malformed raises `Malformed`."""
    ends = set(re.findall(r"\r\n?|\n", source)) if "\r" in source else set()
    line_end = ends.pop() if len(ends) == 1 else "\n"
    text = source.removeprefix(BYTE_ORDER_MARK)
    inner = import_module(f"{__name__}.{format}").read(text.replace(line_end, "\n"), direction)
    keeps_mark = source.startswith(BYTE_ORDER_MARK) and format != "po"  # msgfmt refuses one.
    return _AsSaved(inner, BYTE_ORDER_MARK * keeps_mark, line_end)


def declaration(format: str) -> re.Pattern[str] | None:
    """Return the pattern whose first group finds the encoding that a file of this format states."""
    return getattr(import_module(f"{__name__}.{format}"), "DECLARATION", None)
