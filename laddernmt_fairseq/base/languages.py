"""Language codes: parsing and matching them, and choosing a language's sacreBLEU tokeniser."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from .errors import require

_CHINESE = {"zh", "zho", "chi", "cmn", "yue", "wuu", "lzh", "gan", "hak", "hsn", "nan", "cjy", "cdo", "mnp"}
# The other languages that put no space between words, by their codes in ISO 639 and a few in common misuse.
_UNSPACED = {
    *("ja", "jpn", "jp", "ryu", "th", "tha", "nod", "sou", "tts", "lo", "lao", "km", "khm", "my", "mya", "bur"),
    *("shn", "mnw", "ksw", "kjp", "blk", "rki", "bo", "bod", "tib", "dz", "dzo", "ii", "iii", "khb", "tdd", "kkh"),
}
# Their scripts, in ISO 15924.
_CHINESE_SCRIPTS = {"hans", "hant", "hani"}
_UNSPACED_SCRIPTS = {"jpan", "hira", "kana", "thai", "laoo", "khmr", "mymr", "tibt", "yiii", "lana", "tale", "talu"}
_UNSPACED_SCRIPTS |= {"tavt", "java", "bali"}
# Unicode's line-breaking class SA is South East Asia's scripts, whose words only a dictionary can find.
_UNSPACED_LETTER = r"\p{Line_Break=SA}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}"
# OPUS has codes of its own for a few regions and scripts.
_OPUS_CODES = {"pob": "pt_BR", "pb": "pt_BR", "zhs": "zh_Hans", "zht": "zh_Hant"}
# Norwegian is mostly written as Bokmål, and each has a code.
_NEAR_SYNONYMS = {"no": "nb", "nb": "no"}
# The members of the macrolanguages by which OPUS names its models.
_MEMBERS = {
    "zh": _CHINESE,
    "ar": {"acm", "aeb", "afb", "ajp", "apc", "arq", "ars", "ary", "arz", "ayl", "shu"},
    "ms": {"id", "min", "zlm"},
    "no": {"nb", "nn"},
}


def require_language_pair(langs: list[str]) -> None:
    for lang in langs:
        require(
            re.fullmatch(r"\w+(-\w+)*", lang),
            f"'{lang}' cannot name a language: use letters, digits, - and _, as in pt-BR",
        )
    require(subtags(langs[0]) != subtags(langs[1]), f"-s and -t are both {langs[0]}")


def subtags(lang: str) -> list[str]:
    """Split a code into its language, script and region, however they are joined and capitalised."""
    return re.split("[-_.@]", lang.strip().lower())


def bare_language(lang: str) -> str:
    """Return a language code without its script or region: `zh` for `zh_Hans`."""
    return subtags(lang)[0]


class Language(NamedTuple):
    """The parts of a language code, in their usual spelling. A part that the code omits is empty."""

    language: str
    script: str
    region: str

    @classmethod
    def of(cls, code: str) -> "Language":
        """Parse a code of ISO 639, with any script and region: `deu_Latn` gives de and Latn."""
        from babel.core import get_global

        language, *rest = subtags(code)
        if language == "zh" and rest and rest[0] in _CHINESE:  # BCP 47 also writes `yue` as `zh-yue`.
            language, *rest = rest
        alias = _OPUS_CODES.get(language) or get_global("language_aliases").get(language, language)
        language, *implied = subtags(alias)
        scripts = (tag.title() for tag in rest + implied if len(tag) == 4)
        regions = (tag.upper() for tag in rest + implied if len(tag) != 4)
        return cls(language, next(scripts, ""), next(regions, ""))

    def likely(self) -> "Language | None":
        """Fill in the usual script and region. Return None for a code that CLDR does not know as one language."""
        from babel.core import get_global

        table = get_global("likely_subtags")
        if not (full := table.get(f"{self.language}_{self.script or self.region}") or table.get(self.language)):
            return None
        _, script, region = full.split("_")
        return Language(self.language, self.script or script, self.region or region)


@lru_cache(1024)
def matching_codes(lang: str, codes: tuple[str, ...]) -> list[str]:
    """Return the `codes` that stand for `lang`: the exact matches, or else all that do not contradict it.

    So `en` matches `EN-us` and `eng`, and `pt-BR` matches `pt` but not `pt-PT`.
    """
    codes = tuple(dict.fromkeys(codes))
    if same := [code for code in codes if subtags(code) == subtags(lang)]:
        return same
    wanted = Language.of(lang)
    synonym = wanted._replace(language=_NEAR_SYNONYMS.get(wanted.language, wanted.language))
    agreeing = ([code for code in codes if _agree(each, Language.of(code))] for each in (wanted, synonym))
    return next(filter(None, agreeing), [])


def _agree(first: Language, second: Language) -> bool:
    if first.language != second.language or (first.region and second.region and first.region != second.region):
        return False
    if not all(code.script or code.region for code in (first, second)):
        return True
    return (first.likely() or first).script == (second.likely() or second).script


def closest_code(lang: str, codes: Iterable[str]) -> str | None:
    """Return the one of a model's `codes` that best serves this language, such as `zho_Hant` for `zh-TW`."""
    wanted = Language.of(lang)
    usual = wanted.likely() or wanted
    languages = {wanted.language, _NEAR_SYNONYMS.get(wanted.language)}

    def fit(code: str) -> tuple[bool, ...]:
        found = Language.of(code)
        same_script = (found.likely() or found).script == usual.script
        return (
            subtags(code) == subtags(lang),
            same_script,
            found.region == wanted.region,
            # A model that has both `cmn` and `cmn_Hans` mixes scripts under the first.
            bool(found.script) == same_script,
            not found.region,
            found.region == usual.region,
            found.language == wanted.language,
        )

    return max((code for code in codes if Language.of(code).language in languages), key=fit, default=None)


