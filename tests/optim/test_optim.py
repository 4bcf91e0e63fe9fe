"""The optimisers and the schedule."""

import re
from argparse import Namespace
from copy import deepcopy

import pytest
import torch
from fairseq.optim import FP16Optimizer
from fairseq.optim.adam import Adam, FairseqAdamConfig

from laddernmt_fairseq.base import machine
from laddernmt_fairseq.optim import clock, muon, schedule
from laddernmt_fairseq.optim.fused_adam import FusedAdam
from laddernmt_fairseq.optim.muon import Muon, orthogonalize
from laddernmt_fairseq.optim.schedule import hold_then_fall
from tests.support.models import SYSTEMS, small_model

ADAM = FairseqAdamConfig(adam_betas="(0.9, 0.98)", weight_decay=0.1, lr=[0.01])


def change_after_steps(make_optimizer, shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    parameter = torch.nn.Parameter(start.clone())
    optimizer = make_optimizer([parameter])
    for _ in range(4):
        parameter.grad = torch.randn(shape)
        optimizer.step()
    return parameter.detach() - start


@pytest.mark.parametrize(("optimizer", "shape"), [(FusedAdam, (8, 8)), (Muon, (8,)), (Muon, (100, 8))])
def test_adams_update_is_fairseqs(optimizer, shape):
    expected = change_after_steps(lambda params: Adam(params, 0.01, (0.9, 0.98), weight_decay=0.1), shape)
    torch.testing.assert_close(change_after_steps(lambda params: optimizer(ADAM, params), shape), expected)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
@pytest.mark.parametrize("shape", [(16, 32), (32, 16)])
def test_muons_update_is_torchs(shape):
    expected = change_after_steps(
        lambda params: torch.optim.Muon(params, 0.01, 0.1, adjust_lr_fn="match_rms_adamw"), shape
    )
    assert (change_after_steps(lambda params: Muon(ADAM, params), shape) - expected).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize("matrices", [1, 4])
def test_the_ranks_shares_of_muon_add_up_to_the_whole(monkeypatch, matrices):
    stack, shares = torch.randn(matrices, 8, 4), []
    for rank in range(3):
        group = Namespace(is_initialized=lambda: True, get_world_size=lambda: 3, all_reduce=shares.append)
        group.get_rank = rank.__int__
        monkeypatch.setattr(muon, "dist", group)
        muon.orthogonalize_in_turns(stack)
    torch.testing.assert_close(sum(shares), orthogonalize(stack), atol=0.02, rtol=0)


@pytest.mark.parametrize("kind", [FusedAdam, Muon])
def test_a_reloaded_optimizer_makes_the_same_update(kind):
    parameters = [[torch.nn.Parameter(torch.ones(shape)) for shape in [(8, 8), (8,)]] for _ in range(2)]

    def step(optimizer, seed):
        torch.manual_seed(seed)
        for parameter in optimizer.params:
            parameter.grad = torch.randn_like(parameter)
        optimizer.step()

    unbroken, reloaded = (kind(ADAM, group) for group in parameters)
    step(unbroken, 0)
    reloaded.load_state_dict(deepcopy(unbroken.state_dict()))
    for old, new in zip(*parameters, strict=True):
        new.data.copy_(old)
    step(unbroken, 1)
    step(reloaded, 1)
    torch.testing.assert_close(*parameters)


@pytest.mark.parametrize("bf16", [False, True])
def test_orthogonalize_evens_the_singular_values(monkeypatch, bf16):
    monkeypatch.setattr(machine, "has_fast_bf16", lambda: bf16)
    values = torch.linalg.svdvals(orthogonalize(torch.randn(3, 32, 8) * torch.logspace(0, 1.3, 8)))
    assert values.min() > 0.6 and values.max() < 1.3


def test_trapezoid_follows_the_nearer_limit_and_keeps_its_clock_on_resume(monkeypatch):
    time = Namespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(clock, "time", time)
    cfg = schedule.TrapezoidConfig(warmup_updates=10, decay_from=0.5, lr=[1.0], max_update=100, stop_time_hours=1.0)
    first = schedule.Trapezoid(cfg, FusedAdam(ADAM, [torch.zeros(1, requires_grad=True)]))
    assert [first.step_update(updates) for updates in (4, 50, 75, 100)] == [0.5, 1, 0.5, 0]
    time.monotonic = lambda: 2700.0
    state = first.state_dict()
    time.monotonic = lambda: 99999.0
    resumed = schedule.Trapezoid(cfg, first.optimizer)
    resumed.load_state_dict(state)
    assert resumed.step_update(20) == 0.5


def step_with_muon(model, half=False, stored=None):
    """Make one update, and return the names of the weights that Muon took."""
    parameters = list((model.half() if half else model).parameters())
    if half:
        args = Namespace(common=Namespace(bf16=False, tpu=False))
        parameters = FP16Optimizer.build_fp32_params(args, parameters, flatten=False)
    optimizer = Muon(ADAM, parameters)
    if stored:
        optimizer.load_state_dict(stored)
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    optimizer.step()
    names = (name for name, _ in model.named_parameters())
    return {name for name, p in zip(names, parameters, strict=True) if "momentum" in optimizer.optimizer.state[p]}


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("sizes", [dict(latent_dim=2, ffn_dim=256), dict(latent_dim=16, ffn_dim=32)], ids=str)
@pytest.mark.parametrize("arch", [*SYSTEMS, "dual_capsule_transformer"])
def test_muon_picks_weights_by_their_role_whatever_their_shape(arch, sizes, half):
    model = small_model(arch, posterior_layers=1, **sizes)
    adams = re.compile(r"table|embed_tokens|taps|heads\.from_..\.project")
    matrices = {name for name, parameter in model.named_parameters() if parameter.dim() == 2}
    assert step_with_muon(model, half) == {name for name in matrices if not adams.search(name)}


def test_in_a_resumed_run_each_weight_stays_with_its_optimiser():
    model = small_model("vnmt_nat_lanmt", posterior_layers=1, latent_dim=2)
    by_shape = Muon(ADAM, copies := [torch.nn.Parameter(p.detach().clone()) for p in model.parameters()])
    for parameter in copies:
        parameter.grad = torch.ones_like(parameter)
    by_shape.step()
    resumed, new = step_with_muon(model, stored=by_shape.state_dict()), step_with_muon(model)
    assert "encoders.from_en.prior.weight" in new - resumed and "encoders.from_en.table.weight" in resumed - new


def test_hold_then_fall():
    assert [hold_then_fall(done, 0.25, 0.75) for done in (0, 0.25, 0.5, 0.75, 1)] == [1, 1, 0.5, 0, 0]
    assert [hold_then_fall(done, 0.5, 0.5) for done in (0.4, 0.5)] == [1, 0]
