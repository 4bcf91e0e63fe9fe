"""What all our models share: one language pair, in both directions or in one."""

from collections.abc import Callable
from functools import cache
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import BaseFairseqModel
from torch import nn

from ..base.direction import Direction
from ..base.errors import UserError, require
from ..compat.models import drop_fused_copies
from ..compat.options import default_bpe
from ..config.model_options import check_config, layer_sizes
from ..nn.fast import Bf16Capable, FastPath, Linear
from ..nn.layers import embedding_table
from ..optim.muon import assign_roles

# Gives the embedding table for a role ("input", "output", "posterior") in the direction from a language.
Tables = Callable[[str, str], nn.Embedding]


class DualModel(BaseFairseqModel):
    """A model for a language pair, which has the directions that it was trained for.

    Each direction's parts are named by its source language, so -s and -t can swap.
    """

    def __init__(self, cfg: Any, dictionaries: dict[str, Dictionary]) -> None:
        super().__init__()
        self.cfg = cfg
        self.langs = sorted(dictionaries)
        # The languages that the model translates from: one for each of its directions.
        self.source_langs = [cfg.one_way_source] if cfg.one_way else self.langs
        for lang in self.source_langs:
            require(lang in self.langs, f"the model translates from '{lang}', not from {' or '.join(self.langs)}")
        # The config of fairseq's `bpe` with which the model reads raw text, if its task has a tokeniser.
        self.raw_text_bpe: dict[str, str] | None = None
        self.shape = layer_sizes(cfg)

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> "DualModel":
        require(hasattr(task, "dictionaries"), "this model needs --task dual_translation")
        check_config(cfg)
        model = cls(cfg, task.dictionaries)
        drop_fused_copies(model)
        for module in model.modules():
            if isinstance(module, Bf16Capable):
                module.cpu_bf16 = cfg.cpu_bf16 and not cfg.cpu_plain
            if isinstance(module, FastPath):
                module.plain = cfg.cpu_plain
        assign_roles(model, model.muon_weights())
        return model

    @classmethod
    def one_way_defaults(cls, cfg: Any) -> dict[str, Any]:
        """Return the options that replace the preset's under --one-way."""
        return {}

    def muon_weights(self) -> list[nn.Parameter]:
        """Return the weights that --optimizer muon orthogonalises: those of the linear layers, but no embeddings."""
        return [module.weight for module in self.modules() if isinstance(module, Linear)]

    @property
    def criterions(self) -> tuple[str, ...]:
        """The criterions that can train this model, the usual one first."""
        raise NotImplementedError

    def prepare_for_inference_(self, cfg: Any) -> None:
        """Also give fairseq's hub the run's tokeniser. The hub asks the task for none, but builds `cfg.bpe` next."""
        super().prepare_for_inference_(cfg)
        default_bpe(cfg, self.raw_text_bpe)

    def require_source(self, lang: str) -> None:
        """Refuse a direction that a one-way model lacks."""
        if self.cfg.one_way and lang not in self.source_langs:
            raise UserError(f"this model is one-way: it translates from {self.source_langs[0]}, not from '{lang}'")

    def direction_from(self, lang: str) -> Direction:
        return Direction(lang, self.other(lang))

    def other(self, lang: str) -> str:
        return self.langs[1 - self.langs.index(lang)]

    def _tables(self, dictionaries: dict[str, Dictionary]) -> Tables:
        """Return a function that gives each role its embedding table, shared as --tie-embeddings says."""
        joined = dictionaries[self.langs[0]] == dictionaries[self.langs[1]]
        tie = self.cfg.tie_embeddings

        @cache
        def table(owner: object, size: int) -> nn.Embedding:
            return embedding_table(size, self.cfg.embed_dim)

        def table_for(role: str, source_lang: str) -> nn.Embedding:
            lang = source_lang if role == "input" else self.other(source_lang)
            owners = {
                "none": (role, lang),
                "direction": source_lang if joined else lang,
                "all": None if joined else lang,
            }
            return table(owners[tie], len(dictionaries[lang]))

        return table_for
