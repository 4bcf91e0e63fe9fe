"""Each piece of maths against something independent."""

import itertools
import math
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Normal
from torch.distributions import kl_divergence as reference_kl

from laddernmt_fairseq.nn import ctc
from laddernmt_fairseq.nn.fast import Dropout, Linear
from laddernmt_fairseq.nn.gaussian import FUSIONS, KL_FLOORS, Gaussian, fuse, kl_divergence, multiply
from laddernmt_fairseq.nn.layers import Attention, LayerShape
from laddernmt_fairseq.nn.length import length_mask, transform_length
from laddernmt_fairseq.nn.output import CPU_BLOCK_ROWS, LogPartition
from laddernmt_fairseq.optim.schedule import hold_then_fall
from laddernmt_fairseq.subwords.symbols import BLANK, PAD

close = torch.testing.assert_close


def random_gaussian():
    return Gaussian(torch.randn(2, 3, 4), torch.rand(2, 3, 4) + 0.2)


def test_fusion_is_the_papers_formula():
    x, y = random_gaussian(), random_gaussian()
    close(fuse(x, y).mean, (x.mean / x.std + y.mean / y.std) / (1 / x.std + 1 / y.std))
    close(fuse(x, y).std, 1 / (1 / x.std + 1 / y.std))


def test_product_fusion_is_the_product_of_the_densities():
    fused = multiply(Gaussian(torch.tensor(-1.0), torch.tensor(0.5)), Gaussian(torch.tensor(2.0), torch.tensor(1.5)))
    z = torch.linspace(-10, 10, 20001)
    weights = (Normal(-1.0, 0.5).log_prob(z) + Normal(2.0, 1.5).log_prob(z)).softmax(0)
    close(fused.mean, weights @ z)
    close(fused.std, (weights @ (z - weights @ z) ** 2).sqrt())


def test_a_sample_has_the_gaussians_mean_and_spread():
    gaussian = random_gaussian()
    draws = gaussian.sample(torch.randn(4000, 2, 3, 4))
    close((draws.mean(0), draws.std(0)), tuple(gaussian), atol=0.08, rtol=0)


def test_kl_matches_torch_distributions():
    q, p = random_gaussian(), random_gaussian()
    close(kl_divergence(q, p), reference_kl(Normal(q.mean, q.std), Normal(p.mean, p.std)))


def test_kl_has_the_gradient_that_the_paper_derives():
    x, y = random_gaussian(), random_gaussian()
    x.mean.requires_grad_()
    kl_divergence(fuse(x, y), y).sum().backward()
    close(x.mean.grad, (x.mean - y.mean) / (x.std + y.std) ** 2)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_kl_floor_is_the_least_that_a_search_finds(fusion):
    mean, log_std = torch.cartesian_prod(torch.linspace(-2, 2, 41), torch.linspace(-5, 5, 201)).T
    x, y = Gaussian(mean, log_std.exp()), Gaussian(torch.zeros(()), torch.ones(()))
    q = FUSIONS[fusion](x, y)
    assert float((kl_divergence(q, x) + kl_divergence(q, y)).min()) == pytest.approx(2 * KL_FLOORS[fusion], abs=1e-5)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_kl_is_finite_on_extreme_half_precision(fusion):
    extremes = torch.tensor([-6e4, 0, 6e4], dtype=torch.float16)
    projections = torch.cartesian_prod(*[extremes] * 4)
    x, y = Gaussian.from_projection(projections[:, :2]), Gaussian.from_projection(projections[:, 2:])
    assert kl_divergence(FUSIONS[fusion](x, y), x).isfinite().all()


def test_length_transform_matches_a_loop_and_ignores_padding():
    x, lengths, new_lengths = torch.randn(3, 5, 2), [5, 2, 1], [3, 7, 4]
    result = transform_length(x, torch.tensor(lengths), torch.tensor(new_lengths), 0.8)
    for row, (n, new) in enumerate(zip(lengths, new_lengths, strict=True)):
        for j in range(new):
            weights = [math.exp(-((i - ((j + 0.5) * n / new - 0.5)) ** 2) / (2 * 0.8**2)) for i in range(n)]
            close(result[row, j], sum(w * x[row, i] for i, w in enumerate(weights)) / sum(weights))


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


def test_log_partition_passes_gradcheck():
    inputs = [torch.randn(*shape, dtype=torch.float64, requires_grad=True) for shape in [(5, 3), (7, 3)]]
    assert torch.autograd.gradcheck(lambda states, weight: LogPartition.apply(states, weight, False), inputs)


def assert_same_function(ours, theirs, inputs, tolerance):
    upstream = torch.randn_like(theirs)
    results = [(out, *torch.autograd.grad(out, inputs, upstream)) for out in (ours, theirs)]
    for a, b in zip(*results, strict=True):
        assert (a - b).norm() <= tolerance * b.norm()


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-5), (True, 2e-2)])
def test_log_partition_is_logsumexp_across_blocks(bf16, tolerance):
    states, weight = torch.randn(2 * CPU_BLOCK_ROWS + 7, 8, requires_grad=True), torch.randn(50, 8, requires_grad=True)
    ours = LogPartition.apply(states, weight, bf16)
    assert_same_function(ours, (states @ weight.T).logsumexp(-1), [states, weight], tolerance)


def test_bf16_linear_is_close_to_fp32():
    layer, x = Linear(16, 24), torch.randn(3, 7, 16, requires_grad=True)
    layer.cpu_bf16 = True
    torch.nn.init.normal_(layer.bias)
    ours, theirs = layer(x), F.linear(x, layer.weight, layer.bias)
    assert not ours.equal(theirs) and layer.eval()(x).equal(theirs)
    assert_same_function(ours, theirs, [x, layer.weight, layer.bias], 1e-2)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = Dropout(0.3)(torch.ones(333, 1001))
    for lane in range(4):
        assert float((dropped.flatten()[lane::4] == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


def test_attention_matches_torchs():
    ours, theirs = Attention(LayerShape(8, 8, 2, 4, 0.0)), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
    theirs.out_proj.weight = ours.output.weight
    x, memory, mask = torch.randn(2, 3, 8), torch.randn(2, 5, 8), length_mask(torch.tensor([5, 2]))
    close(ours(x, mask, memory), theirs(ours.norm(x), memory, memory, key_padding_mask=~mask)[0])


def test_hold_then_fall():
    assert [hold_then_fall(done, 0.25, 0.75) for done in (0, 0.25, 0.5, 0.75, 1)] == [1, 1, 0.5, 0, 0]
    assert [hold_then_fall(done, 0.5, 0.5) for done in (0.4, 0.5)] == [1, 0]
