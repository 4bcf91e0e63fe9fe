"""Map both languages' latents to two dimensions with t-SNE or UMAP (section 5.1)."""

import logging
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from .pairs import evenly_spaced
from .sharing import PairedLatents

logger = logging.getLogger(__name__)

# More points would only hide each other in the picture.
MAPPED_PAIRS = 300

# Takes the number of points and a seed, and returns an estimator with scikit-learn's `fit_transform`.
MapMethod = Callable[[int, int], Any]


def import_umap() -> Any:
    """Import and return the UMAP class, without compiling pynndescent.

    That would take half a minute, and UMAP uses pynndescent only for 4,096 points or more.
    """
    config = import_module("numba").config
    was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, True
    try:
        import_module("pynndescent")
    finally:
        config.DISABLE_JIT = was_disabled
    return import_module("umap").UMAP


def available_methods() -> dict[str, MapMethod]:
    """Return t-SNE and, if it can be imported, UMAP, by name."""
    methods: dict[str, MapMethod] = {
        "t-SNE": lambda count, seed: TSNE(perplexity=min(30, count / 4), init="random", random_state=seed)
    }
    try:
        umap = import_umap()
    except ImportError as error:
        logger.warning("the report will have no UMAP, which needs the `analyze` extra (%s)", error)
        return methods
    return methods | {"UMAP": lambda _, seed: umap(n_jobs=1, random_state=seed)}


def map_to_2d(latents: PairedLatents, method: MapMethod, seed: int) -> PairedLatents:
    """Map the latents of both languages to two dimensions together. The method does not see their language."""
    rows = evenly_spaced(len(latents.x), MAPPED_PAIRS)
    points = np.concatenate([side[rows] for side in latents])
    return PairedLatents(*np.split(method(len(points), seed).fit_transform(points), 2))
