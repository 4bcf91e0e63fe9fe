"""Loading one direction of our `dual_transformer`, or a stock fairseq Transformer, as a teacher."""

import math
from typing import Any

import torch
from fairseq.models.transformer import TransformerModelBase
from torch import Tensor

from ..base.errors import require
from ..config.layers import LayerShape
from . import fairseq_layers
from .teacher import Embeddings, Teacher

# The options of fairseq's Transformer that our layers have no form for.
_UNSUPPORTED = (
    "adaptive_input",
    "adaptive_softmax_cutoff",
    "cross_self_attention",
    "encoder_learned_pos",
    "layernorm_embedding",
    "no_cross_attention",
    "no_token_positional_embeddings",
    "scale_attn",
    "scale_fc",
    "scale_heads",
    "scale_resids",
)


@torch.no_grad()
def load(model: Any, tie_embeddings: str = "none") -> Teacher:
    require(isinstance(model, TransformerModelBase), f"it is a {type(model).__name__}, and not a Transformer")
    cfg, encoder, decoder = model.cfg, model.encoder, model.decoder
    for name in _UNSUPPORTED:
        require(not getattr(cfg, name, None), f"it has --{name.replace('_', '-')}, which cannot be loaded")
    first, dim = encoder.layers[0], encoder.embed_tokens.embedding_dim
    widths = {decoder.embed_dim, decoder.output_embed_dim}
    require(widths == {dim}, "its encoder and its decoder differ in width")
    require(first.normalize_before == decoder.layers[0].normalize_before, "only one of its stacks has its norms first")
    shape = LayerShape(
        dim,
        len(first.fc1.weight),
        first.self_attn.num_heads,
        first.self_attn.head_dim,
        dropout=0,
        post_norm=not first.normalize_before,
        activation=fairseq_layers.activation_named(str(cfg.activation_fn)),
        positions="fairseq_sinusoids",
    )
    # Ours is tied to a table, and a stock one is a linear layer.
    output = getattr(decoder.output_projection, "table", decoder.output_projection).weight
    source = Embeddings(encoder.embed_tokens.weight * encoder.embed_scale / math.sqrt(dim), encoder.dictionary.indices)

    def encode(symbols: list[str]) -> Tensor:
        tokens = torch.tensor([[source.rows[symbol] for symbol in symbols]])
        return encoder(tokens, torch.tensor([len(symbols)]))["encoder_out"][0][:, 0]

    stacks = fairseq_layers.stack(encoder.state_dict()), fairseq_layers.stack(decoder.state_dict())
    return Teacher(shape, source, [], *stacks, Embeddings(output, decoder.dictionary.indices), encode, tie_embeddings)
