"""Schedules that finish when training does, be its limit a number of updates or a time."""

import time
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from ..errors import require

PROGRESS_METER = "progress"


def training_progress(num_updates: int, max_update: int) -> float:
    """The share of training that is done, by `Trapezoid`'s clock if that scheduler is in use."""
    meter = metrics.get_meter("default", PROGRESS_METER)
    if meter is not None:
        return float(meter.val)
    return min(1.0, num_updates / max_update) if max_update else 0.0


def hold_then_fall(progress: float, hold: float, end: float) -> float:
    """1 until `hold`, then linearly down to 0 at `end`."""
    if progress >= end:
        return 0.0
    return 1.0 if progress <= hold else (end - progress) / (end - hold)


@dataclass
class TrapezoidConfig(FairseqDataclass):
    warmup_updates: int = field(default=50, metadata={"help": "updates over which the learning rate rises"})
    decay_from: float = field(default=0.3, metadata={"help": "share of training after which it falls to 0"})
    lr: list[float] = II("optimization.lr")
    max_update: int = II("optimization.max_update")
    stop_time_hours: float = II("optimization.stop_time_hours")


@register_lr_scheduler("trapezoid", dataclass=TrapezoidConfig)
class Trapezoid(FairseqLRScheduler):
    """Rise, hold, and fall to 0 at --max-update or --stop-time-hours, whichever comes first."""

    def __init__(self, cfg: TrapezoidConfig, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        require(
            cfg.max_update or cfg.stop_time_hours, "--lr-scheduler trapezoid needs --max-update or --stop-time-hours"
        )
        require(0 <= cfg.decay_from <= 1, f"--decay-from must be between 0 and 1, not {cfg.decay_from}")
        self.started = time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"seconds": time.monotonic() - self.started}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.started = time.monotonic() - state_dict.get("seconds", 0.0)

    def step_update(self, num_updates: int) -> float:
        cfg = self.cfg
        by_updates = num_updates / cfg.max_update if cfg.max_update else 0.0
        by_time = self._seconds() / (3600 * cfg.stop_time_hours) if cfg.stop_time_hours else 0.0
        progress = min(1.0, max(by_updates, by_time))
        metrics.log_scalar(PROGRESS_METER, progress, weight=0, round=3)
        warmup = min(1.0, (num_updates + 1) / max(1, cfg.warmup_updates))
        lr = cfg.lr[0] * warmup * hold_then_fall(progress, cfg.decay_from, 1.0)
        self.optimizer.set_lr(lr)
        return lr

    def _seconds(self) -> float:
        """Rank 0's clock: ranks with different learning rates would drift apart."""
        seconds = torch.tensor(time.monotonic() - self.started)
        if torch.distributed.is_initialized():
            seconds = seconds.cuda() if torch.distributed.get_backend() == "nccl" else seconds
            torch.distributed.broadcast(seconds, src=0)
        return float(seconds)
