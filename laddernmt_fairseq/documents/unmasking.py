"""Turning the model's output into the translation: each span and each term goes in exactly once."""

from .alignment import Glosses, Link, match_words
from .draft import Draft, split_words
from .insertion import insert_mark, insert_span
from .marks import Mark
from .masking import Masked
from .mending import drop_second_stop, mend_final_marks, mend_pairs
from .spans import Kind

# A word of the output is the model's own word for a term if the two are this alike, which takes both directions.
SAME_WORD = 0.9


class Output:
    """One draft of a masked sentence. `align` must come before `finish` wherever `needs_alignment` holds."""

    def __init__(self, masked: Masked, text: str, target_lang: str) -> None:
        self._masked, self._tokens, self._draft = masked, masked.tokens, Draft(masked, text, target_lang)
        for place, number in masked.stand_ins.items():
            self._claim_stand_in(place, number)
        for place in masked.terms():
            self._claim_term(place)
        # The source's brackets and quotes, by their places.
        self._marks: dict[int, Mark] = {}
        if masked.protected:
            self._marks = mend_pairs(self._draft)
            mend_final_marks(self._draft)
        # The spans and terms that `finish` put beside their neighbours, since the model did not place them.
        self.guessed: tuple[str, ...] = ()

    @property
    def needs_alignment(self) -> bool:
        return bool(self._missing()) or any(token.capitals for token in self._tokens)

    def source_words(self) -> list[str]:
        return [token.shown for token in self._tokens if token.kind in (Kind.WORD, Kind.TERM)]

    def target_words(self) -> list[str]:
        return [word.text for word in self._draft.words if not word.fixed and word.text.isalpha()]

    def align(self, glosses: Glosses, back_glosses: Glosses) -> None:
        """Link each word to a source token, and put each term in the place of the model's word, if that is plain."""
        tokens, words, placed = self._tokens, self._draft.words, self._draft.placed
        seen = [place for place, token in enumerate(tokens) if token.shown or place in placed]
        if not (seen and words):
            return
        source = [tokens[place].shown or self._masked.stand_ins[place] for place in seen]
        known = {at: seen.index(word.origin) for at, word in enumerate(words) if word.origin is not None}
        matches = match_words(source, [word.text for word in words], glosses, back_glosses, known)
        for at, match in matches.items():
            words[at].origin, words[at].likeness = seen[match.source], match.likeness
        for place in set(self._masked.terms()) - placed:
            own = [at for at, word in enumerate(words) if word.origin == place and word.likeness >= SAME_WORD]
            if own and tokens[place].shown.isalpha() and len(words[own[0]].text) > 1:
                self._draft.replace(own[0], own[0] + 1, place)

    def lost(self) -> list[int]:
        """Return the places of the stand-ins and terms that the model saw, but whose translation was not found."""
        return [place for place in (*self._masked.stand_ins, *self._masked.terms()) if place not in self._draft.placed]

    def finish(self, line: str) -> tuple[str, list[Link]]:
        """Put in what is missing. Return the text, and the link of each of its words to the source `line`."""
        earliest = 0  # Missing spans keep the source's order.
        for place in self._missing():
            if place in self._marks:
                insert_mark(self._draft, self._marks[place], self._marks)
                continue
            earliest = insert_span(self._draft, place, earliest) + 1
            if self._tokens[place].kind is not Kind.DECORATION:
                self.guessed += (self._tokens[place].text,)
        if self._masked.protected:
            drop_second_stop(self._draft)
        return self._draft.write(line)

    def _missing(self) -> list[int]:
        """Return the places of the tokens that the translation must have, and does not have yet."""
        wanted = Kind.SPAN, Kind.DECORATION, Kind.TERM
        places = (place for place, token in enumerate(self._tokens) if token.kind in wanted or place in self._marks)
        return [place for place in places if place not in self._draft.placed]

    def _claim_stand_in(self, place: int, number: str) -> None:
        """Put a span in the place of its stand-in. If the model wrote that again, the others go."""
        draft = self._draft
        free = [(at, word.text) for at, word in enumerate(draft.words) if not word.fixed]
        # The model may have run it into other digits.
        others = self._masked.stand_ins.values()
        found = [at for at, text in free if text == number]
        found = found or [at for at, text in free if number in text and text not in others]
        if found:
            best = self._nearest(place, found)
            draft.replace(best, best + 1, place)
            draft.words = [word for at, word in enumerate(draft.words) if at == best or at not in found]

    def _claim_term(self, place: int) -> None:
        """Take the words of a term's translation, if the model wrote them by itself."""
        wanted = [word.text.casefold() for word in split_words(self._tokens[place].text)]
        keys = [None if word.fixed else word.text.casefold() for word in self._draft.words]
        if found := [at for at, key in enumerate(keys) if key == wanted[0] and keys[at : at + len(wanted)] == wanted]:
            best = self._nearest(place, found)
            self._draft.replace(best, best + len(wanted), place)

    def _nearest(self, place: int, found: list[int]) -> int:
        """Return the one of the `found` places among the words that lies most like a token's `place` in the source."""
        expected = (place + 0.5) / len(self._tokens) * len(self._draft.words) - 0.5
        return min(found, key=lambda at: abs(at - expected))
