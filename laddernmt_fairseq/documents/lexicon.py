"""What a model says about single words. It needs no training data, so it serves every stored model."""

from collections.abc import Iterable

import regex

from .model import Model

# A model that does not know a word writes a common one, such as an article. A true translation's rank in the
# vocabulary is seldom this many times smaller than the word's.
MAX_RANK_RATIO = 20
_CACHED_WORDS, _MAX_GLOSSES = 100_000, 6
_WORD = regex.compile(r"\p{Han}|[^\W\p{Han}]+")


class Lexicon:
    def __init__(self, direction: Model | None) -> None:
        """Without a `direction`, as for the reverse of a one-way model, it knows no word."""
        self._direction = direction
        self._glosses: dict[str, list[str]] = {}

    def glosses(self, words: Iterable[str]) -> dict[str, list[str]]:
        """Return, for each word, the words that the model writes when it translates that word alone."""
        if self._direction is None:
            return {word: [] for word in words}
        cache, words = self._glosses, dict.fromkeys(words)
        found = {word: cache[word] for word in words if word in cache}
        new = [word for word in words if word not in found]
        # For a word alone, a model tends to write the start of a sentence and no more.
        texts = self._direction.translate(f"{word}, {word}." for word in new) if new else []
        for word, text in zip(new, texts, strict=True):
            found[word] = _plausible(self._direction, word, text)
        if len(cache) > _CACHED_WORDS:
            cache = self._glosses = {}
        cache.update(found)
        return found


def _plausible(direction: Model, word: str, text: str) -> list[str]:
    source, target = direction.source, direction.target
    least = max(source.ids(word), default=0) / MAX_RANK_RATIO
    glosses = dict.fromkeys(_WORD.findall(text)[:_MAX_GLOSSES])
    return [gloss for gloss in glosses if max(target.ids(gloss), default=0) >= least]
