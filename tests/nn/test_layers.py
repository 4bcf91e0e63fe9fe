"""The layers and the length transform, against torch's own or a plain loop."""

import math

import pytest
import torch
import torch.nn.functional as F

from laddernmt_fairseq.config.layers import LayerShape
from laddernmt_fairseq.nn.fast import Dropout, Linear
from laddernmt_fairseq.nn.layers import Attention
from laddernmt_fairseq.nn.length import length_mask, transform_length

close = torch.testing.assert_close


def test_length_transform_matches_a_loop_and_ignores_padding():
    x, lengths, new_lengths = torch.randn(3, 5, 2), [5, 2, 1], [3, 7, 4]
    result = transform_length(x, torch.tensor(lengths), torch.tensor(new_lengths), 0.8)
    for row, (n, new) in enumerate(zip(lengths, new_lengths, strict=True)):
        for j in range(new):
            weights = [math.exp(-((i - ((j + 0.5) * n / new - 0.5)) ** 2) / (2 * 0.8**2)) for i in range(n)]
            close(result[row, j], sum(w * x[row, i] for i, w in enumerate(weights)) / sum(weights))


def assert_same_function(ours, theirs, inputs, tolerance):
    upstream = torch.randn_like(theirs)
    results = [(out, *torch.autograd.grad(out, inputs, upstream)) for out in (ours, theirs)]
    for a, b in zip(*results, strict=True):
        assert (a - b).norm() <= tolerance * b.norm()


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
    close(ours(x, mask, memory), theirs(x, memory, memory, key_padding_mask=~mask)[0])
