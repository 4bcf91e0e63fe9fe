"""Writing a trained model in the stored form of an engine."""
