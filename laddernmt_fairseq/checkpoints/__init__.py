"""Opening runs and stock checkpoints safely, and translating with them in torch."""
