"""The changes to fairseq that training needs. A program that only opens a model gets none of them."""

from functools import cache

from .. import compat
from .memory import guard_trainer
from .origin import sign
from .restoring import read_for_trainer


@cache
def patch_fairseq_for_training() -> None:
    compat.save_checkpoints_atomically(sign)
    compat.restore_with(read_for_trainer)
    compat.let_task_delay_early_stopping()
    compat.allow_colons_in_folders()
    guard_trainer()
