"""Conclude from a run's measures whether its latent is used, and whether the languages share it."""

from typing import Any

from .labels import direction_label
from .latents import ACTIVE_VARIANCE

Measures = dict[str, Any]

# The least change of BLEU that counts as an effect of the latent.
BLEU_EFFECT = 1
# A model with less BLEU translates too badly to show such an effect.
MIN_BLEU = 5
# How far the CCA score must be above the untrained model's.
CCA_MARGIN = 0.2
# The highest accuracy of a language classifier on a latent that is shared, and on one that is partly shared.
SHARED_ACCURACY, PARTLY_SHARED_ACCURACY = 0.65, 0.8
# On fewer sentence pairs, chance alone can carry a measure over these thresholds.
RELIABLE_PAIRS = 100

COLLAPSED = "collapsed"


def conclusion(run: Measures) -> str:
    """Return the overview's sentence for an entry of "runs" in report.json."""
    if not run["latent_dim"]:
        return "The model has no latent, so there is none to use or to share."
    forward, back = map(use_of_latent, run["directions"].values())
    if forward == back == COLLAPSED:
        return "The latent has collapsed, so it is neither used nor shared."
    labels = [direction_label(run, direction) for direction in run["directions"]]
    use = forward if forward == back else f"{forward} for {labels[0]} but {back} for {labels[1]}"
    return f"The latent is {use}; it is {sharing_of_latent(run)}."


def use_of_latent(direction: Measures) -> str:
    """Say how the decoder of one direction uses the latent."""
    bleu, latent = direction["bleu"], direction["latent"]
    if bleu["posterior"] - bleu["prior"] >= BLEU_EFFECT:
        return "used"
    # Zeroing a constant latent can cost BLEU too, although that latent says nothing.
    if latent["active_dims"] and bleu["prior"] - bleu["zero"] >= BLEU_EFFECT:
        return "used only to encode the source"
    if not (latent["active_dims"] and latent["target_dims"]):
        return COLLAPSED
    return "hardly used" if bleu["prior"] >= MIN_BLEU else f"of unknown use (BLEU is under {MIN_BLEU})"


def sharing_of_latent(run: Measures) -> str:
    """Say how far the languages share the dimensions that the model fuses, and why."""
    shared, dims = run["shared_dims"], run["latent_dim"]
    if not shared:
        return "not shared: the model keeps the two languages' latents apart"
    variances = [measures["latent"]["by_dim"]["variance"][:shared] for measures in run["directions"].values()]
    if max(map(max, variances)) <= ACTIVE_VARIANCE:
        return "not shared: none of the dimensions meant for sharing is active"
    view = shared_view(run)
    score, control = view["cca"]["score"], view["cca"]["untrained"]
    if None in (score, control) or score < max(0, control + CCA_MARGIN):
        return "not shared: in the dimensions meant for sharing, a sentence agrees too little with its translation"
    accuracy = best_accuracy(view)
    reason = f"a classifier names the language of {accuracy:.0%} of the sentences, where chance is 50%"
    if accuracy > PARTLY_SHARED_ACCURACY:
        return f"not shared: from the dimensions meant for sharing, {reason}"
    where = f"in {shared} of its {dims} dimensions" if shared < dims else "in all dimensions"
    return f"{'shared' if accuracy <= SHARED_ACCURACY else 'partly shared'} {where}: from those, {reason}"


def shared_view(run: Measures) -> Measures:
    """Return the measures of the shared dimensions' means. Samples would not do, as their noise hides the language."""
    return run["sharing"].get("shared_means", run["sharing"]["means"])


def best_accuracy(view: Measures) -> float:
    """Return the accuracy of the better language classifier."""
    return max(view["language_accuracy"].values())
