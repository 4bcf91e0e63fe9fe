"""Turning the model's output into the translation: each span and each term goes in exactly once."""

from dataclasses import dataclass
from itertools import pairwise

import regex

from .alignment import GUESSED, Glosses, Link, match_words
from .marks import Mark, Piece, count_final_marks, match_marks, paired_marks, partner, plain_mark
from .masking import Masked
from .sentences import DOTTED_ORDINALS
from .spans import UNSPACED, Kind, Token
from .spelling import plain_form, upper_case

# A word of the output is the model's own word for a term if the two are this alike, which takes both directions.
SAME_WORD = 0.9

_WORD = regex.compile(rf"(\s*)(\p{{N}}+|[\p{{L}}\p{{M}}\u200c\u200d--[{UNSPACED}]]+|\S\p{{M}}*)", regex.VERSION1)
_ORDINAL = regex.compile(r"(\d+)(?:st|nd|rd|th)")
_UNSPACED = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uff65]")
_OWN_QUESTION_MARKS = {"ar": "؟", "el": ";", "fa": "؟", "ja": "。", "ur": "؟"}
_WIDE = {ord(mark): ord(mark) + 0xFEE0 for mark in ",;:!?"}
_OPENS, _CLOSES = set("([\"'“„‚‘«»¿¡"), set(".,;:!?)]\"'“”’«»…")


@dataclass(slots=True)
class _Word:
    text: str
    spaced: bool  # A space stands before it.
    origin: int | None = None  # The place of its source token.
    likeness: float = 0
    fixed: bool = False  # It is a span or a term.


