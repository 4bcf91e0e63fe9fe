"""The Gaussians' fusion and KL, against the paper's formulas and torch's distributions."""

import pytest
import torch
from torch.distributions import Normal
from torch.distributions import kl_divergence as reference_kl

from laddernmt_fairseq.nn.gaussian import FUSIONS, KL_FLOORS, Gaussian, fuse, kl_divergence, multiply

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
