"""Routing, the dual loss, and the capsule model's decoding."""

from argparse import Namespace

import pytest
import torch

from laddernmt_fairseq import UserError
from laddernmt_fairseq.criterions.past_future import DualPastFuture
from laddernmt_fairseq.nn import agreement as agreement_module
from laddernmt_fairseq.nn.agreement import agreement
from laddernmt_fairseq.nn.routing import CapsuleShape, GuidedRouting, squash
from laddernmt_fairseq.subwords.symbols import PAD
from laddernmt_fairseq.tasks.samples import oriented
from tests.support.models import dictionary, random_batch, small_model

close = torch.testing.assert_close
SHAPE = CapsuleShape(past=2, future=2, redundant=1, dim=4, rounds=3)


def capsule_model(**options):
    return small_model("dual_capsule_transformer", capsule_dim=8, **options)


def plain_routing(module, states, guide, capsules):
    """The papers' algorithm for one sentence and one step, with nothing but loops."""
    all_votes = module.to_votes(states).view(len(states), module.shape.count, -1)
    votes = [[row[j] for j in capsules] for row in all_votes]
    logits = torch.zeros(len(states), len(capsules), dtype=states.dtype)
    for _ in range(module.shape.rounds):
        shares = logits.exp() / logits.exp().sum(1, keepdim=True)
        sums = [sum(shares[i, j] * votes[i][j] for i in range(len(states))) for j in range(len(capsules))]
        outputs = [s / s.norm() * s.norm() ** 2 / (1 + s.norm() ** 2) for s in sums]
        for i in range(len(states)):
            for j in range(len(capsules)):
                terms = module.from_vote(votes[i][j]) + module.from_capsule(outputs[j]) + module.from_state(guide)
                logits[i, j] += module.w @ terms.tanh()
    return torch.stack(outputs), shares.T


@torch.no_grad()
def test_routing_equals_a_plain_loop_and_ignores_padding():
    module, lengths = GuidedRouting(6, SHAPE).double(), [5, 2]
    states, guides = torch.randn(2, 5, 6).double(), torch.randn(2, 3, 6).double()
    routed = module(module.read(states, (torch.arange(5) < torch.tensor(lengths)[:, None])[:, None]), guides)
    for row, length in enumerate(lengths):
        for step in range(3):
            capsules, shares = plain_routing(module, states[row, :length], guides[row, step], range(5))
            close(routed.capsules[row, :, step], capsules)
            close(routed.assignments[row, :, step, :length], shares)
    assert not routed.assignments[1, ..., 2:].any()
    assert not routed.capsules[:, :, 0].allclose(routed.capsules[:, :, 1], atol=0.01), "the guide has no effect"


@pytest.mark.parametrize("chunk", [1, 40, 150, 10**6])
def test_the_agreement_and_its_gradient_in_chunks_of_any_size(monkeypatch, chunk):
    monkeypatch.setitem(agreement_module.CHUNK_ELEMENTS, "cpu", chunk)
    keys, queries, w = (torch.randn(*size).double().requires_grad_() for size in ([3, 1, 4, 3], [3, 1, 5, 3], [3]))
    close(agreement(keys, queries, w), (keys[:, :, None] + queries[:, :, :, None]).tanh() @ w)
    assert torch.autograd.gradcheck(agreement, (keys, queries, w))


def test_nothing_near_the_whole_tensor_is_kept_for_the_backward_pass():
    module, sizes = GuidedRouting(8, CapsuleShape(2, 2, 2, dim=64, rounds=3)), []
    states = torch.randn(2, 64, 8)
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: sizes.append(saved.numel()), lambda _: None):
        module(module.read(states, torch.ones(2, 1, 64, dtype=torch.bool)), states)
    whole = 2 * 64 * 64 * 6 * 64
    assert max(sizes) <= whole / 64 and sum(sizes) < whole / 2


@pytest.mark.parametrize("value", [0.0, 6e4])
def test_squash_and_its_gradient_stay_finite_in_half_precision(value):
    s = torch.full((256,), value, dtype=torch.half, requires_grad=True)
    squash(s).sum().backward()
    assert squash(s).norm().item() == pytest.approx(min(value, 1), abs=1e-3) and s.grad.isfinite().all()


def losses(model, x, y, weight=1.0, updates=10**6):
    task = Namespace(dictionaries={}, target_dictionary=dictionary(30), updates=updates, progress=0.0)
    return DualPastFuture(task, 0.1, weight, dual_warmup_updates=100)(model, oriented("en", x, y))


def test_padding_changes_no_loss():
    model, x, y = capsule_model(), random_batch([7, 2]), random_batch([3, 6], 1)
    alone = [losses(model, a[a != PAD][None], b[b != PAD][None])[2] for a, b in zip(x, y, strict=True)]
    for name in "nll_loss", "dual_loss":
        close(losses(model, x, y)[2][name], sum(log[name] for log in alone))


def test_the_dual_loss_is_the_squared_distance_of_the_past_and_future_capsules():
    model, x, y = capsule_model(), random_batch([5]), random_batch([3], 1)
    _, extra = model(**oriented("en", x, y)["net_input"])
    errors = extra["routed"].capsules[:, :4] - model.capsule_targets("en", y, extra["guides"])
    close(losses(model, x, y)[2]["dual_loss"], errors.square().sum())


