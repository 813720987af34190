"""Findings about a sampler's behavior over many batches."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
