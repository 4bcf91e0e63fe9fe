"""Preparing a sentence for the model: plain spelling, and a stand-in for each span."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import regex

from .spans import OBJECT, Kind, Token, needs_space
from .spelling import Spelling

_NUMERIC = regex.compile(r"\P{L}*\p{N}|%[^a-zA-Z]*[diuf]$")
# What may stand between two spans that travel as one, as in "3, 4" or "{a}/{b}".
_BETWEEN_SPANS = set(",.:;/-–")


class StandIn(NamedTuple):
    """A word that a model reliably translates, and that therefore shows where a span belongs."""

    source: str
    target: str


# Gives the stand-ins for a number, or for any other span, the best first.
StandIns = Callable[[bool], Sequence[StandIn]]


@dataclass
class Masked:
    """A sentence as the model gets it. The keys are places among its tokens."""

    tokens: list[Token]
    capitals: bool
    text: str = ""
    stand_ins: dict[int, StandIn] = field(default_factory=dict)


def unprotected(tokens: list[Token]) -> Masked:
    """Give the model the sentence as it is, but for inline elements that are not translated."""
    for token in tokens:
        if token.kind is not Kind.TERM:
            token.kind, token.shown = (Kind.DECORATION, "") if token.text == OBJECT else (Kind.WORD, token.text)
    return _write(Masked(tokens, capitals=False))


def mask(line: str, tokens: list[Token], spelling: Spelling, stand_ins: StandIns) -> Masked | None:
    """Return a sentence of the `line` in the model's terms, or None if it has no word to translate."""
    capitals = spelling.show(tokens)
    for token in tokens:
        if token.shown and not spelling.knows(token.shown):
            token.kind, token.shown = Kind.DECORATION if token.kind is Kind.PUNCTUATION else Kind.SPAN, ""
    if not any(token.kind is Kind.WORD or token.is_term for token in tokens):
        return None
    return with_stand_ins(Masked(_merge_spans(line, tokens), capitals), stand_ins)


def with_stand_ins(masked: Masked, stand_ins: StandIns) -> Masked:
    """Give each span a stand-in that the sentence does not hold. When they run out, a span is left out instead."""
    used = " ".join(token.shown for token in masked.tokens).casefold() + " "
    masked = Masked(masked.tokens, masked.capitals)
    for place, token in enumerate(masked.tokens):
        if token.kind is Kind.SPAN:
            for stand_in in stand_ins(bool(_NUMERIC.match(token.text))):
                if not any(word.casefold() in used for word in stand_in):
                    masked.stand_ins[place] = stand_in
                    used += " ".join(stand_in).casefold() + " "
                    break
    return _write(masked)


def hide_terms(masked: Masked, places: Sequence[int], stand_ins: StandIns) -> Masked:
    """Return the sentence with these terms as spans."""
    tokens = list(masked.tokens)
    for place in places:
        tokens[place] = replace(tokens[place], kind=Kind.SPAN, shown="")
    return with_stand_ins(Masked(tokens, masked.capitals), stand_ins)


def _merge_spans(line: str, tokens: list[Token]) -> list[Token]:
    merged: list[Token] = []
    for token in tokens:
        first = len(merged) - 1 - (len(merged) > 1 and merged[-1].text in _BETWEEN_SPANS)
        if merged and all(each.kind is Kind.SPAN and not each.is_term for each in (merged[first], token)):
            start = merged[first].start
            merged[first:] = [Token(start, token.end, line[start : token.end], Kind.SPAN)]
        else:
            merged.append(token)
    return merged


def _write(masked: Masked) -> Masked:
    """Fill in the text. A stand-in, or the gap of a hidden token, must not run into the word beside it."""
    text, end, spaced, apart = "", 0, False, False
    for place, token in enumerate(masked.tokens):
        stand_in = masked.stand_ins.get(place)
        shown = stand_in.source if stand_in else token.shown
        touches, end = token.start == end, token.end
        spaced |= not touches
        if not shown:
            apart = True
            continue
        if apart and touches and shown in ".,;:!?)":
            spaced = False
        if text and (spaced or ((apart or stand_in) and needs_space(text, shown))):
            text += " "
        text, spaced, apart = text + shown, False, bool(stand_in)
    masked.text = text
    return masked
