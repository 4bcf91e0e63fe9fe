"""Preparing a corpus for training, and the synthetic one of the demo."""
