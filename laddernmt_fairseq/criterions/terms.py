"""Further terms of a parallel model's loss, which an extension can add."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from ..base.errors import UserError, require
from ..base.registry import Registry
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.heads import Reconstruction
from ..nn.posteriors import Inference


@dataclass(frozen=True)
class ForwardPass:
    """The argument of a loss term: one batch in one direction, with the model's results."""

    model: NatModel
    source: Sentences
    target: Sentences
    inference: Inference  # The posterior's sample, and its KL.
    reconstruction: Reconstruction
    progress: float  # The share of training that is done.


# Returns a scalar: the term, summed over the batch. fairseq divides the whole loss by the target tokens.
LossTerm = Callable[[ForwardPass], Tensor]
LOSS_TERMS = Registry[LossTerm]("loss term")
register_loss_term = LOSS_TERMS.register


def weighted_terms(option: str) -> dict[str, float]:
    """Parse --loss-terms, such as "first=0.5,second", into each term's weight."""
    weights = {}
    for term in filter(None, option.split(",")):
        name, has_weight, weight = term.partition("=")
        try:
            weights[name] = float(weight) if has_weight else 1.0
        except ValueError:
            raise UserError(f"--loss-terms must be NAME=WEIGHT,..., not {option}") from None
        require(math.isfinite(weights[name]), f"--loss-terms gives {name} no finite weight")
    return weights
