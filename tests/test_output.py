"""The sampled denominator of the softmax, against the whole one."""

import torch

from laddernmt_fairseq.nn.layers import embedding_table
from laddernmt_fairseq.nn.output import OutputLayer, sample_words
from laddernmt_fairseq.text.symbols import BLANK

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
