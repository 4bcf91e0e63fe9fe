"""The task that trains and validates a model's directions on one binarized corpus."""

import json
import logging
from functools import cache, cached_property, partial
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.logging import metrics
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationTask

from ..base.direction import Direction
from ..base.errors import require
from ..compat.checkpoints import restore_with, save_checkpoints_atomically
from ..compat.data import allow_colons_in_folders, keep_last_batch, resume_past_the_end
from ..compat.options import let_task_delay_early_stopping
from ..criterions.directions import log_directions, with_direction
from ..models.dual import DualModel
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..optim.clock import Clock
from . import validation
from .generation import GeneratingTask
from .language_pair import DualTranslationConfig
from .memory import MemoryGuard, guard_trainer
from .origin import sign
from .restoring import read_for_trainer
from .samples import Result, Sample, add_up, oriented

logger = logging.getLogger(__name__)


@register_task("dual_translation", dataclass=DualTranslationConfig)
class DualTranslationTask(GeneratingTask):
    """Trains each of the model's directions on every pair."""

    def __init__(self, cfg: DualTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.updates, self.progress = 0, 0.0
        self.memory_guard = MemoryGuard()
        self._tuning = False
        self._training_batches: Any = None
        self._has_stepped = False

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        # Of the task's methods that only training and validation call, this is the first.
        patch_fairseq_for_training()
        if self._model is not None:
            usable = self._model.criterions
            given = getattr(cfg, "_name", None) or cfg.criterion
            require(given in usable, f"this model needs --criterion {usable[0]}, not {given}")
        return super().build_criterion(cfg, *args, **kwargs)

    def get_batch_iterator(self, dataset: Any, *args: Any, **options: Any) -> Any:
        if dataset is self.datasets.get(self.cfg.train_subset):
            self._training_batches = resume_past_the_end(super().get_batch_iterator(dataset, *args, **options))
            return self._training_batches
        return super().get_batch_iterator(dataset, *args, **keep_last_batch(options))

    def read_pair(self, model: NatModel, sample: Sample) -> tuple[Sentences, Sentences]:
        lang = sample["net_input"].get("source_lang", self.cfg.source_lang)
        return model.read(lang, sample["net_input"]["src_tokens"]), model.read(self.other(lang), sample["target"])

    def loss(self, criterion: Any, model: DualModel, sample: Sample) -> Result:
        return self.pair_loss(criterion, model, sample, self.cfg.source_lang, both_ways=True)

    def pair_loss(self, criterion: Any, model: DualModel, sample: Sample, source_lang: str, both_ways: bool) -> Result:
        """Return the loss of a batch in one direction or both, as far as the model has them.

        A shared latent needs both at once, while fairseq's criterions take one at a time.
        """
        sides = self.sides(sample, source_lang)
        langs = [lang for lang in (sides if both_ways else [source_lang]) if lang in model.source_langs]

        def loss_from(lang: str, both_ways: bool = False) -> Result:
            return criterion(model, oriented(lang, sides[lang], sides[self.other(lang)], both_ways))

        def logged_loss_from(lang: str) -> Result:
            loss, sample_size, log = loss_from(lang)
            return loss, sample_size, with_direction(log, Direction(lang, self.other(lang)).log_key)

        if isinstance(self._model, NatModel):
            return loss_from(langs[0], both_ways=len(langs) == 2)
        return add_up(map(logged_loss_from, langs))

    def sides(self, sample: Sample, source_lang: str) -> dict[str, torch.Tensor]:
        """Return the tokens of a batch's two sides by their language, the source first."""
        return {source_lang: sample["net_input"]["src_tokens"], self.other(source_lang): sample["target"]}

    def train_step(
        self, sample: Any, model: Any, criterion: Any, optimizer: Any, update_num: int, ignore_grad: bool = False
    ) -> Any:
        if update_num != self.updates or not self._has_stepped:
            self.updates, self._has_stepped = update_num, True
            self.progress = max(self.clock.progress(update_num), self._share_of_epochs())
            metrics.log_scalar("progress", self.progress, weight=0, round=3)
        step, loss = super().train_step, partial(self.loss, criterion)
        return self.memory_guard.batch(partial(step, sample, model, loss, optimizer, update_num, ignore_grad))

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.cfg.max_update, self.cfg.stop_time_hours)

    def _share_of_epochs(self) -> float:
        """Return how much of --max-epoch is done."""
        batches = self._training_batches
        if not (batches and self.cfg.max_epoch):
            return 0.0
        return min(1.0, (batches.epoch - 1 + batches.iterations_in_epoch / len(batches)) / self.cfg.max_epoch)

    def delays_early_stopping(self) -> bool:
        """Return whether the KL budget has yet to fall. Until it has, the prior is untrained, and no score is final."""
        is_limited = self.cfg.max_update or self.cfg.max_epoch or self.cfg.stop_time_hours
        if not (is_limited and isinstance(self._model, NatModel)):
            return False
        cfg = self._model.cfg
        return bool(cfg.latent_dim and cfg.kl_budget and self.progress < cfg.kl_budget_end)

    def begin_valid_epoch(self, epoch: int, model: DualModel) -> None:
        """Have the next validation set tune the heads' settings. Any further sets just use them."""
        self._tuning = isinstance(self._model, NatModel)

    @torch.no_grad()
    def valid_step(self, sample: Sample, model: DualModel, criterion: Any) -> Result:
        require(hasattr(model, "langs"), "this is a stock model: validate it with --task translation")
        model.eval()
        loss, sample_size, log = self.pair_loss(criterion, model, sample, self.cfg.source_lang, both_ways=True)
        sides = self.sides(sample, self.cfg.source_lang)
        beam = json.loads(self.cfg.eval_bleu_args or "{}").get("beam", 1)
        for source_lang in filter(model.source_langs.__contains__, sides):
            sources, target_lang = sides[source_lang], self.other(source_lang)
            bleu, targets = self.bleu_counters[target_lang], sides[target_lang]
            outputs = validation.candidate_outputs(model, source_lang, sources, self._tuning, beam)
            log[f"_bleu_{Direction(source_lang, target_lang).log_key}"] = bleu.statistics(outputs, targets)
            if self.cfg.eval_bleu_print_samples:
                hypothesis, reference = map(bleu.to_text, (outputs[0][0].tolist(), targets[0].tolist()))
                logger.info("example hypothesis: %s\nexample reference: %s", hypothesis, reference)
        return loss, sample_size, log

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super(TranslationTask, self).reduce_metrics(logging_outputs, criterion)
        log_directions(logging_outputs)
        validation.log_bleu(logging_outputs)

    def post_validate(self, model: NatModel, stats: dict[str, Any], agg: Any) -> None:
        """Store the best settings in the heads.

        fairseq saves after this, so they stay with the weights that chose them.
        """
        if self._tuning:
            stats.update(validation.keep_best_settings(model, agg))
        self._tuning = False


@cache
def patch_fairseq_for_training() -> None:
    """Make the changes to fairseq that training needs. A program that only opens a model gets none of them."""
    save_checkpoints_atomically(sign)
    restore_with(read_for_trainer)
    let_task_delay_early_stopping()
    allow_colons_in_folders()
    guard_trainer()
