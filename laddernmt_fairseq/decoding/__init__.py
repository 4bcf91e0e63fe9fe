"""Turning a trained model's scores into translations."""
