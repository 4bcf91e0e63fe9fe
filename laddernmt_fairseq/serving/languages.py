"""Which served language a client means: by its code, or by its text."""

import reprlib
from collections import Counter
from dataclasses import dataclass

from ..base.detection import CLEAR_ODDS, clearly_other, label_of, language_name, probabilities
from ..base.errors import UserError, require
from ..base.languages import closest_code, matching_codes
from ..documents.formats.html import visible_text

# In a list, a text takes the whole list's language unless one has this share of the served languages' probability.
SURE = 0.8
# `matching_codes` caches what it is asked, so a client's code must be short.
_LONGEST_CODE = 64


def served_code(code: str, served: list[str]) -> str:
    """Return the closest served code that does not contradict a client's: `de` for `de-DE`, or `pt_BR` for `pt`."""
    if code in served:
        return code
    matches = matching_codes(code, tuple(served)) if len(code) <= _LONGEST_CODE else []
    if not (closest := closest_code(code, matches)):
        raise UserError(f"{reprlib.repr(code)} is not supported; this server has {', '.join(served)}")
    return closest


@dataclass(frozen=True)
class Detection:
    language: str
    confidence: float  # The language's probability among all languages, from 0 to 100.


class Detector:
    """Picks a served language, unless the text is clearly in another. Threads may share it."""

    def __init__(self, codes: list[str]) -> None:
        labels = list(map(label_of, codes))
        self._codes = {label: code for label, code in zip(labels, codes, strict=True) if label}
        # Detection is refused then, since such a language's text would pass for another's.
        self.undetectable = [
            code for code, label in zip(codes, labels, strict=True) if not label or labels.count(label) > 1
        ]

    def detect(self, text: str) -> Detection:
        """Return the text's language, served or not."""
        found = self._probabilities(text)
        return self._detection(clearly_other(found, self._codes) or self._likeliest_served(found), found)

    def detect_sources(self, texts: list[str], text_format: str) -> list[Detection]:
        """Return the served language to translate each text from, or refuse a text that is clearly in none."""
        # Tags and code would pass for English.
        texts = list(map(visible_text, texts)) if text_format == "html" else texts
        each = list(map(self._probabilities, texts))
        overall = self._probabilities(" ".join(texts)) if len(texts) > 1 else each[0]
        self._require_served("The text", overall, CLEAR_ODDS)
        detections = []
        for number, found in enumerate(each, 1):
            # One odd text refuses them all, so the evidence must grow with the list.
            self._require_served(f"Text {number} of the list", found, CLEAR_ODDS * len(texts))
            label = self._likeliest_served(found)
            is_sure = found[label] > SURE * sum(found[served] for served in self._codes)
            detections.append(self._detection(label if is_sure else self._likeliest_served(overall), found))
        return detections

    def _probabilities(self, text: str) -> Counter[str]:
        require(not self.undetectable, f"This server cannot detect {', '.join(self.undetectable)}: name the source")
        return probabilities(text, self._codes)

    def _likeliest_served(self, found: Counter[str]) -> str:
        return max(self._codes, key=lambda label: found[label])

    def _detection(self, label: str, found: Counter[str]) -> Detection:
        return Detection(self._codes.get(label, label), round(100.0 * found[label], 1))

    def _require_served(self, subject: str, found: Counter[str], odds: float) -> None:
        if other := clearly_other(found, self._codes, odds):
            raise UserError(
                f"{subject} seems to be in {language_name(other)} ({other}), which is not supported; "
                f"this server has {', '.join(self._codes.values())}"
            )
