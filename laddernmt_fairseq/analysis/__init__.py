"""Measure how a trained model uses its latent variable, and write the report of `laddernmt analyze`."""
