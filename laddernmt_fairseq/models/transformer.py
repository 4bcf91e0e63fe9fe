"""An autoregressive Transformer for each direction: the teacher and the baseline."""

from argparse import Namespace
from typing import Any

from fairseq.data import Dictionary
from fairseq.models.transformer import (
    TransformerConfig,
    TransformerDecoderBase,
    TransformerEncoderBase,
    TransformerModelBase,
)
from fairseq.modules import MultiheadAttention
from torch import Tensor, nn

from ..config.layers import LayerShape
from ..config.model_options import ModelConfig
from ..config.presets import CROSS_ENTROPY
from ..nn.fast import Dropout, Linear, Projection
from ..nn.layers import BRANCH_GAIN
from ..subwords.symbols import PAD
from .architectures import register_with_presets
from .dual import DualModel, Tables

MAX_POSITIONS = 1024


def stock_config(cfg: ModelConfig) -> TransformerConfig:
    """Return fairseq's config for pre-norm stacks of these sizes. `refit` sets the attention heads afterwards."""
    both_stacks = dict(embed_dim=cfg.embed_dim, ffn_embed_dim=cfg.ffn_dim, attention_heads=1, normalize_before=True)
    return TransformerConfig.from_namespace(
        Namespace(
            **both_stacks,
            encoder_layers=cfg.encoder_layers,
            decoder_layers=cfg.decoder_layers,
            decoder_input_dim=cfg.embed_dim,
            decoder_output_dim=cfg.embed_dim,
            max_source_positions=MAX_POSITIONS,
            max_target_positions=MAX_POSITIONS,
        )
    )


def refit(stack: TransformerEncoderBase | TransformerDecoderBase, shape: LayerShape) -> None:
    """Replace a fairseq stack's linear and dropout layers by those of `nn.fast`, initialised as in `nn.layers`."""
    stack.dropout_module = Dropout(shape.dropout)
    for layer in stack.layers:
        layer.dropout_module = Dropout(shape.dropout)
        layer.fc1, layer.fc2 = Linear(shape.dim, shape.ffn_dim), Linear(shape.ffn_dim, shape.dim, BRANCH_GAIN)
        for attention in layer.children():
            if isinstance(attention, MultiheadAttention):
                _refit_attention(attention, shape)


def _refit_attention(attention: MultiheadAttention, shape: LayerShape) -> None:
    """Replace the projections, so that the heads together may be narrower than the model.

    `skip_embed_dim_check`, from fairseq's head pruning, allows that. It also turns off torch's fused attention, which
    would bypass these linear layers.
    """
    width = shape.heads * shape.head_dim
    attention.q_proj, attention.k_proj, attention.v_proj = (Linear(shape.dim, width, 2**-0.5) for _ in range(3))
    attention.out_proj = Linear(width, shape.dim, BRANCH_GAIN)
    attention.embed_dim, attention.num_heads, attention.head_dim = width, shape.heads, shape.head_dim
    attention.scaling = shape.head_dim**-0.5
    attention.skip_embed_dim_check = True


@register_with_presets("dual_transformer")
class DualTransformer(DualModel):
    def __init__(self, cfg: ModelConfig, dictionaries: dict[str, Dictionary]) -> None:
        super().__init__(cfg, dictionaries)
        tables = self._tables(dictionaries)
        self.directions = nn.ModuleDict(
            {f"from_{lang}": self._build_direction(lang, dictionaries, tables) for lang in self.source_langs}
        )

    @property
    def criterions(self) -> tuple[str, ...]:
        return CROSS_ENTROPY, "cross_entropy"

    def direction(self, source_lang: str) -> TransformerModelBase:
        """Return one direction as an ordinary fairseq model, for fairseq's beam search."""
        self.require_source(source_lang)
        return self.directions[f"from_{source_lang}"]

    def forward(self, source_lang: str, **net_input: Tensor) -> tuple[Tensor, dict[str, Any]]:
        return self.direction(source_lang)(**net_input)

    def get_normalized_probs(self, net_output: tuple[Tensor, Any], log_probs: bool, sample: Any = None) -> Tensor:
        return self.direction(self.source_langs[0]).get_normalized_probs(net_output, log_probs, sample)

    def max_positions(self) -> tuple[int, int]:
        return MAX_POSITIONS, MAX_POSITIONS

    def _build_direction(self, lang: str, dictionaries: dict[str, Dictionary], tables: Tables) -> TransformerModelBase:
        cfg = stock_config(self.cfg)
        for role in "input", "output":
            tables(role, lang).padding_idx = PAD  # fairseq's stacks look for it there.
        encoder = TransformerEncoderBase(cfg, dictionaries[lang], tables("input", lang))
        # The paper's counts allow two matrices for a direction. So if it can, the decoder reads with the encoder's.
        joined = dictionaries[lang] == dictionaries[self.other(lang)]
        table, output = tables("input" if joined else "output", lang), tables("output", lang)
        decoder = self._build_decoder(cfg, dictionaries[self.other(lang)], table, Projection(output))
        for stack in encoder, decoder:
            refit(stack, self.shape)
        return TransformerModelBase(cfg, encoder, decoder)

    def _build_decoder(
        self, cfg: TransformerConfig, dictionary: Dictionary, table: nn.Embedding, output: Projection
    ) -> TransformerDecoderBase:
        return TransformerDecoderBase(cfg, dictionary, table, output_projection=output)
