"""Whether to trust a translation: a score from a round trip, and warnings about its source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

from ..text import detection
from ..text.symbols import FIRST_WORD
from .alignment import text_likeness
from .lexicon import Lexicon
from .model import Model
from .spans import OBJECT, Kind, find_tokens
from .spelling import Spelling

# This many of the vocabulary's commonest words tell the model's two languages apart.
COMMON_WORDS = 80
# The language of fewer words cannot be told.
LEAST_WORDS = 3
# A text with at least this share of the source language's common words is in that language.
COMMON_SHARE = 0.2
# A warning names a language that is this probable. A short text is often taken for one of its relatives.
SURE_OF_LANGUAGE = 0.8


@dataclass(slots=True)
class Evidence:
    """What is known of one text's translation."""

    # What the model read and wrote, for each sentence. It wrote nothing for one that it could not read.
    pairs: list[tuple[str, str]]
    source: str = ""
    # The spans that the model did not place.
    guessed: tuple[str, ...] = ()


def round_trip_scores(groups: Sequence[Sequence[Evidence]], reverse: Model) -> list[float]:
    """Return how much of each group of texts comes back when its translation is translated back, from 0 to 1.

    Sentences count by their length. One that was only copied scores 0, and a group without any scores 1.
    """
    sentences = [[pair for text in group for pair in text.pairs] for group in groups]
    returned = iter(reverse.translate(output for pairs in sentences for _, output in pairs))
    scores = []
    for pairs in sentences:
        back = zip(pairs, islice(returned, len(pairs)), strict=True)
        kept = sum(len(source) * text_likeness(source, text) for (source, output), text in back if output != source)
        length = sum(len(source) for source, _ in pairs)
        scores.append(min(kept / length, 1) if length else 1)
    return scores


class Inspector:
    """Finds the texts that a model is unfit for. The identifier of languages is slow to load, so it is asked last."""

    def __init__(self, model: Model, lexicon: Lexicon, back_lexicon: Lexicon, spelling: Spelling) -> None:
        self._model, self._lexicons, self._spelling = model, (back_lexicon, lexicon), spelling
        self._common_words = cache(self._find_common_words)

    def is_doubtful(self, text: Evidence) -> bool:
        """Return whether a text has `warnings`."""
        return bool(text.guessed or self._doubt(text))

    def warnings(self, text: Evidence) -> Iterator[str]:
        """Say why a text's translation should not be trusted."""
        if self._doubt(text):
            yield self._cause(" ".join(_words(text.source)))
        for span in text.guessed:
            yield f"the place of {'an inline code' if span == OBJECT else span.replace(OBJECT, '…')} is a guess"

    def _cause(self, words: str) -> str:
        lang = self._model.source.code
        if not (other := detection.other_language(words, [lang])):
            return "it is mostly words that the model does not know"
        is_sure = detection.probabilities(words)[other] >= SURE_OF_LANGUAGE
        name = detection.language_name(other) if is_sure else "another language"
        return f"it is in {name}, not in {detection.language_name(lang)}"

    def _doubt(self, text: Evidence) -> bool:
        if not text.pairs:
            return False
        ours, theirs = self._common_words()
        chunks = text.source.lower().split()
        if 2 * sum(map(ours.__contains__, chunks)) >= len(chunks):
            return False
        words = _words(text.source)
        if 2 * sum(map(self._spelling.is_unknown, words)) > len(words):
            return True
        own, other = (sum(word.lower() in common for word in words) for common in (ours, theirs))
        if len(words) < LEAST_WORDS or (own >= other and own >= COMMON_SHARE * len(words)):
            return False
        if other <= own and 2 * sum(map(self._spelling.is_word, words)) > len(words):
            return False
        return bool(detection.other_language(" ".join(words), [self._model.source.code]))

    def _find_common_words(self) -> tuple[set[str], set[str]]:
        """Return the source's and the target's. They share a vocabulary, but a direction writes only its target's."""
        source = self._model.source
        symbols = (source.text([token]) for token in range(FIRST_WORD, len(source.vocabulary.symbols)))
        common = list(islice((word for word in symbols if word.isalpha() and source.is_token(word)), COMMON_WORDS))
        glosses = (chain.from_iterable(lexicon.glosses(common).values()) for lexicon in self._lexicons)
        ours, theirs = (set(map(str.lower, words)) for words in glosses)
        ours = ours or set(map(str.lower, common)) - theirs  # A one-way model writes no source word.
        return ours - theirs, theirs - ours


def _words(text: str) -> list[str]:
    """Return a text's words, without the acronyms among them."""
    words = [token.text for token in find_tokens(text) if token.kind is Kind.WORD]
    return [word for word in words if not word.isupper() or len(word) == 1 or len(word) > 4]
