"""Finding the two languages among a table's columns, and checking that they hold language."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import require
from .languages import code_of_name, is_one_language, matching_codes

# What --columns gives: for each language, a name or a number that counts from 1.
Wanted = Sequence[str] | None

HOW_TO_PICK = "pick the two languages' columns by name or number, as in --columns 2,3"
_ROLES = (
    {"source", "src", "source text", "source_text", "src_text", "original"},
    {"target", "tgt", "trg", "target text", "target_text", "tgt_text", "translation"},
)
# Such as `German (Austria)`, `text_de` and `de_text`.
_AROUND_A_LANGUAGE = re.compile(r"\s*\(.*\)$|^(?:text|sentence)_|_(?:text|sentence)$", re.IGNORECASE)
# With a script or a region. `en_id` is none.
_CODE = re.compile(r"[a-zA-Z]{2,3}(?:[-_][A-Z][a-z]{3})?(?:-[a-zA-Z]{2}|_[A-Z]{2}|[-_]\d{3})?")
_CHECKED_ROWS = 1000
_ADDRESS_OR_ID = re.compile(r"(?=.*(?:[\d_/@]|\w\.\w))[!-~]+|true|false|nan|null", re.IGNORECASE)


def find_columns(names: Sequence[str], langs: list[str], wanted: Wanted, path: Path) -> list[int] | None:
    """Return the places of the `wanted` columns if the heading has them, or else of those that it names by language."""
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
    """Return each language's places, if a heading gives both by code or name, or says source and target."""
    codes = [_code(name, langs) for name in names]
    matches = [matching_codes(lang, tuple(filter(None, codes))) for lang in langs]
    by_language = [[place for place, code in enumerate(codes) if code in found] for found in matches]
    by_role = [[place for place, name in enumerate(names) if name.strip().casefold() in role] for role in _ROLES]
    return next((places for places in (by_language, by_role) if all(places) and places[0] != places[1]), [])


def require_no_other_languages(names: Sequence[str], langs: list[str], path: Path) -> None:
    """Refuse a first row that heads one of the `langs`, but another language in place of the second."""
    codes = tuple(code for name in names if is_one_language(code := _code(name, langs)) and code != "id")
    missing = [lang for lang in langs if not matching_codes(lang, codes)]
    require(
        len(set(codes)) < 2 or len(missing) != 1,
        f"{path} has columns {', '.join(names)}, but none for {''.join(missing)}: check -s and -t, or {HOW_TO_PICK}",
    )


def _place(column: str, names: list[str]) -> int | None:
    if column.isdecimal():
        return int(column) - 1 if 0 < int(column) <= len(names) else None
    return names.index(column.casefold()) if column.casefold() in names else None


def _code(name: str, langs: list[str]) -> str:
    """Return the language code that a column's name may stand for, or nothing."""
    bare = _AROUND_A_LANGUAGE.sub("", name.strip()) if len(name) < 50 else ""
    if _CODE.fullmatch(bare) or bare.casefold() in map(str.casefold, langs):
        return bare
    return code_of_name(bare, langs) or ""


class ColumnCheck:
    """Refuses a column of numbers, dates, addresses, identifiers or labels, by a table's first rows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pairs: list[tuple[str, ...]] = []
        self._names: Sequence[str] = ()

    def add(self, pair: tuple[str, ...], names: Sequence[str]) -> None:
        if len(self._pairs) < _CHECKED_ROWS and all(map(str.strip, pair)):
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
