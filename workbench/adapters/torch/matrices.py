"""The entries of a sparse tensor, in any of torch's layouts."""

from typing import Any

from workbench.adapters.torch.values import is_sparse
from workbench.graph.arrays import Array, cells
from workbench.graph.ids import as_array
from workbench.io.sparse_matrices import Entries, entries_of, require_two_axes


def read_matrix(matrix: Any) -> Entries | None:
    return tensor_entries(matrix) if is_sparse(matrix) else None


def tensor_entries(matrix: Any) -> Entries:
    require_two_axes(matrix.sparse_dim(), matrix.shape)
    layout, shape = str(matrix.layout).removeprefix("torch.sparse_"), matrix.shape[:2]
    if layout == "csr":
        rows = _expand(matrix.crow_indices())
        return entries_of(rows, matrix.col_indices(), matrix.values(), shape)
    if layout == "csc":
        columns = _expand(matrix.ccol_indices())
        return entries_of(matrix.row_indices(), columns, matrix.values(), shape)
    matrix = matrix if layout == "coo" else matrix.to_sparse_coo()
    rows, columns = matrix._indices()  # indices() insists on coalescing, which merges edges
    return entries_of(rows, columns, matrix._values(), shape)


def _expand(pointers: Any) -> Array:
    indptr = as_array(pointers)
    return cells(indptr)[0].astype(indptr.dtype)
