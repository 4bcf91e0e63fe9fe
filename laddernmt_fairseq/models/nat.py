"""The four non-autoregressive systems: two heads crossed with two posteriors."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

from fairseq.data import Dictionary
from fairseq.models import BaseFairseqModel, register_model
from torch import Tensor, nn

from .. import compat
from ..errors import require
from ..nn.encoder import Encoder, Sentences
from ..nn.fast import Bf16Capable
from ..nn.heads import CtcHead, Head, LengthHead, Reconstruction
from ..nn.layers import LayerShape, embedding_table
from ..nn.length import pack_left
from ..nn.output import OutputLayer
from ..nn.posteriors import (
    AuxiliaryPosterior,
    Inference,
    LadderPosterior,
    Posterior,
    PosteriorNetwork,
    no_noise,
    standard_noise,
)
from ..presets import PRESETS, Preset
from ..text.symbols import PAD, count_words
from .config import NatConfig, check_config

# Gives the embedding table for a role ("input", "output", "posterior") in the direction from a language.
Tables = Callable[[str, str], nn.Embedding]


class NatModel(BaseFairseqModel):
    """Both directions of one pair. Parts are named by their source language, so -s and -t can swap."""

    heads_allowed: tuple[str, ...] = ("ctc", "length")

    def __init__(self, cfg: NatConfig, dictionaries: dict[str, Dictionary]) -> None:
        super().__init__()
        self.cfg = cfg
        self.langs = sorted(dictionaries)
        self.shape = LayerShape(cfg.embed_dim, cfg.ffn_dim, cfg.attention_heads, cfg.attention_head_dim, cfg.dropout)
        tables = self._tables(dictionaries)
        self.encoders, self.heads = nn.ModuleDict(), nn.ModuleDict()
        for lang in self.langs:
            output = OutputLayer(tables("output", lang), count_words(dictionaries[self.other(lang)].symbols))
            self.heads[f"from_{lang}"] = self._build_head(output)
            self.encoders[f"from_{lang}"] = Encoder(
                tables("input", lang), self.shape, cfg.encoder_layers, cfg.latent_dim, self.slotted_prior
            )
        self.posterior = self._build_posterior(tables)
        for module in self.modules():
            if isinstance(module, Bf16Capable):
                module.cpu_bf16 = cfg.cpu_bf16

    @classmethod
    def build_model(cls, cfg: NatConfig, task: Any) -> "NatModel":
        require(hasattr(task, "dictionaries"), "this model needs --task dual_translation")
        check_config(cfg)
        require(cfg.head in cls.heads_allowed, f"--head {cfg.head} does not fit this model: choose another --arch")
        return cls(cfg, task.dictionaries)

    @property
    def slotted_prior(self) -> bool:
        return True

    def forward(self, x: Sentences, y: Sentences) -> list[tuple[Inference, Reconstruction]]:
        """Figure 2, left: infer Z from the pair, then decode Y from X and X from Y."""
        from_x, from_y = self.posterior(x, y, standard_noise if self.training else no_noise)
        return [
            (from_x, self.head_from(x.lang).reconstruct(x, from_x.latent, y)),
            (from_y, self.head_from(y.lang).reconstruct(y, from_y.latent, x)),
        ]

    def other(self, lang: str) -> str:
        return self.langs[1 - self.langs.index(lang)]

    def encoder_from(self, lang: str) -> Encoder:
        return cast(Encoder, self.encoders[f"from_{lang}"])

    def head_from(self, lang: str) -> Head:
        return cast(Head, self.heads[f"from_{lang}"])

    def read(self, lang: str, tokens: Tensor) -> Sentences:
        """Take (B, S) tokens, padded on either side."""
        return Sentences(lang, pack_left(tokens, tokens != PAD, PAD), self.encoder_from(lang))

    def _tables(self, dictionaries: dict[str, Dictionary]) -> Tables:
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

    def _build_head(self, output: OutputLayer) -> Head:
        cfg = self.cfg
        if cfg.head == "ctc":
            return CtcHead(output, self.shape, cfg.decoder_layers, cfg.latent_dim, cfg.upsample)
        return LengthHead(output, self.shape, cfg.decoder_layers, cfg.latent_dim, bool(cfg.copy_source))

    def _build_posterior(self, tables: Tables) -> Posterior:
        raise NotImplementedError


class LadderModel(NatModel):
    def _build_posterior(self, tables: Tables) -> Posterior:
        cfg = self.cfg
        upsample = cfg.upsample if cfg.head == "ctc" else 1
        return LadderPosterior(round(cfg.latent_dim * cfg.share_ratio), cfg.latent_slots, upsample, cfg.fusion)


@register_model("ladder_fullynat", dataclass=NatConfig)
class LadderFullyNat(LadderModel):
    heads_allowed = ("ctc",)


@register_model("ladder_lanmt", dataclass=NatConfig)
class LadderLaNmt(LadderModel):
    heads_allowed = ("length",)


@register_model("vnmt_nat", dataclass=NatConfig)
class VnmtNat(NatModel):
    @property
    def slotted_prior(self) -> bool:
        return self.cfg.latent_dim == 0

    def _build_posterior(self, tables: Tables) -> Posterior:
        cfg = self.cfg
        if cfg.latent_dim == 0:
            # With nothing to infer, the control should not pay for a posterior network.
            return LadderPosterior(shared_dims=0, fixed_slots=0, upsample=1, fusion=cfg.fusion)
        networks = {
            lang: PosteriorNetwork(tables("posterior", lang), self.shape, cfg.posterior_layers, cfg.latent_dim)
            for lang in self.langs
        }
        return AuxiliaryPosterior(networks)


def apply_preset(preset: Preset, args: Any) -> None:
    """Fill in every option that the user did not give."""
    for name, value in (vars(NatConfig()) | preset.options).items():
        if not name.startswith("_") and getattr(args, name, None) is None:
            setattr(args, name, value)


for _name, _preset in PRESETS.items():
    compat.register_architecture(_preset.model, _name, partial(apply_preset, _preset))
