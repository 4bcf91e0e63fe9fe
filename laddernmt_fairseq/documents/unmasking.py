"""Turning the model's output into the translation: each span and each term goes in exactly once."""

from dataclasses import dataclass

import regex

from .alignment import GUESSED, Glosses, Link, match_words
from .masking import Masked
from .sentences import DOTTED_ORDINALS
from .spans import UNSPACED, Kind, Token
from .spelling import LABEL_WORDS, upper_case

# A word of the output is the model's own word for a term if the two are this alike, which takes both directions.
SAME_WORD = 0.9

_WORD = regex.compile(rf"(\s*)(\p{{N}}+|[\p{{L}}\p{{M}}\u200c\u200d--[{UNSPACED}]]+|\S\p{{M}}*)", regex.VERSION1)
_ORDINAL = regex.compile(r"(\d+)(?:st|nd|rd|th)")
_UNSPACED = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uff65]")
_QUOTES = set('"“”„«»')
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
        if masked.stand_ins and _QUOTES.isdisjoint(masked.text):
            self._drop_lone_quote()
        if masked.protected:
            self._end_as_the_source()
        for place in masked.terms():
            self._claim_term(place, self._tokens[place].text)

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
        text, links, before = "", [], None
        for word in self._words:
            token = None if word.origin is None else self._tokens[word.origin]
            written = self._written(word, token, line)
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
        return [place for place, token in enumerate(self._tokens) if token.kind in wanted and place not in self._placed]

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

    def _drop_lone_quote(self) -> None:
        """A model may take a stand-in for a quotation, and then write only one of the marks."""
        quotes = [at for at, word in enumerate(self._words) if word.text in _QUOTES]
        if len(quotes) == 1:
            quote = self._words.pop(quotes[0])
            for word in self._words[quotes[0] : quotes[0] + 1]:
                word.spaced |= quote.spaced

    def _end_as_the_source(self) -> None:
        """A model that only saw statements puts a full stop after questions and headings too."""
        source, words = self._masked.text, self._words
        if len(words) > 1 and words[-1].text == "." and not words[-1].fixed:
            if source.endswith(("?", "!")):
                words[-1].text = source[-1]
                if words[-2].text == source[-1] and not source.endswith(2 * source[-1]):
                    words.pop()  # The model wrote that mark too.
            elif source[-1:].isalnum() and len(source.split()) <= LABEL_WORDS and not _UNSPACED.match(source[-1]):
                words.pop()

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
            token = self._tokens[place]
            at = max(self._gap_for(place), least)
            touches_left, touches_right = self._touches(place)
            self._words.insert(at, _Word(token.text, not touches_left, place, 1, fixed=True))
            if token.kind is Kind.DECORATION and at + 1 < len(self._words):
                after = self._words[at + 1]
                after.spaced = not touches_right and (after.spaced or not at or after.text not in _CLOSES)
            self._placed.add(place)
            least = at + 1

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
        if not any(token.shown for token in tokens[place:]) and max(self._placed, default=-1) < place:
            return len(words)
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
            return not (word.text in _CLOSES or hyphen or _UNSPACED.match(word.text))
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
