"""How far a run has come towards its limits."""

import time

import torch


class Clock:
    """Measures a run against --max-update and --stop-time-hours. A limit of 0 is none."""

    def __init__(self, max_update: int, stop_time_hours: float) -> None:
        self.max_update, self.max_seconds = max_update, 3600 * stop_time_hours
        self.resume_at(0.0)

    def resume_at(self, seconds: float) -> None:
        self._started = time.monotonic() - seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def progress(self, updates: int) -> float:
        """Return the share of the run that is done, by the nearer limit. Every rank must call this together."""
        by_updates = updates / self.max_update if self.max_update else 0.0
        by_time = _on_rank_0(self.seconds) / self.max_seconds if self.max_seconds else 0.0
        return min(1.0, max(by_updates, by_time))


def exchange_device() -> str:
    """Return the device whose tensors the ranks can send to each other."""
    return "cuda" if torch.distributed.get_backend() == "nccl" else "cpu"


def _on_rank_0(seconds: float) -> float:
    """Return rank 0's time, since ranks with different learning rates would drift apart."""
    if not torch.distributed.is_initialized():
        return seconds
    shared = torch.tensor(seconds, device=exchange_device())
    torch.distributed.broadcast(shared, src=0)
    return float(shared)
