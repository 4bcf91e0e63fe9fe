"""The changes to fairseq that training needs. A program that only opens a model gets none of them."""

from functools import cache

from ..compat.checkpoints import restore_with, save_checkpoints_atomically
from ..compat.data import allow_colons_in_folders
from ..compat.options import let_task_delay_early_stopping
from .memory import guard_trainer
from .origin import sign
from .restoring import read_for_trainer


@cache
def patch_fairseq_for_training() -> None:
    save_checkpoints_atomically(sign)
    restore_with(read_for_trainer)
    let_task_delay_early_stopping()
    allow_colons_in_folders()
    guard_trainer()
