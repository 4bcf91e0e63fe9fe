"""The non-autoregressive models: any head, combined with any posterior."""

from functools import partial
from typing import Any, NoReturn, cast

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from ..base.errors import UserError, require
from ..config.model_options import NatConfig, decoder_shape, encoder_shape
from ..nn.composed_output import ComposedOutput
from ..nn.encoder import Encoder, Sentences
from ..nn.heads import HEADS, Head, Reconstruction
from ..nn.length import WidthOf, longest, pack_left
from ..nn.output import OutputLayer
from ..nn.posteriors import POSTERIORS, Inference, Latent, Surroundings, no_noise, standard_noise
from ..subwords.symbols import PAD, count_words
from .architectures import register_with_presets
from .dual import DualModel


class _MissingEncoder:
    """Stands for the encoder of a one-way model's target language, and refuses any use."""

    def __getattr__(self, name: str) -> NoReturn:
        raise UserError("a one-way model has no encoder for its target language, so it cannot give the target's states")


class NatModel(DualModel):
    """An encoder and a head for each direction, and one posterior."""

    cfg: NatConfig

    def __init__(self, cfg: NatConfig, dictionaries: dict[str, Dictionary]) -> None:
        super().__init__(cfg, dictionaries)
        posterior = POSTERIORS[self.posterior_name(cfg)]
        require(
            not (cfg.one_way and cfg.latent_dim and self.posterior_name(cfg) == "ladder"),
            "a ladder needs both directions for its latent: with --one-way, leave out --latent-dim, or use vnmt_nat",
        )
        is_untied = cfg.tie_embeddings == "none"
        require(is_untied or not cfg.compose_words, "--compose-words needs --tie-embeddings none")
        self.shape = encoder_shape(cfg)
        tables = self._tables(dictionaries)
        self.encoders, self.heads = nn.ModuleDict(), nn.ModuleDict()
        for lang in self.source_langs:
            words = count_words(dictionaries[self.other(lang)].symbols)
            output = (ComposedOutput if cfg.compose_words else OutputLayer)(tables("output", lang), words)
            output.samples = cfg.softmax_samples
            self.heads[f"from_{lang}"] = HEADS[cfg.head](cfg, decoder_shape(cfg), output)
            self.encoders[f"from_{lang}"] = Encoder(
                tables("input", lang),
                self.shape,
                cfg.encoder_layers,
                cfg.latent_dim,
                posterior.stretches_prior,
                cfg.prefix_length,
            )
            if cfg.freeze:
                self.encoder_from(lang).freeze()
                self.head_from(lang).stack.freeze_feed_forward()
        slots = self.head_from(self.source_langs[0]).slots_per_token
        self.posterior = posterior.build(
            Surroundings(cfg, self.shape, slots, self.source_langs, partial(tables, "posterior"))
        )

    @classmethod
    def posterior_name(cls, cfg: NatConfig) -> str:
        return cfg.posterior or "ladder"

    @classmethod
    def one_way_defaults(cls, cfg: NatConfig) -> dict[str, Any]:
        """Switch a ladder's latent off, since there is no second encoder to share it with."""
        return {"latent_dim": 0} if cls.posterior_name(cfg) == "ladder" else {}

    @property
    def criterions(self) -> tuple[str, ...]:
        return (HEADS[self.cfg.head].criterion,)

    @property
    def has_static_shapes(self) -> bool:
        """Whether a CUDA graph can capture a pass. A subclass's new code may not be fit for that, so it must say so."""
        parts = type(self.head_from(self.source_langs[0])), type(self.posterior)
        return all(vars(part).get("has_static_shapes") for part in parts)

    def forward(
        self, x: Sentences, y: Sentences, both_ways: bool = True, progress: float = 0.0
    ) -> list[tuple[Inference, Reconstruction]]:
        """Infer Z from the pair, then decode Y from X and, if `both_ways`, X from Y (Figure 2, left)."""
        noise = standard_noise if self.training else no_noise
        inferences = self.posterior(x, y, noise) if both_ways else [self.posterior.infer(x, y, noise)]
        results = []
        for inference, source, target in zip(inferences, (x, y), (y, x), strict=False):
            head, latent = self.head_from(source.lang), self._mix_in_prior(source, inference.latent)
            loss = partial(head.training_loss, progress=progress) if self.training else head.reconstruct
            results.append((inference, loss(source, latent, target)))
        return results

    def _mix_in_prior(self, source: Sentences, latent: Latent) -> Latent:
        """Give --prior-share of the training sentences the prior's mean as their latent, as at test time.

        So the decoder learns to do without the target.
        """
        if not (self.training and self.cfg.prior_share):
            return latent
        rows = torch.rand(len(latent.z), 1, 1, device=latent.z.device) < self.cfg.prior_share
        return latent._replace(z=torch.where(rows, self.posterior.draw_prior(source, no_noise).z, latent.z))

    def muon_weights(self) -> list[nn.Parameter]:
        """Return Muon's weights, less each head's projection of the latent, which acts as an embedding."""
        embeddings = {self.head_from(lang).project.weight for lang in self.source_langs}
        return [weight for weight in super().muon_weights() if weight not in embeddings]

    def encoder_from(self, lang: str) -> Encoder:
        return cast(Encoder, self.encoders[f"from_{lang}"] if lang in self.source_langs else _MissingEncoder())

    def head_from(self, lang: str) -> Head:
        self.require_source(lang)
        return cast(Head, self.heads[f"from_{lang}"])

    def read(self, lang: str, tokens: Tensor, width_of: WidthOf = longest) -> Sentences:
        """Wrap (B, S) tokens, padded on either side, for this model's encoder of `lang`."""
        return Sentences(lang, pack_left(tokens, tokens != PAD, PAD, width_of), self.encoder_from(lang), width_of)


@register_with_presets("ladder_fullynat")
class LadderFullyNat(NatModel):
    """Ladder inference; its presets have the CTC head."""


@register_with_presets("ladder_lanmt")
class LadderLaNmt(NatModel):
    """Ladder inference; its presets have the length head."""


@register_with_presets("vnmt_nat")
class VnmtNat(NatModel):
    """The baseline, whose posterior is a network of its own."""

    @classmethod
    def posterior_name(cls, cfg: NatConfig) -> str:
        return cfg.posterior or ("network" if cfg.latent_dim else "none")
