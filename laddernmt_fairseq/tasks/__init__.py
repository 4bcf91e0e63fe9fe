"""fairseq tasks. fairseq imports only `tasks` and `models`, so the rest is registered from here."""

from .. import compat, criterions, optim
from .origin import check_restored, sign

__all__ = ["criterions", "optim"]

compat.allow_checkpoints()
compat.save_checkpoints_whole(sign)
compat.mend_restoring(check_restored)
