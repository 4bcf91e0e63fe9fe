"""Language identification with py3langid, whose model takes about a second and 100 MB to load."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import Any

from .languages import Language, bare_language

# More text takes longer, and adds no certainty.
SAMPLE_CHARACTERS = 2_000
# A text is clearly in another language if that is this many times as probable as all the expected ones together.
CLEAR_ODDS = 100
# The identifier's label for numbers, markup and identifiers.
NO_LANGUAGE = "zxx"
# The identifier often mistakes a language's ordinary text for a close relative. This maps the relative back.
_COUNTED_AS = {"wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "pcm": "en", "ext": "es", "nn": "no", "hbo": "he"}
# The identifier's uniform prior misleads it on short text, so we favour these widely written languages.
_COMMON = {
    *("ar", "bg", "bn", "ca", "cs", "da", "de", "el", "en", "es", "et", "fa", "fi", "fr", "he", "hi", "hr", "hu", "id"),
    *("it", "ja", "ko", "lt", "lv", "nl", "no", "pl", "pt", "ro", "ru", "sk", "sl", "sv", "th", "tr", "uk", "vi", "zh"),
    NO_LANGUAGE,
}
_UNCOMMON_PRIOR = 0.2
# The identifier knows these languages in two scripts, and any other only in its usual one.
_IN_TWO_SCRIPTS = {"sr", "uz", "zh", "yue"}


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cache
def _labels() -> dict[str, str]:
    """Return the identifier's labels by their language's usual code."""
    return {Language.of(label).language: label for label in _identifier().labels} | {"nb": "no"}


@lru_cache(1024)
def label_of(code: str) -> str | None:
    """Return the identifier's label for a code such as `de`, `deu`, `pt_BR` or `cmn`, or None if it has none."""
    language, script, _ = Language.of(code)
    usual = Language(language, "", "").likely()
    if usual and script not in ("", usual.script) and language not in _IN_TWO_SCRIPTS:
        return None
    return _labels().get(language)


def probabilities(text: str, expected: Collection[str] = ()) -> Counter[str]:
    """Return the probability of each language's label, or an empty counter for a text without letters.

    A close relative, such as Wu, counts as its language, unless its label is among the `expected`.
    """
    sample = " ".join(text.split(maxsplit=SAMPLE_CHARACTERS))[:SAMPLE_CHARACTERS]
    if not any(map(str.isalpha, sample)):
        return Counter()
    # Full-width letters would pass for Chinese, and "hahaha" for Sotho.
    sample = re.sub(r"(..?)\1{2,}", r"\1", unicodedata.normalize("NFKC", sample))
    found = dict(_identifier().rank(sample))
    for relative in sorted(_COUNTED_AS.keys() - expected):
        found[_COUNTED_AS[relative]] += found.pop(relative, 0)
    for label in found.keys() - _COMMON - set(expected):
        found[label] *= _UNCOMMON_PRIOR
    total = sum(found.values())
    return Counter({label: probability / total for label, probability in found.items()})


def clearly_other(found: Counter[str], expected: Collection[str], odds: float = CLEAR_ODDS) -> str | None:
    """Return the likeliest label in `found` if it is `odds` times as probable as all the `expected` ones together."""
    for label, probability in found.most_common(1):
        if label != NO_LANGUAGE and probability > odds * sum(found[other] for other in expected):
            return label
    return None


def other_language(text: str, codes: Sequence[str]) -> str | None:
    """Return the code of the text's language if that is clearly none of `codes`.

    Return None in doubt, or if the identifier does not know one of the `codes` and so would mislabel its text.
    """
    if not all(map(label_of, codes)):
        return None
    expected = set(filter(None, map(label_of, codes)))
    return clearly_other(probabilities(text, expected), expected)


def language_name(code: str) -> str:
    """Return the English name for a code such as `de`, `deu` or `pt_BR`, or else the code itself."""
    from babel import Locale

    bare = bare_language(code)
    # `src` is a usual placeholder, and also an old code of Sardinian.
    if bare == "src" or not (name := Locale("en").languages.get(Language.of(code).language)):
        return code
    return f"{name} ({variant})" if (variant := code[len(bare) + 1 :]) else name
