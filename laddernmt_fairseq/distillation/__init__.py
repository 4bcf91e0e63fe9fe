"""Bidirectional knowledge distillation: a teacher translates the training set both ways."""
