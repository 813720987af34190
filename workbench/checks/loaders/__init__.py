"""Audit a loader's batches: on their own, or as a training loop consumes them."""
