"""The task that trains both directions on one binarized corpus."""

import argparse
import json
import logging
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Optional

import numpy as np
import torch
from fairseq.data import Dictionary
from fairseq.logging import metrics
from fairseq.models import FairseqEncoderDecoderModel
from fairseq.sequence_scorer import SequenceScorer
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from omegaconf import II

from .. import compat, native
from ..base.direction import Direction
from ..base.errors import require
from ..config.model_options import option
from ..corpus.binary import require_whole
from ..criterions.directions import log_directions, with_direction
from ..decoding.bleu import BleuCounter
from ..decoding.generator import CtcSearch
from ..decoding.scorer import ReferenceScorer
from ..models.architectures import complete_options
from ..models.dual import DualModel
from ..models.nat import NatModel
from ..models.transformer import DualTransformer
from ..nn.encoder import Sentences
from ..nn.heads import HEADS
from ..optim.clock import Clock
from ..subwords.codec import Codec, stored_tokenizer
from ..subwords.symbols import PAD
from ..subwords.vocabulary import dictionary_file
from . import origin, validation
from .direction import choose_direction
from .generation import parallel_generator
from .memory import MemoryGuard
from .raw_text import BPE_NAME
from .samples import Result, Sample, add_up, emptied, oriented
from .trainer_patches import patch_fairseq_for_training

logger = logging.getLogger(__name__)


@dataclass
class DualTranslationConfig(TranslationConfig):
    # fairseq's flag parser reads Optional[...] but not `X | None`.
    sample_latent: bool = option(False, "decode from a seeded sample of the latent, not from its mean")
    latent_noise: Optional[float] = option(None, "scale of the noise in sampling and in latent search")
    blank_penalty: Optional[float] = option(None, "use this in place of the CTC blank penalty that the model stores")
    length_scale: Optional[float] = option(None, "use this in place of the length scale that the model stores")
    ctc_beam: Optional[int] = option(None, "decode a CTC head with a prefix beam search of this width")
    lm: bool = option(False, "decode a CTC head with an n-gram model of the training targets, tuned on valid")
    seed: int = II("common.seed")
    max_update: int = II("optimization.max_update")
    max_epoch: int = II("optimization.max_epoch")
    stop_time_hours: float = II("optimization.stop_time_hours")
    save_dir: str = II("checkpoint.save_dir")
    restore_file: str = II("checkpoint.restore_file")
    finetune_from_model: Optional[str] = II("checkpoint.finetune_from_model")


