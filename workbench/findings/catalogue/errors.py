"""Findings that only `explain` reports."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "sparse-indexing",
        "error",
        "A torch sparse tensor is indexed in a way that its layout does not support.",
        "Call `index_select` on a COO tensor with flat int64 indices, or use `wb.SparseMatrix`.",
    ),
)
