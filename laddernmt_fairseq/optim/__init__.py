"""Optimisers and a learning-rate schedule for short runs. Importing this registers them."""

from . import fused_adam, muon, schedule  # noqa: F401
