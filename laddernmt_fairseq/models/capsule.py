"""Dual Past and Future (Yan, Meng and Zhou 2020): `dual_transformer` with capsules on each decoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models.transformer import (
    TransformerConfig,
    TransformerDecoderBase,
    TransformerEncoderBase,
    TransformerModelBase,
)
from torch import Tensor, nn

from ..base.errors import require
from ..config.model_options import CapsuleConfig
from ..config.presets import CROSS_ENTROPY
from ..nn.fast import Dropout, Linear, Projection
from ..nn.layers import BRANCH_GAIN
from ..nn.routing import CapsuleShape, GuidedRouting, Routed, SourceTerms
from ..subwords.symbols import PAD
from .architectures import register_with_presets
from .transformer import DualTransformer

_CACHE = "source_terms"


class Capsules(nn.Module):
    """The routing and the feed-forward layer that a capsule decoder adds to the plain Transformer's."""

    def __init__(self, cfg: CapsuleConfig) -> None:
        super().__init__()
        shape = CapsuleShape(
            cfg.past_capsules, cfg.future_capsules, cfg.redundant_capsules, cfg.capsule_dim, cfg.routing_rounds
        )
        self.routing = GuidedRouting(cfg.embed_dim, shape)
        self.used = shape.past + shape.future if cfg.discard_redundant else shape.count
        width = cfg.embed_dim + self.used * shape.dim
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, cfg.embed_dim),
            nn.ReLU(),
            Linear(cfg.embed_dim, cfg.embed_dim, BRANCH_GAIN),
            Dropout(cfg.dropout),
        )

    def forward(self, states: Tensor, capsules: Tensor) -> Tensor:
        """Add the capsules to the decoder's states: o_t = z_t + FFN(LN([z_t; Ω^P; Ω^F; Ω^R]))."""
        context = capsules[:, : self.used].transpose(1, 2).reshape(*states.shape[:2], -1).to(states.dtype)
        return states + self.feed_forward(torch.cat([states, context], dim=-1))


class CapsuleDecoder(TransformerDecoderBase):
    def __init__(self, capsules: Capsules, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.capsules = capsules
        self.beam = 1

    def set_beam_size(self, beam: int) -> None:
        """Note the beam size. It is only a hint, since fairseq does not call this for a beam of 1."""
        self.beam = beam

    def extract_features(
        self, prev_output_tokens: Tensor, encoder_out: Any, incremental_state: Any = None, **options: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        states, extra = super().extract_features(prev_output_tokens, encoder_out, incremental_state, **options)
        terms = self._source_terms(encoder_out, incremental_state)
        # In a beam search, the hypotheses of a sentence take the place of its steps.
        routed = self.capsules.routing(terms, states.reshape(len(terms.votes), -1, states.size(-1)))
        return self.capsules(states, routed.capsules), extra | {"guides": states, "routed": routed}

    def reorder_incremental_state(self, incremental_state: Any, new_order: Tensor) -> None:
        """Drop finished sentences from the cache.

        A sentence's hypotheses share one entry, so reordering them changes nothing.
        """
        terms, beam = self.get_incremental_state(incremental_state, _CACHE) or (None, 1)
        if terms is not None and beam * len(terms.votes) != len(new_order):
            sentences = new_order // beam
            beam = _copies(sentences, beam)
            terms = SourceTerms(*(term[sentences[::beam]] for term in terms))
            self.set_incremental_state(incremental_state, _CACHE, (terms, beam))

    def _source_terms(self, encoder_out: Any, incremental_state: Any) -> SourceTerms:
        if cached := self.get_incremental_state(incremental_state, _CACHE):
            return cached[0]
        states, padding = encoder_out["encoder_out"][0].transpose(0, 1), encoder_out["encoder_padding_mask"][0]
        beam = 1 if incremental_state is None else _copies(states, self.beam)
        terms = self.capsules.routing.read(states[::beam], ~padding[::beam, None])
        self.set_incremental_state(incremental_state, _CACHE, (terms, beam))
        return terms


def _copies(rows: Tensor, expected: int) -> int:
    """Return `expected` if each row is repeated that many times in a row, and otherwise 1."""
    return expected if rows.equal(rows[::expected].repeat_interleave(expected, 0)) else 1


def encode_one_sided(encoder: TransformerEncoderBase, tokens: Tensor, visible: Tensor) -> Tensor:
    """Encode (B, T) `tokens` so that position t sees only where `visible[t]` (T, T) is True: (B, T, D)."""
    x = encoder.forward_embedding(tokens)[0].transpose(0, 1)
    for layer in encoder.layers:
        x = layer(x, encoder_padding_mask=tokens == PAD, attn_mask=(~visible).to(x.dtype))
    return encoder.layer_norm(x).transpose(0, 1)


@contextmanager
def without_dropout(module: nn.Module) -> Iterator[None]:
    training = module.training
    module.eval()
    try:
        yield
    finally:
        module.train(training)


@register_with_presets("dual_capsule_transformer")
class DualCapsuleTransformer(DualTransformer):
    cfg: CapsuleConfig

    def __init__(self, cfg: CapsuleConfig, dictionaries: dict[str, Dictionary]) -> None:
        require(not cfg.one_way, "the capsules learn from the reverse model: for --one-way, use a dual_transformer")
        super().__init__(cfg, dictionaries)

    @property
    def criterions(self) -> tuple[str, ...]:
        return "dual_past_future", CROSS_ENTROPY

    @torch.no_grad()
    def capsule_targets(self, source_lang: str, targets: Tensor, guides: Tensor) -> Tensor:
        """Return the dual loss's targets, from the reverse model.

        It routes the (B, T) gold `targets` up to each step into Past, and those from each step on into Future.

        The result is (B, J, T, C), with the Past capsules and then the Future ones.
        """
        reverse = self.direction(self.other(source_lang))
        routing = reverse.decoder.capsules.routing
        up_to = torch.ones(targets.size(1), targets.size(1), dtype=torch.bool, device=targets.device).tril()

        def route(group: str, visible: Tensor) -> Routed:
            states = encode_one_sided(reverse.encoder, targets, visible)
            mask = visible & (targets != PAD)[:, None]
            return routing(routing.read(states, mask, routing.shape.groups[group]), guides)

        with without_dropout(reverse):
            return torch.cat([route("past", up_to).capsules, route("future", up_to.T).capsules], dim=1)

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **options: Any) -> Any:
        """Load the weights, also of a `dual_transformer` for --finetune-from-model.

        The capsules then keep their own.
        """
        own = self.state_dict()
        if not any(".capsules." in name for name in state_dict):
            state_dict = state_dict | {name: value for name, value in own.items() if ".capsules." in name}
            require(
                {name: value.shape for name, value in state_dict.items()} == {n: v.shape for n, v in own.items()},
                "to start from, this model needs a dual_transformer of the same languages and sizes",
            )
        return super().load_state_dict(state_dict, *args, **options)

    def _build_direction(self, *args: Any) -> TransformerModelBase:
        direction = super()._build_direction(*args)
        direction.set_beam_size = direction.decoder.set_beam_size
        return direction

    def _build_decoder(
        self, cfg: TransformerConfig, dictionary: Dictionary, table: nn.Embedding, output: Projection
    ) -> CapsuleDecoder:
        return CapsuleDecoder(Capsules(self.cfg), cfg, dictionary, table, output_projection=output)
