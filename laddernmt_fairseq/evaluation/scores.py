"""BLEU, chrF and TER from sacreBLEU, each with its signature."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from statistics import fmean
from typing import Any

from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU, CHRF, TER, lib_ter
from sacrebleu.metrics.base import Metric

from ..base.errors import require
from ..base.languages import bare_language

Scores = dict[str, float | str]

# TER's time grows with the square of a line's length, or faster.
MAX_TER_TOKENS = 1000


class _ShiftSearch:
    """sacreBLEU's greedy search for TER's shifts, calling its slow edit distance only where the answer can differ."""

    def __init__(self, words: list[str], reference: list[str]) -> None:
        self.words, self.reference = words, reference
        self.beam = lib_ter.BeamEditDistance(reference)
        self.lowest = self.beam(words)[0]

    def edits(self) -> int:
        """The shifts, plus the edits that remain after them."""
        shifts, remaining, tried = 0, self.lowest, 0
        while True:
            gain, self.words, tried = lib_ter._shift(self.words, self.reference, self._distance, tried)
            if gain <= 0 or tried >= lib_ter._MAX_SHIFT_CANDIDATES:
                return shifts + remaining
            shifts, remaining = shifts + 1, remaining - gain

    def _distance(self, words: list[str]) -> tuple[int, str]:
        if words is self.words:
            return self.beam(words)  # Only the unshifted words need an alignment.
        distance = Levenshtein.distance(words, self.reference)
        # The beam never finds less than the true distance, so a shift that loses here loses there too.
        if distance <= self.lowest and self._may_leave_beam(words):
            distance = self.beam(words)[0]
        self.lowest = min(self.lowest, distance)
        return distance, ""

    def _may_leave_beam(self, words: list[str]) -> bool:
        """A path strays from the diagonal by no more than its insertions or its deletions."""
        edits = Counter(edit.tag for edit in Levenshtein.editops(words, self.reference))
        return max(edits["insert"], edits["delete"]) >= lib_ter._BEAM_WIDTH - 1


class QuickTER(TER):
    """The same numbers as sacreBLEU's TER, which takes minutes on Chinese news."""

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict[str, Any]) -> list[float]:
        references = ref_kwargs["ref_words"]
        edits = min(_ShiftSearch(hypothesis.split(), reference).edits() for reference in references)
        return [edits, fmean(map(len, references))]


@dataclass(frozen=True)
class Measure:
    """A metric of sacreBLEU's. With `moses_lang`, the Moses tokeniser runs before it."""

    metric: Metric
    moses_lang: str | None = None
    by_characters: bool = False  # For TER, which has no such tokeniser of its own.

    def prepare(self, lines: Sequence[str]) -> Sequence[str]:
        if self.by_characters:
            return [" ".join("".join(line.split())) for line in lines]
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
        return text.replace("tok:tercom", "tok:char") if self.by_characters else text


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
            return Measure(BLEU(self.lowercase, force=True, tokenize="none"), bare_language(self.lang))
        return Measure(BLEU(self.lowercase, force=self.tokenizer == "none", tokenize=self.tokenizer))

    def measures(self, *texts: Sequence[str]) -> dict[str, Measure]:
        """Without TER if a line of the `texts` is too long for it."""
        measures = {"bleu": self.bleu(), "chrf": Measure(CHRF(lowercase=self.lowercase))}
        long_lines = [line for text in texts for line in text if len(line) > MAX_TER_TOKENS]
        if any(len(tokens) > MAX_TER_TOKENS for tokens in self.tokens(long_lines)):
            return measures
        # TER splits at spaces alone unless told otherwise, and a Chinese line would be one word.
        chinese = self.tokenizer == "zh"
        ter = QuickTER(normalized=chinese, asian_support=chinese)
        return measures | {"ter": Measure(ter, by_characters=self.tokenizer == "char")}

    def tokens(self, lines: Sequence[str]) -> list[list[str]]:
        """Each line as BLEU reads it."""
        bleu = self.bleu()
        return [bleu.metric._preprocess_segment(line).split() for line in bleu.prepare(lines)]


def score(hypotheses: Sequence[str], references: Sequence[Sequence[str]], settings: Settings | None = None) -> Scores:
    """`references` holds one whole translation of the text for each reference."""
    result: Scores = {}
    for name, measure in (settings or Settings()).measures(hypotheses, *references).items():
        result[name] = measure.score(hypotheses, references)
        result[f"{name}_signature"] = measure.signature()
    return result
