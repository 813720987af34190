"""Translate any batch into the one structure that the checks and the views read."""

from workbench.batches.translation import as_sample

__all__ = ["as_sample"]
