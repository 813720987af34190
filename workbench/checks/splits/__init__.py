"""Audit a split for link prediction. One batch shows only part of a leak; the split shows all."""

from workbench.checks.splits.overlaps import audit_split

__all__ = ["audit_split"]
