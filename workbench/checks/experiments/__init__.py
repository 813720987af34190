"""Experiments on a copy of a model, with batches that its loader draws to order."""
