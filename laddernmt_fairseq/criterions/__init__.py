"""The training objectives. Importing this registers them."""

from . import elbo, past_future

__all__ = ["elbo", "past_future"]
