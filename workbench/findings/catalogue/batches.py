"""Findings about a sampled batch or a split."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
