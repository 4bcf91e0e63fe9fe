"""The description of a Transformer layer. `nn/layers.py` builds it, and a native export stores it for `native/`."""

from dataclasses import dataclass

# The choices for each form. The first is our own models', and a native export stores a choice's place in its list.
NORMS = ("layer", "rms")
ACTIVATIONS = ("relu", "gelu", "swish", "gated_gelu")
# fairseq's sinusoids count from 2, and have slightly other frequencies. "distances" are T5's: a bias on attention.
POSITIONS = ("sinusoids", "fairseq_sinusoids", "distances")
# Positions further apart than this all have the same bias.
MAX_DISTANCE = 128


@dataclass(frozen=True)
class LayerShape:
    """The sizes and the form of each layer in a stack."""

    dim: int
    ffn_dim: int
    heads: int
    head_dim: int
    dropout: float
    cross_attention: bool = False
    # Whether the layer starts with a convolution over three positions.
    neighbours: bool = False
    norm: str = NORMS[0]
    # Whether the norm comes after each residual sum. Otherwise it comes before each block, and at the stack's end.
    post_norm: bool = False
    activation: str = ACTIVATIONS[0]
    positions: str = POSITIONS[0]
    # If not 0, the layer has this many positions for each source token, and adds a projection of that token to each.
    copies: int = 0
