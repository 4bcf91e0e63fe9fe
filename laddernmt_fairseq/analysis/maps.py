"""Section 5.1: both languages' latents in two dimensions."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from .pairs import spread_out
from .sharing import Paired

logger = logging.getLogger(__name__)

# More would only hide each other in the picture.
MAPPED_PAIRS = 400

# From the number of points and a seed, something that has `fit_transform`.
Method = Callable[[int, int], Any]


def available_methods() -> dict[str, Method]:
    methods: dict[str, Method] = {
        "t-SNE": lambda count, seed: TSNE(perplexity=min(30, count / 4), init="random", random_state=seed)
    }
    try:
        from umap import UMAP
    except ImportError as error:
        logger.warning("the report will have no UMAP, which needs the `analyze` extra (%s)", error)
        return methods
    return methods | {"UMAP": lambda _, seed: UMAP(n_jobs=1, random_state=seed)}


def to_plane(latents: Paired, method: Method, seed: int) -> Paired:
    """Map both languages together, without telling the method which is which."""
    rows = spread_out(len(latents.x), MAPPED_PAIRS)
    points = np.concatenate([side[rows] for side in latents])
    return Paired(*np.split(method(len(points), seed).fit_transform(points), 2))
