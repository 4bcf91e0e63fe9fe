"""Cross-entropy plus the dual loss, for one direction. The task runs it for both."""

from dataclasses import dataclass
from typing import Any

from fairseq.criterions import register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from torch import Tensor

from ..base.errors import require
from ..config.model_options import option
from ..optim.schedule import warm_up
from ..subwords.symbols import PAD
from .smoothing import SmoothingConfig, require_usable


@dataclass
class PastFutureConfig(SmoothingConfig):
    dual_weight: float = option(0.3, "weight of the dual loss; 0 gives routing alone")
    dual_warmup_updates: int = option(200, "updates over which that weight rises")
    dual_warmup_share: float = option(0.0, "end that rise by this share of training (0: no limit)")


def dual_loss(capsules: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Sum the squared distances from the Past and Future capsules to their (B, J, T, C) targets, over real steps."""
    distances = (capsules[:, : targets.size(1)] - targets).square().sum((1, 3))
    return (distances * mask).sum()


@register_criterion("dual_past_future", dataclass=PastFutureConfig)
class DualPastFuture(LabelSmoothedCrossEntropyCriterion):
    def __init__(
        self,
        task: Any,
        label_smoothing: float,
        dual_weight: float,
        dual_warmup_updates: int,
        dual_warmup_share: float = 0,
    ) -> None:
        require_usable(task, label_smoothing)
        require(dual_weight >= 0, f"--dual-weight must be at least 0, not {dual_weight}")
        super().__init__(task, sentence_avg=False, label_smoothing=label_smoothing)
        self.dual_weight, self.warmup_updates, self.warmup_share = dual_weight, dual_warmup_updates, dual_warmup_share

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        output = _, extra = model(**sample["net_input"])
        loss, nll = self.compute_loss(model, output, sample)
        tokens, gold = sample["ntokens"], sample["target"]
        log = {"nll_loss": nll.detach(), "ntokens": tokens, "nsentences": len(gold), "sample_size": tokens}
        # With a weight of 0, training skips the costly targets, but validation still logs the dual loss.
        if self.dual_weight or not model.training:
            targets = model.capsule_targets(sample["net_input"]["source_lang"], gold, extra["guides"])
            dual = dual_loss(extra["routed"].capsules, targets, gold != PAD)
            loss = loss + self._weight(model.training) * dual
            log["dual_loss"] = dual.detach()
        return loss, tokens, log | {"loss": loss.detach()}

    def _weight(self, training: bool) -> float:
        """Return the dual loss's weight. It rises from 0, since an untrained reverse model has nothing to teach."""
        if not training:
            return self.dual_weight
        return self.dual_weight * warm_up(self.task.updates, self.warmup_updates, self.task.progress, self.warmup_share)
