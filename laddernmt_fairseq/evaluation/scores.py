"""BLEU and chrF from sacreBLEU, each with its signature."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

import regex
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from ..errors import require

_CHINESE = {"zh", "zho", "chi", "cmn", "yue", "wuu", "lzh"}


def _language(lang: str) -> str:
    """A language code without its script or region: `zh` for `zh_Hans`."""
    return re.split("[-_.]", lang.lower())[0]


def default_tokenizer(lang: str) -> str:
    """The sacreBLEU tokeniser for a target language."""
    return "zh" if _language(lang) in _CHINESE else "13a"


def mostly_chinese(lines: Sequence[str]) -> bool:
    """Whether most words are Chinese characters. A run of other letters is one word."""
    text = " ".join(lines)
    return len(regex.findall(r"\p{Han}", text)) > len(regex.findall(r"[^\P{L}\p{Han}]+", text))


@dataclass(frozen=True)
class Measure:
    """A metric of sacreBLEU's. With `moses_lang`, the Moses tokeniser runs before it."""

    metric: Metric
    moses_lang: str | None = None

    def prepare(self, lines: Sequence[str]) -> Sequence[str]:
        if not self.moses_lang:
            return lines
        from sacremoses import MosesTokenizer

        moses = MosesTokenizer(self.moses_lang)
        return [moses.tokenize(line, escape=False, return_str=True) for line in lines]

    def score(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> float:
        return self.metric.corpus_score(self.prepare(hypotheses), list(map(self.prepare, references))).score

    def signature(self) -> str:
        """Known only after a score, since it holds the number of references."""
        text = str(self.metric.get_signature())
        if self.moses_lang:
            return text.replace("tok:none", f"tok:moses-{self.moses_lang}|sacremoses:{version('sacremoses')}")
        return text


@dataclass(frozen=True)
class Settings:
    """How text is read for scoring. `tokenizer` is one of sacreBLEU's, or `moses`, which needs `lang`."""

    tokenizer: str = "13a"
    lowercase: bool = False
    lang: str | None = None

    def __post_init__(self) -> None:
        require(self.lang or self.tokenizer != "moses", "--tokenize moses needs --lang, the translation's language")

    def bleu(self) -> Measure:
        if self.lang and self.tokenizer == "moses":
            # `force` stops sacreBLEU's warning that the text looks tokenised.
            return Measure(BLEU(self.lowercase, force=True, tokenize="none"), _language(self.lang))
        return Measure(BLEU(self.lowercase, force=self.tokenizer == "none", tokenize=self.tokenizer))

    def measures(self) -> dict[str, Measure]:
        return {"bleu": self.bleu(), "chrf": Measure(CHRF(lowercase=self.lowercase))}


def score(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], settings: Settings | None = None
) -> dict[str, float | str]:
    """`references` holds one whole translation of the text for each reference."""
    result: dict[str, float | str] = {}
    for name, measure in (settings or Settings()).measures().items():
        result[name] = measure.score(hypotheses, references)
        result[f"{name}_signature"] = measure.signature()
    return result
