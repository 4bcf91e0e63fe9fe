"""One direction's encoder, which also gives the prior."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor, nn

from ..subwords.symbols import PAD
from .fast import Linear
from .gaussian import Gaussian
from .layers import LayerShape, Stack, embed
from .length import LengthTransform, WidthOf, longest


class Encoder(nn.Module):
    """The embeddings, the Transformer encoder and the projection to the prior: θ^e and θ^pri of the paper."""

    def __init__(self, table: nn.Embedding, shape: LayerShape, layers: int, latent_dim: int, slotted: bool) -> None:
        super().__init__()
        self.table = table
        self.stack = Stack(shape, layers)
        self.prior = Linear(shape.dim, 2 * latent_dim)
        # Without it, the latent has one slot for each token.
        self.to_slots = LengthTransform() if slotted else None


@dataclass
class Sentences:
    """A batch in one language. Its encoder runs once, and only if something needs it."""

    lang: str
    tokens: Tensor  # (B, S), each ending in EOS
    encoder: Encoder
    width_of: WidthOf = longest  # Gives the padded width of every tensor that is made from these sentences.

    @cached_property
    def mask(self) -> Tensor:
        return self.tokens != PAD

    @cached_property
    def lengths(self) -> Tensor:
        return self.mask.sum(1)

    @cached_property
    def states(self) -> Tensor:
        """The encoder's output, H of section 3.2.1: (B, S, D)."""
        return self.encoder.stack(embed(self.encoder.table, self.tokens), self.mask)

    @cached_property
    def token_prior(self) -> Gaussian:
        """The prior at each source token, before the length transform."""
        return Gaussian.from_projection(self.encoder.prior(self.states))

    def prior(self, slots: Tensor) -> Gaussian:
        """Return p(Z|X) of section 3.2.1, with `slots` (B,) latent vectors for each sentence."""
        prior, to_slots = self.token_prior, self.encoder.to_slots
        if to_slots is None:
            return prior
        return Gaussian(*(to_slots(part, self.lengths, slots, self.width_of) for part in prior))

    def select(self, rows: Tensor) -> "Sentences":
        """Return the sentences at `rows`, reusing their encoder states."""
        width = int(self.lengths[rows].max())
        chosen = Sentences(self.lang, self.tokens[rows, :width], self.encoder)
        chosen.states = self.states[rows, :width]
        return chosen
