"""fairseq tasks. fairseq imports only `tasks` and `models`, so the rest is registered from here."""

from .. import criterions, optim  # noqa: F401
from ..compat.checkpoints import allow_checkpoints
from ..compat.errors import show_mistakes_in_one_line

allow_checkpoints()
show_mistakes_in_one_line()