@torch.no_grad()
def test_the_targets_are_the_reverse_models_reading_of_each_prefix_and_suffix():
    model, y, guides = capsule_model(), random_batch([4]), torch.randn(1, 5, 32)
    targets, reverse = model.capsule_targets("en", y, guides), model.direction("de")
    routing = reverse.decoder.capsules.routing
    # With one layer, a state that sees no later token is the last state of its prefix.
    states = torch.stack([reverse.encoder(y[:, : end + 1])["encoder_out"][0][-1, 0] for end in range(5)])
    # And one that sees no earlier token is the first of its suffix, whose positions stay those of the sentence.
    embedded, (layer,) = reverse.encoder.forward_embedding(y)[0].transpose(0, 1), reverse.encoder.layers
    later = torch.stack([reverse.encoder.layer_norm(layer(embedded[start:], None))[0, 0] for start in range(5)])
    for step in range(5):
        close(targets[0, :2, step], plain_routing(routing, states[: step + 1], guides[0, step], [0, 1])[0])
        close(targets[0, 2:, step], plain_routing(routing, later[step:], guides[0, step], [2, 3])[0])


def test_past_targets_ignore_later_tokens_and_future_targets_earlier_ones():
    model, y, guides = capsule_model(encoder_layers=2), random_batch([6, 4]), torch.randn(2, 7, 32)
    other = y.index_put((torch.tensor(1), torch.tensor(2)), y[1, 2] % 26 + 4)
    difference = (model.capsule_targets("en", y, guides) - model.capsule_targets("en", other, guides))[1, :, :5]
    changed = difference.abs().amax(-1) > 1e-6
    assert changed[:2].tolist() == [[False, False, True, True, True]] * 2
    assert changed[2:].tolist() == [[True, True, True, False, False]] * 2


def test_the_targets_reach_only_the_loss_and_have_no_dropout_or_gradient():
    model, x, y = capsule_model(dropout=0.5).train(), random_batch([5, 2]), random_batch([3, 6], 1)
    guides = torch.randn(2, 7, 32)
    close(model.capsule_targets("en", y, guides), model.capsule_targets("en", y, guides))
    assert all(module.training for module in model.modules())
    results = []
    for weight, updates in (0.0, 999), (0.5, 999), (0.5, 24):
        torch.manual_seed(1)
        results.append(losses(model, x, y, weight, updates))
    (alone, _, alone_log), (dual, _, log), (early, *_) = results
    assert alone_log["nll_loss"] == log["nll_loss"] and "dual_loss" not in alone_log
    close(torch.stack([dual, early]) - alone, torch.tensor([0.5, 0.125]) * log["dual_loss"], atol=1e-4, rtol=1e-4)
    dual.backward()
    assert all(parameter.grad is None for parameter in model.direction("de").parameters())


@torch.no_grad()
def test_incremental_decoding_equals_the_full_pass_and_reads_the_source_once():
    model, x, y = capsule_model().direction("en"), random_batch([5, 2, 4]), random_batch([6, 6, 6], 1)
    encoded, state, reads = model.encoder(x), {}, []
    full, _ = model.decoder(y, encoded)
    model.decoder.capsules.routing.from_vote.register_forward_hook(lambda *_: reads.append(1))
    rows = torch.arange(3)
    for step in range(7):
        if step == 3:  # The first sentence is finished.
            rows = torch.tensor([1, 2])
            model.decoder.reorder_incremental_state_scripting(state, rows)
            encoded = model.encoder.reorder_encoder_out(encoded, rows)
        close(model.decoder(y[rows, : step + 1], encoded, state)[0][:, 0], full[rows, step], atol=1e-4, rtol=1e-4)
    assert len(reads) == 1


@pytest.mark.parametrize(
    ("rows", "left", "cached"), [([0, 0, 1, 1, 2, 2], [3, 2, 4, 4], 3), ([0, 0, 1, 1], [0, 2, 3], 2)]
)
def test_a_sentences_hypotheses_share_its_source_terms(rows, left, cached):
    """In the second case the hint is stale, and equal sentences finish apart."""
    model, x, y = capsule_model().direction("en"), random_batch([5, 2, 4])[rows], random_batch([6] * len(rows), 1)
    model.set_beam_size(2)
    encoded, state, reads = model.encoder(x), {}, []
    full, _ = model.decoder(y, encoded)
    model.decoder.capsules.routing.from_vote.register_forward_hook(lambda _, inputs, __: reads.append(len(inputs[0])))
    order = torch.arange(len(rows))
    for step in range(7):
        if step == 3:
            order = torch.tensor(left)
            model.decoder.reorder_incremental_state_scripting(state, order)
            encoded = model.encoder.reorder_encoder_out(encoded, order)
        close(model.decoder(y[order, : step + 1], encoded, state)[0][:, 0], full[order, step], atol=1e-4, rtol=1e-4)
    assert reads == [cached]


@pytest.mark.parametrize("discard", [False, True])
def test_the_redundant_capsules_reach_the_output_unless_discarded(discard):
    capsules = capsule_model(discard_redundant=discard).direction("en").decoder.capsules
    routed = torch.randn(1, 6, 3, 8, requires_grad=True)
    capsules(torch.randn(1, 3, 32), routed).square().sum().backward()
    assert routed.grad[0].flatten(1).any(1).tolist() == [True] * 4 + [not discard] * 2


def test_a_plain_transformer_loads_as_a_start_but_no_other_model():
    model, plain = capsule_model(), small_model("dual_transformer")
    with torch.no_grad():
        for parameter in plain.parameters():
            parameter.normal_()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(plain.state_dict())
    close(model.state_dict(), before | plain.state_dict())
    for other in small_model("dual_transformer", ffn_dim=8), small_model("ladder_lanmt"):
        with pytest.raises(UserError, match="dual_transformer of the same"):
            model.load_state_dict(other.state_dict())


@pytest.mark.parametrize("name", ["routing_rounds", "past_capsules", "future_capsules"])
def test_too_few_rounds_or_capsules_are_refused(name):
    with pytest.raises(UserError, match=f"--{name.replace('_', '-')} must be at least"):
        capsule_model(**{name: 0})