def is_member(lang: str, macrolanguage: str) -> bool:
    """Return whether a language belongs to a macrolanguage, as `yue` belongs to `zho`."""
    return Language.of(lang).language in _MEMBERS.get(Language.of(macrolanguage).language, ())


def is_one_language(code: str) -> bool:
    """Return whether a code names a single language, and not a group such as `roa`, `mul` or `ROMANCE`."""
    return bool(re.fullmatch(r"[a-zA-Z]{2,3}([-_]\w{2,4}){0,2}", code) and Language.of(code).likely())


def code_of_name(name: str, langs: Sequence[str]) -> str | None:
    """Return the code of a language that is named in English or in one of the `langs`, as `German` or `Deutsch`."""
    return _codes_by_name(tuple(langs)).get(name.strip().casefold())


@cache
def _codes_by_name(langs: tuple[str, ...]) -> dict[str, str]:
    from babel import Locale, localedata

    speakers = [*filter(localedata.exists, (Language.of(lang).language for lang in langs)), "en"]
    return {name.casefold(): code for speaker in speakers for code, name in Locale(speaker).languages.items()}


def default_tokenizer(lang: str, lines: Sequence[str] = ()) -> str:
    """Return the sacreBLEU tokeniser for a target language: by its code, or else by the script of its `lines`."""
    language, *rest = subtags(lang)
    if "latn" in rest:
        return "13a"
    if language in _UNSPACED or not _UNSPACED_SCRIPTS.isdisjoint(rest):
        return "char"
    if language in _CHINESE or not _CHINESE_SCRIPTS.isdisjoint(rest):
        return "zh"
    return _tokenizer_for_script(" ".join(lines))


def _tokenizer_for_script(text: str) -> str:
    """Return 13a if spaced words outnumber unspaced characters. Else return zh for mostly Han text, or char."""
    han, unspaced = (len(regex.findall(f"[{letters}]", text)) for letters in (r"\p{Han}", _UNSPACED_LETTER))
    if han + unspaced <= len(regex.findall(rf"[^\P{{L}}\p{{Han}}{_UNSPACED_LETTER}]+", text)):
        return "13a"
    return "zh" if han > 4 * unspaced else "char"
