"""Preparing a sentence for the model: plain spelling, and a stand-in for each span."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from .spans import OBJECT, Kind, Token, needs_space
from .spelling import Spelling

# What may stand between two spans that travel as one, as in "3, 4" or "{a}/{b}".
_BETWEEN_SPANS = set(",.:;/-–")
# Every model learns to copy numbers. The first are those that translators are least likely to spell out.
_STAND_INS = [*map(str, range(23, 30)), *map(str, range(13, 20)), *"5678934"]


@dataclass
class Masked:
    """A sentence as the model gets it."""

    tokens: list[Token]
    capitals: bool = False
    # By the span's place among the tokens: a number that the model sees instead, and that shows where it belongs.
    stand_ins: dict[int, str] = field(default_factory=dict)
    text: str = ""
    protected: bool = True

    def terms(self) -> list[int]:
        return [place for place, token in enumerate(self.tokens) if token.kind is Kind.TERM]


def unprotected(tokens: list[Token]) -> Masked:
    """Give the model the sentence as it is, but for terms and for inline elements that are not translated."""
    for token in tokens:
        if not token.is_term:
            token.kind, token.shown = (Kind.DECORATION, "") if token.text == OBJECT else (Kind.WORD, token.text)
    return _write(Masked(tokens, protected=False))


class Masker:
    def __init__(self, spelling: Spelling, numbers: Collection[str]) -> None:
        """`numbers` are those that are one token in both of the model's languages."""
        self._spelling, self._numbers = spelling, numbers
        self._stand_ins = [number for number in _STAND_INS if number in numbers]

    def mask(self, line: str, tokens: list[Token]) -> Masked | None:
        """Return a sentence of the `line` in the model's terms, or None if it has no word to translate."""
        capitals = self._spelling.show(tokens)
        for token in tokens:
            if token.shown and not self._spelling.knows(token.shown):
                token.kind, token.shown = Kind.DECORATION if token.kind is Kind.PUNCTUATION else Kind.SPAN, ""
        if not any(token.kind is Kind.WORD or token.is_term for token in tokens):
            return None
        return self._with_stand_ins(Masked(_merge_spans(line, tokens), capitals), failed=())

    def again(self, masked: Masked, places: Sequence[int]) -> Masked:
        """Return the sentence for another try, with a new stand-in for each span or term at these `places`."""
        tokens = list(masked.tokens)
        for place in places:
            tokens[place] = replace(tokens[place], kind=Kind.SPAN, shown="")
        kept = {place: number for place, number in masked.stand_ins.items() if place not in places}
        return self._with_stand_ins(replace(masked, tokens=tokens, stand_ins=kept), failed=masked.stand_ins.values())

    def _with_stand_ins(self, masked: Masked, failed: Collection[str]) -> Masked:
        """A number that is one token stands for itself. When the stand-ins run out, a span is left out instead."""
        used = {*failed, *masked.stand_ins.values()}
        for place, token in enumerate(masked.tokens):
            if token.kind is Kind.SPAN and place not in masked.stand_ins:
                own = [token.text] if token.text in self._numbers else []
                if number := next((number for number in own + self._stand_ins if number not in used), None):
                    masked.stand_ins[place] = number
                    used.add(number)
        return _write(masked)


def _merge_spans(line: str, tokens: list[Token]) -> list[Token]:
    """Make one token of neighbouring spans, and of decorations that touch."""
    merged: list[Token] = []
    for token in tokens:
        first = len(merged) - 1 - (len(merged) > 1 and merged[-1].text in _BETWEEN_SPANS)
        if merged and all(each.kind is Kind.SPAN and not each.is_term for each in (merged[first], token)):
            start = merged[first].start
            merged[first:] = [Token(start, token.end, line[start : token.end], Kind.SPAN)]
        elif merged and merged[-1].end == token.start and merged[-1].kind is token.kind is Kind.DECORATION:
            merged[-1] = replace(merged[-1], end=token.end, text=merged[-1].text + token.text)
        else:
            merged.append(token)
    return merged


def _write(masked: Masked) -> Masked:
    """Fill in the text. A stand-in, or the gap of a hidden token, must not run into the word beside it."""
    text, end, spaced, apart = "", 0, False, False
    for place, token in enumerate(masked.tokens):
        stand_in = masked.stand_ins.get(place)
        shown = stand_in or token.shown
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
