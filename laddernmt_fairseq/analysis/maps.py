"""Section 5.1: both languages' latents in two dimensions."""

import logging
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from .pairs import spread_out
from .sharing import Paired

logger = logging.getLogger(__name__)

# More would only hide each other in the picture.
MAPPED_PAIRS = 300

# From the number of points and a seed, something that has `fit_transform`.
Method = Callable[[int, int], Any]


def import_umap() -> Any:
    """UMAP imports pynndescent, which compiles for half a minute, and searches with it only from 4,096 points on."""
    config = import_module("numba").config
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, True
    try:
        import_module("pynndescent")
    finally:
        config.DISABLE_JIT = disabled
    return import_module("umap").UMAP


def available_methods() -> dict[str, Method]:
    methods: dict[str, Method] = {
        "t-SNE": lambda count, seed: TSNE(perplexity=min(30, count / 4), init="random", random_state=seed)
    }
    try:
        umap = import_umap()
    except ImportError as error:
        logger.warning("the report will have no UMAP, which needs the `analyze` extra (%s)", error)
        return methods
    return methods | {"UMAP": lambda _, seed: umap(n_jobs=1, random_state=seed)}


def to_plane(latents: Paired, method: Method, seed: int) -> Paired:
    """Map both languages together, without telling the method which is which."""
    rows = spread_out(len(latents.x), MAPPED_PAIRS)
    points = np.concatenate([side[rows] for side in latents])
    return Paired(*np.split(method(len(points), seed).fit_transform(points), 2))
