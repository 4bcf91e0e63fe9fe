"""Sections 5.1 and 5.2: do the two languages share a latent space? Arrays have a row for each sentence."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# The paper does not say how many canonical components it keeps. This is scikit-learn's default.
CCA_COMPONENTS = 2
NEIGHBOURS = 15
SHUFFLES = 10
# Of the largest variance. Below it, a direction holds only rounding errors, which whitening would blow up.
RIDGE = 1e-8


class Paired(NamedTuple):
    """Row i of `x` and of `y` are the latents of a sentence and of its translation."""

    x: np.ndarray
    y: np.ndarray

    def dims(self, count: int) -> "Paired":
        return Paired(self.x[:, :count], self.y[:, :count])

    def labelled(self) -> tuple[np.ndarray, np.ndarray]:
        """All rows, and the language of each as 0 or 1."""
        return np.concatenate(self), np.repeat([0, 1], len(self.x))


def whitener(centred: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return axes / np.sqrt(variances.clip(min=RIDGE * variances.max() or 1))


def canonical_variates(fit: Paired, scored: Paired) -> Paired:
    """Project `scored` by the CCA of `fit`: components of variance 1, the most correlated first."""
    centres = [side.mean(0) for side in fit]
    x, y = (side - centre for side, centre in zip(fit, centres, strict=True))
    white_x, white_y = whitener(x), whitener(y)
    left, _, right = np.linalg.svd((x @ white_x).T @ (y @ white_y))
    return Paired((scored.x - centres[0]) @ white_x @ left, (scored.y - centres[1]) @ white_y @ right.T)


def prediction_scores(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """1 − Σ(a − b)² / Σ(a − mean a)², on the first 1, 2, ... components. A correlation r gives 2r − 1."""
    error, spread = (np.square(difference).sum(0).cumsum() for difference in (a - b, a - a.mean(0)))
    return 1 - error / np.where(spread > 0, spread, np.nan)


def cca_scores(fit: Paired, scored: Paired) -> np.ndarray:
    return prediction_scores(*canonical_variates(fit, scored))


def shuffled_cca_scores(fit: Paired, scored: Paired, seed: int) -> np.ndarray:
    """The same, fitted and scored with each sentence paired to a random one."""
    rng = np.random.default_rng(seed)

    def shuffled(pairs: Paired) -> Paired:
        return Paired(pairs.x, rng.permutation(pairs.y))

    return np.mean([cca_scores(shuffled(fit), shuffled(scored)) for _ in range(SHUFFLES)], axis=0)


def language_accuracy(fit: Paired, scored: Paired) -> dict[str, float]:
    """How often a classifier names a latent's language. The neighbours also see differences that no plane splits."""
    classifiers = {
        "linear": LogisticRegression(max_iter=1000),
        "neighbours": KNeighborsClassifier(min(NEIGHBOURS, len(fit.x))),
    }
    return {
        name: make_pipeline(StandardScaler(), classifier).fit(*fit.labelled()).score(*scored.labelled())
        for name, classifier in classifiers.items()
    }


def sharing(trained: list[Paired], untrained: list[Paired], seed: int) -> dict[str, Any]:
    """Each model gives the latents to fit on, then those to score."""
    fit, scored = trained
    curves = {
        "score": cca_scores(fit, scored),
        "shuffled": shuffled_cca_scores(fit, scored, seed),
        "untrained": cca_scores(*untrained),
    }
    components = min(CCA_COMPONENTS, fit.x.shape[1])
    cca = {
        "components": components,
        **{name: float(curve[components - 1]) for name, curve in curves.items()},
        "by_components": {name: curve.tolist() for name, curve in curves.items()},
    }
    return {"language_accuracy": language_accuracy(fit, scored), "cca": cca}
