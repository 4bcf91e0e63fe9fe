"""The n-gram model against a plain reading of Chen and Goodman, and its native scores against KenLM's."""

import math
import os
import random
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest

from laddernmt_fairseq.decoding import ngrams
from laddernmt_fairseq.decoding.ngram_file import pack, quantise
from laddernmt_fairseq.decoding.ngrams import START, NgramModel, Ngrams, estimate
from laddernmt_fairseq.native._engine import LanguageModel
from laddernmt_fairseq.subwords.codec import Side
from laddernmt_fairseq.subwords.symbols import EOS, FIRST_WORD, UNK
from tests.support.files import lines_of
from tests.support.paths import STORED

SIZE = 200


def sentences(count, seed=0):
    """Synthetic text, in which each word favours a few followers."""
    rng = random.Random(seed)
    for _ in range(count):
        line = [FIRST_WORD]
        for _ in range(rng.randrange(12)):
            step = int(rng.paretovariate(0.7))
            line.append(FIRST_WORD + min(step + line[-1] % 7, SIZE - FIRST_WORD - 5))
        yield [*line[1:], EOS]


TEXT = list(sentences(1500))
PROBES = [*TEXT[:30], *sentences(100, seed=1), [SIZE - 1, UNK, 5, EOS]]


def tokens(lines):
    return np.array([token for line in lines for token in line], np.uint16)


def textbook_model(lines, order):
    """Interpolated, modified Kneser-Ney, with dictionaries and recursion."""
    raw = Counter()
    for line in lines:
        line = (START, *line)
        raw.update(line[end - n : end] for end in range(2, len(line) + 1) for n in range(1, min(order, end) + 1))
    preceded = Counter(gram[1:] for gram in raw)
    counts = {gram: raw[gram] if len(gram) == order or gram[0] == START else preceded[gram] for gram in raw}
    followers = defaultdict(dict)
    for gram, count in counts.items():
        followers[gram[:-1]][gram[-1]] = count

    @cache
    def discount(length, count):
        n = Counter(value for gram, value in counts.items() if len(gram) == length)
        k, y = min(count, 3), n[1] / (n[1] + 2 * n[2])
        return k and k - (k + 1) * y * n[k + 1] / n[k]

    def probability(context, word):
        shorter = probability(context[1:], word) if context else 1 / (SIZE - EOS)
        if not (seen := followers.get(context)):
            return shorter
        own, length = seen.get(word, 0), len(context) + 1
        freed = sum(discount(length, count) for count in seen.values())
        return (own - discount(length, own) + freed * shorter) / sum(seen.values())

    return probability


def scorer(model):
    """Score each word of a line by backing off through the model's own numbers."""
    weights = {int(key): pair for level in model.levels for key, *pair in zip(*level, strict=True)}

    def weights_of(ngram):
        return weights.get(sum(word << model.word_bits * place for place, word in enumerate(reversed(ngram))))

    def score(ngram):
        return found[0] if (found := weights_of(ngram)) else (weights_of(ngram[:-1]) or (0, 0))[1] + score(ngram[1:])

    return lambda line: [score((START, *line[: end + 1])[-len(model.levels) :]) for end in range(len(line))]


def as_stored(model):
    """Round the weights as the file does."""
    unigrams, *longer = model.levels
    ends, rounded = np.cumsum([len(level.keys) for level in longer]), []
    for name in "log_probs", "backoffs":
        codes, step = quantise(np.concatenate([getattr(level, name) for level in longer]))
        rounded.append(np.split(codes * step, ends[:-1]))
    return NgramModel(model.word_bits, [unigrams, *map(Ngrams, (level.keys for level in longer), *rounded)])


def write_arpa(model, path):
    def spell(key, length):
        ids = [int(key) >> model.word_bits * place & (1 << model.word_bits) - 1 for place in reversed(range(length))]
        return " ".join({START: "<s>", EOS: "</s>", UNK: "<unk>"}.get(word, f"w{word}") for word in ids)

    lines = ["\\data\\", *(f"ngram {n}={len(level.keys)}" for n, level in enumerate(model.levels, 1))]
    for n, level in enumerate(model.levels, 1):
        lines += ["", f"\\{n}-grams:"]
        for key, log_prob, backoff in zip(*level, strict=True):
            fields = [log_prob / math.log(10), spell(key, n), backoff / math.log(10)]
            lines.append("\t".join(map(str, fields[: 2 if n == len(model.levels) else 3])))
    path.write_text("\n".join([*lines, "", "\\end\\", ""]))


