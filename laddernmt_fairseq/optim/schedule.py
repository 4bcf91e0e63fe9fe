"""Learning-rate schedules that end with training, whether its limit is a number of updates or a time."""

from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from ..base.errors import require
from .clock import Clock


def hold_then_fall(progress: float, hold: float, end: float) -> float:
    """Return a factor that is 1 until `hold`, and then falls linearly to 0 at `end`."""
    if progress >= end:
        return 0.0
    return 1.0 if progress <= hold else (end - progress) / (end - hold)


def warm_up(updates: int, warmup_updates: int, progress: float, warmup_share: float) -> float:
    """Return a factor that rises to 1 over `warmup_updates`, or over `warmup_share` of the run if that is shorter."""
    return min(1.0, max((updates + 1) / max(1, warmup_updates), progress / warmup_share if warmup_share else 0.0))


@dataclass
class TrapezoidConfig(FairseqDataclass):
    warmup_updates: int = field(default=50, metadata={"help": "updates over which the learning rate rises"})
    warmup_share: float = field(default=0.0, metadata={"help": "end the rise by this share of training (0: no limit)"})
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
        require(0 <= cfg.warmup_share <= 1, f"--warmup-share must be between 0 and 1, not {cfg.warmup_share}")
        self.clock = Clock(cfg.max_update, cfg.stop_time_hours)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"seconds": self.clock.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.clock.resume_at(state_dict.get("seconds", 0.0))

    def step_update(self, num_updates: int) -> float:
        cfg, progress = self.cfg, self.clock.progress(num_updates)
        rise = warm_up(num_updates, cfg.warmup_updates, progress, cfg.warmup_share)
        lr = cfg.lr[0] * rise * hold_then_fall(progress, cfg.decay_from, 1.0)
        self.optimizer.set_lr(lr)
        return lr
