"""The training objectives. Importing this registers them."""

from . import elbo, past_future  # noqa: F401
