"""Finding the two languages among a table's columns, and checking that they hold language."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from math import log
from pathlib import Path
from statistics import StatisticsError, correlation

import regex

from ..base.errors import require
from ..base.languages import code_of_name, is_one_language, matching_codes

logger = logging.getLogger(__name__)

# The value of --columns: for each language, a name or a number that counts from 1.
Wanted = Sequence[str] | None

HOW_TO_PICK = "pick the two languages' columns by name or number, as in --columns 2,3"
_ROLES = (
    {"source", "src", "source text", "source_text", "src_text", "original"},
    {"target", "tgt", "trg", "target text", "target_text", "tgt_text", "translation"},
)
# The words of a heading that say that its column holds sentences, and those that say that it does not.
_TEXT_WORDS = {"text", "texts", "sentence", "sentences", "segment", "string", "phrase", "translation", "translations"}
_TEXT_WORDS |= {"source", "src", "target", "tgt", "trg", "original"}
_NOTE_WORDS = {"context", "note", "notes", "comment", "comments", "description", "key", "id", "location", "status"}
_MAX_NAME_CHARACTERS = 50
_WORD = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{M}]+")
# Matches a cell that is no heading: it ends a sentence, or its row was split at the wrong separator.
_PROSE = re.compile(r"\w{4}[.!?]\Z|\t")
_REMARK, _MARKS = re.compile(r"\(.*\)\s*$"), " _-:/()[]"
# Matches a language code, perhaps with a script or a region, but not `en_id`.
_CODE = re.compile(r"[a-zA-Z]{2,3}(?:[-_][A-Z][a-z]{3})?(?:(?!_id)[-_][a-zA-Z]{2}|[-_]\d{3})?")
_CHECKED_ROWS, _MIN_COMPARED_ROWS, _MAX_COMPARED_COLUMNS = 1000, 20, 12
_ADDRESS_OR_ID = re.compile(r"(?=.*(?:[\d_/@]|\w\.\w))[!-~]+|true|false|nan|null", re.IGNORECASE)


def find_columns(names: Sequence[str], langs: list[str], wanted: Wanted, path: Path) -> list[int] | None:
    """Return the indices of the `wanted` columns, or else of those that the heading names by language, or None."""
    plain = [name.strip().casefold() for name in names]
    if wanted:
        places = [_place(column, plain) for column in wanted]
        if None not in places:
            require(places[0] != places[1], f"--columns {','.join(wanted)} names one column of {path} twice")
            return [place for place in places if place is not None]
    found = named_columns(names, langs)
    for lang, places_of_lang in zip(langs, found, strict=False):
        both = " or ".join(names[place] for place in places_of_lang)
        require(len(places_of_lang) == 1, f"{path}: {lang} may be the column {both}; {HOW_TO_PICK}")
    return [place for (place,) in found] or None


def named_columns(names: Sequence[str], langs: list[str]) -> list[list[int]]:
    """Return each language's column indices if the `names` are a heading, or else an empty list.

    The first rule that finds both languages wins. The names may be the languages themselves; "source" and "target";
    phrases that mention a language; equal but for a language code; or one language and one other column of text.
    """
    codes = [_code(name, langs) for name in names]
    by_language = _places(codes, langs)
    by_role = [[place for place, name in enumerate(names) if name.strip().casefold() in role] for role in _ROLES]
    is_prose = any(map(_PROSE.search, names))
    mentioned = _places([] if is_prose else [_mentioned_code(name, langs) for name in names], langs)
    by_mention = [sure or loose for sure, loose in zip(by_language, mentioned, strict=True)]
    left = [place for place, name in enumerate(names) if not codes[place] and _only_says_text(name)]
    by_elimination = [found or left for found in by_language] if any(by_language) and len(left) == 1 else [[], []]
    ways = by_language, by_role, by_mention, _places_by_affix(names, langs), by_elimination
    return next((places for places in ways if all(places) and places[0] != places[1]), [])


def require_default_columns(rows: list[list[str]], langs: list[str], path: Path) -> None:
    """Raise `UserError` if a table's first `rows` suggest that its first two columns are not the sentence pairs."""
    names, shown = rows[0], ", ".join(name[:30] for name in rows[0][:8])
    codes = [code if is_one_language(code := _code(name, langs)) and code != "id" else "" for name in names]
    places = _places(codes, langs)
    if any(places) and not all(places):
        side = 0 if places[0] else 1
        # A glossary's first pair may be `German` and `Deutsch`, and `de` is also a word.
        is_pair = len(places[side]) > 1 or (places[side] == [side] and len(names) == 2 and not codes[1 - side])
        lack = f"{path} has columns {shown}, but none for {langs[1 - side]}: check -s and -t, or {HOW_TO_PICK}"
        require(is_pair, lack)
    width = max(map(len, rows))
    if width > 2:
        is_notes = any(map(_only_says_notes, names[:2]))
        doubt = f"{path} has columns {shown}, and the first two do not seem to be its sentence pairs; {HOW_TO_PICK}"
        require(not is_notes and not _other_columns_agree(rows), doubt)


