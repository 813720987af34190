"""Sparse matrices as graphs. Rows are sources."""

from typing import Any, NamedTuple

import numpy as np

from workbench.findings import refusal
from workbench.findings.limits import require_memory
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.graph.types import PLAIN_EDGE, EdgeType
from workbench.registry import ask, is_a

RECTANGULAR = EdgeType("row", "edge", "column")
"""The edge type of a matrix that is not square."""


class Entries(NamedTuple):
    """What a sparse matrix stores, in its own order, with repeats and explicit zeros."""

    rows: Array
    columns: Array
    values: Array | None
    shape: tuple[int, ...]


def sparse_entries(matrix: Any) -> Entries | None:
    """Return the entries of a sparse matrix of scipy or of a framework; None for anything else."""
    if is_a(matrix, "scipy.sparse"):
        return scipy_entries(matrix)
    return ask(lambda framework: framework.read_matrix(matrix))


def scipy_entries(matrix: Any) -> Entries:
    require_two_axes(matrix.ndim, matrix.shape)
    coo = matrix.tocoo()
    return Entries(coo.row.astype(np.int64), coo.col.astype(np.int64), coo.data, coo.shape)


def require_two_axes(axes: int, shape: Any) -> None:
    if axes != 2:
        message = f"The matrix has shape {tuple(shape)}, but a graph needs two sparse axes."
        raise refusal("invalid-argument", message, argument="source")


def entries_of(rows: Any, columns: Any, values: Any, shape: Any) -> Entries:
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
