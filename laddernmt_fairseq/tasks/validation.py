"""BLEU for each direction in validation, and the choice of each head's setting."""

from functools import partial
from typing import Any

import torch
from fairseq.logging import metrics
from torch import Tensor

from ..decoding.beam import beam_search
from ..decoding.bleu import bleu_from_counts
from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..models.nat import NatModel
from ..nn.posteriors import no_noise


def candidate_outputs(model: Any, lang: str, tokens: Tensor, tune: bool, beam: int) -> list[list[Tensor]]:
    """Return the batch's translations under each value of the head's setting, or only under the stored one."""
    if hasattr(model, "direction"):  # The model may be wrapped for distributed training.
        return [beam_search(model.direction(lang), tokens, beam)]
    source, head = model.read(lang, tokens), model.head_from(lang)
    values = head.setting_values if tune else [float(head.setting)]
    if not head.default_refinements:
        latent = model.posterior.draw_prior(source, no_noise)
        return [list(prediction.tokens) for prediction in head.predict_each(source, latent, values)]
    generators = [RefinementGenerator(source.lang, DecodingOptions(), setting=value) for value in values]
    return [[found[0][-1].tokens for found in generator.search(model, source)] for generator in generators]


def _scores(way: str, meters: Any) -> list[float]:
    return list(map(bleu_from_counts, meters[f"_bleu_{way}"].sum.long().tolist()))


def _best_bleu(way: str, meters: Any) -> float:
    return round(max(_scores(way, meters)), 2)


def keep_best_settings(model: NatModel, meters: Any) -> dict[str, float]:
    """Store in each head the value that scored best, and return them for the log."""
    chosen = {}
    for lang in model.source_langs:
        head, way = model.head_from(lang), model.direction_from(lang).log_key
        scores = _scores(way, meters)
        chosen[f"{head.setting_name}_{way}"] = value = head.setting_values[scores.index(max(scores))]
        head.setting.fill_(value)
    return chosen


def log_bleu(logging_outputs: list[dict[str, Any]]) -> None:
    """Log `bleu_<way>`, under the best setting tried, and their mean `bleu`."""
    ways = [key.removeprefix("_bleu_") for key in logging_outputs[0] if key.startswith("_bleu_")]
    for way in ways:
        statistics = torch.stack([output[f"_bleu_{way}"] for output in logging_outputs]).sum(0).cpu()
        metrics.log_scalar_sum(f"_bleu_{way}", statistics)
        metrics.log_derived(f"bleu_{way}", partial(_best_bleu, way))
    if ways:
        metrics.log_derived("bleu", lambda meters: round(sum(_best_bleu(way, meters) for way in ways) / len(ways), 2))
