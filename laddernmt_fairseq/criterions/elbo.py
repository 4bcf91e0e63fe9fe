"""The evidence lower bound: both reconstruction losses plus α times both KLs (Eq. 2, or Eq. 1 for each direction)."""

from math import log
from typing import Any

from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.logging import metrics
from torch import Tensor

from ..base.errors import require
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.heads import Reconstruction, masked_mean
from ..nn.posteriors import Inference
from ..optim.schedule import hold_then_fall
from .directions import TERM_PREFIX
from .smoothing import SmoothingConfig, require_usable
from .terms import LOSS_TERMS, ForwardPass, weighted_terms


class Elbo(FairseqCriterion):
    def __init__(self, task: Any, label_smoothing: float) -> None:
        require_usable(task, label_smoothing)
        super().__init__(task)
        self.label_smoothing = label_smoothing

    def pool_kl(self, kl: Tensor, mask: Tensor, target: Sentences) -> Tensor:
        """Reduce the KL at each slot (B, Z) to one term for each sentence: (B,)."""
        raise NotImplementedError

    def forward(
        self, model: NatModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        x, y = self.task.read_pair(model, sample)
        loss, tokens, logs = x.tokens.new_zeros(()), 0, dict[str, Tensor]()
        outputs = model(x, y, sample.get("both_ways", True), self.task.progress)
        for output, source, target in zip(outputs, (x, y), (y, x), strict=False):
            way_loss, way_logs = self.direction(model, source, target, *output)
            loss, tokens, logs = loss + way_loss, tokens + int(target.lengths.sum()), logs | way_logs
        totals = {"loss": loss.detach(), "ntokens": tokens, "nsentences": len(x.tokens), "sample_size": tokens}
        return loss, tokens, totals | logs

    def direction(
        self, model: NatModel, source: Sentences, target: Sentences, inference: Inference, parts: Reconstruction
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return one direction's loss, and the sums that are logged for it."""
        budget = self._kl_budget(model)
        # max(KL, budget), less the constant.
        kl = (inference.kl - budget).relu() if budget else inference.kl
        loss = (
            (1 - self.label_smoothing) * parts.nll
            + self.label_smoothing * parts.uniform_nll
            + parts.length_nll
            + model.cfg.kl_weight * self.pool_kl(kl, inference.kl_mask, target).sum()
        )
        batch = ForwardPass(model, source, target, inference, parts, self.task.progress)
        terms = {}
        for name, weight in weighted_terms(model.cfg.loss_terms).items():
            terms[f"{TERM_PREFIX}{name}"] = term = LOSS_TERMS[name](batch)
            require(term.dim() == 0, f"the loss term {name} must sum over the batch, but has shape {list(term.shape)}")
            loss = loss + weight * term
        sums = {
            **terms,
            "loss": loss,
            "nll": parts.nll,
            "tokens": target.lengths.sum(),
            "kl": (inference.kl * inference.kl_mask).sum(),
            "slots": inference.kl_mask.sum(),
            **parts.counts,
        }
        return loss, {f"{name}/{source.lang}_{target.lang}": value.detach() for name, value in sums.items()}

    def _kl_budget(self, model: NatModel) -> float:
        """Return the KL at a slot that goes unpenalised. Validation has none, so that its losses stay comparable."""
        if not model.training:
            return 0.0
        cfg = model.cfg
        return cfg.kl_budget * hold_then_fall(self.task.progress, cfg.kl_budget_hold, cfg.kl_budget_end)

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        """Log the loss in bits for each token, as fairseq does. The task logs each direction."""
        loss, tokens = (sum(float(output[key]) for output in logging_outputs) for key in ("loss", "sample_size"))
        metrics.log_scalar("loss", loss / tokens / log(2), tokens, round=3)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


@register_criterion("ctc_kl", dataclass=SmoothingConfig)
class CtcKl(Elbo):
    def pool_kl(self, kl: Tensor, mask: Tensor, target: Sentences) -> Tensor:
        """Count the mean KL of a slot once for each target token, as FullyNAT does."""
        return masked_mean(kl, mask) * target.lengths


@register_criterion("dual_elbo", dataclass=SmoothingConfig)
class DualElbo(Elbo):
    def pool_kl(self, kl: Tensor, mask: Tensor, target: Sentences) -> Tensor:
        """Sum the KL over the slots, as LaNMT does."""
        return (kl * mask).sum(1)
