"""The four non-autoregressive systems: two heads crossed with two posteriors."""

from dataclasses import replace
from typing import cast

import torch
from fairseq.data import Dictionary
from fairseq.models import register_model
from torch import Tensor, nn

from ..errors import require
from ..nn.encoder import Encoder, Sentences
from ..nn.heads import CtcHead, Head, LengthHead, Reconstruction
from ..nn.length import pack_left
from ..nn.output import OutputLayer
from ..nn.posteriors import (
    AuxiliaryPosterior,
    Inference,
    LadderPosterior,
    Latent,
    Posterior,
    PosteriorNetwork,
    no_noise,
    standard_noise,
)
from ..presets import CRITERION_OF_HEAD
from ..text.symbols import PAD, count_words
from .config import NatConfig
from .dual import DualModel, Tables, register_presets


class NatModel(DualModel):
    cfg: NatConfig
    heads_allowed: tuple[str, ...] = ("ctc", "length")

    def __init__(self, cfg: NatConfig, dictionaries: dict[str, Dictionary]) -> None:
        super().__init__(cfg, dictionaries)
        require(cfg.head in self.heads_allowed, f"--head {cfg.head} does not fit this model: choose another --arch")
        self.shape = replace(self.shape, neighbours=bool(cfg.mix_neighbours))
        tables = self._tables(dictionaries)
        self.encoders, self.heads = nn.ModuleDict(), nn.ModuleDict()
        for lang in self.langs:
            output = OutputLayer(tables("output", lang), count_words(dictionaries[self.other(lang)].symbols))
            output.samples = cfg.softmax_samples
            self.heads[f"from_{lang}"] = self._build_head(output)
            self.encoders[f"from_{lang}"] = Encoder(
                tables("input", lang), self.shape, cfg.encoder_layers, cfg.latent_dim, self.slotted_prior
            )
        self.posterior = self._build_posterior(tables)

    @property
    def criterions(self) -> tuple[str, ...]:
        return (CRITERION_OF_HEAD[self.cfg.head],)

    @property
    def slotted_prior(self) -> bool:
        return True

    def forward(
        self, x: Sentences, y: Sentences, both_ways: bool = True, match_bigrams: bool = False
    ) -> list[tuple[Inference, Reconstruction]]:
        """Figure 2, left: infer Z from the pair, then decode Y from X and, if `both_ways`, X from Y."""
        noise = standard_noise if self.training else no_noise
        inferences = self.posterior(x, y, noise) if both_ways else [self.posterior.infer(x, y, noise)]
        results = []
        for inference, source, target in zip(inferences, (x, y), (y, x), strict=False):
            head = self.head_from(source.lang)
            loss = head.match_bigrams if match_bigrams and isinstance(head, CtcHead) else head.reconstruct
            results.append((inference, loss(source, self._mix_in_prior(source, inference.latent), target)))
        return results

    def _mix_in_prior(self, source: Sentences, latent: Latent) -> Latent:
        """Some training sentences get what they would at test time, so that the decoder can do without the target."""
        if not (self.training and self.cfg.prior_share):
            return latent
        rows = torch.rand(len(latent.z), 1, 1, device=latent.z.device) < self.cfg.prior_share
        return latent._replace(z=torch.where(rows, self.posterior.draw_prior(source, no_noise).z, latent.z))

    def muon_weights(self) -> list[nn.Parameter]:
        """Leave out each head's layer that reads the latent, which acts as the latent's embedding."""
        embeddings = {self.head_from(lang).project.weight for lang in self.langs}
        return [weight for weight in super().muon_weights() if weight not in embeddings]

    def encoder_from(self, lang: str) -> Encoder:
        return cast(Encoder, self.encoders[f"from_{lang}"])

    def head_from(self, lang: str) -> Head:
        return cast(Head, self.heads[f"from_{lang}"])

    def read(self, lang: str, tokens: Tensor) -> Sentences:
        """Take (B, S) tokens, padded on either side."""
        return Sentences(lang, pack_left(tokens, tokens != PAD, PAD), self.encoder_from(lang))

    def _build_head(self, output: OutputLayer) -> Head:
        cfg = self.cfg
        shape = replace(
            self.shape,
            ffn_dim=cfg.decoder_ffn_dim or cfg.ffn_dim,
            heads=cfg.decoder_attention_heads or cfg.attention_heads,
            cross_attention=bool(cfg.cross_attention),
        )
        if cfg.head == "ctc":
            layers = cfg.decoder_layers
            return CtcHead(
                output, shape, layers, cfg.latent_dim, cfg.upsample, cfg.glancing, bool(cfg.layer_prediction)
            )
        for name in "glancing", "layer_prediction", "ngram_share":
            require(not getattr(cfg, name), f"--{name.replace('_', '-')} needs a CTC head, as in ladder_fullynat")
        require(cfg.cross_attention or cfg.copy_source, "with a length head, --cross-attention 0 needs --copy-source 1")
        return LengthHead(output, shape, cfg.decoder_layers, cfg.latent_dim, bool(cfg.copy_source))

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


register_presets(NatConfig(), "ladder_fullynat", "ladder_lanmt", "vnmt_nat")
