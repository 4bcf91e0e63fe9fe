"""The label-smoothing option and the checks that our criterions share."""

from dataclasses import dataclass
from typing import Any

from fairseq.dataclass import FairseqDataclass

from ..base.errors import require
from ..config.model_options import option


@dataclass
class SmoothingConfig(FairseqDataclass):
    label_smoothing: float = option(0.1, "share of the loss that is spread evenly")


def require_usable(task: Any, label_smoothing: float) -> None:
    require(hasattr(task, "dictionaries"), "this criterion needs --task dual_translation")
    require(0 <= label_smoothing < 1, f"--label-smoothing must be at least 0 and below 1, not {label_smoothing}")
