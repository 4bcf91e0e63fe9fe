"""Whether to trust a translation: a score from a round trip, and warnings about its source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from ..base import detection
from ..subwords.symbols import FIRST_WORD
from .alignment import text_likeness
from .lexicon import Lexicon
from .model import Model
from .spans import OBJECT, Kind, find_tokens
from .spelling import Spelling, is_acronym

# This many of the vocabulary's commonest words tell the model's two languages apart.
COMMON_WORDS = 80
# The language of fewer words cannot be told.
LEAST_WORDS = 3
# A text with at least this share of the source language's common words is in that language.
COMMON_SHARE = 0.2
# A warning names a language that is this probable. A short text is often taken for one of its relatives.
SURE_OF_LANGUAGE = 0.8
_CACHED_WORDS = 50_000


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
        kept = length = 0.0
        for (source, output), back in zip(pairs, islice(returned, len(pairs)), strict=True):
            kept += len(source) * text_likeness(source, back) if output != source else 0
            length += len(source)
        scores.append(min(kept / length, 1) if length else 1)
    return scores


class _CommonWords(NamedTuple):
    """The common words, in lower case, that only one of the model's languages has."""

    source: set[str]
    target: set[str]


class Inspector:
    """Finds the texts that a model is unfit for. The identifier of languages is slow to load, so it is asked last."""

    def __init__(self, model: Model, lexicon: Lexicon, back_lexicon: Lexicon, spelling: Spelling) -> None:
        self._model, self._lexicon, self._back_lexicon, self._spelling = model, lexicon, back_lexicon, spelling
        self._common_words = cache(self._find_common_words)
        self._is_token = lru_cache(_CACHED_WORDS)(lambda chunk: chunk.isalpha() and model.source.is_token(chunk))

    def is_doubtful(self, text: Evidence) -> bool:
        """Return whether a text has `warnings`."""
        return bool(text.guessed or self._is_unfit(text))

    def warnings(self, text: Evidence) -> Iterator[str]:
        """Say why a text's translation should not be trusted."""
        if self._is_unfit(text):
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

    def _is_unfit(self, text: Evidence) -> bool:
        """Return whether a text is in another language, or is mostly unknown words."""
        if not (text.pairs and self._model.source.reads_raw_text) or self._is_plainly_fit(text.source):
            return False
        words = _words(text.source)
        if _most(map(self._spelling.is_unknown, words)):
            return True
        if len(words) < LEAST_WORDS or self._looks_like_the_source_language(words, text):
            return False
        return bool(detection.other_language(" ".join(words), [self._model.source.code]))

    def _is_plainly_fit(self, source: str) -> bool:
        """Settle most texts by what stands between their spaces, which is far quicker than finding their words."""
        common, chunks = self._common_words(), source.rstrip(".").lower().split()
        own = sum(map(common.source.__contains__, chunks))
        if 2 * own >= len(chunks):
            return True
        leads = own >= COMMON_SHARE * len(chunks) and own > sum(map(common.target.__contains__, chunks))
        return leads and 2 * sum(map(self._is_token, source.rstrip(".").split())) >= len(chunks)

    def _looks_like_the_source_language(self, words: list[str], text: Evidence) -> bool:
        common = self._common_words()
        lower = [word.lower() for word in words]
        own, other = sum(word in common.source for word in lower), len(common.target.intersection(lower))
        if own >= max(other, COMMON_SHARE * len(words)):
            return True
        # The vocabulary fits the target language too. One word may be in both, as "in" is, unless the model also copied
        # the others, as it tends to with what is in the target language already.
        written = {word for _, output in text.pairs for word in output.rstrip(".").split()}
        looks_like_the_target = other > own + 1 or _most(word in written for word in words)
        return not looks_like_the_target and self._spelling.fits(words)

    def _find_common_words(self) -> _CommonWords:
        """Sort the common words by language. They share a vocabulary, but a direction writes only its target's."""
        side = self._model.source
        symbols = (side.text([token]) for token in range(FIRST_WORD, len(side.vocabulary.symbols)))
        common = list(islice((word for word in symbols if word.isalpha() and side.is_token(word)), COMMON_WORDS))
        target = _glosses(self._lexicon, common)
        # A one-way model writes no source word.
        source = _glosses(self._back_lexicon, common) or set(map(str.lower, common)) - target
        return _CommonWords(source - target, target - source)


def _glosses(lexicon: Lexicon, words: list[str]) -> set[str]:
    return {gloss.lower() for glosses in lexicon.glosses(words).values() for gloss in glosses}


def _most(answers: Iterable[bool]) -> bool:
    """Return whether over half of the answers are yes."""
    return sum(1 if answer else -1 for answer in answers) > 0


def _words(text: str) -> list[str]:
    """Return a text's words without the acronyms among them, or in lower case if it is all in capitals."""
    words = [token.text for token in find_tokens(text) if token.kind is Kind.WORD]
    if all(map(str.isupper, words)) and not all(map(is_acronym, words)):
        return [word.lower() for word in words]
    return [word for word in words if len(word) == 1 or not is_acronym(word)]
