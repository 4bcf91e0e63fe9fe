"""Keeping a number with its unit, and writing it with the target language's decimal and thousands marks."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from ..base.direction import Direction
from ..base.languages import Language, bare_language
from .spans import OBJECT, Kind, Token

_SPACES = " \u00a0\u2009\u202f"
_SYMBOLS = (
    "[kcmdµμn]?m[²³23]?|[kmµμ]?g|[mcdh]?[lL]|t|h|hrs?|min|sec|[mµμn]s|mph|kph|rpm|mpg|ha|ft|yd|mi|lbs?|oz|gal|tb?sp|qm"
    "|[kmMGT]?Wh?|[km]?V|m?Ah|mA|[kMGT]?Hz|[kKMGTP]i?B|[kKMG]b(?:it)?(?:ps)?|[kMh]?Pa|m?bar|psi|mmHg|m?mol|k?J|kcal"
    "|[℃℉\\u3380-\\u33df]|K|kN|Nm|hp|dB|ppm|px|pt|dpi|fps|[ap]\\.m\\.?|[AP]\\.M\\.?|pm|PM"
)
# These are words in some other languages.
_ENGLISH_SYMBOLS = "am|AM|s"
# What makes a number a quantity, even after a name.
_COUNTED = re.compile(
    r"[\s-]*(?:%|per ?cent|points?|times|thousand|[mb]illions?|trillion|bn|(?:kilo|centi|milli)?(?:met(?:er|re)|gram)s?"
    r"|lit(?:er|re)s?|inch(?:es)?|f(?:oo|ee)t|yards?|miles?|acres?|pounds?|ounces?|tons?|tonnes?|gallons?|degrees?"
    r"|dollars?|euros?|cents?|seconds?|minutes?|hours?|days?|weeks?|months?|years?|mal|prozent)(?!\w)",
    re.IGNORECASE,
)
_CURRENCIES = {"USD", "EUR", "GBP", "CHF", "JPY", "CNY", "CAD", "AUD", "INR"}
# What makes it the name of something. Without its dot, "no" is no label.
_LABEL = re.compile(
    r"(?:versions?|ver|v|release|build|update|revision|rev|sections?|sec|subsection|chapters?|ch|paragraphs?|para"
    r"|clauses?|articles?|art|appendix|annex|figures?|fig|tables?|equations?|eq|steps?|items?|rules?|nr|tel|fax|windows"
    r"|abschnitt|kapitel|absatz|artikel|abbildung|abb|tabelle|ziffer|nummer|telefon)\.?|no\.",
    re.IGNORECASE,
)
# A capitalised word that ends so and opens a sentence is no name, though the model may not know it.
_ENGLISH_ENDINGS = "ly", "ing", "ed", "s"
# What stands between the numbers of a list, as in "sections 3.2, 3.3, and 3.4".
_LISTING = re.compile(r",? ?(?:and|or|to|through|und|oder|bis|[-–])? ?")
_THOUSANDS_COMMA = re.compile(r",\d{3}")
# A quote that follows no digit. In a text without one, 24" is a size in inches.
_QUOTE = re.compile(r'(?<!\d)"|[“”„«»]')
_BEFORE_TIME = {"at", "until", "till"}
_TIME = re.compile(r"(?:[01]?\d|2[0-3])\.[0-5][05]")
_AFTER_TIME = re.compile(r"\d\s?(?:(?i:[ap]\.?m)\b|o['’]clock|hrs\b|GMT|UTC|[BCEMP][DES]?S?T\b)")
_QUARTER = r"(?:[6-9]|[01]\d|2[0-3])\.(?:00|15|30|45)"
# As in "9.30 to 10.45" and "5.10 to 6 pm".
_FROM_TIME = re.compile(
    rf"{_QUARTER} (?:to|and) {_QUARTER}(?!\d|{_COUNTED.pattern})|[\d.]{{4,5}} (?:to|and) [\d.]{{1,5}} ?[ap]\.?m\b"
)
_BARE_DECIMAL = re.compile(r"\d+\.\d{1,2}")
_DIGIT = re.compile(r"\d")


class _Marks(NamedTuple):
    decimal: str
    thousands: str


class Quantities:
    """The numbers of one direction. A change of marks never changes a text's length, so offsets stay as they are."""

    def __init__(self, direction: Direction, is_word: Callable[[str], bool]) -> None:
        self._direction, self._is_word = direction, is_word
        is_english = bare_language(direction.source) in ("en", "eng")
        symbols = f"{_SYMBOLS}|{_ENGLISH_SYMBOLS}" if is_english else _SYMBOLS
        self._unit = rf"[{_SPACES}-]?(?:{symbols})(?:/(?:{symbols}|s[²2]?)){{0,2}}(?![\w'’-])"
        # The rest of "25 000", or of the range "1 000-2 000".
        groups = rf"(?:[{_SPACES}]\d{{3}}(?:[-–]\d{{1,3}}(?=[{_SPACES}]\d{{3}}))?)+(?:[.,]\d+)?(?![\w.,]?\d)"
        self._rest_of_number = re.compile(rf"(?:{groups})?(?:{self._unit})?")
        # After a placeholder, a single letter or an ordinary word is too often no unit.
        self._rest_of_placeholder = re.compile(rf"(?=[{_SPACES}]\w\w)(?!.(?:am|bar|gal|ha|mi)\b){self._unit}")

    def read(self, text: str, tokens: list[Token]) -> tuple[str, list[Token]]:
        """Return the text with its quantities as the target language writes them, and with one token for each."""
        if not any(token.is_copied_span for token in tokens):
            return text, tokens
        tokens = list(self._joined(text, tokens))
        has_words = any(token.kind is Kind.WORD or token.is_term for token in tokens)
        parts, end, last_name = [], 0, None
        for place, token in enumerate(tokens):
            written = self._localised(token.text) if token.is_copied_span else token.text
            if written == token.text:
                last_name = token if token.text[0] == "§" else last_name
                continue
            follows_name = last_name and _LISTING.fullmatch(text, last_name.end, token.start)
            if _may_be_name(text, token) and (follows_name or self._is_name(text, tokens, place, has_words)):
                last_name = token
            else:
                parts += [text[end : token.start], written]
                tokens[place], end = replace(token, text=written), token.end
        return "".join([*parts, text[end:]]), tokens

    def _joined(self, text: str, tokens: list[Token]) -> Iterator[Token]:
        """Make one token of a number or a placeholder, the groups of digits that follow it, and its unit's symbol."""
        place, has_inches = 0, '"' in text and not _QUOTE.search(text)
        while place < len(tokens):
            first, last = tokens[place], place
            end = self._end_of_quantity(text, first, has_inches) if first.is_copied_span else first.end
            while last + 1 < len(tokens) and tokens[last + 1].start < end and not tokens[last + 1].is_term:
                last += 1
            end = tokens[last].end
            yield Token(first.start, end, text[first.start : end], Kind.SPAN) if last > place else first
            place = last + 1

    def _end_of_quantity(self, text: str, span: Token, has_inches: bool) -> int:
        # In "7a.m.", the number's own token has taken a letter.
        end = span.start + len(span.text.rstrip("apAP")) if span.text[0].isdecimal() else span.end
        if not text[end - 1].isdecimal():
            unit = self._rest_of_placeholder.match(text, end) if span.text[0] in f"%{{${OBJECT}" else None
            return unit.end() if unit else end
        if has_inches and text.startswith('"', end):
            return end + 1
        rest = self._rest_of_number.match(text, end)
        return rest.end() if rest else end

    def _localised(self, span: str) -> str:
        """Return a span with the target's marks if it is a number or a range, with any sign, currency or unit."""
        if span.isalnum() or not _DIGIT.search(span) or not self._conversion:
            return span
        quantity, marks = self._conversion
        if not (found := quantity.fullmatch(span)) or _AFTER_TIME.search(span) or _is_address(span):
            return span
        return span[: found.start("digits")] + found["digits"].translate(marks) + span[found.end("digits") :]

    @cached_property
    def _conversion(self) -> tuple[re.Pattern[str], dict[int, str]] | None:
        """The pattern of a quantity in the source language, and the target's mark for each of its marks."""
        source, target = map(_marks_of, self._direction)
        if not (source and target) or source == target:
            return None
        apostrophes = "'’" if source.thousands in "'’" else ""
        # In English, "on May 5 300 people came" is likelier than thousands after an ordinary space.
        spaces = _SPACES if source.decimal == "," else _SPACES.replace(" ", "")
        thousands = source.thousands + apostrophes + spaces
        marks = dict.fromkeys(thousands, target.thousands) | {source.decimal: target.decimal}
        return _quantity_pattern(source.decimal, thousands, self._unit), str.maketrans(marks)

    def _is_name(self, text: str, tokens: list[Token], place: int, has_words: bool) -> bool:
        """Tell a version, a section's number, a time or a telephone number from a quantity, by the words beside it."""
        token = tokens[place]
        before = [each.text for each in tokens[max(place - 3, 0) : place] if each.text != ":"]
        label = _last_word(before)
        goes_on_with_digits = label[-1:].isdecimal() and " " in token.text  # As in "030 123 456".
        if _LABEL.fullmatch(label) or goes_on_with_digits:
            return True
        if not _BARE_DECIMAL.fullmatch(re.split("[-–/]", token.text)[0]):
            return False
        if not has_words or _AFTER_TIME.match(text, token.end - 1) or _FROM_TIME.match(text, token.start):
            return True
        if not before:  # A heading, as "3.2 Methods".
            return text[token.end : token.end + 2].lstrip(" \t")[:1].isupper() or text.startswith(".", token.end)
        if label.lower() in _BEFORE_TIME:
            return bool(_TIME.fullmatch(token.text))
        opens_sentence = len(before) == 1 or not before[-2][-1].isalnum()
        return self._is_product(tokens[place - 1].text, opens_sentence)

    def _is_product(self, word: str, opens_sentence: bool) -> bool:
        """Return whether a word's capitals make it a name that a version may follow, as "Python" or "iOS"."""
        if not word[0].isalpha() or word == word.lower() or word in _CURRENCIES:
            return False
        return not (opens_sentence and (self._is_word(word.lower()) or word.endswith(_ENGLISH_ENDINGS)))


