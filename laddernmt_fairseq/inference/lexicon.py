"""What a model says about single words. It needs no training data, so it serves every stored model."""

from collections.abc import Iterable

import regex

from ..text.masking import StandIn
from .direction import Direction

# A model that does not know a word writes a common one, such as an article. A true translation's rank in the
# vocabulary is seldom this many times smaller than the word's.
MAX_RANK_RATIO = 20
_CACHED_WORDS = 100_000

# Models copy these. The first are those that a translator is least likely to spell out.
_NUMBERS = [*map(str, range(23, 30)), *map(str, range(13, 20)), *"3456789"]
_NAMES = list("XYZQBCDFGH")


class Lexicon:
    def __init__(self, direction: Direction) -> None:
        self._direction = direction
        self._glosses: dict[str, list[str]] = {}
        numbers, names = (list(filter(self._is_token, words)) for words in (_NUMBERS, _NAMES))
        self._stand_ins = {True: numbers + names, False: names + numbers}

    def stand_ins(self, for_number: bool) -> list[StandIn]:
        return [StandIn(word, word) for word in self._stand_ins[for_number]]

    def glosses(self, words: Iterable[str]) -> dict[str, list[str]]:
        """Return, for each word, the words that the model writes when it translates that word alone."""
        cache, words = self._glosses, dict.fromkeys(words)
        found = {word: cache[word] for word in words if word in cache}
        new = [word for word in words if word not in found]
        for word, text in zip(new, self._direction.translate(new), strict=True):
            found[word] = self._plausible(word, text)
        if len(cache) > _CACHED_WORDS:
            cache = self._glosses = {}
        cache.update(found)
        return found

    def _plausible(self, word: str, text: str) -> list[str]:
        source, target = self._direction.source, self._direction.target
        least = max(source.ids(word), default=0) / MAX_RANK_RATIO
        return [
            gloss
            for gloss in regex.findall(r"\p{Han}|[^\W\p{Han}]+", text)[:4]
            if max(target.ids(gloss), default=0) >= least
        ]

    def _is_token(self, word: str) -> bool:
        languages = self._direction.source, self._direction.target
        return all(len(ids := language.ids(word)) == 1 and language.text(ids) == word for language in languages)
