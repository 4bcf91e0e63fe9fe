"""The workarounds for fairseq, each with its reason. The one that starts CPU ranks is in `training.ranks`."""

from .checkpoints import allow_checkpoints, restore_with, save_checkpoints_atomically
from .data import allow_colons_in_folders, is_for_trainer, keep_last_batch, resume_past_the_end, shards_of
from .errors import OUT_OF_MEMORY, show_mistakes_in_one_line
from .models import FUSED_COPIES, drop_fused_copies, register_architecture, replace_flags
from .options import MODEL_DECIDES, default_bpe, let_model_choose_refinements, let_task_delay_early_stopping

__all__ = [
    "FUSED_COPIES",
    "MODEL_DECIDES",
    "OUT_OF_MEMORY",
    "allow_checkpoints",
    "allow_colons_in_folders",
    "default_bpe",
    "drop_fused_copies",
    "is_for_trainer",
    "keep_last_batch",
    "let_model_choose_refinements",
    "let_task_delay_early_stopping",
    "register_architecture",
    "replace_flags",
    "restore_with",
    "resume_past_the_end",
    "save_checkpoints_atomically",
    "shards_of",
    "show_mistakes_in_one_line",
]
