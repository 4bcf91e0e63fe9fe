"""Adam on torch's fused kernel. fairseq's own loops over the parameters in Python, which is slow for a small model."""

from collections.abc import Iterable
from typing import Any

import torch
from fairseq.optim import FairseqOptimizer, register_optimizer
from fairseq.optim.adam import FairseqAdam, FairseqAdamConfig


@register_optimizer("fused_adam", dataclass=FairseqAdamConfig)
class FusedAdam(FairseqOptimizer):
    """The flags and the update of `--optimizer adam`, on torch's fused kernel."""

    torch_optimizer = torch.optim.AdamW
    supports_flat_params = True

    def __init__(self, cfg: FairseqAdamConfig, params: Iterable[torch.Tensor]) -> None:
        super().__init__(cfg)
        self._optimizer = self.torch_optimizer(params, **self.optimizer_config, fused=True)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return FairseqAdam.optimizer_config.fget(self)
