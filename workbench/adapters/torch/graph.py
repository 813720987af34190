"""torch's sparse tensors, read in any layout, and a sample written as tensors.

Those lie on the device that drew the sample. From a GPU they share its memory, through DLPack. From
the CPU they are copies, since the sample's own arrays are read-only and a tensor cannot be.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench._forking import cached_property
from workbench.adapters.torch.values import is_sparse
from workbench.engine.batch import Batch, Rows
from workbench.engine.samples import Block, Sample
from workbench.exports import require
from workbench.findings.words import plural
from workbench.graph.arrays import Array, cells
from workbench.graph.ids import EdgeType, EdgeTypeName, as_array, pick_edge_type, pick_node_type
from workbench.io.frameworks import Entries, GraphReader, entries_of, require_two_axes

Tensor = Any


class SparseTensors(GraphReader):
    def read_matrix(self, matrix: Any) -> Entries | None:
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


@dataclass(frozen=True, eq=False, repr=False)
class TensorHop:
    """The flat members of a hop, as tensors. On a typed graph, index it by edge type."""

    batch: Batch
    number: int
    edge_types: tuple[EdgeType, ...]

    def __getitem__(self, edge_type: EdgeTypeName) -> "TensorHop":
        return TensorHop(self.batch, self.number, (pick_edge_type(edge_type, self.edge_types),))

    def __iter__(self) -> Iterator[EdgeType]:
        return iter(self.edge_types)

    @cached_property
    def frontier(self) -> Tensor:
        return self._node_ids(0)[self._rows.frontier]

    @property
    def src(self) -> Tensor:
        return self._node_ids(self.batch.direction == "in")[self.edge_index[0]]

    @property
    def dst(self) -> Tensor:
        return self._node_ids(self.batch.direction == "out")[self.edge_index[1]]

    @property
    def edge_ids(self) -> Tensor | None:
        return self._rows.edge_ids

    @cached_property
    def edge_index(self) -> Tensor:
        """The local ids of ``src`` and ``dst``, of shape ``(2, edges)``."""
        import torch

        rows: Any = self._rows
        centers = rows.frontier.repeat_interleave(
            rows.indptr.diff(), output_size=len(rows.neighbors)
        )
        ends = [rows.neighbors, centers]
        return torch.stack(ends if self.batch.direction == "in" else ends[::-1])

    @cached_property
    def block(self) -> Block:
        rows, known = self._rows, self.batch.known_after(self.number, self._ends[1])
        met = self._node_ids(1)[:known]
        return Block(met, self.frontier, rows.frontier, rows.indptr, rows.neighbors)

    @property
    def _rows(self) -> Rows:
        return self.batch.hops[self.number][pick_edge_type(None, self.edge_types)]

    @property
    def _ends(self) -> tuple[str, str]:
        return pick_edge_type(None, self.edge_types).ends(self.batch.direction)

    def _node_ids(self, end: int) -> Tensor:
        """Return the node table of the rows' type (0) or of their neighbors' type (1)."""
        return self.batch.nodes[self._ends[end]].ids

    def __repr__(self) -> str:
        drawn: Mapping[EdgeType, Rows] = self.batch.hops[self.number]
        rows = plural(sum(len(drawn[t].frontier) for t in self.edge_types), "row")
        edges = plural(sum(len(drawn[t].neighbors) for t in self.edge_types), "edge")
        return f"Hop {self.number + 1}: {rows}, {edges}"


@dataclass(frozen=True, eq=False, repr=False)
class TensorSample:
    """What ``Sample.to_torch`` returns: ``node_ids``, ``roots`` and ``hops``, as tensors."""

    batch: Batch

    @property
    def node_ids(self) -> Tensor:
        return self.node_ids_of(None)

    def node_ids_of(self, node_type: str | None) -> Tensor:
        return self.batch.nodes[pick_node_type(node_type, self.batch.nodes)].ids

    @property
    def roots(self) -> Tensor | None:
        return self.batch.nodes[pick_node_type(None, self.batch.nodes)].roots

    @cached_property
    def hops(self) -> tuple[TensorHop, ...]:
        hops = enumerate(self.batch.hops)
        return tuple(TensorHop(self.batch, number, tuple(rows)) for number, rows in hops)

    def __repr__(self) -> str:
        tables: list[Tensor] = [table.ids for table in self.batch.nodes.values()]
        nodes = plural(sum(map(len, tables)), "node")
        heading = f"Tensors of a sample: {nodes}, {tables[0].dtype} on {tables[0].device}"
        return "\n".join([heading, *(f"  {hop}" for hop in self.hops)])


def sample_to_torch(sample: Sample) -> TensorSample:
    """Return tensors of the graph's id dtype, or of int32 where torch cannot index with that."""
    torch = require("torch", "to_torch")

    narrow = sample.graph.id_dtype.itemsize < 8 and sample.num_edges < 2**31
    dtype = np.int32 if narrow else np.int64

    def convert(array: Array) -> Tensor:
        if isinstance(array, np.ndarray):
            return torch.from_numpy(array.astype(dtype))
        from workbench.adapters.torch.sharing import lent

        return lent(array.astype(dtype, copy=False))

    return TensorSample(sample.drawn.map(convert))
