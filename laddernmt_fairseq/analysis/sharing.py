"""Measure whether the two languages share a latent space (sections 5.1 and 5.2). Arrays have a row per sentence."""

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
# A fraction of the largest variance. An axis with less holds only rounding errors, which whitening would blow up.
VARIANCE_FLOOR = 1e-8


class PairedLatents(NamedTuple):
    """The latents of sentence pairs: row i of `x` belongs to a sentence, and row i of `y` to its translation."""

    x: np.ndarray
    y: np.ndarray

    def first_dims(self, count: int) -> "PairedLatents":
        return PairedLatents(self.x[:, :count], self.y[:, :count])

    def with_language_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of both languages in one array, and the language of each as 0 or 1."""
        return np.concatenate(self), np.repeat([0, 1], len(self.x))


def whitening_matrix(centred: np.ndarray) -> np.ndarray:
    """Return the matrix that makes the columns of `centred` uncorrelated, with variance 1."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    floor = VARIANCE_FLOOR * variances.max() or 1  # With constant latents, avoid dividing by 0.
    return axes / np.sqrt(variances.clip(min=floor))


def canonical_variates(fit: PairedLatents, scored: PairedLatents) -> PairedLatents:
    """Fit CCA on `fit` and project `scored`. The components have variance 1, and the most correlated comes first."""
    centres = [side.mean(0) for side in fit]
    x, y = (side - centre for side, centre in zip(fit, centres, strict=True))
    white_x, white_y = whitening_matrix(x), whitening_matrix(y)
    left, _, right = np.linalg.svd((x @ white_x).T @ (y @ white_y))
    return PairedLatents((scored.x - centres[0]) @ white_x @ left, (scored.y - centres[1]) @ white_y @ right.T)


def prediction_scores(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return 1 − Σ(a − b)² / Σ(a − mean a)² over the first 1, 2, ... components. A correlation r gives 2r − 1."""
    residual_squares = np.square(a - b).sum(0).cumsum()
    total_squares = np.square(a - a.mean(0)).sum(0).cumsum()
    return 1 - residual_squares / np.where(total_squares > 0, total_squares, np.nan)


def cca_scores(fit: PairedLatents, scored: PairedLatents) -> np.ndarray:
    """Return the CCA prediction score for each number of components."""
    return prediction_scores(*canonical_variates(fit, scored))


def shuffled_cca_scores(fit: PairedLatents, scored: PairedLatents, seed: int) -> np.ndarray:
    """Return `cca_scores` with each sentence paired to a random translation, averaged over several shuffles."""
    rng = np.random.default_rng(seed)

    def shuffled(pairs: PairedLatents) -> PairedLatents:
        return PairedLatents(pairs.x, rng.permutation(pairs.y))

    return np.mean([cca_scores(shuffled(fit), shuffled(scored)) for _ in range(SHUFFLES)], axis=0)


def language_accuracy(fit: PairedLatents, scored: PairedLatents) -> dict[str, float]:
    """Return the accuracy of two classifiers that predict a latent's language.

    Nearest neighbours also tell apart languages that are not linearly separable.
    """
    classifiers = {
        "linear": LogisticRegression(max_iter=1000),
        "neighbours": KNeighborsClassifier(min(NEIGHBOURS, len(fit.x))),
    }
    fit_data, scored_data = fit.with_language_labels(), scored.with_language_labels()
    return {
        name: make_pipeline(StandardScaler(), classifier).fit(*fit_data).score(*scored_data)
        for name, classifier in classifiers.items()
    }


def measure_sharing(
    trained: tuple[PairedLatents, PairedLatents], untrained: tuple[PairedLatents, PairedLatents], seed: int
) -> dict[str, Any]:
    """Return the language accuracy, and the CCA prediction score with its two controls.

    `trained` and `untrained` each hold one model's latents to fit on, then its latents to score.
    """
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
