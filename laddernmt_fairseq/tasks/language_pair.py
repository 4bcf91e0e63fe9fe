"""The base of our tasks: their options, a language pair's dictionaries and data, and its model."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Optional, TypeVar

import numpy as np
import torch
from fairseq.data import Dictionary
from fairseq.data.encoders import register_bpe
from fairseq.dataclass import FairseqDataclass
from fairseq.models import FairseqEncoderDecoderModel
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from omegaconf import II

from ..base.direction import Direction
from ..base.errors import require
from ..compat.data import shards_of
from ..compat.models import drop_fused_copies
from ..config.model_options import option
from ..corpus.binary import require_whole
from ..decoding.bleu import BleuCounter
from ..models.architectures import complete_options
from ..models.dual import DualModel
from ..store import folders
from ..subwords.codec import Codec, stored_tokenizer
from ..subwords.vocabulary import dictionary_file
from . import origin

logger = logging.getLogger(__name__)

Task = TypeVar("Task", bound="LanguagePairTask")

BPE_NAME = "laddernmt"


@dataclass
class RawTextConfig(FairseqDataclass):
    tokenizer_folder: str = option("", "a folder from `laddernmt prepare` or `train`")
    tokenizer_lang: str = option("", "the source language")


@register_bpe(BPE_NAME, dataclass=RawTextConfig)
class RawText:
    """A data folder's tokeniser as one of fairseq's `bpe`, so that the stock tools and the hub take raw text."""

    def __init__(self, cfg: RawTextConfig) -> None:
        codec = Codec.load(Path(cfg.tokenizer_folder), cfg.tokenizer_lang)
        self.encode, self.decode = codec.encode, codec.decode


@dataclass
class DualTranslationConfig(TranslationConfig):
    # fairseq's flag parser reads Optional[...] but not `X | None`.
    sample_latent: bool = option(False, "decode from a seeded sample of the latent, not from its mean")
    latent_noise: Optional[float] = option(None, "scale of the noise in sampling and in latent search")
    blank_penalty: Optional[float] = option(None, "use this in place of the CTC blank penalty that the model stores")
    length_scale: Optional[float] = option(None, "use this in place of the length scale that the model stores")
    head_setting: Optional[float] = option(None, "use this in place of the setting that any other head stores")
    ctc_beam: Optional[int] = option(None, "decode a CTC head with a prefix beam search of this width")
    lm: bool = option(False, "decode a CTC head with an n-gram model of the training targets, tuned on valid")
    seed: int = II("common.seed")
    max_update: int = II("optimization.max_update")
    max_epoch: int = II("optimization.max_epoch")
    stop_time_hours: float = II("optimization.stop_time_hours")
    save_dir: str = II("checkpoint.save_dir")
    restore_file: str = II("checkpoint.restore_file")
    finetune_from_model: Optional[str] = II("checkpoint.finetune_from_model")


class LanguagePairTask(TranslationTask):
    """Opens a folder's dictionaries, tokeniser and splits, and builds a model for them."""

    cfg: DualTranslationConfig

    def __init__(self, cfg: DualTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.folder = shards_of(cfg.data)[0]
        self.dictionaries = {cfg.source_lang: src_dict, cfg.target_lang: tgt_dict}
        self._model: DualModel | None = None
        # cuDNN's attention builds a kernel for each new shape, and nearly every batch has a new shape.
        torch.backends.cuda.enable_cudnn_sdp(False)

    @classmethod
    def setup_task(cls: type[Task], cfg: DualTranslationConfig, **_: Any) -> Task:
        folder = shards_of(cfg.data)[0]
        langs = cfg.source_lang, cfg.target_lang = choose_direction(folder, cfg.source_lang, cfg.target_lang)
        return cls(cfg, *(cls.load_dictionary(str(folder / dictionary_file(lang))) for lang in langs))

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        complete_options(cfg, self.cfg, from_checkpoint)
        # Skip the translation task's own BLEU set-up, which serves one direction only.
        model = super(TranslationTask, self).build_model(cfg, from_checkpoint)
        if from_checkpoint and isinstance(model, FairseqEncoderDecoderModel):
            drop_fused_copies(model)
            return model  # A stock model may be a reranker.
        require(isinstance(model, DualModel), "this --task needs an --arch of this plugin, such as ladder_fullynat")
        if stored_tokenizer(self.folder):
            bpe = dict(_name=BPE_NAME, tokenizer_folder=str(self.folder), tokenizer_lang=self.cfg.source_lang)
            model.raw_text_bpe = bpe
        self._model = model
        return model

    def other(self, lang: str) -> str:
        return self.cfg.target_lang if lang == self.cfg.source_lang else self.cfg.source_lang

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | origin.describe_dictionaries(self.dictionaries)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        origin.require_same_dictionaries(state_dict, self.dictionaries, self.folder)
        super().load_state_dict(state_dict)

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **options: Any) -> None:
        if not self.datasets:
            for folder in shards_of(self.cfg.data):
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

    def build_bpe(self, args: Any) -> Any:
        """Return the user's --bpe or else the data folder's tokeniser, so that the stock tools take raw text."""
        return super().build_bpe(args) or self._codec

    @cached_property
    def _codec(self) -> Codec | None:
        return Codec.load(self.folder, self.cfg.source_lang) if stored_tokenizer(self.folder) else None

    @cached_property
    def bleu_counters(self) -> dict[str, BleuCounter]:
        return {lang: BleuCounter(self.cfg, lang, words, self._codec) for lang, words in self.dictionaries.items()}


def choose_direction(folder: Path, source: str | None, target: str | None) -> Direction:
    """Return the source and the target language. One implies the other; the default is the folder's order."""
    if source and target and source != target:
        return Direction(source, target)
    has_manifest = (folder / folders.MANIFEST_FILE).exists()
    manifest = folders.parse_manifest(folder, "data", "run") if has_manifest else None
    langs = manifest.langs if manifest else folders.describe_data(folder)[0]
    if source and source == target:
        # The hub replaces one of a checkpoint's two languages, and so gives the same one twice.
        require(manifest and manifest.kind == "run", f"-s and -t are both {source}")
        assert manifest
        trained_from = manifest.details["flags"].get("--source-lang", langs)[0]
        source, target = (None, target) if source == trained_from else (source, None)
        logger.warning("One language was given twice; taking it as the %s.", "source" if source else "target")
    for lang in filter(None, (source, target)):
        require(lang in langs, f"{folder} holds {' and '.join(langs)}, not '{lang}'")
    forward = Direction(*langs)
    return forward.reverse if source == forward.target or target == forward.source else forward
