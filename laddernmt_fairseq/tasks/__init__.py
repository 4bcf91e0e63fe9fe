"""fairseq tasks. fairseq imports only `tasks` and `models`, so the rest is registered from here."""

from .. import compat, criterions, optim
from .origin import sign
from .restoring import read_for_trainer

__all__ = ["criterions", "optim"]

compat.allow_checkpoints()
compat.save_checkpoints_whole(sign)
compat.restore_with(read_for_trainer)
compat.let_task_hold_patience()
compat.allow_colons_in_folders()
