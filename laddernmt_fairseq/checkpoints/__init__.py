"""Opening our runs and stock checkpoints as torch models."""
