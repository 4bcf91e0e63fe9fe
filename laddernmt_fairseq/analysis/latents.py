"""Measure a model's priors and posterior on sentence pairs: the KL, active dimensions and relative sensitivity."""

import random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..decoding.noise import SentenceNoise
from ..models.nat import NatModel
from ..nn.heads import masked_mean
from ..nn.length import length_mask
from ..nn.posteriors import LadderPosterior, Latent, no_noise
from .pairs import Pairs

CHANGED_SUBWORDS = 3
# The usual threshold for active units. It is relative to the prior's variance, because these priors learn their scale.
ACTIVE_VARIANCE = 0.01


def inferred_dims(model: NatModel) -> int:
    """Count the leading dimensions that the posterior infers from both sentences. The source's prior gives the rest."""
    cfg = model.cfg
    return round(cfg.latent_dim * cfg.share_ratio) if isinstance(model.posterior, LadderPosterior) else cfg.latent_dim


def noise_of_ones(like: Tensor, slots: Tensor) -> Tensor:
    """Return ε = 1, which draws the point one standard deviation above the mean."""
    return torch.ones_like(like)


def unpadded_slots(latent: Latent) -> Tensor:
    """Return the latent vectors of all the sentences, without padding: (slots, d_z)."""
    return latent.z[length_mask(latent.slots)].double()


def sentence_latents(model: NatModel, pairs: Pairs, lang: str, seed: int) -> dict[str, np.ndarray]:
    """Return a sample and the mean of each sentence's prior, both averaged over the slots: (N, d_z)."""
    latents = {name: np.zeros((len(pairs), model.cfg.latent_dim)) for name in ("samples", "means")}
    for rows, source, _ in pairs.batches(model, lang):
        # The seed includes the language, so that a pair with identical sides does not get identical noise.
        sampling = SentenceNoise(source, torch.tensor(rows), (seed, model.langs.index(lang)), scale=1.0)
        for name, noise in ("samples", sampling), ("means", no_noise):
            latent = model.posterior.draw_prior(source, noise)
            latents[name][rows] = masked_mean(latent.z, length_mask(latent.slots)).cpu().numpy()
    return latents


def dimension_activity(posterior_mean: Tensor, prior_mean: Tensor, prior_std: Tensor) -> dict[str, Any]:
    """Measure each dimension's variance relative to the prior's, and count the active ones. Inputs: (slots, d_z)."""
    prior_variance = prior_std.square().mean(0)
    variance = posterior_mean.var(0, correction=0) / prior_variance
    # Take the variance of the offset from the prior, because a constant offset tells the decoder nothing.
    from_target = (posterior_mean - prior_mean).var(0, correction=0) / prior_variance
    return {
        "active_dims": int((variance > ACTIVE_VARIANCE).sum()),
        "target_dims": int((from_target > ACTIVE_VARIANCE).sum()),
        "prior_std": float(prior_std.mean()),
        "by_dim": {"variance": variance.tolist(), "from_target": from_target.tolist()},
    }


def kl_and_active_dims(model: NatModel, pairs: Pairs, lang: str) -> dict[str, Any]:
    """Measure the KL from the posterior to `lang`'s prior, in nats above its floor, and the active dimensions."""
    kls, moments = [], []
    for _, source, target in pairs.batches(model, lang):
        # `infer` would average the KLs of both sides, and only the source's is wanted.
        inference, _ = model.posterior(source, target, no_noise)
        prior_mean = unpadded_slots(model.posterior.draw_prior(source, no_noise))
        prior_std = unpadded_slots(model.posterior.draw_prior(source, noise_of_ones)) - prior_mean
        kls.append(inference.kl[inference.kl_mask].double())
        moments.append(torch.stack([unpadded_slots(inference.latent), prior_mean, prior_std]))
    kl = torch.cat(kls)
    return {
        "kl_per_slot": float(kl.mean()),
        "kl_per_sentence": float(kl.sum() / len(pairs)),
        **dimension_activity(*torch.cat(moments, dim=1)),
    }


def perturb(pairs: Pairs, seed: int) -> Pairs:
    """Replace a few subwords of each sentence with others from the same text, keeping its length and its EOS."""
    rng = random.Random(seed)

    def perturb_side(lines: list[list[int]]) -> list[list[int]]:
        pool = [token for line in lines for token in line[:-1]]
        has_choice = len(set(pool)) > 1
        changed = [list(line) for line in lines]
        for line in changed:
            for position in rng.sample(range(len(line) - 1), min(CHANGED_SUBWORDS, len(line) - 1)):
                old = line[position]
                while has_choice and line[position] == old:
                    line[position] = rng.choice(pool)
        return changed

    return Pairs({lang: perturb_side(lines) for lang, lines in sorted(pairs.lines.items())})


def distances(a: Latent, b: Latent, dims: int) -> Tensor:
    """Return each sentence's Euclidean distance from `a` to `b`, over its slots and first `dims` dimensions: (B,)."""
    difference = (a.z - b.z)[..., :dims].masked_fill(~length_mask(a.slots)[..., None], 0)
    return difference.flatten(1).norm(dim=1)


def sensitivity(model: NatModel, pairs: Pairs, changed: Pairs, lang: str) -> dict[str, Any]:
    """Measure how far the posterior's mean moves when the source is `changed`, and when the target is (section 5.3)."""
    dim_counts = {"inferred": inferred_dims(model), "all": model.cfg.latent_dim}
    moved = {scope: {"source": 0.0, "target": 0.0} for scope in dim_counts}
    # `changed` has the same sentence lengths as `pairs`, so their batches line up.
    for (_, x, y), (_, new_x, new_y) in zip(pairs.batches(model, lang), changed.batches(model, lang), strict=True):
        before = model.posterior.infer(x, y, no_noise).latent
        for side, pair in ("source", (new_x, y)), ("target", (x, new_y)):
            after = model.posterior.infer(*pair, no_noise).latent
            for scope, dims in dim_counts.items():
                moved[scope][side] += float(distances(before, after, dims).sum()) / len(pairs)
    return {
        scope: {**moved_by, "ratio": moved_by["target"] / moved_by["source"] if moved_by["source"] else None}
        for scope, moved_by in moved.items()
    }
