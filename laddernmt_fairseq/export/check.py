"""Checking an export against its model on a few sentences: the parts that all writers share.

Errors are quantiles, not means or maxima: on random text rounding can flip a sharp attention, and then a few
positions differ wholly.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from ..base.direction import Direction
from ..base.errors import require
from ..config.model_options import decoder_shape
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.heads import EnsembleMember, Head
from ..nn.posteriors import Latent, no_noise
from .calibration import CHECK_SAMPLES, Samples, calibration_batches

logger = logging.getLogger(__name__)

# In standard deviations of the model's values. Quantisation alone gives a trained model errors of a few hundredths.
TOLERANCE = 0.1
# The error that says how far the export's word is behind the model's best. So a near tie may go either way.
CHOICES = "choices of words"
# The share of the positions at which that must be within the tolerance. For the other errors it is half.
RIGHT_CHOICES = 0.9
CHECK_SHAPES = [(1, length) for length in (3, 6, 9, 12, 18, 24)]

# A name, the export's values less the model's, and the standard deviation of the model's.
Comparison = tuple[str, Tensor, Tensor]


def check_tokens(text_folder: Path, direction: Direction) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the (1, T) tokens of random sources, each with a random target."""
    sources, targets = (
        calibration_batches(text_folder, direction.source, CHECK_SHAPES, 2),
        calibration_batches(text_folder, direction.target, CHECK_SHAPES[::-1], 3),
    )
    return zip(sources, targets, strict=True)


def check_pairs(
    model: NatModel, lang: str, text_folder: Path, samples: Samples | None = None
) -> Iterator[tuple[Sentences, Sentences]]:
    """Yield pairs of the `samples`, or else those of `check_tokens`, as the model's `Sentences`."""
    direction = model.direction_from(lang)
    if samples is None:
        pairs = check_tokens(text_folder, direction)
    else:
        sources, drafts = ([torch.tensor([line]) for line in samples[each][:CHECK_SAMPLES]] for each in direction)
        pairs = zip(sources, drafts, strict=True)
    for source, draft in pairs:
        yield model.read(lang, source), model.read(model.other(lang), draft)


@torch.no_grad()
def decodes_as(parent: type[Head], model: NatModel, text_folder: Path) -> bool:
    """Return whether the model's heads give exactly the output that their `parent` class would with their weights."""
    for lang in model.source_langs:
        head = model.head_from(lang)
        if (head.setting_name, head.has_ctc_slots) != (parent.setting_name, parent.has_ctc_slots):
            return False
        as_parent = parent(model.cfg, decoder_shape(model.cfg), head.output).eval()
        weights, needed = head.state_dict(), as_parent.state_dict()
        if any(name not in weights or weights[name].shape != value.shape for name, value in needed.items()):
            return False
        as_parent.load_state_dict(weights, strict=False)
        for source, _ in check_pairs(model, lang, text_folder):
            latent = model.posterior.draw_prior(source, no_noise)
            if not all(map(torch.equal, _decoded(head, source, latent), _decoded(as_parent, source, latent))):
                return False
    return True


def _decoded(head: Head, source: Sentences, latent: Latent) -> Iterator[Tensor]:
    """Yield all that decoding asks of a head."""
    for setting in float(head.setting), *head.setting_values:
        yield from vars(head.predict(source, latent, setting)).values()
    if head.has_ctc_slots:
        yield from head.slot_log_probs([EnsembleMember(head, source, latent)])


def summarise(errors: dict[str, list[Tensor]]) -> dict[str, float]:
    """Return one figure for each kind of error, from its values at all positions."""
    shares = {name: RIGHT_CHOICES if name.endswith(CHOICES) else 0.5 for name in errors}
    return {
        name: float(torch.cat(errors[name]).quantile(share, interpolation="lower")) for name, share in shares.items()
    }


def require_close(lang: str, errors: dict[str, float], tolerance: float) -> None:
    """Refuse the export if any error is above the `tolerance`."""
    for name, error in errors.items():
        require(
            error <= tolerance,
            f"from {lang}, the exported {name} differ from the model's by {error:.3f} standard deviations, "
            f"and --tolerance is {tolerance}: nothing was written",
        )
    logger.info("From %s, the median word score is off by %.3f standard deviations.", lang, errors["word scores"])
