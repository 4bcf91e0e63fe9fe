"""One direction's encoder, which also gives the prior."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.layers import LayerShape
from ..subwords.symbols import PAD
from .fast import Linear
from .gaussian import Gaussian
from .layers import Stack, embed
from .length import LengthTransform, WidthOf, longest
from .state_cache import StateCache


class Encoder(nn.Module):
    """The embeddings, the Transformer encoder and the projection to the prior: θ^e and θ^pri of the paper."""

    def __init__(
        self,
        table: nn.Embedding,
        shape: LayerShape,
        layers: int,
        latent_dim: int,
        slotted: bool,
        prefix_length: int = 0,
    ) -> None:
        super().__init__()
        self.table = table
        # A teacher's encoder expects its task or its language before each sentence.
        self.prefix = nn.Parameter(torch.randn(prefix_length, shape.dim)) if prefix_length else None
        self.stack = Stack(shape, layers)
        self.prior = Linear(shape.dim, 2 * latent_dim)
        # Without it, the latent has one slot for each token.
        self.to_slots = LengthTransform() if slotted else None
        # Set only while the encoder is frozen.
        self.cache: StateCache | None = None

    def forward(self, tokens: Tensor) -> Tensor:
        """Return a state for each of the (B, S) tokens: (B, S, D)."""
        if self.cache is not None and self.training and tokens.is_cpu:
            return self.cache.states(tokens, self._encode)
        return self._encode(tokens)

    def freeze(self) -> None:
        """Stop training all but the prior. The stack must have no dropout, as its states are then remembered."""
        for parameter in self.table.weight, self.prefix, *self.stack.parameters():
            if parameter is not None:
                parameter.requires_grad_(False)
        self.cache = StateCache()

    def _encode(self, tokens: Tensor) -> Tensor:
        x, mask = embed(self.table, tokens), tokens != PAD
        if self.prefix is None:
            return self.stack(x, mask)
        x = torch.cat([self.prefix.expand(len(x), -1, -1), x], dim=1)
        return self.stack(x, F.pad(mask, (len(self.prefix), 0), value=True))[:, len(self.prefix) :]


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
        return self.encoder(self.tokens)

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
