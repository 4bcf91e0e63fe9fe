"""CTC against the enumeration of all paths."""

import itertools
import math
from collections import Counter

import pytest
import torch
import torch.nn.functional as F

from laddernmt_fairseq.nn import ctc
from laddernmt_fairseq.nn.length import length_mask
from laddernmt_fairseq.subwords.symbols import BLANK, PAD

close = torch.testing.assert_close


def enumerated_ctc_loss(log_probs, target):
    slots, size = log_probs.shape
    paths = [
        path
        for path in itertools.product(range(size), repeat=slots)
        if [token for token, _ in itertools.groupby(path) if token != BLANK] == target
    ]
    return -log_probs[torch.arange(slots), torch.tensor(paths)].sum(1).logsumexp(0) if paths else 0 * log_probs.sum()


def on_own_columns(function, log_probs, lengths, targets):
    padded = torch.tensor([target + [PAD] * (4 - len(target)) for target in targets])
    columns = ctc.with_blank(padded)[:, None].expand(-1, log_probs.size(1), -1)
    return function(log_probs.gather(2, columns), torch.tensor(lengths), padded)


def our_ctc_loss(*args):
    return on_own_columns(ctc.ctc_loss, *args)


def all_paths(log_probs):
    """Each path over the blank and the words 4 to 6, with its output and its probability."""
    for path in itertools.product([BLANK, 4, 5, 6], repeat=len(log_probs)):
        output = [symbol for symbol, _ in itertools.groupby(path) if symbol != BLANK]
        yield list(path), output, math.exp(sum(row[symbol] for row, symbol in zip(log_probs, path, strict=True)))


def four_symbols(rows, slots):
    logits = torch.randn(rows, slots, 7, dtype=torch.float64)
    logits[..., 1:4] = -1e3
    return logits.log_softmax(-1)


def test_align_finds_the_likeliest_path_to_the_target():
    targets, lengths, log_probs = [[4, 5], [4, 4], [5, 4, 5], [], [5, 5]], [5, 4, 5, 3, 2], four_symbols(5, 5)
    ours = on_own_columns(ctc.align, log_probs, lengths, targets).tolist()
    for found, rows, slots, target in zip(ours, log_probs.tolist(), lengths, targets, strict=True):
        fitting = [(chance, path) for path, output, chance in all_paths(rows[:slots]) if output == target]
        assert found[:slots] == (max(fitting)[1] if fitting else [BLANK] * slots)


def test_bigram_f1_matches_the_enumeration_of_all_paths():
    # Each target holds all three words, so that its expected length is exact.
    targets, lengths, log_probs = [[4, 5, 6], [4, 4, 5, 6], [6, 5, 5, 4]], [5, 5, 3], four_symbols(3, 5)
    ours = on_own_columns(ctc.bigram_f1, log_probs, lengths, targets)
    for f1, rows, slots, target in zip(ours, log_probs.tolist(), lengths, targets, strict=True):
        expected, words = Counter(), 0.0
        for _, output, chance in all_paths(rows[:slots]):
            expected.update({bigram: chance * n for bigram, n in Counter(itertools.pairwise(output)).items()})
            words += chance * len(output)
        matches = sum((expected & Counter(itertools.pairwise(target))).values())
        assert float(f1) == pytest.approx(2 * matches / (words - 1 + len(target) - 1))


@pytest.mark.parametrize(
    ("path", "f1"), [([4, 5, 5, 4, 5], 1), ([5, 4, BLANK, 5, 4], 2 / 3), ([4, 5, 6, 6, 6], 1 / 3.5), ([BLANK] * 5, 0)]
)
def test_bigram_f1_of_a_certain_path_clips_repeated_bigrams(path, f1):
    log_probs = (50.0 * F.one_hot(torch.tensor([path]), 7)).log_softmax(-1)
    assert float(on_own_columns(ctc.bigram_f1, log_probs, [5], [[4, 5, 4, 5]])) == pytest.approx(f1, abs=1e-4)


def test_ctc_loss_and_gradient_match_the_enumeration_of_all_paths():
    # Plain, an adjacent repeat, a distant repeat, empty, too long, and too long only for its repeats.
    targets, lengths = [[4, 5], [4, 4], [5, 4, 5], [], [4, 5, 4, 5], [5, 5]], [4, 4, 5, 3, 3, 2]
    logits = torch.randn(6, 5, 6, dtype=torch.float64, requires_grad=True)
    log_probs = logits.log_softmax(-1)
    ours = our_ctc_loss(log_probs, lengths, targets)
    expected = torch.stack([enumerated_ctc_loss(p[:n], t) for p, n, t in zip(log_probs, lengths, targets, strict=True)])
    close(ours, expected)
    assert ours[:4].all() and not ours[4:].any()
    close(*(torch.autograd.grad(loss.sum(), logits, retain_graph=True) for loss in (ours, expected)))


def test_ctc_is_finite_on_extreme_logits():
    logits = (6e4 * torch.randn(2, 5, 6).sign()).requires_grad_()
    loss = our_ctc_loss(logits.log_softmax(-1), [5, 4], [[4, 5], [5]]).sum()
    assert loss.isfinite() and torch.autograd.grad(loss, logits)[0].isfinite().all()


def test_collapse_merges_repeats_before_it_drops_blanks():
    paths = torch.tensor([[4, 4, BLANK, 4, 5, 5], [BLANK, BLANK, BLANK, 6, 6, 6]])
    assert ctc.collapse(paths, length_mask(torch.tensor([6, 3]))).tolist() == [[4, 4, 5], [PAD] * 3]
