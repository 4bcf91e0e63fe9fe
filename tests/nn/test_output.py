"""The denominator of the softmax, whole and sampled, and the gradients in fp16."""

import math

import pytest
import torch

from laddernmt_fairseq.nn.layers import embedding_table
from laddernmt_fairseq.nn.output import CPU_BLOCK_ROWS, LogPartition, OutputLayer, sample_words
from laddernmt_fairseq.subwords.symbols import BLANK

MASK = torch.tensor([[True, True, False]])
TARGETS = torch.tensor([[290, 7, 7]])


def sampling_layer():
    layer = OutputLayer(embedding_table(300, 8), 300)
    layer.samples = 60
    return layer, torch.randn(1, 3, 8, requires_grad=True)


def test_needed_words_are_always_drawn_and_count_once():
    needed = torch.tensor([0, 7, 290])
    words, offsets = sample_words(300, needed, 60)
    assert len(words.unique()) == len(words) == 64
    assert offsets[torch.isin(words, needed)].tolist() == [0, 0, 0]


@pytest.mark.slow
def test_the_sampled_denominator_and_its_gradient_are_unbiased():
    layer, states = sampling_layer()
    inputs = [states, layer.table.weight]
    draws = torch.stack([layer.log_partition(states, MASK, TARGETS)[MASK].exp() for _ in range(600)])
    exact = (states @ layer.table.weight.T).exp().sum(-1)[MASK]
    assert draws.std(0).min() > 0
    torch.testing.assert_close(draws.mean(0), exact, rtol=0.03, atol=0)
    for ours, theirs in zip(*(torch.autograd.grad(x.sum(), inputs) for x in (draws.mean(0), exact)), strict=True):
        assert (ours - theirs).norm() < 0.15 * theirs.norm()


def test_the_blank_and_the_targets_are_in_every_sampled_denominator():
    # Of so many words, chance alone would seldom draw these.
    layer = OutputLayer(embedding_table(50_000, 2), 50_000)
    layer.samples = 1
    for word in [BLANK, 7, 290] * 3:
        layer.table.weight.data.zero_()[word] = 50
        assert layer.log_partition(torch.ones(1, 3, 2), MASK, TARGETS)[MASK].tolist() == [100, 100]


def test_validation_and_the_plain_way_use_every_word():
    layer, states = sampling_layer()
    exact = (states @ layer.table.weight.T).logsumexp(-1) * MASK
    torch.testing.assert_close(layer.eval().log_partition(states, MASK, TARGETS), exact)
    layer.plain = True
    torch.testing.assert_close(layer.train().log_partition(states, MASK, TARGETS), exact)


def ordinary_loss(layer, states, targets):
    logits = (states @ layer.table.weight.T).float()
    return torch.nn.functional.cross_entropy(logits.mT, targets, label_smoothing=0.1, reduction="sum")


def loss_by_position(layer, states, targets, chosen=OutputLayer.logit_at):
    partition = layer.log_partition(states, torch.ones_like(targets, dtype=torch.bool), targets)
    return (partition - 0.9 * chosen(layer, states, targets) - 0.1 * layer.mean_logit(states)).sum()


def loss_by_sentence(layer, states, targets):
    return loss_by_position(layer, states, targets, lambda *args: OutputLayer.logits_of(*args).diagonal(0, 1, 2))


def confident_layer():
    """As in a trained CTC model: the states have a common part, and most of them predict the blank."""
    layer = OutputLayer(embedding_table(200, 16), 200)
    states = torch.randn(4, 256, 16) + 1
    layer.table.weight.data[BLANK] = 0.45
    targets = torch.distributions.Categorical(logits=states @ layer.table.weight.T).sample()
    return layer, states.half().float(), targets


def gradients(loss, layer, states, targets, scale=1.0):
    states = states.to(layer.table.weight.dtype).detach().requires_grad_()
    found = torch.autograd.grad(scale * loss(layer, states, targets), [layer.table.weight, states])
    return [gradient.float() / scale for gradient in found]


@pytest.mark.parametrize("loss", [loss_by_position, loss_by_sentence])
@pytest.mark.parametrize("way", [{}, {"plain": True}, {"samples": 64}], ids=str)
def test_fp16_has_the_room_of_an_ordinary_softmax(loss, way):
    layer, states, targets = confident_layer()
    targets = targets.clamp(max=40)  # Few enough words to sample the rest.
    exact = gradients(ordinary_loss, layer, states, targets)
    largest_scale = torch.finfo(torch.half).max / float(exact[0].abs().max())
    vars(layer.half()).update(way)
    assert not gradients(ordinary_loss, layer, states, targets, 1.1 * largest_scale)[0].isfinite().all()
    for scale in 0.8 * largest_scale, 2**-4:
        for ours, theirs in zip(gradients(loss, layer, states, targets, scale), exact, strict=True):
            assert (ours - theirs).norm() < (0.5 if "samples" in way else 0.02) * theirs.norm()


def test_fp16_follows_the_weights_and_takes_a_batch_that_counts_for_nothing():
    layer, states, targets = confident_layer()
    before = loss_by_position(layer.half(), states.half(), targets)
    layer.table.weight.data.zero_()  # As fairseq updates them, unseen by autograd.
    assert loss_by_position(layer, states.half(), targets).item() == pytest.approx(1024 * math.log(200), rel=1e-3)
    (0 * before).backward()
    assert not layer.table.weight.grad.any()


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
