"""Findings that only `explain` reports."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "sparse-indexing",
        "error",
        "A torch sparse tensor is indexed in a way that its layout does not support.",
        "Call `index_select` on a COO tensor with flat int64 indices, or use `wb.SparseMatrix`.",
    ),
    Entry(
        "row-mismatch",
        "error",
        "A loss, a sum or a block is given tensors with different numbers of rows.",
        "The finding matches each number to the batch's seeds, sources or destinations.",
    ),
    Entry(
        "worker-device",
        "error",
        "A loader's worker process touched a tensor on the GPU.",
        "Keep the graph in main memory and move each batch, or use no workers.",
    ),
    Entry(
        "unsuitable-layer",
        "error",
        "A layer cannot take a bipartite or typed batch, or a batch of one row.",
        "The finding names the layer, and one that can.",
    ),
)
