"""How each family of Hugging Face models is told which languages to translate."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..base.languages import closest_code, is_member, is_one_language


@dataclass(frozen=True)
class Prompt:
    prefix: str = ""  # Text that stands before each sentence.
    source_code: str | None = None  # The tokeniser's `src_lang`.
    target_token: str | None = None  # The token with which the decoder must begin.
    guessed: bool = False  # The model names no language, so it is taken at the user's word.


def _captured(pattern: str, names: Iterable[str]) -> dict[str, str]:
    """Map the language code in each name that fits the pattern to that name."""
    return {match[1]: name for name in sorted(names) if (match := re.fullmatch(pattern, name))}


def _names_another(stated: str | None, lang: str) -> bool:
    return bool(stated and is_one_language(stated) and not closest_code(lang, [stated]))


def _marian(config: Any, tokenizer: Any, source: str, target: str) -> Prompt | None:
    """The tokeniser names the languages, or groups of them. With several targets, a token like `>>deu<<` picks one."""
    if _names_another(tokenizer.source_lang, source) and not is_member(source, tokenizer.source_lang):
        return None
    # The tokens overrule the tokeniser, whose `zho` also stands for `>>yue<<`.
    if tokens := _captured(r">>(.+)<<", tokenizer.get_vocab()):
        code = closest_code(target, tokens)
        return Prompt(f"{tokens[code]} ") if code else None
    if _names_another(tokenizer.target_lang, target):
        return None
    if tokenizer.source_lang and closest_code(target, [tokenizer.source_lang]):
        return None
    return Prompt(guessed=not (tokenizer.source_lang or tokenizer.target_lang))


def _t5(config: Any, tokenizer: Any, source: str, target: str) -> Prompt | None:
    """The config holds a prefix for each direction. MADLAD has a token like `<2de>` for each target instead."""
    tasks = getattr(config, "task_specific_params", None) or {}
    for task, settings in tasks.items():
        langs = re.fullmatch(r"translation_(.+)_to_(.+)", task)
        if langs and closest_code(source, [langs[1]]) and closest_code(target, [langs[2]]):
            return Prompt(settings.get("prefix") or "")
    tokens = _captured(r"<2(.+)>", tokenizer.get_vocab())
    code = closest_code(target, tokens)
    return Prompt(f"{tokens[code]} ") if code else None


def _nllb(config: Any, tokenizer: Any, source: str, target: str) -> Prompt | None:
    """Each side begins with its language's token: `deu_Latn` in NLLB, and `__de__` in M2M-100."""
    vocabulary = tokenizer.get_vocab()
    tokens = _captured(r"([a-z]{3}_[A-Z][a-z]{3})", vocabulary) or _captured(r"__([a-z]{2,3})__", vocabulary)
    source_code, target_code = closest_code(source, tokens), closest_code(target, tokens)
    return Prompt("", source_code, tokens[target_code]) if source_code and target_code else None


# By the config's `model_type`. Each returns None for a direction that the model does not translate.
PROMPTS: dict[str, Callable[[Any, Any, str, str], Prompt | None]] = {
    "marian": _marian,
    **dict.fromkeys(["t5", "mt5", "umt5", "longt5"], _t5),
    **dict.fromkeys(["m2m_100", "nllb-moe"], _nllb),
}
