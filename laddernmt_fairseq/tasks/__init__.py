"""fairseq tasks. fairseq imports only `tasks` and `models`, so the rest is registered from here."""

from .. import compat, criterions, optim

__all__ = ["criterions", "optim"]

compat.allow_checkpoints()
compat.show_mistakes_in_one_line()
