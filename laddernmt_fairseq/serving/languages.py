"""The names of the served languages, and detection among them."""

from dataclasses import dataclass

from iso639 import Language, LanguageNotFoundError
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from ..documents.formats.html import visible_text
from ..errors import require
from ..text.languages import bare_language

# More text takes longer, and adds no certainty.
SAMPLE_CHARACTERS = 2_000
# In a list, a text that is detected with less confidence takes the language of the whole list.
SURE = 80.0
# The identifier knows these only as their macrolanguage.
_IDENTIFIED_AS = {"cmn": "zh", "nb": "no", "arb": "ar", "pes": "fa", "swh": "sw", "zsm": "ms", "fil": "tl"}


@dataclass(frozen=True)
class Detection:
    language: str
    confidence: float  # From 0 to 100.


def language_name(code: str) -> str:
    """Return the English name for a code such as `de`, `deu` or `pt_BR`, or else the code itself."""
    if not (language := _look_up(code)):
        return code
    name, variant = language.name.partition(" (")[0], code[len(bare_language(code)) + 1 :]
    return f"{name} ({variant})" if variant else name


def _look_up(code: str) -> Language | None:
    bare = bare_language(code)
    try:
        # ISO 639-3 happens to assign these usual placeholders too.
        return None if bare in ("src", "tgt", "trg") else Language.match(bare)
    except LanguageNotFoundError:
        return None


def _identifier_label(code: str) -> str:
    language = _look_up(code)
    label = (language.part1 or language.part3) if language else code
    return _IDENTIFIED_AS.get(label, label)


class Detector:
    """Picks among the served languages by their byte n-grams. Threads may share it."""

    def __init__(self, codes: list[str]) -> None:
        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        self._codes = {_identifier_label(code): code for code in codes}
        labels = list(map(_identifier_label, codes))
        # Detection is refused then, since such a language's text would pass for another's.
        self.undetectable = [
            code
            for code, label in zip(codes, labels, strict=True)
            if label not in self._identifier.labels or labels.count(label) > 1
        ]
        if not self.undetectable:
            self._identifier.set_languages(labels)

    def detect(self, text: str) -> Detection:
        require(not self.undetectable, f"This server cannot detect {', '.join(self.undetectable)}: name the source")
        sample = " ".join(text.split())[:SAMPLE_CHARACTERS]
        label, probability = self._identifier.classify(sample)
        return Detection(self._codes[label], round(100 * probability, 1) if any(map(str.isalpha, sample)) else 0.0)

    def detect_each(self, texts: list[str], text_format: str) -> list[Detection]:
        # Tags and code would pass for English.
        texts = list(map(visible_text, texts)) if text_format == "html" else texts
        detections = list(map(self.detect, texts))
        if len(texts) == 1:
            return detections
        overall = self.detect(" ".join(texts))
        return [detection if detection.confidence >= SURE else overall for detection in detections]
