"""What a language's code, or its text, says about how to score it."""

import re
from collections.abc import Sequence

import regex

_CHINESE = {"zh", "zho", "chi", "cmn", "yue", "wuu", "lzh"}


def bare_language(lang: str) -> str:
    """A language code without its script or region: `zh` for `zh_Hans`."""
    return re.split("[-_.]", lang.lower())[0]


def default_tokenizer(lang: str) -> str:
    """The sacreBLEU tokeniser for a target language."""
    return "zh" if bare_language(lang) in _CHINESE else "13a"


def mostly_chinese(lines: Sequence[str]) -> bool:
    """Whether most words are Chinese characters. A run of other letters is one word."""
    text = " ".join(lines)
    return len(regex.findall(r"\p{Han}", text)) > len(regex.findall(r"[^\P{L}\p{Han}]+", text))
