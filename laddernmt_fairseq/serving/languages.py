"""The names of the served languages, and detection among them."""

from dataclasses import dataclass
from html.parser import HTMLParser

from iso639 import Language, LanguageNotFoundError
from py3langid.langid import MODEL_FILE, LanguageIdentifier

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
        texts = list(map(_visible_text, texts)) if text_format == "html" else texts
        detections = list(map(self.detect, texts))
        if len(texts) == 1:
            return detections
        overall = self.detect(" ".join(texts))
        return [detection if detection.confidence >= SURE else overall for detection in detections]


def _visible_text(html: str) -> str:
    parser = _TextCollector()
    parser.feed(html.replace("<![", "<!"))  # The parser raises on marked sections that it does not know.
    parser.close()
    return " ".join(parser.texts)


class _TextCollector(HTMLParser):
    """Collects a page's text, without its code, which would pass for English."""

    _CODE = ("script", "style", "code", "pre")

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []
        self._code_depth = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._code_depth += tag in self._CODE

    def handle_endtag(self, tag: str) -> None:
        self._code_depth = max(0, self._code_depth - (tag in self._CODE))

    def handle_data(self, data: str) -> None:
        if not self._code_depth:
            self.texts.append(data)
