"""Training on the two distilled corpora, (X, Y′) and (Y, X′). Validation keeps its real references."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.data import Dictionary, LanguagePairDataset, RoundRobinZipDatasets
from fairseq.tasks import register_task
from torch import Tensor

from ..base.errors import require
from ..compat.data import is_for_trainer, shards_of
from ..config.model_options import option
from ..corpus.binary import DISTILLED_SPLIT, read_split
from ..models.dual import DualModel
from .dual_translation import DualTranslationConfig, DualTranslationTask
from .samples import Result, Sample, add_up, oriented


@dataclass
class BidirectionalKdConfig(DualTranslationConfig):
    kd_decoders: str = option(
        "distilled", "which decoders learn from a pair: the one whose output side is 'distilled', or 'both'"
    )
    raw_share: float = option(0.0, "share of the lines that keep their real reference in place of the teacher's")


class MixedLines:
    """The teacher's lines, but the references where `raw` is True."""

    def __init__(self, distilled: Any, references: Any, raw: np.ndarray) -> None:
        self.distilled, self.references, self.raw = distilled, references, raw
        self.sizes = np.where(raw, references.sizes, distilled.sizes)

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, line: int) -> Tensor:
        return (self.references if self.raw[line] else self.distilled)[line]


@register_task("bidirectional_kd", dataclass=BidirectionalKdConfig)
class BidirectionalKdTask(DualTranslationTask):
    """Trains on both distilled corpora, or a one-way model on that of its direction.

    Each batch holds as many pairs of one as of the other, so every weight gets a gradient.
    """

    cfg: BidirectionalKdConfig

    def __init__(self, cfg: BidirectionalKdConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        require(
            cfg.kd_decoders in ("distilled", "both"), f"--kd-decoders must be distilled or both, not {cfg.kd_decoders}"
        )
        require(0 <= cfg.raw_share <= 1, f"--raw-share must be between 0 and 1, not {cfg.raw_share}")

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **options: Any) -> None:
        if split != self.cfg.train_subset or not is_for_trainer(options):
            return super().load_dataset(split, epoch, combine, **options)
        shards = shards_of(self.cfg.data)
        folder = shards[(epoch - 1) % len(shards)]
        self.datasets[split] = RoundRobinZipDatasets(
            {lang: self._corpus(folder, split, lang) for lang in self._corpus_langs}
        )

    @property
    def _corpus_langs(self) -> list[str]:
        """The source language of each corpus that a decoder learns from."""
        needs_both = self.cfg.kd_decoders == "both"
        return sorted(self.dictionaries) if needs_both or not self._model else self._model.source_langs

    def loss(self, criterion: Any, model: DualModel, sample: Sample) -> Result:
        both_ways = self.cfg.kd_decoders == "both"
        batches = self._by_corpus(sample) if "net_input" in sample else sample
        return add_up(self.pair_loss(criterion, model, batch, lang, both_ways) for lang, batch in batches.items())

    def _by_corpus(self, sample: Sample) -> Sample:
        """Turn a plain batch into one for each corpus.

        A rank with no batch left in an epoch gets one of validation's, and must still log the same keys as the others.
        """
        sides = self.sides(sample, self.cfg.source_lang)
        return {lang: oriented(lang, sides[lang], sides[self.other(lang)]) for lang in self._corpus_langs}

    def _corpus(self, folder: Path, split: str, source_lang: str) -> LanguagePairDataset:
        """Return the real sources in `source_lang`, paired with the teacher's translations."""
        langs = [source_lang, target_lang := self.other(source_lang)]
        sources, references = (read_split(folder, split, langs, lang) for lang in langs)
        distilled = read_split(folder, DISTILLED_SPLIT, langs, target_lang)
        require(
            len(distilled) == len(sources),
            f"{folder} has {len(sources)} {split} pairs, but {len(distilled)} {DISTILLED_SPLIT} lines in {target_lang}",
        )
        raw = np.random.default_rng(self.cfg.seed).random(len(sources)) < self.cfg.raw_share
        targets = MixedLines(distilled, references, raw)
        source_dictionary, target_dictionary = (self.dictionaries[lang] for lang in langs)
        return LanguagePairDataset(sources, sources.sizes, source_dictionary, targets, targets.sizes, target_dictionary)
