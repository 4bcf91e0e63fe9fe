"""Dropping the word of a number that the output has twice, as in "drei 3".

The native search must write each stand-in, even where the model has spelled it out already.
"""

import re
from collections import Counter
from functools import cached_property

from .lexicon import Lexicon
from .masking import Masked
from .model import Model

# Translators often spell these out. The word for 1 is often an article too.
_DIGITS = "23456789"
_WORD = re.compile(r"[^\W\d_]{2,}")


class Numerals:
    def __init__(self, model: Model, back_lexicon: Lexicon) -> None:
        self._model, self._back_lexicon = model, back_lexicon

    def drop_doubled(self, masked: Masked, draft: str) -> str:
        """Return a draft without a stand-in's word beside it, unless the source has that word too."""
        for digit in masked.stand_ins.values():
            for word in self._words.get(digit, ()):
                doubled = re.compile(rf"\b(?:{word} {digit}|{digit} {word})\b", re.IGNORECASE)
                if doubled.search(draft) and not self._is_in_source(word, masked):
                    draft = doubled.sub(digit, draft)
        return draft

    def _is_in_source(self, word: str, masked: Masked) -> bool:
        glosses = self._back_lexicon.glosses([word])[word]
        return not glosses or glosses[0].lower() in _WORD.findall(masked.text.lower())

    @cached_property
    def _words(self) -> dict[str, list[str]]:
        """The words that the model writes for each digit alone, and for no other."""
        digits = list(filter(self._model.source.is_token, _DIGITS))
        texts = self._model.translate(f"{digit}, {digit}." for digit in digits)
        written = {digit: set(_WORD.findall(text)) for digit, text in zip(digits, texts, strict=True)}
        counts = Counter(word for words in written.values() for word in words)
        return {digit: sorted(word for word in words if counts[word] == 1) for digit, words in written.items()}
