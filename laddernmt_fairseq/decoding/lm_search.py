"""The CTC search with a language model: learning that model from a data folder, and tuning its part in the score."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..base.direction import Direction
from ..base.errors import require
from ..corpus.binary import read_lines_of, read_tokens, target_split
from ..native import _engine
from ..subwords.batching import MAX_SUBWORDS
from ..subwords.vocabulary import Vocabulary
from .ngram_file import pack
from .ngrams import estimate
from .options import DEFAULT_LM_BEAM

if TYPE_CHECKING:
    from .bleu import BleuCounter

logger = logging.getLogger(__name__)

# The language model's weight and the length bonus. Tuning starts from the usual pair, with the larger steps first.
Weights = tuple[float, float]
USUAL_WEIGHTS = 0.4, 2.0
TUNING_STEPS = (0.2, 1.0), (0.1, 0.5), (0.05, 0.25)
MAX_LM_WEIGHT, MAX_LENGTH_BONUS = 1.5, 10
MAX_TUNING_PAIRS = 2000

# Runs a model on sentences, up to the search.
LatticesOf = Callable[[list[list[int]]], list[_engine.Lattice]]


@dataclass(frozen=True)
class LmSearch:
    """A language model with its weights.

    The search maximises ln P_ctc + lm_weight · ln P_lm + length_bonus · subwords.
    """

    file: bytes  # The n-gram model.
    lm_weight: float = USUAL_WEIGHTS[0]
    length_bonus: float = USUAL_WEIGHTS[1]
    # On the pairs that tuned the weights: with this search, and with greedy decoding.
    bleu: float | None = None
    greedy_bleu: float | None = None

    @property
    def loses_to_greedy(self) -> bool:
        return (self.bleu or 0) < (self.greedy_bleu or 0)

    @cached_property
    def lm(self) -> _engine.LanguageModel:
        return _engine.LanguageModel(self.file)

    def search(self, beam: int | None, blank_penalty: float | None) -> _engine.Search:
        return _engine.Search(self.lm, beam or DEFAULT_LM_BEAM, blank_penalty or 0, self.lm_weight, self.length_bonus)


def learn_search(
    data: Path,
    direction: Direction,
    lattices_of: LatticesOf,
    bleu: "BleuCounter",
    blank_penalty: float,
    more_texts: Sequence[np.ndarray] = (),
) -> LmSearch:
    """Estimate the target language's model from the training targets and `more_texts`, and tune it on `valid`.

    Greedy decoding, with the head's `blank_penalty`, is scored there too.
    """
    sides = [read_lines_of(data, "valid", list(direction), lang) for lang in direction]
    require(len(sides[0]) == len(sides[1]), f"the validation set in {data} is damaged: its sides differ in length")
    pairs = [pair for pair in zip(*sides, strict=True) if 1 < len(pair[0]) <= MAX_SUBWORDS + 1]
    pairs = pairs[:: len(pairs) // (MAX_TUNING_PAIRS + 1) + 1]
    targets = read_tokens(data, target_split(data), list(direction), direction.target)
    model = estimate([targets, *more_texts], len(Vocabulary.load(data, direction.target).symbols))
    file = pack(model)
    if not pairs:
        logger.warning("%s has no usable validation pair, so the search is not tuned.", data)
        return LmSearch(file)

    sources, references = map(list, zip(*pairs, strict=True))
    lm, lattices = _engine.LanguageModel(file), lattices_of(sources)
    bleu_of = bleu.scorer(references)

    def bleu_with(search: _engine.Search) -> float:
        return bleu_of([search.best(lattice)[0] for lattice in lattices])

    @cache
    def score(weights: Weights) -> float:
        return bleu_with(_engine.Search(lm, DEFAULT_LM_BEAM, 0, *weights))

    weights, ngrams = climb(score), sum(len(level.keys) for level in model.levels[1:])
    greedy = bleu_with(_engine.Search(None, 0, blank_penalty))
    message = "Into %s: a language model of %s n-grams, with weight %g and length bonus %g, gives %.1f BLEU on valid."
    logger.info(
        f"{message} Greedy decoding gives %.1f.", direction.target, f"{ngrams:,}", *weights, score(weights), greedy
    )
    return LmSearch(file, *weights, score(weights), greedy)


def climb(score: Callable[[Weights], float]) -> Weights:
    """Find good weights by hill climbing: move to the best of eight neighbours for as long as one scores higher."""
    best = USUAL_WEIGHTS
    for steps in TUNING_STEPS:
        while score(neighbour := max(_neighbours(best, steps), key=score)) > score(best):
            best = neighbour
    return best


def _neighbours(weights: Weights, steps: Weights) -> list[Weights]:
    near = ([round(value + sign * step, 2) for sign in (-1, 0, 1)] for value, step in zip(weights, steps, strict=True))
    return [(a, b) for a, b in product(*near) if 0 <= a <= MAX_LM_WEIGHT and abs(b) <= MAX_LENGTH_BONUS]
