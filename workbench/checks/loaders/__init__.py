"""Audit a loader's batches: on their own, or as a training loop consumes them."""

from workbench.checks.loaders.entry import audit_loader
from workbench.checks.loaders.watching import watch

__all__ = ["audit_loader", "watch"]
