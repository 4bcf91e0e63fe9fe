"""BLEU for each direction in validation, and the choice of the blank penalty."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from fairseq.logging import metrics
from sacrebleu.metrics import BLEU
from torch import Tensor

from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.heads import CtcHead
from ..nn.posteriors import no_noise

BLANK_PENALTIES = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)


def candidate_outputs(model: NatModel, source: Sentences, tune: bool) -> list[list[Tensor]]:
    """The batch's translations under each blank penalty if there is one to tune, or else as they are."""
    head = model.head_from(source.lang)
    if tune and isinstance(head, CtcHead):
        latent = model.posterior.draw_prior(source, no_noise)
        return [list(prediction.tokens) for prediction in head.predict_each(source, latent, BLANK_PENALTIES)]
    found = RefinementGenerator(source.lang, DecodingOptions()).search(model, source)
    return [[histories[0][-1].tokens for histories in found]]


def bleu_statistics(
    candidates: list[list[Tensor]], references: list[str], to_text: Callable[[Tensor], str], bleu: BLEU
) -> Tensor:
    """One row of summable counts for each candidate: the two lengths, the matches and the totals."""

    @cache  # Most sentences come out the same under neighbouring penalties.
    def count(hypothesis: str, reference: str) -> list[float]:
        score = bleu.corpus_score([hypothesis], [[reference]])
        return [score.sys_len, score.ref_len, *score.counts, *score.totals]

    rows = [list(map(count, map(to_text, outputs), references)) for outputs in candidates]
    return torch.tensor(rows, dtype=torch.float64).sum(1)


def _scores(way: str, meters: Any) -> list[float]:
    rows = meters[f"_bleu_{way}"].sum.long().tolist()
    return [BLEU.compute_bleu(row[2:6], row[6:], row[0], row[1], smooth_method="exp").score for row in rows]


def _best_bleu(way: str, meters: Any) -> float:
    return round(max(_scores(way, meters)), 2)


def _best_penalty(way: str, meters: Any) -> float:
    scores = _scores(way, meters)
    return BLANK_PENALTIES[scores.index(max(scores))]


def log_bleu(logging_outputs: list[dict[str, Any]]) -> None:
    """Log `bleu_<way>`, their mean `bleu` and, where it was tuned, `blank_penalty_<way>`."""
    ways = [key.removeprefix("_bleu_") for key in logging_outputs[0] if key.startswith("_bleu_")]
    for way in ways:
        statistics = sum(output[f"_bleu_{way}"].cpu() for output in logging_outputs)
        metrics.log_scalar_sum(f"_bleu_{way}", statistics)
        metrics.log_derived(f"bleu_{way}", partial(_best_bleu, way))
        if len(statistics) > 1:
            metrics.log_derived(f"blank_penalty_{way}", partial(_best_penalty, way))
    if ways:
        metrics.log_derived("bleu", lambda meters: round(sum(_best_bleu(way, meters) for way in ways) / len(ways), 2))
