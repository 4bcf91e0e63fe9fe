"""Keeping a number with its unit, and writing it with the target language's decimal and thousands marks."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

from ..direction import Direction
from ..text.languages import Language, bare_language
from .spans import Kind, Token

_SPACES = " \u00a0\u2009\u202f"
_SYMBOLS = (
    "km/h|m/s|[kcmdµμn]?m[²³23]?|[kmµμ]?g|[mcdh]?[lL]|t|h|min|sec|[mµμn]s|mph|kph|rpm|mpg|ha|ft|yd|mi|lbs?|oz|gal"
    "|[kmMGT]?Wh?|[km]?V|m?Ah|mA|[kMGT]?Hz|[kKMGTP]i?B(?:/s)?|[kKMG]b(?:it)?(?:ps|/s)?|[kMh]?Pa|m?bar|psi|k?J|kcal"
    "|[℃℉\\u3380-\\u33df]|kN|Nm|hp|dB|ppm|px|pt|dpi|fps|[ap]\\.m\\.?|[AP]\\.M\\.?|pm|PM"
)
# These are words in some other languages.
_ENGLISH_SYMBOLS = "am|AM|s"
# What makes a number a quantity, even after a name.
_COUNTED = re.compile(r"\s*(?:percent|per ?cent|points?|times|thousand|[mb]illions?|trillion|bn|%)(?!\w)", re.I)
# What makes it the name of something.
_LABEL = re.compile(
    r"versions?|ver|v|release|build|update|revision|rev|sections?|sec|subsection|chapters?|ch|paragraphs?|para|clauses?"
    r"|articles?|art|appendix|annex|figures?|fig|tables?|equations?|eq|steps?|items?|rules?|no|nr|tel|fax|windows"
    r"|abschnitt|kapitel|absatz|artikel|abbildung|abb|tabelle|ziffer|nummer|telefon",
    re.IGNORECASE,
)
# A capitalised word that ends so and opens a sentence is no name, though the model may not know it.
_ENGLISH_ENDINGS = "ly", "ing", "ed", "s"
_LISTING = {",", "and", "or", "to", "und", "oder", "bis"}
_BEFORE_TIME = {"at", "until", "till"}
_TIME = re.compile(r"(?:[01]?\d|2[0-3])\.[0-5][05]")
_AFTER_TIME = re.compile(r"\d\s?(?:(?i:[ap]\.?m)\b|o['’]clock|hrs\b|GMT|UTC|[BCEMP][DES]?S?T\b)")
_BARE_DECIMAL = re.compile(r"\d+\.\d{1,2}")
_FIRST_DIGIT = re.compile(r"\d")


class Quantities:
    """The numbers of one direction. A change of marks never changes a text's length, so offsets stay as they are."""

    def __init__(self, direction: Direction, is_word: Callable[[str], bool]) -> None:
        self._direction, self._is_word = direction, is_word
        self._english = bare_language(direction.source) in ("en", "eng")
        symbols = f"{_SYMBOLS}|{_ENGLISH_SYMBOLS}" if self._english else _SYMBOLS
        self._symbol = rf"[{_SPACES}]?(?:{symbols})(?![\w'’-])"
        self._rest = re.compile(rf"(?P<groups>(?:[{_SPACES}]\d{{3}})+(?:[.,]\d+)?(?![\w.,]?\d))?(?:{self._symbol})?")

    def read(self, text: str, tokens: list[Token]) -> tuple[str, list[Token]]:
        """Return the text with its quantities as the target language writes them, and with one token for each."""
        if not _FIRST_DIGIT.search(text):
            return text, tokens
        tokens = self._join(text, tokens)
        has_words = any(token.kind is Kind.WORD or token.is_term for token in tokens)
        parts, end, names = [], 0, set[int]()
        for place, token in enumerate(tokens):
            if token.kind is Kind.SPAN and not token.is_term and (written := self._localised(token.text)) != token.text:
                listed = place - 2 in names and tokens[place - 1].text in _LISTING
                if listed or self._is_name(text, tokens, place, has_words):
                    names.add(place)
                else:
                    parts += [text[end : token.start], written]
                    tokens[place], end = replace(token, text=written), token.end
        return "".join([*parts, text[end:]]), tokens

    def _join(self, text: str, tokens: list[Token]) -> list[Token]:
        """Make one token of a number, the groups of digits that follow it, and its unit's symbol."""
        joined, place = [], 0
        while place < len(tokens):
            token, last = tokens[place], place
            if token.kind is Kind.SPAN and not token.is_term and (digit := _FIRST_DIGIT.search(token.text)):
                # In "7a.m.", the number's own token has taken a letter.
                start = token.start + len(token.text.rstrip("apAP")) if digit.start() == 0 else token.end
                rest = self._rest.match(text, start) if text[start - 1].isdecimal() else None
                while rest and last + 1 < len(tokens) and tokens[last + 1].start < rest.end():
                    last += 1
                if any(each.is_term for each in tokens[place : last + 1]):
                    last = place
            end = tokens[last].end
            joined.append(Token(token.start, end, text[token.start : end], Kind.SPAN) if last > place else token)
            place = last + 1
        return joined

    def _localised(self, span: str) -> str:
        """Return a span with the target's marks if it is a number or a range, with any sign, currency or unit."""
        if span.isalnum() or not _FIRST_DIGIT.search(span) or not self._marks:
            return span
        quantity, marks = self._marks
        if not (found := quantity.fullmatch(span)) or _AFTER_TIME.search(span) or _is_address(span):
            return span
        return span[: found.start("digits")] + found["digits"].translate(marks) + span[found.end("digits") :]

    @cached_property
    def _marks(self) -> tuple[re.Pattern[str], dict[int, str]] | None:
        """The pattern of a quantity in the source language, and the target's mark for each of its marks."""
        source, target = map(_decimal_and_group, self._direction)
        if not (source and target) or source == target:
            return None
        decimal, group = source
        # In English, "on May 5 300 people came" is likelier than thousands after a space.
        groups = group + ("'’" if group in "'’" else "") + (_SPACES if decimal == "," else _SPACES[1:])
        thousands = f"[{re.escape(groups)}]"
        whole = rf"(?:[1-9]\d{{0,2}}(?:{thousands}\d\d(?={thousands}))*(?:{thousands}\d{{3}})+|0|[1-9]\d*)"
        number = rf"{whole}(?:{re.escape(decimal)}\d+)?"
        before = r"[-+−±~≈<>≤≥]?(?:[A-Z]{0,3}[^\w\s§#№.,:/\\@%{(\[<`]\s?|[A-Z]{3})?"
        after = rf"(?:{self._symbol}|[^\W\d_]{{1,3}}|\s?[^\w\s][CF]?)?"
        quantity = re.compile(rf"{before}(?P<digits>{number}(?:[-–x×/]{number})*){after}")
        return quantity, str.maketrans(dict.fromkeys(groups, target[1]) | {decimal: target[0]})

    def _is_name(self, text: str, tokens: list[Token], place: int, has_words: bool) -> bool:
        """Tell a version, a section's number, a time or a telephone number from a quantity, by the words beside it."""
        token, before = tokens[place], [each for each in tokens[max(place - 3, 0) : place] if each.text != ":"]
        if not (token.text[0].isdecimal() and token.text[-1].isdecimal()) or _COUNTED.match(text, token.end):
            return False
        words = [each.text for each in before]
        label = words[-2] if words[-1:] == ["."] and len(words) > 1 and len(words[-2]) <= 4 else "".join(words[-1:])
        if _LABEL.fullmatch(label) or (label[-1:].isdecimal() and " " in token.text):
            return True
        if not _BARE_DECIMAL.fullmatch(re.split("[-–/]", token.text)[0]):
            return False
        if not has_words or _AFTER_TIME.match(text, token.end - 1):
            return True
        if not before:  # A heading, as "3.2 Methods".
            return text[token.end : token.end + 2].lstrip(" \t")[:1].isupper() or text.startswith(".", token.end)
        if words[-1].lower() in _BEFORE_TIME:
            return bool(_TIME.fullmatch(token.text))
        word = tokens[place - 1].text
        if not (word[0].isalpha() and word != word.lower()):
            return False
        opens_sentence = len(words) == 1 or not words[-2][-1].isalnum()
        return not (opens_sentence and (self._is_word(word.lower()) or word.endswith(_ENGLISH_ENDINGS)))


def _is_address(span: str) -> bool:
    """Tell an IP address or an international telephone number from groups of thousands."""
    if span.startswith("+") and span.count(" ") > 1:
        return True
    parts = span.split(".")
    return len(parts) == 4 and all(part.isdecimal() and "000" < part.zfill(3) < "256" for part in parts)


@cache
def _decimal_and_group(code: str) -> tuple[str, str] | None:
    """Return a language's decimal mark and thousands mark, or None if CLDR does not know the language."""
    from babel import localedata
    from babel.numbers import get_decimal_symbol, get_group_symbol

    language, script, region = Language.of(code)
    names = [f"{language}_{script}_{region}", f"{language}_{region}", f"{language}_{script}", language]
    locale = next(filter(localedata.exists, names), None)
    return (get_decimal_symbol(locale), get_group_symbol(locale)) if locale else None
