"""Findings about a file, and about the graph it holds."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "unreadable-file",
        "error",
        "A file is missing, damaged, or in no format that can be read.",
        "The message names the file, and the line where it is known.",
    ),
    Entry(
        "ambiguous-file",
        "error",
        "A file can be read in more than one way.",
        "Pass the keyword that the fix names.",
    ),
)
