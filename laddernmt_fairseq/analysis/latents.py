"""What a model's priors and posterior do with a set of pairs."""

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
# The usual threshold for active units, in units of the prior's variance, since these priors learn their scale.
ACTIVE_VARIANCE = 0.01


def inferred_dims(model: NatModel) -> int:
    """The leading dimensions that the posterior infers from both sentences. The rest come from the source's prior."""
    cfg = model.cfg
    return round(cfg.latent_dim * cfg.share_ratio) if isinstance(model.posterior, LadderPosterior) else cfg.latent_dim


def unit_noise(like: Tensor, slots: Tensor) -> Tensor:
    return torch.ones_like(like)


def real_slots(latent: Latent) -> Tensor:
    """(slots of all the sentences, d_z)."""
    return latent.z[length_mask(latent.slots)].double()


def sentence_latents(model: NatModel, pairs: Pairs, lang: str, seed: int) -> dict[str, np.ndarray]:
    """A sample of each sentence's prior, and its mean, both averaged over the slots: (N, d_z)."""
    found = {name: np.zeros((len(pairs), model.cfg.latent_dim)) for name in ("samples", "means")}
    for rows, source, _ in pairs.batches(model, lang):
        # The language is in the seed, or a pair with equal sides would get equal noise.
        noise = SentenceNoise(source, torch.tensor(rows), (seed, model.langs.index(lang)), scale=1.0)
        for name, how in ("samples", noise), ("means", no_noise):
            latent = model.posterior.draw_prior(source, how)
            found[name][rows] = masked_mean(latent.z, length_mask(latent.slots)).cpu().numpy()
    return found


def activity(posterior_mean: Tensor, prior_mean: Tensor, prior_std: Tensor) -> dict[str, Any]:
    """How far each dimension moves, against the prior's own noise. All three are (slots, d_z)."""
    noise = prior_std.square().mean(0)
    variance = posterior_mean.var(0, correction=0) / noise
    # A constant offset from the prior tells the decoder nothing.
    from_target = (posterior_mean - prior_mean).var(0, correction=0) / noise
    return {
        "active_dims": int((variance > ACTIVE_VARIANCE).sum()),
        "target_dims": int((from_target > ACTIVE_VARIANCE).sum()),
        "prior_std": float(prior_std.mean()),
        "by_dim": {"variance": variance.tolist(), "from_target": from_target.tolist()},
    }


def latent_use(model: NatModel, pairs: Pairs, lang: str) -> dict[str, Any]:
    """The KL from the posterior to `lang`'s prior, in nats above its floor, and the dimensions that are in use."""
    kls, moments = [], []
    for _, source, target in pairs.batches(model, lang):
        # Not `infer`, which gives the mean of both sides' KLs.
        inference, _ = model.posterior(source, target, no_noise)
        mean, one_std_up = (real_slots(model.posterior.draw_prior(source, how)) for how in (no_noise, unit_noise))
        kls.append(inference.kl[inference.kl_mask].double())
        moments.append(torch.stack([real_slots(inference.latent), mean, one_std_up - mean]))
    kl = torch.cat(kls)
    return {
        "kl_per_slot": float(kl.mean()),
        "kl_per_sentence": float(kl.sum() / len(pairs)),
        **activity(*torch.cat(moments, dim=1)),
    }


def perturb(pairs: Pairs, seed: int) -> Pairs:
    """Replace a few subwords of each sentence with others, drawn from the same text. Lengths stay."""
    rng = random.Random(seed)

    def side(lines: list[list[int]]) -> list[list[int]]:
        pool = [token for line in lines for token in line[:-1]]
        has_choice = len(set(pool)) > 1
        changed = [list(line) for line in lines]
        for line in changed:
            for at in rng.sample(range(len(line) - 1), min(CHANGED_SUBWORDS, len(line) - 1)):
                old = line[at]
                while has_choice and line[at] == old:
                    line[at] = rng.choice(pool)
        return changed

    return Pairs({lang: side(lines) for lang, lines in sorted(pairs.lines.items())})


def distances(a: Latent, b: Latent, dims: int) -> Tensor:
    """Euclidean, over each sentence's slots and the first `dims` dimensions: (B,)."""
    difference = (a.z - b.z)[..., :dims].masked_fill(~length_mask(a.slots)[..., None], 0)
    return difference.flatten(1).norm(dim=1)


def sensitivity(model: NatModel, pairs: Pairs, changed: Pairs, lang: str) -> dict[str, Any]:
    """Section 5.3: how far the posterior's mean moves when the source is `changed`, and when the target is."""
    views = {"inferred": inferred_dims(model), "all": model.cfg.latent_dim}
    moved = {view: {"source": 0.0, "target": 0.0} for view in views}
    # Equal lengths give equal batches.
    for (_, x, y), (_, new_x, new_y) in zip(pairs.batches(model, lang), changed.batches(model, lang), strict=True):
        before = model.posterior.infer(x, y, no_noise).latent
        for side, pair in ("source", (new_x, y)), ("target", (x, new_y)):
            after = model.posterior.infer(*pair, no_noise).latent
            for view, dims in views.items():
                moved[view][side] += float(distances(before, after, dims).sum()) / len(pairs)
    return {view: by | {"ratio": by["target"] / by["source"] if by["source"] else None} for view, by in moved.items()}
