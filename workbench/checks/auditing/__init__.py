"""Check a sampled batch against its graph. Every check reads the one translated structure."""

from workbench.checks.auditing.examination import audit, examine

__all__ = ["audit", "examine"]
