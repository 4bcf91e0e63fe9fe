"""Raised and lowered text that is no prose: a footnote's mark, or a part of a formula such as H₂O or m²."""

import re
from collections.abc import Sequence

import regex

from ...inline import Code, Role, Text, prose, written
from ..splicing import Excerpt

# Wikipedia's marks, the most ornate, have 11.
_MOST_PARTS = 24
_TAG = re.compile(r"<(?:(?P<raised>sup|superscript)|(?P<lowered>sub|subscript)|(?P<link>a|xref))[\s>]", re.I)
_BRACKETED_NUMBER = re.compile(r"\[\d{1,4}\]")
_MARK = re.compile(r"(?:\[[^\[\]]{1,30}\]|\(?[a-z]\)?|TM|SM|[ivx]{2,4}|[\W\d]{1,30})(?:,? ?\[[^\[\]]{1,30}\])*")
_INDEX = re.compile(r"\S{1,12}|.{1,7}")
_CHARGE_OR_INVERSE = re.compile(r"\d?[+−–-]|[−–-]\d")
# Scripts without spaces are left out, since a whole clause would pass for a symbol.
_LETTER = r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{M}\dµ]"
_LAST_WORD = regex.compile(
    rf"(?r)(?<![\w'’--[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}]]|\d[.,](?=\d)){_LETTER}{{1,20}}", regex.V1
)
_FIRST_WORD = regex.compile(rf"{_LETTER}{{0,20}}")
# A number, a variable, or a unit: what is raised after these is an exponent.
_BASE = regex.compile(r"\d+\p{L}{0,2}|\p{L}|[kcdmnµμ]m|[ксдм]м|ft|yd|mi|mc|sin|cos|tan")


def fold_superscripts(source: str, text: Text) -> Text:
    """Make one mark of each footnote's mark, and one word of each formula."""
    folded: Text = []
    formula: Text = []
    place = 0
    while place < len(text):
        part, element = text[place], _short_element(text, place)
        place += 1
        word = _last_word(folded) if element and not formula else ""
        role = _role(element, word, bool(formula)) if element else None
        if role is Role.WORD:
            if word:
                folded[-1] = str(folded[-1]).removesuffix(word)
            formula += [word, *element]
            place += len(element) - 1
            continue
        if formula and isinstance(part, str) and (found := _FIRST_WORD.match(part)):
            formula.append(found[0])
            if not (part := part[found.end() :]):
                continue
        if formula:
            folded.append(_formula(formula))
            formula = []
        if role and isinstance(part, Excerpt) and isinstance(last := element[-1], Excerpt):
            part = Excerpt(source[part.start : last.end], Role.MARK, part.start, last.end)
            place += len(element) - 1
        folded.append(part)
    return [*folded, _formula(formula)] if formula else folded


def _short_element(text: Text, start: int) -> Text:
    """Return the raised, lowered or linked element that starts here, if there is a short one."""
    first, depth = text[start], 0
    if isinstance(first, Code) and first.role is Role.START and _TAG.match(first.raw):
        for end, part in enumerate(text[start : start + _MOST_PARTS], start + 1):
            if isinstance(part, Code):
                depth += (part.role is Role.START) - (part.role is Role.END)
                if not depth:
                    return text[start:end]
    return []


def _last_word(text: Text) -> str:
    found = _LAST_WORD.match(text[-1]) if text and isinstance(text[-1], str) else None
    return found[0] if found else ""


def _role(element: Text, word: str, in_formula: bool) -> Role | None:
    """Return WORD for a part of a formula and MARK for a mark. The element directly follows `word`."""
    kinds = {found.lastgroup for part in element if isinstance(part, Code) and (found := _TAG.match(part.raw))}
    content = prose(element).strip()
    if "link" not in kinds and _INDEX.fullmatch(content) and "[" not in content and not set(content) & set("<&"):
        is_exponent = _BASE.fullmatch(word) or _CHARGE_OR_INVERSE.fullmatch(content)
        if in_formula or (word and ("lowered" in kinds or is_exponent)):
            return Role.WORD
    return Role.MARK if (_BRACKETED_NUMBER if kinds == {"link"} else _MARK).fullmatch(content) else None


def _formula(parts: Sequence[str | Code]) -> Code:
    return Code(written(parts), Role.WORD)
