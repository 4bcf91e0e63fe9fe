"""BLEU and chrF from sacreBLEU, each with its signature."""

from collections.abc import Sequence

from sacrebleu.metrics import BLEU, CHRF


def score(hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float | str]:
    """`references` holds one whole translation of the text for each reference."""
    result: dict[str, float | str] = {}
    for name, metric in ("bleu", BLEU()), ("chrf", CHRF()):
        result[name] = metric.corpus_score(hypotheses, references).score
        result[f"{name}_signature"] = str(metric.get_signature())
    return result