def _may_be_name(text: str, number: Token) -> bool:
    """Return whether nothing marks a number as a quantity: no sign, unit or word of measure, and no "1,250"."""
    is_bare = number.text[0].isdecimal() and number.text[-1].isdecimal()
    return is_bare and not _COUNTED.match(text, number.end) and not _THOUSANDS_COMMA.search(number.text)


def _last_word(texts: list[str]) -> str:
    """Return the last of some tokens' texts, or the last two if they are an abbreviation and its dot."""
    is_abbreviation = len(texts) > 1 and texts[-1] == "." and len(texts[-2]) <= 4
    return "".join(texts[-2:] if is_abbreviation else texts[-1:])


def _quantity_pattern(decimal: str, thousands: str, unit: str) -> re.Pattern[str]:
    """Return the pattern of a number or a range with these marks, and with any sign, currency or unit."""
    group = f"[{re.escape(thousands)}]"
    # India writes groups of two before the last group.
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d\d(?={group}))*(?:{group}\d{{3}})+"
    number = rf"(?:{grouped}|0|[1-9]\d*)(?:{re.escape(decimal)}\d+)?"
    # Any symbol but those of sections, paths and placeholders, as in "US$ 5"; or a code, as in "EUR5".
    currency = r"[A-Z]{0,3}[^\w\s§#№.,:/\\@%{(\[<`]\s?|[A-Z]{3}"
    # As in "2.5bn", "2.5 %" and "2.5 °C".
    ending = rf"{unit}|[^\W\d_]{{1,3}}|\s?[^\w\s][CF]?"
    return re.compile(rf"[-+−±~≈<>≤≥]?(?:{currency})?(?P<digits>{number}(?:[-–x×/]{number})*)(?:{ending})?")


def _is_address(span: str) -> bool:
    """Tell an IP address or an international telephone number from groups of thousands."""
    if span.startswith("+") and span.count(" ") > 1:
        return True
    parts = span.split(".")
    return len(parts) == 4 and all(part.isdecimal() and "000" < part.zfill(3) < "256" for part in parts)


@cache
def _marks_of(code: str) -> _Marks | None:
    """Return a language's decimal mark and thousands mark, or None if CLDR does not know the language."""
    from babel import localedata
    from babel.numbers import get_decimal_symbol, get_group_symbol

    language, script, region = Language.of(code)
    names = [f"{language}_{script}_{region}", f"{language}_{region}", f"{language}_{script}", language]
    locale = next(filter(localedata.exists, names), None)
    return _Marks(get_decimal_symbol(locale), get_group_symbol(locale)) if locale else None