class Output:
    """One draft of a masked sentence. `align` must come before `finish` wherever `needs_alignment` holds."""

    def __init__(self, masked: Masked, draft: str, target_lang: str) -> None:
        self._masked, self._tokens, self._lang = masked, masked.tokens, target_lang
        self._words = _words(draft)
        self._placed: set[int] = set()
        for place, number in masked.stand_ins.items():
            self._claim_stand_in(place, number)
        for place in masked.terms():
            self._claim_term(place, self._tokens[place].text)
        # The source's brackets and quotes, by their places.
        self._marks: dict[int, Mark] = {}
        if masked.protected:
            self._claim_marks()
            self._end_as_the_source()
        # The spans and terms that `finish` put beside their neighbours, since the model did not place them.
        self.guessed: tuple[str, ...] = ()

    @property
    def needs_alignment(self) -> bool:
        return bool(self._missing()) or any(token.capitals for token in self._tokens)

    def source_words(self) -> list[str]:
        return [token.shown for token in self._tokens if token.kind in (Kind.WORD, Kind.TERM)]

    def target_words(self) -> list[str]:
        return [word.text for word in self._words if not word.fixed and word.text.isalpha()]

    def align(self, glosses: Glosses, back_glosses: Glosses) -> None:
        """Link each word to a source token, and put each term in the place of the model's word, if that is plain."""
        tokens, words = self._tokens, self._words
        seen = [place for place, token in enumerate(tokens) if token.shown or place in self._placed]
        if not (seen and words):
            return
        source = [tokens[place].shown or self._masked.stand_ins[place] for place in seen]
        known = {at: seen.index(word.origin) for at, word in enumerate(words) if word.origin is not None}
        matches = match_words(source, [word.text for word in words], glosses, back_glosses, known)
        for at, match in matches.items():
            words[at].origin, words[at].likeness = seen[match.source], match.likeness
        for place in set(self._masked.terms()) - self._placed:
            own = [at for at, word in enumerate(words) if word.origin == place and word.likeness >= SAME_WORD]
            if own and tokens[place].shown.isalpha() and len(words[own[0]].text) > 1:
                self._fix(place, own[0], own[0] + 1)

    def lost(self) -> list[int]:
        """Return the places of the stand-ins and terms that the model saw, but whose translation was not found."""
        return [place for place in (*self._masked.stand_ins, *self._masked.terms()) if place not in self._placed]

    def finish(self, line: str) -> tuple[str, list[Link]]:
        """Return the text, and the link of each of its words to the source `line`."""
        self._insert_missing()
        escaped = self._escaped_quotes() if "\\" in line else set()
        text, links, before = "", [], None
        for word in self._words:
            token = None if word.origin is None else self._tokens[word.origin]
            written = self._written(word, token, line)
            if before and word.text == "." and before.fixed and before.text.endswith("."):
                continue
            if written in escaped:
                written = f"\\{written}"
            if before and self._spaced(before, word):
                text += " "
            if token:
                weight = 1 if word.likeness else GUESSED
                copied = written == line[token.start : token.end]
                links.append(Link(token.start, token.end, len(text), len(text) + len(written), weight, copied))
            text, before = text + written, word
        return text, links

    def _missing(self) -> list[int]:
        wanted = Kind.SPAN, Kind.DECORATION, Kind.TERM
        places = (place for place, token in enumerate(self._tokens) if token.kind in wanted or place in self._marks)
        return [place for place in places if place not in self._placed]

    def _escaped_quotes(self) -> set[str]:
        """Return the quotes that the source writes only after a backslash."""
        marks = {token.text for token in self._tokens if token.kind is Kind.PUNCTUATION}
        return {quote for quote in "'\"" if f"\\{quote}" in marks and quote not in marks}

    def _claim_stand_in(self, place: int, number: str) -> None:
        """Put a span in the place of its stand-in. If the model wrote that again, the others go."""
        free = [(at, word.text) for at, word in enumerate(self._words) if not word.fixed]
        # The model may have run it into other digits.
        others = self._masked.stand_ins.values()
        found = [at for at, text in free if text == number]
        found = found or [at for at, text in free if number in text and text not in others]
        if found:
            best = self._nearest(place, found)
            self._fix(place, best, best + 1)
            self._words = [word for at, word in enumerate(self._words) if at == best or at not in found]

    def _claim_term(self, place: int, translation: str) -> None:
        """Take the words of a term's translation, if the model wrote them by itself."""
        wanted = [word.text.casefold() for word in _words(translation)]
        keys = [None if word.fixed else word.text.casefold() for word in self._words]
        if found := [at for at, key in enumerate(keys) if key == wanted[0] and keys[at : at + len(wanted)] == wanted]:
            best = self._nearest(place, found)
            self._fix(place, best, best + len(wanted))

    def _claim_marks(self) -> None:
        """Match the model's brackets and quotes with the source's, and drop those that it has too many."""
        tokens, words = self._tokens, self._words
        both = [token.text for token in tokens] + [word.text for word in words]
        if all(text.isalnum() or text in ".," for text in both):
            return
        touch = [False, *(before.end == after.start for before, after in pairwise(tokens)), False]
        texts = [token.text if token.kind is Kind.PUNCTUATION else "x" for token in tokens]
        source = paired_marks([Piece(text, not touch[at], not touch[at + 1]) for at, text in enumerate(texts)])
        free = [True, *(word.spaced for word in words[1:]), True]
        pieces = [Piece("x" if word.fixed else word.text, free[at], free[at + 1]) for at, word in enumerate(words)]
        output = paired_marks(pieces)
        self._marks, matched = {mark.place: mark for mark in source}, match_marks(source, output)
        for own, mark in matched.items():
            if mark:
                words[own.place].origin, words[own.place].likeness = mark.place, 1
                self._placed.add(mark.place)
        spare = {mark.place for mark in output}
        if any(plain_mark(texts[place]) == "'" for place in self._marks.keys() - self._placed):
            # Without its partner, a single quote passes for an apostrophe.
            spare |= {at for at, piece in enumerate(pieces) if plain_mark(piece.text) == "'" and any(piece[1:])}
        for at in sorted(spare - {mark.place for mark in matched}, reverse=True):
            dropped = words.pop(at)
            if [word.text for word in words[at - 1 : at + 1]] == [".", "."]:
                words.pop(at)
            for word in words[at : at + 1]:
                word.spaced = word.spaced or (dropped.spaced and word.text not in _CLOSES)

    def _end_as_the_source(self) -> None:
        """A model that only saw statements puts a full stop after questions, headings and colons too."""
        masked, words = self._masked, self._words
        marks = self._tokens[len(self._tokens) - masked.final_marks :]
        ending = "".join(mark.text for mark in marks)
        wanted = "".join(map(plain_form, ending))
        start = len(words) - count_final_marks(["" if word.fixed else word.text for word in words])
        written = "".join(word.text for word in words[start:])
        if not start or (wanted == "." and marks[0].shown):
            return
        if masked.is_label:
            del words[start:]
        elif ending and written not in (ending, _OWN_QUESTION_MARKS.get(self._lang) if wanted == "?" else None):
            text = ending if ending == "…" else wanted.translate(_WIDE) if _UNSPACED.match(written) else wanted
            spaced = ".." in wanted and self._tokens[-len(marks) - 1].end < marks[0].start
            words[start:] = [_Word(text, spaced)]

    def _nearest(self, place: int, found: list[int]) -> int:
        expected = (place + 0.5) / len(self._tokens) * len(self._words) - 0.5
        return min(found, key=lambda at: abs(at - expected))

    def _fix(self, place: int, start: int, end: int) -> None:
        self._words[start:end] = [_Word(self._tokens[place].text, self._words[start].spaced, place, 1, fixed=True)]
        self._placed.add(place)

    def _insert_missing(self) -> None:
        """Put each span that the model did not place beside the translation of its neighbour, in the source's order."""
        least = 0
        for place in self._missing():
            if place in self._marks:
                self._insert_mark(self._marks[place])
                continue
            token = self._tokens[place]
            at = max(self._gap_for(place), least)
            touches_left, touches_right = self._touches(place)
            self._words.insert(at, _Word(token.text, not touches_left, place, 1, fixed=True))
            if token.kind is not Kind.DECORATION:
                self.guessed += (token.text,)
            elif at + 1 < len(self._words):
                after = self._words[at + 1]
                after.spaced = not touches_right and (after.spaced or not at or after.text not in _CLOSES)
            self._placed.add(place)
            least = at + 1

    def _insert_mark(self, mark: Mark) -> None:
        """Put in a bracket or a quote that the model lost: in order with the others, and round at least one word."""
        words = self._words
        others = [(at, self._marks[word.origin]) for at, word in enumerate(words) if word.origin in self._marks]
        others = [
            (at, other) for at, other in others if other.is_quote == mark.is_quote and not words[at].text.isalnum()
        ]
        before = max((at for at, other in others if other.place < mark.place), default=-1)
        after = min((at for at, other in others if other.place > mark.place), default=len(words))
        last_word = len(words) - 1 - count_final_marks([word.text for word in words])
        if mark.opens:
            at = max(min(self._gap_for(mark.place), after - 1, last_word), before + 1)
        else:
            at = min(max(self._gap_for(mark.place), before + 2), after)
        # The source's curly quotes may be wrong for the target, but plain ones never are.
        text = plain_mark(self._tokens[mark.place].text)
        for other in words[after : after + 1] if mark.opens else words[max(before, 0) : before + 1]:
            text = partner(other.text, not mark.opens) or text
        following = words[at] if at < len(words) else _Word("", False)
        spaced_script = not _UNSPACED.match(following.text)
        words.insert(at, _Word(text, mark.opens and (following.spaced or spaced_script), mark.place, 1))
        following.spaced = not mark.opens and (following.spaced or (following.text.isalnum() and spaced_script))
        self._placed.add(mark.place)

    def _touches(self, place: int) -> tuple[bool, bool]:
        """Return whether the token has no space before it, and whether it has none before a word after it."""
        token, before, after = self._tokens[place], self._tokens[place - 1 : place], self._tokens[place + 1 : place + 2]
        return (
            any(other.end == token.start for other in before),
            any(other.start == token.end and other.text not in _CLOSES for other in after),
        )

    def _gap_for(self, place: int) -> int:
        """Return the place among the words that is beside the translation of a token's nearest neighbours."""
        words, tokens = self._words, self._tokens
        if not any(token.shown for token in tokens[:place]) and not self._placed.intersection(range(place)):
            return 0
        later = tokens[place + 1 : len(tokens) - self._masked.final_marks]
        if not any(token.shown for token in later) and max(self._placed, default=-1) < place:
            return len(words) - count_final_marks([word.text for word in words]) * bool(self._masked.final_marks)
        touches_left, touches_right = self._touches(place)
        worth = [0.0] * (len(words) + 1)
        for at, word in enumerate(words):
            if word.origin is not None:
                distance = word.origin - place or 1
                touches = touches_left if distance < 0 else touches_right
                # A neighbour that touched the token pulls hardest, and the one before it wins a tie.
                pull = 3 if touches else 1.1 if distance < 0 else 1
                worth[at + (distance < 0)] += pull * (1 if word.likeness else GUESSED) / distance**2
        return max(range(len(worth)), key=worth.__getitem__)

    def _spaced(self, before: _Word, word: _Word) -> bool:
        """Return whether a space parts two words. Nothing may stick to a span that would read as a part of it."""
        left, right = (
            each.fixed and self._tokens[each.origin or 0].kind is not Kind.DECORATION for each in (before, word)
        )
        if word.spaced or not (left or right):
            return word.spaced
        if before.fixed and word.fixed:
            return left and right
        if left:
            hyphen = word.text == "-" and before.text.isalnum()
            return not (word.text[0] in _CLOSES or hyphen or _UNSPACED.match(word.text))
        hyphen = before.text == "-" and not before.spaced and word.text.isalnum()
        return not (before.text in _OPENS or hyphen or _UNSPACED.match(before.text))

    def _written(self, word: _Word, token: Token | None, line: str) -> str:
        capitals = self._masked.capitals or bool(token and token.capitals and word.likeness)
        if not (token and word.fixed):
            return upper_case(word.text, self._lang) if capitals else word.text
        if token.is_term:
            opens = word is self._words[0] and word.text.islower() and line[self._tokens[0].start].isupper()
            text = word.text[0].upper() + word.text[1:] if opens else word.text
            return upper_case(text, self._lang) if self._masked.capitals else text
        ordinal = self._lang in DOTTED_ORDINALS and _ORDINAL.fullmatch(word.text)
        if not ordinal:
            return word.text
        before_full_stop = self._words[-1].text == "." and word is self._words[-2]
        return ordinal[1] if before_full_stop else f"{ordinal[1]}."


def _words(text: str) -> list[_Word]:
    return [_Word(word, bool(space)) for space, word in _WORD.findall(text)]
