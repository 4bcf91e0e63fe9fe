"""The training objectives. Importing this registers them."""

from . import elbo

__all__ = ["elbo"]
