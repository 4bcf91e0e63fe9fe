"""What training does when it runs out of memory: all ranks skip the update together, and repeated skips end the run.

On its own, fairseq skips for ever on one rank. On several, the rank that ran out sends fewer statistics than the
others wait for, and the job hangs.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from fairseq.trainer import Trainer

from ..base.errors import require
from ..compat.errors import OUT_OF_MEMORY
from ..optim.clock import exchange_device
from .samples import Result, Sample

logger = logging.getLogger(__name__)

# Training ends once it has skipped this many of so many updates in a row.
MAX_SKIPS, RECENT_UPDATES = 5, 100
# The other backends exchange gradients during the backward pass, so they wait for a rank that has left it.
_BACKENDS_THAT_CAN_SKIP = ("legacy_ddp", "no_c10d")


class _Abandoned(RuntimeError):
    """Leaves an update. fairseq would take any other class of error for a crash, and dump the model."""


class MemoryGuard:
    """Watches a task's updates. Each has one batch, or with --update-freq several."""

    def __init__(self) -> None:
        self._skipped = deque[bool](maxlen=RECENT_UPDATES)
        self._batches_left = 0
        self._has_run_out = False
        self._can_skip = True

    def update(self, trainer: Trainer, batches: list[Sample], train: Callable[[], Any]) -> Any:
        """Call `train`, which makes one update. Return None, as fairseq does, if the update was skipped."""
        backend = trainer.cfg.distributed_training.ddp_backend
        self._can_skip = trainer.data_parallel_world_size == 1 or backend in _BACKENDS_THAT_CAN_SKIP
        self._batches_left, self._has_run_out = len(batches), False
        try:
            with _ending_if_out_of_memory(lambda: f"outside a batch: choose a smaller model, or {_advice(trainer)}"):
                logs = train()
        except _Abandoned:
            require(self._can_skip, f"out of memory, and --ddp-backend {backend} cannot skip: {_advice(trainer)}")
        else:
            self._skipped.append(False)
            return logs
        self._skip(trainer)
        return None

    def batch(self, forward_and_backward: Callable[[], Result]) -> Result:
        """Train on one batch. After an update's last, abandon the update if any rank has run out of memory."""
        if not self._batches_left:  # The trainer is not updating, but searching for the cause of a NaN.
            return forward_and_backward()
        self._batches_left -= 1
        result: Result = None, 0, {}
        try:
            if not self._has_run_out:
                result = forward_and_backward()
        except RuntimeError as error:
            if not OUT_OF_MEMORY.search(str(error)):
                raise
            logger.warning("%s", str(error).partition("\n")[0])
            if not self._can_skip:
                raise _Abandoned from None
            self._has_run_out = True
        # Leaving any earlier would keep legacy_ddp in `no_sync` for good.
        if self._can_skip and not self._batches_left and _on_any_rank(self._has_run_out):
            raise _Abandoned
        return result

    def _skip(self, trainer: Trainer) -> None:
        trainer.zero_grad()
        torch.cuda.empty_cache()
        self._skipped.append(True)
        skips = f"out of memory in {sum(self._skipped)} of the last {len(self._skipped)} updates"
        require(sum(self._skipped) < MAX_SKIPS, f"{skips}: {_advice(trainer)}")
        if trainer.is_data_parallel_master:
            logger.warning("Skipping a batch at update %d: %s.", trainer.get_num_updates() + 1, skips)


def guard_trainer() -> None:
    """Make fairseq's trainer use its task's `memory_guard`, if it has one."""
    stock_train, stock_validate = Trainer.train_step, Trainer.valid_step

    def train(self: Trainer, samples: list[Sample], raise_oom: bool = False) -> Any:
        if not hasattr(self.task, "memory_guard"):
            return stock_train(self, samples, raise_oom)
        return self.task.memory_guard.update(self, samples, lambda: stock_train(self, samples, raise_oom))

    def validate(self: Trainer, sample: Sample, raise_oom: bool = False) -> Any:
        if not hasattr(self.task, "memory_guard"):
            return stock_validate(self, sample, raise_oom)
        # fairseq tries once more without the gradients. To skip the batch after that would change the score.
        with _ending_if_out_of_memory(lambda: f"in validation: try {_halved(self.cfg.dataset, '_valid')}"):
            return stock_validate(self, sample, raise_oom)

    Trainer.train_step, Trainer.valid_step = train, validate


@contextmanager
def _ending_if_out_of_memory(explain: Callable[[], str]) -> Iterator[None]:
    """End this rank with a message. Whatever started the ranks then ends the others."""
    try:
        yield
    except RuntimeError as error:
        require(not OUT_OF_MEMORY.search(str(error)), f"out of memory {explain()}")
        raise


def _on_any_rank(is_true: bool) -> bool:
    if not torch.distributed.is_initialized():
        return is_true
    votes = torch.tensor(int(is_true), device=exchange_device())
    torch.distributed.all_reduce(votes)
    return bool(votes)


def _advice(trainer: Trainer) -> str:
    twice = ",".join(str(2 * batches) for batches in trainer.cfg.optimization.update_freq)
    return (
        f"try {_halved(trainer.cfg.dataset)} --update-freq {twice}, which makes the same updates from smaller batches"
    )


def _halved(dataset: Any, suffix: str = "") -> str:
    """Return the flags for batches of half the size."""
    limits = {f"{name}{suffix}": dataset[f"{name}{suffix}"] for name in ("max_tokens", "batch_size")}
    return " ".join(f"--{name.replace('_', '-')} {max(1, limit // 2)}" for name, limit in limits.items() if limit)
