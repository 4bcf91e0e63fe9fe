"""Eq. 2, or Eq. 1 for each direction: both reconstructions plus α times both KLs."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import log
from typing import Any

from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from torch import Tensor

from ..errors import require
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.heads import Reconstruction, masked_mean
from ..nn.posteriors import Inference
from ..optim.schedule import hold_then_fall


@dataclass
class ElboConfig(FairseqDataclass):
    label_smoothing: float = field(default=0.1, metadata={"help": "share of the loss that is spread evenly"})


class Elbo(FairseqCriterion):
    def __init__(self, task: Any, label_smoothing: float) -> None:
        require(hasattr(task, "dictionaries"), "this criterion needs --task dual_translation")
        require(0 <= label_smoothing < 1, f"--label-smoothing must be at least 0 and below 1, not {label_smoothing}")
        super().__init__(task)
        self.label_smoothing = label_smoothing

    def pool_kl(self, kl: Tensor, mask: Tensor, target: Sentences) -> Tensor:
        """From the KL at each slot (B, Z) to each sentence's term of the loss."""
        raise NotImplementedError

    def forward(
        self, model: NatModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        x, y = self.task.read_pair(model, sample)
        from_x, from_y = model(x, y)
        forward_loss, forward_log = self._direction(model, x, y, *from_x)
        reverse_loss, reverse_log = self._direction(model, y, x, *from_y)
        loss = forward_loss + reverse_loss
        tokens = int(x.lengths.sum() + y.lengths.sum())
        totals = {"loss": loss.detach(), "ntokens": tokens, "nsentences": len(x.tokens), "sample_size": tokens}
        return loss, tokens, totals | forward_log | reverse_log

    def _direction(
        self, model: NatModel, source: Sentences, target: Sentences, inference: Inference, parts: Reconstruction
    ) -> tuple[Tensor, dict[str, Tensor]]:
        budget = self._kl_budget(model)
        # max(KL, budget), less the constant.
        kl = (inference.kl - budget).relu() if budget else inference.kl
        loss = (
            (1 - self.label_smoothing) * parts.nll
            + self.label_smoothing * parts.uniform_nll
            + parts.length_nll
            + model.cfg.kl_weight * self.pool_kl(kl, inference.kl_mask, target).sum()
        )
        sums = {
            "loss": loss,
            "nll": parts.nll,
            "tokens": target.lengths.sum(),
            "kl": (inference.kl * inference.kl_mask).sum(),
            "slots": inference.kl_mask.sum(),
            **parts.counts,
        }
        return loss, {f"{name}/{source.lang}_{target.lang}": value.detach() for name, value in sums.items()}

    def _kl_budget(self, model: NatModel) -> float:
        """Validation has none, so that its losses can be compared over a run."""
        if not model.training:
            return 0.0
        cfg = model.cfg
        return cfg.kl_budget * hold_then_fall(self.task.progress, cfg.kl_budget_hold, cfg.kl_budget_end)

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        """Losses are in bits for each token, as in fairseq. KLs are in nats for each slot."""
        sums: dict[str, float] = defaultdict(float)
        for output in logging_outputs:
            for key, value in output.items():
                if not key.startswith("_"):
                    sums[key] += float(value)

        def log_ratio(name: str, total: float, count: float) -> None:
            metrics.log_scalar(name, total / count, count, round=3)

        log_ratio("loss", sums["loss"] / log(2), sums["sample_size"])
        for way in [key.removeprefix("tokens/") for key in sums if key.startswith("tokens/")]:
            log_ratio(f"loss_{way}", sums[f"loss/{way}"] / log(2), sums[f"tokens/{way}"])
            log_ratio(f"nll_{way}", sums[f"nll/{way}"] / log(2), sums[f"tokens/{way}"])
            log_ratio(f"kl_{way}", sums[f"kl/{way}"], sums[f"slots/{way}"])
            if f"too_long/{way}" in sums:
                metrics.log_scalar_sum(f"too_long_{way}", sums[f"too_long/{way}"], round=0)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


@register_criterion("ctc_kl", dataclass=ElboConfig)
class CtcKl(Elbo):
    def pool_kl(self, kl: Tensor, mask: Tensor, target: Sentences) -> Tensor:
        """As in FullyNAT, the mean KL of a slot stands beside the mean loss of a token."""
        return masked_mean(kl, mask) * target.lengths


@register_criterion("dual_elbo", dataclass=ElboConfig)
class DualElbo(Elbo):
    def pool_kl(self, kl: Tensor, mask: Tensor, target: Sentences) -> Tensor:
        """As in LaNMT, the sum over slots."""
        return (kl * mask).sum(1)
