"""The native CTC search against the enumeration of all paths, and the tuning of its weights."""

import math
import random
from collections import Counter
from itertools import groupby, product

import numpy as np
import pytest

from laddernmt_fairseq.decoding.lm_search import USUAL_WEIGHTS, climb
from laddernmt_fairseq.decoding.ngram_file import pack
from laddernmt_fairseq.decoding.ngrams import estimate
from laddernmt_fairseq.native._engine import LanguageModel, Lattice, Search
from laddernmt_fairseq.subwords.symbols import BLANK, EOS

WORDS = [4, 5, 6]


def random_slots(rng):
    """Each offers some of the words, all within the search's margin."""
    offered = (rng.sample(WORDS, rng.randint(1, 3)) for _ in range(rng.randint(1, 6)))
    return [(rng.uniform(-3, 0), [(word, rng.uniform(-3, 0)) for word in words]) for words in offered]


def paths(slots, blank_penalty):
    """Each path's output and log-weight."""
    for path in product(*([(BLANK, blank - blank_penalty), *words] for blank, words in slots)):
        symbols, logits = zip(*path, strict=True)
        yield tuple(symbol for symbol, _ in groupby(symbols) if symbol != BLANK), sum(logits)


@pytest.fixture(scope="module")
def lm():
    rng = random.Random(0)
    text = [token for _ in range(30) for token in (*rng.choices(WORDS, [5, 2, 1], k=rng.randrange(5)), EOS)]
    return LanguageModel(pack(estimate([np.array(text)], 7)))


@pytest.mark.parametrize("lm_weight, length_bonus, blank_penalty", [(0, 0, 0), (0, 0, 1), (0.4, 2, 0), (1.5, -1, 0.5)])
def test_a_wide_beam_finds_the_best_output_and_its_score(lm, lm_weight, length_bonus, blank_penalty):
    rng, narrow_hits = random.Random(1), 0
    settings = dict(blank_penalty=blank_penalty, lm_weight=lm_weight, length_bonus=length_bonus)
    for _ in range(60):
        slots, weights = random_slots(rng), Counter()
        for output, log_weight in paths(slots, blank_penalty):
            weights[output] += math.exp(log_weight)
        scores = {
            output: math.log(weight) + lm_weight * sum(lm.score([*output, EOS])) + length_bonus * len(output)
            for output, weight in weights.items()
        }
        words, score = Search(lm if lm_weight else None, 1024, floor=0, **settings).best(Lattice(slots))
        assert tuple(words) == max(scores, key=scores.get) and score == pytest.approx(scores[tuple(words)], abs=1e-4)
        # The usual beam loses paths, but must never count one twice.
        narrow, score = Search(lm, 8, **settings).best(Lattice(slots))
        assert score <= scores[tuple(narrow)] + 1e-4
        narrow_hits += narrow == words
    assert narrow_hits >= 54


@pytest.mark.parametrize("blank_penalty", [0, 1.5])
def test_without_a_beam_it_takes_the_best_path(blank_penalty):
    rng = random.Random(2)
    for slots in (random_slots(rng) for _ in range(60)):
        output, score = max(paths(slots, blank_penalty), key=lambda path: path[1])
        assert Search(blank_penalty=blank_penalty).best(Lattice(slots)) == (list(output), pytest.approx(score))


def test_a_word_that_the_language_model_lacks_is_refused(lm):
    with pytest.raises(ValueError, match="vocabulary"):
        Search(lm, 8).best(Lattice([(0, [(7, 0)])]))


def test_tuning_climbs_along_a_ridge_and_stays_put_on_a_tie():
    assert climb(lambda pair: -((pair[0] - 0.9) ** 2) - (pair[1] - 5 * pair[0]) ** 2) == (0.9, 4.5)
    assert climb(lambda pair: -pair[0] - abs(pair[1])) == (0, 0)
    assert climb(lambda pair: 100) == USUAL_WEIGHTS
