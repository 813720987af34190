"""Check a sampled batch against its graph. Every check reads the one translated structure."""

from workbench.checks.auditing.entry import as_sample, audit

__all__ = ["as_sample", "audit"]
