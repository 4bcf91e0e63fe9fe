"""Measuring how a trained model uses its latent variable, for the report of `laddernmt analyze`."""
