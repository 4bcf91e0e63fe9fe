"""Translating a file or a pipe: which format it has, how it is read, and how its translation is written."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from ..base.errors import UserError
from ..files import sgml, wmt
from ..files.encoding import ending, name_of, read_text
from ..files.lines import read_windows
from ..files.xml_units import root_name
from . import formats
from .document import Malformed
from .formats import BYTE_ORDER_MARK

# Read line by line, each of these would be destroyed.
_NOT_HANDLED = {
    "an office document": ".doc .docx .odt .ods .odp .ppt .pptx .xls .xlsx .rtf .pdf .epub .idml",
    "a table": ".csv",
    "a data file": ".yaml .yml .toml .ini .cfg .conf .properties .jsonl .ndjson .json5 .jsonc .plist .ipynb",
    "a catalogue": ".mo .qm .ts .ftl .resx .resw .strings .stringsdict .xcstrings .tbx",
    "a subtitle file": ".ass .ssa .sub .sbv .ttml .dfxp",
    "a marked-up document": ".rst .adoc .asciidoc .tex .texi .org .mdx .rmd .qmd .wiki .eml .svg",
    "a program": ".py .js .jsx .tsx .vue .php .java .c .h .cpp .rs .go .rb .css",
}


def format_of(path: Path | None, langs: Collection[str]) -> str:
    """Return the format that a file's ending stands for. A pipe, or a file such as `test.en`, is text."""
    suffix = ending(path) if path else ""
    if suffix[1:] in map(str.lower, langs):
        return "text"
    for kind, endings in _NOT_HANDLED.items():
        if suffix in endings.split():
            raise UserError(
                f"{path} is {kind} ({suffix}), which cannot be translated without breaking it. Convert it to one of "
                f"{', '.join(formats.ENDINGS)}, or give --format text to translate each of its lines"
            )
    return next((format for format, endings in formats.ENDINGS.items() if suffix in endings), "text")


class Source:
    """What a file or standard input holds to translate."""

    def __init__(self, path: Path | None, format: str | None, encoding: str | None, langs: Collection[str]) -> None:
        self._path, self._encoding = path, encoding
        self.format = format or format_of(path, langs)
        is_test_set = path is not None and self.format in ("html", "xml") and _is_test_set(path, encoding)
        if is_test_set and not format:
            self.format = "text"
        self._by_line = self.format == "text" or (is_test_set and self.format == "html")
        self._may_lack_declaration = False  # A page that did without one may need one in UTF-8.

    def windows(self) -> Iterator[list[str]]:
        """Give groups of lines, or of HTML's fragments, or else the whole document as the one item of one group."""
        if self._by_line:
            return read_windows(self._path, self._encoding)
        if self.format == "html":
            return self._html_windows()
        return iter([[read_text(self._path, self._encoding, formats.declaration(self.format))]])

    def _html_windows(self) -> Iterator[list[str]]:
        from .formats.html import read_fragments

        for window in read_fragments(self._path, self._encoding):
            self._may_lack_declaration = bool(self._encoding) or all(map(str.isascii, window))
            yield window

    def written(self, translation: str) -> bytes:
        """Return an item's translation in UTF-8, with a line's end or with a document's declaration to match."""
        if self._by_line:
            return f"{translation}\n".encode()
        if self._may_lack_declaration and not translation.isascii():
            from .formats.html import with_declaration

            translation = with_declaration(translation)
        text = translation.removeprefix(BYTE_ORDER_MARK)
        return (translation[: len(translation) - len(text)] + _declaring_utf8(text, self.format)).encode()

    def without_line_end(self, translation: str) -> str:
        """Return an item's translation as a field of JSON, where a fragment of HTML is a line like any other."""
        return translation.removesuffix("\n").removesuffix("\r") if self.format == "html" else translation

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except Malformed as error:
            raise UserError(f"{name_of(self._path)}, {error}") from None


def _is_test_set(path: Path, encoding: str | None) -> bool:
    """Return whether a file is in the SGML or XML of WMT and its like, or is a TMX, which `read_lines` refuses."""
    root = root_name(path, encoding)
    return root in (*sgml.ROOTS, "tmx") or (root == wmt.ROOT and ending(path) == ".xml")


def _declaring_utf8(text: str, format: str) -> str:
    """Return a file with UTF-8 as the encoding that it declares. XHTML may declare the same one twice."""
    declaration = formats.declaration(format)
    found = list(islice(declaration.finditer(text), 2)) if declaration else []
    for each in reversed(found):
        if each[1].lower() == found[0][1].lower() != "utf-8":
            text = f"{text[: each.start(1)]}UTF-8{text[each.end(1) :]}"
    return text
