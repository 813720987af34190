"""Findings that only `explain` reports."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
