"""Checks of a batch, a split or a sampler, and explanations of errors."""
