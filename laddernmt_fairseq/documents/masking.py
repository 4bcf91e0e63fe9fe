"""Preparing a sentence for the model: plain spelling, and a stand-in for each span."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import regex

from ..subwords.codec import Side
from .marks import count_final_marks
from .sentences import CLAUSE_ENDS
from .spans import OBJECT, UNSPACED, Kind, Token, needs_space
from .spelling import LABEL_WORDS, Spelling

# What may stand between two spans that travel as one, as in "3, 4" or "{a}/{b}".
_BETWEEN_SPANS = set(",.:;/-–")
# Every model learns to copy numbers. The first are those that translators are least likely to spell out.
_STAND_INS = [*map(str, range(23, 30)), *map(str, range(13, 20)), *"5678934"]
# A sentence that is cut for its many spans keeps this many stand-ins free, for another try.
_SPARE_STAND_INS = 2
_LABEL_ENDS = ":", "...", "…"
_CLOSING = {"(": ")"} | {quote: quote for quote in ('"', "'", r"\"", r"\'")}
_SPACED_WORD_END = regex.compile(rf"[\w--[{UNSPACED}]]", regex.VERSION1)


@dataclass
class Masked:
    """A sentence as the model gets it."""

    tokens: list[Token]
    capitals: bool = False
    # By the span's place among the tokens: a number that the model sees instead, and that shows where it belongs.
    stand_ins: dict[int, str] = field(default_factory=dict)
    text: str = ""
    protected: bool = True
    # How many of the last tokens are final marks, such as a colon.
    final_marks: int = 0
    # It has no final mark, and its translation must have none either.
    is_label: bool = False
    # The model sees a full stop that is no token of the source.
    adds_stop: bool = False
    # It is a part of a sentence and starts in lower case, and so should its translation.
    is_fragment: bool = False

    def terms(self) -> list[int]:
        return [place for place, token in enumerate(self.tokens) if token.kind is Kind.TERM]


def unprotected(tokens: list[Token]) -> Masked:
    """Give the model the sentence as it is, but for terms and for inline elements that are not translated."""
    for token in tokens:
        if not token.is_term:
            token.kind, token.shown = (Kind.DECORATION, "") if token.text == OBJECT else (Kind.WORD, token.text)
    return _write(Masked(tokens, protected=False))


class Masker:
    def __init__(self, spelling: Spelling, source: Side, target: Side) -> None:
        self._spelling, self._numbers = spelling, _whole_numbers(source, target)
        self._stand_ins = [number for number in _STAND_INS if number in self._numbers]

    def mask(self, line: str, tokens: list[Token], exact_end: bool) -> list[Masked]:
        """Return a sentence of the `line` in the model's terms, or nothing if it has no word to translate.

        One with more spans than there are stand-ins comes in parts. Unless `exact_end`, a long sentence without a final
        mark may get one.
        """
        capitals = self._spelling.show(tokens)
        self._hide_unknown(tokens)
        if not any(token.kind is Kind.WORD or token.is_term for token in tokens):
            return []
        whole = self._masked(_merge_spans(line, _with_their_quotes(line, tokens)), capitals, exact_end)
        spans = [place for place, token in enumerate(whole.tokens) if token.kind is Kind.SPAN]
        parts = [whole]
        if self._stand_ins and len(whole.stand_ins) < len(spans):
            *firsts, last = _split_among(whole.tokens, spans, most=max(len(self._stand_ins) - _SPARE_STAND_INS, 1))
            parts = [self._masked(part, capitals, exact_end=True) for part in firsts]
            parts.append(self._masked(last, capitals, exact_end))
        for part in parts:
            part.is_fragment = _is_fragment(line, part)
        return parts

    def _hide_unknown(self, tokens: list[Token]) -> None:
        """Make a span of a word with a letter that the model never saw, and a decoration of such a mark."""
        first_final = len(tokens) - count_final_marks([token.text for token in tokens])
        for place, token in enumerate(tokens):
            if token.shown and not self._spelling.knows(token.shown):
                token.shown = ""
                if place < first_final:  # Final marks are put back in any case.
                    token.kind = Kind.DECORATION if token.kind is Kind.PUNCTUATION else Kind.SPAN

    def _masked(self, tokens: list[Token], capitals: bool, exact_end: bool) -> Masked:
        marks = count_final_marks([token.text if token.kind is Kind.PUNCTUATION else "" for token in tokens])
        masked = self._with_stand_ins(Masked(tokens, capitals, final_marks=marks), failed=())
        is_short = len(masked.text.split()) <= LABEL_WORDS
        if marks:
            if is_short and "".join(token.text for token in tokens[-marks:]) in _LABEL_ENDS:
                self._show_as_sentence(masked)
        elif tokens[-1].kind is Kind.SPAN and tokens[-1].text.endswith("."):
            masked.adds_stop = True  # The dot of "p.m." is also the full stop.
        elif is_short and _SPACED_WORD_END.match(masked.text[-1:]):
            masked.is_label = True
            self._show_as_sentence(masked)
        else:
            ends_within_quotes = count_final_marks([token.text for token in tokens[-2:-1]]) > 0
            masked.is_label = exact_end and not ends_within_quotes
        return _write(masked) if masked.adds_stop or masked.is_label else masked

    def _show_as_sentence(self, label: Masked) -> None:
        """A model that learned from sentences translates a few words better if they look like one that it knows."""
        first = label.tokens[0]
        if first.kind is Kind.WORD and not label.capitals:
            first.shown = self._spelling.as_one_token(first.shown)
        if self._spelling.knows("."):
            label.adds_stop = True
            for mark in label.tokens[len(label.tokens) - label.final_marks :]:
                mark.shown = ""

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


def _whole_numbers(source: Side, target: Side) -> set[str]:
    """Return the numbers that are one token in both languages."""
    symbols = enumerate(source.vocabulary.symbols)
    numbers = {source.text([token]) for token, symbol in symbols if symbol[-1:].isdecimal()}
    return {number for number in numbers if number.isdecimal() and source.is_token(number) and target.is_token(number)}


def _is_fragment(line: str, part: Masked) -> bool:
    """Return whether it starts in lower case, and is a label or a clause rather than a careless sentence."""
    first, last = part.tokens[0], part.tokens[-1]
    before = line[max(first.start - 2, 0) : first.start].strip()
    follows_clause = before in CLAUSE_ENDS or line.endswith(("…", "..."), 0, first.start)
    return first.text.islower() and (part.is_label or follows_clause or last.text in CLAUSE_ENDS)


def _split_among(tokens: list[Token], spans: list[int], most: int) -> Iterator[list[Token]]:
    """Cut a sentence into parts with at `most` so many of its `spans`, at the end of a clause where there is one."""
    start = 0
    while len(spans) > most:
        cuts = range(spans[most], spans[0], -1)
        cut = next((cut for cut in cuts if tokens[cut - 1].text in CLAUSE_ENDS), spans[most])
        yield tokens[start:cut]
        start, spans = cut, [place for place in spans if place >= cut]
    yield tokens[start:]


def _with_their_quotes(line: str, tokens: list[Token]) -> list[Token]:
    """Make the quotes or brackets round a lone span, as in '%s', a part of it."""
    merged: list[Token] = []
    for token in tokens:
        merged.append(token)
        if len(merged) > 2 and merged[-2].is_copied_span:
            opening, span, closing = merged[-3:]
            touch = opening.end == span.start and span.end == closing.start
            is_quoted_word = span.text.isalnum() and opening.text == '"'  # The model sets such marks as is usual.
            if touch and not is_quoted_word and _CLOSING.get(opening.text) == closing.text:
                merged[-3:] = [Token(opening.start, closing.end, line[opening.start : closing.end], Kind.SPAN)]
    return merged


def _merge_spans(line: str, tokens: list[Token]) -> list[Token]:
    """Make one token of neighbouring spans, and of decorations that touch."""
    merged: list[Token] = []
    for token in tokens:
        first = -2 if len(merged) > 1 and merged[-1].text in _BETWEEN_SPANS else -1
        if merged and merged[first].is_copied_span and token.is_copied_span:
            start = merged[first].start
            merged[first:] = [Token(start, token.end, line[start : token.end], Kind.SPAN)]
        elif merged and merged[-1].end == token.start and merged[-1].kind is token.kind is Kind.DECORATION:
            merged[-1] = replace(merged[-1], end=token.end, text=merged[-1].text + token.text)
        else:
            merged.append(token)
    return merged


def _write(masked: Masked) -> Masked:
    """Fill in the text. A stand-in, or the gap of a hidden token, must not run into the word beside it."""
    text, end = "", 0
    # Since the last word that the model sees: whether the source had a space, and whether it had a span.
    has_space = after_span = False
    for place, token in enumerate(masked.tokens):
        stand_in = masked.stand_ins.get(place)
        shown = stand_in or token.shown
        touches, end = token.start == end, token.end
        has_space |= not touches
        if not shown:
            after_span = True
            continue
        if after_span and touches and shown in ".,;:!?)":
            has_space = False
        would_run_together = (after_span or stand_in) and needs_space(text, shown)
        if text and (has_space or would_run_together):
            text += " "
        text, has_space, after_span = text + shown, False, bool(stand_in)
    masked.text = text + "." * masked.adds_stop
    return masked