def _other_columns_agree(rows: list[list[str]]) -> bool:
    """Return whether cell lengths correlate, as in translations, for some two columns but not for the first two."""

    def agreement(first: int, second: int) -> float:
        pairs = [(row[first], row[second]) for row in rows[1:] if len(row) > second and row[first] and row[second]]
        sentences = sum(pair[0] != pair[1] and all(map(_is_text, pair)) for pair in pairs)
        if sentences < max(_MIN_COMPARED_ROWS, len(pairs) / 2):
            return 0
        with suppress(StatisticsError):
            return correlation(*([log(len(cell)) for cell in column] for column in zip(*pairs, strict=True)))
        return 0

    others = combinations(range(min(max(map(len, rows)), _MAX_COMPARED_COLUMNS)), 2)
    return agreement(0, 1) < 0.4 and any(agreement(*columns) > 0.7 for columns in others)


def _place(column: str, names: list[str]) -> int | None:
    if column.isdecimal():
        return int(column) - 1 if 0 < int(column) <= len(names) else None
    return names.index(column.casefold()) if column.casefold() in names else None


def _places(codes: list[str], langs: list[str]) -> list[list[int]]:
    matches = [matching_codes(lang, tuple(filter(None, codes))) for lang in langs]
    return [[place for place, code in enumerate(codes) if code in found] for found in matches]


def _places_by_affix(names: Sequence[str], langs: list[str]) -> list[list[int]]:
    """Return each language's column indices among names that differ only in its code, as `title_de` and `title_en`."""
    stems = [[_stem(name, lang) for name in names] for lang in langs]
    shared = {stem for stem in stems[0] if stem and stem in stems[1] and _NOTE_WORDS.isdisjoint(stem)}
    return [[place for place, stem in enumerate(side) if stem in shared] for side in stems]


def _stem(name: str, lang: str) -> tuple[str, ...]:
    """Return the words of a name without the language's code at its start or end, or () if the code is not there."""
    words = tuple(_words(name))
    for affix, rest in (words[:1], words[1:]), (words[-1:], words[:-1]):
        if matching_codes(lang, affix):
            return rest
    return ()


def _words(name: str) -> list[str]:
    """Return the words of `English text`, `text_en` or `englishText`, or none if this is too long for a heading."""
    return [word.casefold() for word in _WORD.findall(name)] if len(name) < _MAX_NAME_CHARACTERS else []


def _only_says_text(name: str) -> bool:
    return bool(words := _words(name)) and set(words) <= _TEXT_WORDS


def _only_says_notes(name: str) -> bool:
    return bool(words := set(_words(name)) - _TEXT_WORDS) and words <= _NOTE_WORDS


def _code(name: str, langs: list[str]) -> str:
    """Return the code of the language that a column's name stands for, as in `German (Austria)` or `text_de`."""
    if not _words(name):
        return ""
    rest = _WORD.sub(lambda word: "" if word[0].casefold() in _TEXT_WORDS else word[0], name)
    for bare in name.strip(), _REMARK.sub("", rest).strip(_MARKS), rest.strip(_MARKS):
        is_code = _CODE.fullmatch(bare) and _TEXT_WORDS.isdisjoint(_words(bare))
        if is_code or bare.casefold() in map(str.casefold, langs):
            return bare
        if code := code_of_name(bare, langs):
            return code
    return ""


def _mentioned_code(name: str, langs: list[str]) -> str:
    """Return the code of the one of `langs` whose name stands among other words, as in `Final German version`."""
    codes = tuple(filter(None, (code_of_name(word, langs) for word in _words(name))))
    found = [code for lang in langs for code in matching_codes(lang, codes)]
    return found[0] if len(found) == 1 and _NOTE_WORDS.isdisjoint(_words(name)) else ""


class ColumnCheck:
    """Checks a table's first rows, and refuses a column of numbers, dates, addresses, identifiers or labels.

    It also logs which columns are read.
    """

    def __init__(self, path: Path, langs: list[str]) -> None:
        self._path, self._langs = path, langs
        self._pairs: list[tuple[str, ...]] = []
        self._names: Sequence[str] = ()

    def add(self, pair: tuple[str, ...], names: Sequence[str]) -> None:
        if len(self._pairs) < _CHECKED_ROWS and all(map(str.strip, pair)):
            if not self._pairs:
                columns = " and ".join(map("{} is {}".format, self._langs, names))
                logger.info("In %s, %s. The first pair is %r and %r.", self._path, columns, pair[0][:60], pair[1][:60])
            self._pairs.append(pair)
            self._names = names
            if len(self._pairs) == _CHECKED_ROWS:
                self.finish()

    def finish(self) -> None:
        # The first row may be a heading.
        columns = list(zip(*(self._pairs[1:] or self._pairs), strict=True))
        for name, cells, others in zip(self._names, columns, columns[::-1], strict=True):
            is_data = 10 * sum(map(_is_text, cells)) <= len(cells)
            is_labels = len(set(others)) >= 3 and len(set(cells)) <= max(1, len(set(others)) // 50)
            require(
                not (is_data or is_labels),
                f"{self._path}: {name} holds no language, but values such as '{cells[0][:40]}'; {HOW_TO_PICK}",
            )


def _is_text(cell: str) -> bool:
    return sum(map(str.isalpha, cell)) > sum(map(str.isdigit, cell)) and not _ADDRESS_OR_ID.fullmatch(cell.strip())