@register_task("dual_translation", dataclass=DualTranslationConfig)
class DualTranslationTask(TranslationTask):
    """Trains both directions on each pair. -s and -t say which one to generate."""

    cfg: DualTranslationConfig

    def __init__(self, cfg: DualTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.folder = compat.shards_of(cfg.data)[0]
        self.dictionaries = {cfg.source_lang: src_dict, cfg.target_lang: tgt_dict}
        self.updates, self.progress = 0, 0.0
        self.memory_guard = MemoryGuard()
        self._model: DualModel | None = None
        self._tuning = False
        self._training_batches: Any = None
        self._has_stepped = False
        # cuDNN's attention builds a kernel for each new shape, and nearly every batch has a new shape.
        torch.backends.cuda.enable_cudnn_sdp(False)

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        super().add_args(parser)
        compat.let_model_choose_refinements(parser)

    @classmethod
    def setup_task(cls, cfg: DualTranslationConfig, **_: Any) -> "DualTranslationTask":
        folder = compat.shards_of(cfg.data)[0]
        langs = cfg.source_lang, cfg.target_lang = choose_direction(folder, cfg.source_lang, cfg.target_lang)
        return cls(cfg, *(cls.load_dictionary(str(folder / dictionary_file(lang))) for lang in langs))

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        complete_options(cfg, self.cfg, from_checkpoint)
        # Skip the translation task's own BLEU set-up, which serves one direction only.
        model = super(TranslationTask, self).build_model(cfg, from_checkpoint)
        if from_checkpoint and isinstance(model, FairseqEncoderDecoderModel):
            compat.drop_fused_copies(model)
            return model  # A stock model may be a reranker.
        require(isinstance(model, DualModel), "this --task needs an --arch of this plugin, such as ladder_fullynat")
        if stored_tokenizer(self.folder):
            bpe = dict(_name=BPE_NAME, tokenizer_folder=str(self.folder), tokenizer_lang=self.cfg.source_lang)
            model.raw_text_bpe = bpe
        self._model = model
        return model

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        # Of the task's methods that only training and validation call, this is the first.
        patch_fairseq_for_training()
        if self._model is not None:
            usable = self._model.criterions
            given = getattr(cfg, "_name", None) or cfg.criterion
            require(given in usable, f"this model needs --criterion {usable[0]}, not {given}")
        return super().build_criterion(cfg, *args, **kwargs)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | origin.describe_dictionaries(self.dictionaries)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        origin.require_same_dictionaries(state_dict, self.dictionaries, self.folder)
        super().load_state_dict(state_dict)

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **options: Any) -> None:
        if not self.datasets:
            for folder in compat.shards_of(self.cfg.data):
                require_whole(folder)
        super().load_dataset(split, epoch, combine, **options)

    def filter_indices_by_size(self, indices: Any, dataset: Any, max_positions: Any = None, *args: Any) -> Any:
        """Leave out the pairs that are too long, and say so in a warning that `laddernmt train` shows."""
        split = next((name for name, loaded in self.datasets.items() if loaded is dataset), None)
        # Distilled data has a corpus for each direction, and fairseq counts only one of them.
        corpora = list(getattr(dataset, "datasets", {"": dataset}).values()) if split else []
        skipped = sum(len(each.filter_indices_by_size(np.arange(len(each)), max_positions)[1]) for each in corpora)
        kept = super().filter_indices_by_size(indices, dataset, max_positions, *args)
        if skipped:
            message = "Skipping %d of the %d %s pairs, which are longer than --max-tokens or the model allows."
            logger.warning(message, skipped, sum(map(len, corpora)), split)
        return kept

    def get_batch_iterator(self, dataset: Any, *args: Any, **options: Any) -> Any:
        if dataset is self.datasets.get(self.cfg.train_subset):
            self._training_batches = compat.resume_past_the_end(super().get_batch_iterator(dataset, *args, **options))
            return self._training_batches
        return super().get_batch_iterator(dataset, *args, **compat.keep_last_batch(options))

    def other(self, lang: str) -> str:
        return self.cfg.target_lang if lang == self.cfg.source_lang else self.cfg.source_lang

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

    def build_generator(self, models: list[Any], args: Any, *more: Any, **options: Any) -> Any:
        for model in models:
            if isinstance(model, DualModel):
                model.require_source(self.cfg.source_lang)
        if any(isinstance(model, NatModel) for model in models):
            return parallel_generator(self.cfg, args, partial(self.learn_lm_search, models[0]))
        require(not self.cfg.lm, "--lm needs a model with a CTC head")
        return super().build_generator(self._one_way(models), args, *more, **options)

    def inference_step(self, generator: Any, models: list[Any], sample: Sample, *args: Any, **options: Any) -> Any:
        found = super().inference_step(generator, self._one_way(models), sample, *args, **options)
        if isinstance(generator, SequenceScorer | ReferenceScorer):
            return found
        # No model has trained on a blank line, so it would make something up.
        is_blank = (sample["net_input"]["src_tokens"] != PAD).sum(1).le(1).tolist()
        return [list(map(emptied, each)) if blank else each for each, blank in zip(found, is_blank, strict=True)]

    def _one_way(self, models: list[Any]) -> list[Any]:
        lang = self.cfg.source_lang
        return [model.direction(lang) if isinstance(model, DualTransformer) else model for model in models]

    def learn_lm_search(self, model: NatModel) -> CtcSearch:
        """Learn a language model from this task's data, and tune the search with it for this direction."""
        has_slots = isinstance(model, NatModel) and HEADS[model.cfg.head].has_ctc_slots
        require(has_slots, "--lm does not apply to this model's head")
        native.require_built("--lm searches in C++", "install a compiler, and then this package again")
        from ..decoding import lattices

        bleu = self.bleu_counters[self.cfg.target_lang]
        return partial(lattices.predict, lattices.learn_for_run(model, self.cfg.source_lang, self.folder, bleu))

    def build_bpe(self, args: Any) -> Any:
        """Return the user's --bpe or else the data folder's tokeniser, so that the stock tools take raw text."""
        return super().build_bpe(args) or self._codec

    @cached_property
    def _codec(self) -> Codec | None:
        return Codec.load(self.folder, self.cfg.source_lang) if stored_tokenizer(self.folder) else None

    @cached_property
    def bleu_counters(self) -> dict[str, BleuCounter]:
        return {lang: BleuCounter(self.cfg, lang, words, self._codec) for lang, words in self.dictionaries.items()}
