"""Sparse matrices of scipy, torch, torch-sparse and DGL as graphs. Rows are sources."""

from typing import Any, NamedTuple

import numpy as np

from workbench.findings import refusal
from workbench.findings.limits import require_memory
from workbench.frameworks.recognition import is_a
from workbench.graph import Graph
from workbench.graph.arrays import Array, cells
from workbench.graph.ids import as_array
from workbench.graph.types import PLAIN_EDGE, EdgeType

RECTANGULAR = EdgeType("row", "edge", "column")
"""The edge type of a matrix that is not square."""


class Entries(NamedTuple):
    """What a sparse matrix stores, in its own order, with repeats and explicit zeros."""

    rows: Array
    columns: Array
    values: Array | None
    shape: tuple[int, ...]


def is_sparse(obj: Any) -> bool:
    """Whether ``stored_entries`` reads it."""
    return (
        is_a(obj, "scipy.sparse")
        or is_a(obj, "torch_sparse", "SparseTensor")
        or is_a(obj, "dgl.sparse", "SparseMatrix")
        or (is_a(obj, "torch", "Tensor") and "sparse" in str(obj.layout))
    )


def stored_entries(matrix: Any) -> Entries:
    """Return the entries of a sparse matrix, or the non-zeros of a dense tensor."""
    if is_a(matrix, "torch_sparse"):
        rows, columns, values = matrix.coo()
        return _entries(rows, columns, values, matrix.sparse_sizes())
    if is_a(matrix, "dgl"):
        return _entries(matrix.row, matrix.col, matrix.val, matrix.shape)
    if is_a(matrix, "torch") and "sparse" not in str(matrix.layout):
        matrix = matrix.to_sparse()
    if (matrix.sparse_dim() if is_a(matrix, "torch") else matrix.ndim) != 2:
        message = f"The matrix has shape {tuple(matrix.shape)}, but a graph needs two sparse axes."
        raise refusal("invalid-argument", message, argument="source")
    if is_a(matrix, "scipy"):
        coo = matrix.tocoo()
        return Entries(coo.row.astype(np.int64), coo.col.astype(np.int64), coo.data, coo.shape)
    layout, shape = str(matrix.layout).removeprefix("torch.sparse_"), matrix.shape[:2]
    if layout == "csr":
        columns = as_array(matrix.col_indices())
        return _entries(_expand(matrix.crow_indices()), columns, matrix.values(), shape)
    if layout == "csc":
        rows = as_array(matrix.row_indices())
        return _entries(rows, _expand(matrix.ccol_indices()), matrix.values(), shape)
    matrix = matrix if layout == "coo" else matrix.to_sparse_coo()
    rows, columns = matrix._indices()  # indices() insists on coalescing, which merges edges
    return _entries(rows, columns, matrix._values(), shape)


def _expand(pointers: Any) -> Array:
    indptr = as_array(pointers)
    return cells(indptr)[0].astype(indptr.dtype)


def _entries(rows: Any, columns: Any, values: Any, shape: Any) -> Entries:
    values = None if values is None else as_array(values)
    return Entries(as_array(rows), as_array(columns), values, tuple(map(int, shape)))


def matrix_graph(
    rows: Array, columns: Array, values: Array | None, shape: tuple[int, ...], **node_options: Any
) -> Graph:
    """Return the graph of a matrix. Real values are weights; a rectangle has two node types."""
    height, width = shape
    require_matrix_fits(height, width, len(rows))
    edge_type = PLAIN_EDGE if height == width else RECTANGULAR
    weights = data = None
    if values is not None and values.ndim == 1 and values.dtype.kind in "iuf":
        weights = values
    elif values is not None and values.dtype.kind == "c":
        data = {edge_type: {"real": values.real, "imag": values.imag}}
    elif values is not None and values.ndim > 1:
        data = {edge_type: {"values": values}}
    return Graph.from_edges(
        {edge_type: (rows, columns)},
        num_nodes={edge_type.src: height, edge_type.dst: width},
        weights=weights,
        edge_data=data,
        **node_options,
    )


def require_matrix_fits(height: int, width: int, entries: int) -> None:
    """Refuse a matrix by its stated size, before any of it is read."""
    what = f"A {height:,} × {width:,} matrix with {entries:,} entries"
    require_memory(16 * max(height, width) + 48 * entries, what)
