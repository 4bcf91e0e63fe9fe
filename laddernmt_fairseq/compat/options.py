"""Changing the defaults and the effects of fairseq's own options."""

import argparse
from typing import Any

from fairseq import trainer
from omegaconf import OmegaConf, open_dict

# Stands for "--iter-decode-max-iter was not given".
MODEL_DECIDES = -1


def let_model_choose_refinements(parser: argparse.ArgumentParser) -> None:
    """Make the default of --iter-decode-max-iter mean "not given".

    fairseq's default of 10 harms a one-pass model, and looks the same as a 10 that the user gave.
    """
    parser.set_defaults(iter_decode_max_iter=MODEL_DECIDES)


def let_task_delay_early_stopping() -> None:
    """Suspend --patience while the task's `delays_early_stopping` returns true. fairseq has no hook for that."""
    stock_begin = trainer.Trainer.begin_valid_epoch

    def begin(self: Any, epoch: int) -> None:
        if hasattr(self.task, "delays_early_stopping"):
            patience = vars(self).setdefault("given_patience", self.cfg.checkpoint.patience)
            self.cfg.checkpoint.patience = -1 if self.task.delays_early_stopping() else patience
        stock_begin(self, epoch)

    trainer.Trainer.begin_valid_epoch = begin


def default_bpe(cfg: Any, bpe: dict[str, str] | None) -> None:
    """Set the `bpe` section of fairseq's top-level config, unless it is set already."""
    if bpe and OmegaConf.is_config(cfg) and not cfg.get("bpe"):
        with open_dict(cfg):
            cfg.bpe = bpe