def test_the_scores_are_those_of_the_textbook(monkeypatch):
    # So that the text is counted in many blocks and parts.
    monkeypatch.setattr(ngrams, "BLOCK_TOKENS", 700)
    monkeypatch.setattr(ngrams, "PART_TOKENS", 900)
    model = estimate([tokens(TEXT[:400]), tokens(TEXT[400:])], SIZE)
    exact, lm = scorer(model), LanguageModel(pack(model))
    probability = textbook_model(TEXT, order=4)
    for line in PROBES:
        expected = [probability((START, *line[:place])[-3:], word) for place, word in enumerate(line)]
        assert exact(line) == pytest.approx(np.log(expected), abs=1e-4)
        assert lm.score(line) == pytest.approx(np.log(expected), abs=0.05)


@pytest.mark.parametrize("size, max_ngrams, order", [(SIZE, 10**6, 4), (SIZE, 1500, 4), (70_000, 10**6, 3)])
@pytest.mark.slow
def test_the_native_scores_are_kenlms(tmp_path, size, max_ngrams, order):
    kenlm = __import__("kenlm") if os.environ.get("CI") else pytest.importorskip("kenlm")
    model = estimate([tokens(TEXT)], size, max_ngrams)
    write_arpa(as_stored(model), tmp_path / "model.arpa")
    ours, theirs = LanguageModel(pack(model)), kenlm.Model(str(tmp_path / "model.arpa"))
    lengths = set()
    for line in PROBES:
        scores = list(theirs.full_scores(" ".join("<unk>" if word == UNK else f"w{word}" for word in line[:-1])))
        assert ours.score(line) == pytest.approx([score * math.log(10) for score, _, _ in scores], abs=1e-4)
        lengths |= {length for _, length, _ in scores}
    assert lengths == set(range(1, order + 1))


@pytest.mark.parametrize(
    "lines, max_ngrams", [(TEXT, 10**6), (TEXT, 1500), (TEXT, 0), ([[EOS]], 9), ([[5, EOS]] * 9, 9)]
)
def test_the_probabilities_after_any_context_add_up_to_1(lines, max_ngrams):
    model = estimate([tokens(lines)], SIZE, max_ngrams)
    scores = {scorer(model): 1e-4, LanguageModel(pack(model)).score: 0.03}
    for context in [], *(line[:-1][:length] for line in PROBES[::15] for length in (1, 2, 5)):
        for score, error in scores.items():
            total = sum(math.exp(score([*context, word])[-1]) for word in range(EOS, SIZE))
            assert total == pytest.approx(1, abs=error)


def test_so_do_those_of_a_stored_export_whose_table_is_not_packed():
    lm, side = LanguageModel((STORED / "native_model/de.ngrams").read_bytes()), Side.load(STORED / "data", "de")
    line, words = side.ids(lines_of(STORED / "text.de")[0]), range(EOS, len(side.vocabulary.symbols))
    after = [[lm.score([*line[:end], word])[-1] for word in words] for end in range(4)]
    assert np.exp(after).sum(1) == pytest.approx(1, abs=1e-4) and len(set(map(tuple, after))) == 4


def test_a_large_model_takes_under_7_bytes_an_ngram_and_every_ngram_is_found():
    text = np.random.default_rng(0).integers(FIRST_WORD, 1000, (3000, 12))
    text[:, -1] = EOS
    model = estimate([text.flatten()], 1000)
    assert len(pack(model)) < 7 * sum(len(level.keys) for level in model.levels)
    lm, stored = LanguageModel(pack(model)), scorer(as_stored(model))
    lines = [*text.tolist(), *text[:300, ::-1][:, 1:].tolist()]
    np.testing.assert_allclose(np.hstack([*map(lm.score, lines)]), np.hstack([*map(stored, lines)]), atol=1e-4)


def test_pruning_keeps_the_commonest_ngrams_however_the_text_is_split(monkeypatch):
    whole = estimate([tokens(TEXT)], SIZE, max_ngrams=1500)
    assert 1000 < sum(len(level.keys) for level in whole.levels[1:]) <= 1500
    counts = Counter(a << whole.word_bits | b for line in TEXT for a, b in zip([START, *line], line, strict=False))
    kept = set(whole.levels[1].keys.tolist())
    assert min(counts[key] for key in kept) > max(counts[key] for key in counts.keys() - kept)
    monkeypatch.setattr(ngrams, "PART_TOKENS", 500)
    assert pack(estimate([tokens(TEXT)], SIZE, max_ngrams=1500)) == pack(whole)


def test_of_a_very_long_text_blocks_from_all_over_are_counted(monkeypatch):
    monkeypatch.setattr(ngrams, "BLOCK_TOKENS", 10)
    monkeypatch.setattr(ngrams, "MAX_TOKENS", 100)
    model = estimate([tokens([word, EOS] for word in range(FIRST_WORD, SIZE))], SIZE)
    seen = [key & 255 for key in model.levels[1].keys.tolist() if key >> 8 == START]
    assert len(seen) <= 50 and min(seen) == FIRST_WORD and max(seen) == SIZE - 1
