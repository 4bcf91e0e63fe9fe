"""One binarized corpus, both directions."""

import argparse
import json
import logging
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Optional

import torch
from fairseq import utils
from fairseq.data import Dictionary, encoders
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from omegaconf import II
from sacrebleu.metrics import BLEU

from .. import compat
from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..errors import require
from ..models.config import option
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..optim.schedule import training_progress
from ..presets import CRITERION_OF_HEAD
from ..text.codec import CODES_FILE, Codec
from ..text.symbols import PAD
from . import validation

logger = logging.getLogger(__name__)


@dataclass
class DualTranslationConfig(TranslationConfig):
    # fairseq's flag parser reads Optional[...] but not `X | None`.
    sample_latent: bool = option(False, "decode from a seeded sample of the latent, not from its mean")
    latent_noise: Optional[float] = option(None, "scale of the noise in sampling and in latent search")
    blank_penalty: Optional[float] = option(None, "use this in place of the CTC blank penalty that the model stores")
    length_scale: Optional[float] = option(None, "use this in place of the length scale that the model stores")
    seed: int = II("common.seed")
    max_update: int = II("optimization.max_update")


@register_task("dual_translation", dataclass=DualTranslationConfig)
class DualTranslationTask(TranslationTask):
    """Trains both directions on each pair. -s and -t say which one to generate."""

    cfg: DualTranslationConfig

    def __init__(self, cfg: DualTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        require(cfg.source_lang != cfg.target_lang, f"-s and -t are both {cfg.source_lang}")
        self.dictionaries = {cfg.source_lang: src_dict, cfg.target_lang: tgt_dict}
        self.progress = 0.0
        self._model: NatModel | None = None
        self._tuning = False

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        super().add_args(parser)
        compat.load_checkpoints_on_every_rank(parser)
        compat.let_model_choose_refinements(parser)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> NatModel:
        # Skip the translation task's own BLEU set-up, which serves one direction only.
        self._model = model = super(TranslationTask, self).build_model(cfg, from_checkpoint)
        require(isinstance(model, NatModel), "--task dual_translation needs a two-way --arch, such as ladder_fullynat")
        return model

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        if self._model is not None:
            needed = CRITERION_OF_HEAD[self._model.cfg.head]
            given = getattr(cfg, "_name", None) or cfg.criterion
            require(given == needed, f"this model needs --criterion {needed}, not {given}")
        return super().build_criterion(cfg, *args, **kwargs)

    def get_batch_iterator(self, dataset: Any, *args: Any, **options: Any) -> Any:
        training = dataset is self.datasets.get(self.cfg.train_subset)
        return super().get_batch_iterator(dataset, *args, **(options if training else compat.keep_last_batch(options)))

    def read_pair(self, model: NatModel, sample: dict[str, Any]) -> tuple[Sentences, Sentences]:
        source = model.read(self.cfg.source_lang, sample["net_input"]["src_tokens"])
        return source, model.read(self.cfg.target_lang, sample["target"])

    def train_step(
        self, sample: Any, model: Any, criterion: Any, optimizer: Any, update_num: int, ignore_grad: bool = False
    ) -> Any:
        self.progress = training_progress(update_num, self.cfg.max_update)
        return super().train_step(sample, model, criterion, optimizer, update_num, ignore_grad)

    def begin_valid_epoch(self, epoch: int, model: NatModel) -> None:
        """Only training's first validation set tunes the heads' settings; the others just use them."""
        self._tuning = True

    @torch.no_grad()
    def valid_step(self, sample: dict[str, Any], model: NatModel, criterion: Any) -> Any:
        loss, sample_size, log = super(TranslationTask, self).valid_step(sample, model, criterion)
        x, y = self.read_pair(model, sample)
        for source, target in (x, y), (y, x):
            to_text = partial(self._to_text, target.lang)
            outputs = validation.candidate_outputs(model, source, self._tuning)
            references = [to_text(tokens) for tokens in target.tokens]
            log[f"_bleu_{source.lang}_{target.lang}"] = validation.bleu_statistics(
                outputs, references, to_text, self._bleu
            )
            if self.cfg.eval_bleu_print_samples:
                logger.info("example hypothesis: %s\nexample reference: %s", to_text(outputs[0][0]), references[0])
        return loss, sample_size, log

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super(TranslationTask, self).reduce_metrics(logging_outputs, criterion)
        validation.log_bleu(logging_outputs)

    def post_validate(self, model: NatModel, stats: dict[str, Any], agg: Any) -> None:
        """fairseq saves the checkpoint after this, so the settings go with the weights that chose them."""
        if self._tuning:
            stats.update(validation.keep_best_settings(model, agg))
        self._tuning = False

    def build_generator(self, models: list[NatModel], args: Any, *_: Any, **__: Any) -> RefinementGenerator:
        def flag(name: str, default: Any = False) -> Any:
            return getattr(args, name, default)

        for name in "score_reference", "sampling", "print_alignment", "iter_decode_with_external_reranker":
            require(not flag(name), f"--{name.replace('_', '-')} does not work with this model")
        refinements = flag("iter_decode_max_iter", compat.MODEL_DECIDES)
        options = DecodingOptions(
            refinements=None if refinements == compat.MODEL_DECIDES else refinements,
            stop_early=not flag("iter_decode_force_max_iter"),
            candidates=flag("iter_decode_with_beam", 1),
            sample=self.cfg.sample_latent,
            noise=self.cfg.latent_noise,
            seed=self.cfg.seed,
            blank_penalty=self.cfg.blank_penalty,
            length_scale=self.cfg.length_scale,
        )
        nbest = flag("nbest", 1)
        require(nbest <= options.candidates, f"--nbest {nbest} needs --iter-decode-with-beam {nbest} or more")
        return RefinementGenerator(self.cfg.source_lang, options, flag("retain_iter_history"))

    def build_bpe(self, args: Any) -> Any:
        """With a folder from `laddernmt prepare`, the stock tools read and write raw text."""
        return super().build_bpe(args) or self._codec

    @cached_property
    def _codec(self) -> Codec | None:
        folder = Path(utils.split_paths(self.cfg.data)[0])
        return Codec.load(folder, self.cfg.source_lang) if (folder / CODES_FILE).exists() else None

    @cached_property
    def _bleu(self) -> BLEU:
        return BLEU(tokenize="none" if self.cfg.eval_tokenized_bleu else "13a", force=True)

    @cached_property
    def _detokenizer(self) -> Any:
        settings = json.loads(self.cfg.eval_bleu_detok_args or "{}")
        return encoders.build_tokenizer(argparse.Namespace(tokenizer=self.cfg.eval_bleu_detok, **settings))

    def _to_text(self, lang: str, tokens: torch.Tensor) -> str:
        dictionary = self.dictionaries[lang]
        bpe = self.cfg.eval_bleu_remove_bpe or "@@ "
        # A plain word for <unk>, which sacreBLEU would cut into three tokens.
        text = dictionary.string(tokens.tolist(), bpe, unk_string="UNKNOWNTOKEN", extra_symbols_to_ignore=[PAD])
        return (self._codec or self._detokenizer).decode(text)
