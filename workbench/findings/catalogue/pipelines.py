"""Findings about a data pipeline."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
