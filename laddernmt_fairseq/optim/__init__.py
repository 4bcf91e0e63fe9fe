"""Optimisers and a learning-rate schedule for short runs. Importing this registers them."""

from . import fused_adam, muon, schedule

__all__ = ["fused_adam", "muon", "schedule"]
