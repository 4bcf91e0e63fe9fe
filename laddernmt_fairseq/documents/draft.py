"""A model's output as a list of words that know their source tokens, and writing it out as text."""

from dataclasses import dataclass

import regex

from .alignment import GUESSED, Link
from .marks import CLOSING_MARKS, OPENING_MARKS
from .masking import Masked
from .sentences import DOTTED_ORDINALS
from .spans import UNSPACED, Kind
from .spelling import upper_case

_WORD = regex.compile(rf"(\s*)(\p{{N}}+|[\p{{L}}\p{{M}}\u200c\u200d--[{UNSPACED}]]+|\S\p{{M}}*)", regex.VERSION1)
_ORDINAL = regex.compile(r"(\d+)(?:st|nd|rd|th)")
_UNSPACED = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uff65]")


@dataclass(slots=True)
class Word:
    """A word or a mark of the output."""

    text: str
    spaced: bool  # A space stands before it.
    origin: int | None = None  # The place of its source token.
    likeness: float = 0
    fixed: bool = False  # It is a span or a term.

    @property
    def weight(self) -> float:
        """How sure its origin is."""
        return 1 if self.likeness else GUESSED


def split_words(text: str) -> list[Word]:
    return [Word(word, bool(space)) for space, word in _WORD.findall(text)]


def is_unspaced(text: str) -> bool:
    """Return whether a word or a mark is of a script that puts no spaces between words."""
    return bool(_UNSPACED.match(text))


class Draft:
    """What the model wrote for a masked sentence, while it is turned into the translation."""

    def __init__(self, masked: Masked, text: str, target_lang: str) -> None:
        self.masked, self.tokens, self.lang = masked, masked.tokens, target_lang
        self.words = split_words(text)
        # The places of the source's spans, terms, brackets and quotes that are among the words by now.
        self.placed: set[int] = set()

    def replace(self, start: int, end: int, place: int) -> None:
        """Put the span or term at this `place` of the source in the stead of some words."""
        self.words[start:end] = [Word(self.tokens[place].text, self.words[start].spaced, place, 1, fixed=True)]
        self.placed.add(place)

    def write(self, line: str) -> tuple[str, list[Link]]:
        """Return the text, and the link of each of its words to the source `line`."""
        escaped = self._escaped_quotes()
        text, links, before = "", [], None
        for word in self.words:
            if before and word.text == "." and before.fixed and before.text.endswith("."):
                continue  # The dot of "p.m." is also the full stop.
            written = "\\" * (word.text in escaped) + self._spelled(word, line)
            if before and self._are_spaced(before, word):
                text += " "
            if word.origin is not None:
                token = self.tokens[word.origin]
                copied = written == line[token.start : token.end]
                links.append(Link(token.start, token.end, len(text), len(text) + len(written), word.weight, copied))
            text, before = text + written, word
        return text, links

    def _escaped_quotes(self) -> set[str]:
        """Return the quotes that the source writes only after a backslash."""
        marks = {token.text for token in self.tokens if token.kind is Kind.PUNCTUATION}
        return {quote for quote in "'\"" if f"\\{quote}" in marks and quote not in marks}

    def _are_spaced(self, before: Word, word: Word) -> bool:
        """Return whether a space parts two words. Nothing may stick to a span that would read as a part of it."""
        if word.spaced:
            return True
        if before.fixed and word.fixed:
            return self._is_span(before) and self._is_span(word)
        if self._is_span(before):
            hyphen = word.text == "-" and (before.text.isalnum() or before.text[-1].isdecimal())
            return not (word.text[0] in CLOSING_MARKS or hyphen or is_unspaced(word.text))
        if self._is_span(word):
            hyphen = before.text == "-" and not before.spaced and word.text.isalnum()
            return not (before.text in OPENING_MARKS or hyphen or is_unspaced(before.text))
        return False

    def _is_span(self, word: Word) -> bool:
        """Return whether a word is a span or a term, but no decoration."""
        return word.fixed and self.tokens[word.origin or 0].kind is not Kind.DECORATION

    def _spelled(self, word: Word, line: str) -> str:
        """Return a word in the capitals of its source, and an ordinal number as the target language writes it."""
        token = None if word.origin is None else self.tokens[word.origin]
        if not (token and word.fixed):
            capitals = self.masked.capitals or (token and token.capitals and word.likeness)
            return upper_case(word.text, self.lang) if capitals else word.text
        if token.is_term:
            opens = word is self.words[0] and word.text.islower() and line[self.tokens[0].start].isupper()
            text = word.text[0].upper() + word.text[1:] if opens else word.text
            return upper_case(text, self.lang) if self.masked.capitals else text
        if self.lang in DOTTED_ORDINALS and (ordinal := _ORDINAL.fullmatch(word.text)):
            before_full_stop = self.words[-1].text == "." and word is self.words[-2]
            return ordinal[1] if before_full_stop else f"{ordinal[1]}."
        return word.text
