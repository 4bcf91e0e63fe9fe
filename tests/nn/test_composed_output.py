"""The output layer that builds words from pieces, against its formula, and the cache of a frozen encoder."""

import torch
from torch import nn

from laddernmt_fairseq.base import machine
from laddernmt_fairseq.nn import composed_output
from laddernmt_fairseq.nn.composed_output import ComposedOutput
from laddernmt_fairseq.nn.state_cache import StateCache


def composed(monkeypatch):
    monkeypatch.setattr(composed_output, "OWN_VECTORS", 6)
    output = ComposedOutput(nn.Embedding(10, 4), 10)
    output.later_pieces[5, :2], output.later_pieces[8, 0] = torch.tensor([4, 9]), 7
    for parameter in output.parameters():
        parameter.data.normal_()
    return output


def plain_logits(output, states):
    table = output.table.weight
    vectors = [output.from_first.weight @ table[word] + (output.own[word] if word < 6 else 0) for word in range(10)]
    vectors[5] = vectors[5] + output.from_later((table[4] + table[9]) / 2)
    vectors[8] = vectors[8] + output.from_later(table[7])
    return states @ torch.stack(vectors).T + output.biases


def test_its_loss_and_gradients_are_those_of_a_plain_softmax(monkeypatch):
    output, states = composed(monkeypatch), torch.randn(2, 3, 4, requires_grad=True)
    targets, mask = torch.tensor([[5, 8, 5], [4, 9, 6]]), torch.ones(2, 3, dtype=torch.bool)
    ours = (output.log_partition(states, mask, targets) - output.logit_at(states, targets)).sum()
    expected = nn.functional.cross_entropy(plain_logits(output, states).mT, targets, reduction="sum")
    trained = [states, *(parameter for parameter in output.parameters() if parameter.requires_grad)]
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, trained)) for loss in (ours, expected)))
    columns = targets[:, None].expand(-1, 3, -1)
    torch.testing.assert_close(output.logits_of(states, targets), plain_logits(output, states).gather(2, columns))


def test_every_trained_weight_can_change_the_probabilities(monkeypatch):
    """Adam would let any other drift without limit."""
    output, states = composed(monkeypatch), torch.randn(2, 3, 4)
    targets, mask = torch.tensor([[5, 8, 5], [4, 9, 6]]), torch.ones(2, 3, dtype=torch.bool)
    (output.log_partition(states, mask, targets) - output.logit_at(states, targets)).sum().backward()
    trained = {name: weight for name, weight in output.named_parameters() if weight.requires_grad}
    assert len(trained) == 5 and [name for name, weight in trained.items() if weight.grad.abs().max() < 1e-3] == []


def test_decoding_sees_each_change_of_the_weights(monkeypatch):
    output, states = composed(monkeypatch).eval(), torch.randn(1, 2, 4)
    for change in (
        lambda: output.load_state_dict(composed(monkeypatch).state_dict()),
        lambda: output.train().own.data.neg_(),
    ):
        output.log_probs(states)
        change()
        torch.testing.assert_close(
            output.eval().log_probs(states)[..., 4:], plain_logits(output, states).log_softmax(-1)[..., 4:]
        )


def test_the_cache_encodes_a_batch_once_while_it_has_room(monkeypatch):
    monkeypatch.setattr(machine, "memory_bytes", lambda: 100)
    cache, calls = StateCache(), []

    def encode(tokens):
        calls.append(tokens.shape)
        return tokens[..., None].float()

    batches = [torch.arange(6).view(2, 3), torch.arange(6).view(3, 2), torch.arange(6).view(1, 6)]
    for batch in batches * 2:
        assert cache.states(batch, encode).equal(batch[..., None].float())
    assert calls == [(2, 3), (3, 2), (1, 6), (1, 6)]


def test_a_word_that_is_not_sampled_is_not_moved_by_label_smoothing(monkeypatch):
    output = composed(monkeypatch)
    output.mean_logit(torch.randn(2, 3, 4)).sum().backward()
    assert output.own.grad is None and output.biases.grad is None and output.from_first.weight.grad.any()
