"""A table of terms and their translations."""

import csv
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import regex

from ..base.errors import UserError, require
from ..files.lines import read_lines
from .spans import Kind, Token, find_tokens
from .spelling import plain_form

logger = logging.getLogger(__name__)

MAX_TERM_TOKENS = 30
# The heading may have a title or a note above it.
_HEADING_ROWS = 10
_LANGUAGE_NAMES = {
    "de": "german deutsch allemand",
    "en": "english englisch anglais",
    "es": "spanish español spanisch",
    "fi": "finnish suomi finnisch",
    "fr": "french français französisch",
    "it": "italian italiano italienisch",
    "ja": "japanese 日本語",
    "nl": "dutch nederlands",
    "pt": "portuguese português",
    "ru": "russian русский",
    "tr": "turkish türkçe türkisch",
    "zh": "chinese 中文 chinesisch",
}

Row = tuple[int, list[str]]  # Its line number and its cells.


@dataclass(frozen=True)
class _Entry:
    words: tuple[str, ...]
    translation: str


class Glossary:
    """The terms of one direction."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._entries: dict[tuple[str, ...], list[_Entry]] = {}
        # For each first word, the lengths of its terms.
        self._lengths: dict[str, set[int]] = {}
        for term, translation in pairs:
            words = tuple(plain_form(token.text) for token in find_tokens(term))
            require(words and translation.strip(), f"the glossary has an empty term: {term!r}, {translation!r}")
            require(len(words) <= MAX_TERM_TOKENS, f"the term '{term[:40]}...' has over {MAX_TERM_TOKENS} words")
            key = tuple(map(str.casefold, words))
            self._entries.setdefault(key, []).append(_Entry(words, " ".join(translation.split())))
            self._lengths.setdefault(key[0], set()).add(len(key))

    @classmethod
    def read(cls, path: Path, langs: tuple[str, str], source_lang: str) -> "Glossary":
        """Read a spreadsheet's table. Without a heading, its two columns are in the order of `langs`."""
        pairs = _read_pairs(path, langs)
        require(pairs, f"{path} holds no pair of terms")
        try:
            return cls(pairs if source_lang == langs[0] else [(second, first) for first, second in pairs])
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    def mark(self, tokens: list[Token]) -> list[Token]:
        """Return the tokens, with one for each term. The first and longest match wins."""
        words = [plain_form(token.text) for token in tokens]
        keys, marked, start = [word.casefold() for word in words], [], 0
        while start < len(tokens):
            token, end = tokens[start], start + 1
            for length in sorted(self._lengths.get(keys[start], ()), reverse=True):
                term = slice(start, start + length)
                if entry := _best_entry(self._entries.get(tuple(keys[term]), []), tuple(words[term])):
                    token, end = _term_token(tokens[term], entry.translation), start + length
                    break
            marked.append(token)
            start = end
        return marked


def _term_token(parts: list[Token], translation: str) -> Token:
    """The model sees a term's own words, unless it holds a span."""
    shown = plain_form(parts[0].text)
    for before, part in pairwise(parts):
        shown += " " * (before.end < part.start) + plain_form(part.text)
    if any(part.kind in (Kind.SPAN, Kind.DECORATION) for part in parts):
        return Token(parts[0].start, parts[-1].end, translation, Kind.SPAN, is_term=True)
    return Token(parts[0].start, parts[-1].end, translation, Kind.TERM, shown, is_term=True)


def _best_entry(entries: list[_Entry], words: tuple[str, ...]) -> _Entry | None:
    """Prefer the entry in the text's case. "Apple" leaves "apple" alone, and the acronym "IT" also "It"."""
    exact = (entry for entry in entries if entry.words == words)
    others = (entry for entry in entries if _matches_other_case("".join(entry.words), "".join(words)))
    return next(exact, None) or next(others, None)


def _matches_other_case(term: str, text: str) -> bool:
    return term.islower() or not (text.islower() or (len(term) <= 4 and term.isupper()))


def _read_pairs(path: Path, langs: tuple[str, str]) -> list[tuple[str, str]]:
    lines = [f"{line}\n" for line in read_lines(path, "utf-8")]
    tables = [_rows(path, lines, delimiter) for delimiter in "\t;,"]
    for rows in tables:
        for place, (_, cells) in enumerate(rows[:_HEADING_ROWS]):
            if columns := _language_columns(cells, langs):
                for number, row in rows[place + 1 :]:
                    require(not any(row[len(cells) :]), f"{path}, line {number}: more cells than the heading has")
                pairs = [["".join(row[column : column + 1]) for column in columns] for _, row in rows[place + 1 :]]
                return [(first, second) for first, second in pairs if first and second]
    rows = max(tables, key=lambda rows: sum(len(cells) > 1 for _, cells in rows))
    filled = [(number, list(filter(None, cells))) for number, cells in rows]
    for number, cells in filled:
        require(
            len(cells) == 2,
            f"{path}, line {number}: expected a term and its translation, with a tab, a semicolon or a comma between "
            f"them. For any other table, name its columns {langs[0]} and {langs[1]} in a heading",
        )
    logger.warning("%s has no heading that names the languages, so its columns are read as %s and %s", path, *langs)
    return [(first, second) for _, (first, second) in filled]


def _rows(path: Path, lines: list[str], delimiter: str) -> list[Row]:
    """Return the rows that are not empty. If the quotes are not a spreadsheet's, they are text."""
    for quoting in csv.QUOTE_MINIMAL, csv.QUOTE_NONE:
        reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            fault = f"{path}, line {reader.line_num}: {error}"
        else:
            return [(number, cells) for number, cells in rows if any(cells)]
    raise UserError(fault)


def _language_columns(cells: list[str], langs: tuple[str, str]) -> list[int] | None:
    """Return the column of each language, if this row is a heading such as `en`, `en-US` or `English`."""
    columns = []
    for lang in map(str.lower, langs):
        code = regex.split("[-_.]", lang)[0]
        names = "|".join(map(regex.escape, [code, *_LANGUAGE_NAMES.get(code, "").split()]))
        name = regex.compile(rf"(?:term[ _])?(?:{names})(?:[-_]\w{{2,4}}| term| \([\w-]+\))?:?", regex.IGNORECASE)
        exact = [column for column, cell in enumerate(cells) if cell.lower() == lang]
        columns += (exact or [column for column, cell in enumerate(cells) if name.fullmatch(cell)])[:1]
    return columns if len(set(columns)) == 2 else None
