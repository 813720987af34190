"""Audit a split. One batch shows only part of a leak; the split shows all."""

from workbench.checks.splits.entry import audit_split

__all__ = ["audit_split"]
