"""An output layer that builds its words from a teacher's pieces, so that even a rare word has a good vector."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..subwords.symbols import PAD
from .fast import Linear
from .output import OutputLayer

# A word's further pieces, after this many, are left out of its vector.
MAX_LATER_PIECES = 7
# The most frequent words also learn a vector of their own.
OWN_VECTORS = 8192


class ComposedOutput(OutputLayer):
    """Gives a word the vector A · first + B · mean(later) + own, where `first` and `later` are those of its pieces.

    The table is fixed, and holds the vector of each word's first piece. The dictionary must be sorted by count.
    """

    later_pieces: Tensor  # (V, MAX_LATER_PIECES), padded
    _composed: Tensor | None  # All the words' vectors, for as long as the weights do not change.

    def __init__(self, table: nn.Embedding, words: int) -> None:
        super().__init__(table.requires_grad_(False), words)
        size, dim = table.weight.shape
        self.from_first, self.from_later = Linear(dim, dim), Linear(dim, dim)
        # It would add the same to every word's logit. Adam lets such a weight drift far, and rounding then buries the
        # differences between the words.
        self.from_first.bias.requires_grad_(False)
        self.own = nn.Parameter(torch.zeros(min(size, OWN_VECTORS), dim))
        self.biases = nn.Parameter(torch.zeros(size))
        self.register_buffer("later_pieces", torch.full((size, MAX_LATER_PIECES), PAD))
        self.register_buffer("_composed", None, persistent=False)
        self.register_load_state_dict_post_hook(_forget_vectors)

    def train(self, mode: bool = True) -> "ComposedOutput":
        if mode:
            _forget_vectors(self)
        return super().train(mode)

    def matrix(self) -> tuple[Tensor, Tensor]:
        words = torch.arange(len(self.biases), device=self.biases.device)
        if self.training:
            return self._compose(words), self.biases
        if self._composed is None:
            with torch.no_grad():
                self._composed = self._compose(words)
        return self._composed, self.biases

    def mean_logit(self, states: Tensor) -> Tensor:
        """Return the mean logit of the frequent words only, since most of a teacher's pieces are of other languages.

        A word's own weights get no gradient from it. Adam would blow that small, steady push up, and a sampled
        softmax seldom pushes a rare word back.
        """
        frequent = slice(len(self.own))
        vector = self._of_first_pieces(self.table.weight[frequent].mean(0, keepdim=True)) + self.own.detach().mean(0)
        return (states * vector).float().sum(-1) + self.biases[frequent].detach().mean()

    def _vectors(self, states: Tensor, tokens: Tensor | None) -> tuple[Tensor, Tensor]:
        if tokens is None:
            return self.matrix()
        words, places = tokens.unique(return_inverse=True)
        return F.embedding(places, self._compose(words)), self.biases[tokens]

    def _of_first_pieces(self, pieces: Tensor) -> Tensor:
        return self.from_first.linear(pieces, self.from_first.weight)

    def _compose(self, words: Tensor) -> Tensor:
        """Return the (N, D) vectors of (N,) different words."""
        vectors = self._of_first_pieces(self.table(words))
        (whole,) = torch.where(self.later_pieces[words, 0] != PAD)
        later = F.embedding_bag(self.later_pieces[words[whole]], self.table.weight, padding_idx=PAD)
        (frequent,) = torch.where(words < len(self.own))
        own = F.embedding(words[frequent], self.own).to(vectors.dtype)
        return vectors.index_add(0, whole, self.from_later(later)).index_add(0, frequent, own)


def _forget_vectors(output: ComposedOutput, *_: Any) -> None:
    output._composed = None
