"""A draw as DGL's blocks, which hold the graph's features lazily, as DGL's own do."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import dgl
import torch
from dgl.frame import Column, Frame, Scheme
from dgl.heterograph import DGLBlock
from dgl.heterograph_index import create_unitgraph_from_csr

from workbench.adapters.torch.serving import gather, is_large_gather
from workbench.adapters.torch.sharing import handed_over
from workbench.engine.batch import Batch, Rows
from workbench.graph.arrays import Array

_UNCHECKED = (
    {"node_count_check": False}
    if "node_count_check" in signature(dgl.create_block).parameters
    else {}
)
"""The engine's local ids are in range, and newer releases can be told so."""


def blocks_of(g: Any, batch: Batch) -> list[Any]:
    """Messages flow to the nodes that were expanded, so out-edges are turned around."""
    dtype, device, step = g.idtype, g.device, 1 if batch.direction == "in" else -1
    wholes, id_scheme = dict(zip(g.ntypes, g._node_frames, strict=True)), Scheme((), dtype)

    def tensor(ids: Array) -> Any:
        return handed_over(ids, dtype).to(device)

    def frame(whole: Any, ids: Array, id_name: str) -> Any:
        own, cut = tensor(ids), Frame(None, len(ids))
        cut._columns = {name: _rows_of(column, own) for name, column in whole._columns.items()}
        cut._columns[id_name] = Column(own, id_scheme)
        cut._initializers = whole._initializers
        cut._default_initializer = whole._default_initializer
        return cut

    def nodes(counts: Mapping[str, int]) -> list[Any]:
        """Each gets a copy of the ids, so that an edit of one changes no other."""
        return [
            frame(wholes[t], batch.nodes[t].ids[: counts[t]].copy(), dgl.NID)
            for t in sorted(counts)
        ]

    def columns(rows: Rows) -> tuple[Any, ...]:
        """Without the last, DGL's kernels that read edge features find no edges."""
        in_order = torch.arange(len(rows.neighbors), dtype=dtype, device=device)
        return tensor(rows.indptr), tensor(rows.neighbors), in_order

    blocks = []
    seeds = {name: table.num_seeds for name, table in batch.nodes.items()}
    for hop, sources, destinations in zip(batch.hops, batch.met, (seeds, *batch.met), strict=False):
        by_type, edges = {}, []
        for edge_type, own in sorted([(tuple(own)[::step], own) for own in hop]):
            by_type[edge_type], edge_ids = columns(hop[own]), hop[own].edge_ids
            assert edge_ids is not None
            edges.append(frame(g._edge_frames[g.get_etype_id(tuple(own))], edge_ids, dgl.EID))
        frames = nodes(sources) + nodes(destinations), edges
        blocks.append(_block(by_type, sources, destinations, frames))
    return blocks[::-1]


def _block(
    columns: Mapping[Any, Any],
    sources: Mapping[str, int],
    destinations: Mapping[str, int],
    frames: tuple[list[Any], list[Any]],
) -> Any:
    """Its types stand in sorted order. ``create_block`` alone takes longer than a small draw."""
    if len(columns) > 1 or len(sources) > 1:
        edges = {edge_type: ("csc", own) for edge_type, own in columns.items()}
        block = dgl.create_block(edges, dict(sources), dict(destinations), **_UNCHECKED)
        block._node_frames, block._edge_frames = frames
        return block
    (((name, relation, _), own),) = columns.items()
    formats = ["coo", "csr", "csc"]
    structure = create_unitgraph_from_csr(2, sources[name], destinations[name], *own, formats, True)
    return DGLBlock(structure, ([name], [name]), [relation], *frames)


class _GatheringColumn(Column):  # type: ignore[misc]
    """When it is first read, it takes our gather, which is faster than torch's."""

    index: Any
    storage: Any

    @property
    def data(self) -> Any:
        rows = self.index
        is_on_host = isinstance(rows, torch.Tensor) and rows.is_cpu
        if is_on_host and is_large_gather(self.storage, rows.numel()):
            self.storage, self.index = gather(self.storage, rows), None
        return Column.data.fget(self)

    @data.setter
    def data(self, values: Any) -> None:
        Column.data.fset(self, values)

    def clone(self) -> "_GatheringColumn":
        return _gathering(self, self.index)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A worker sends it on unread. One that has been read is saved as DGL's own."""
        kind = _GatheringColumn if self.storage is None else Column
        return object.__new__, (kind,), self.__getstate__()


def _rows_of(column: Any, ids: Any) -> _GatheringColumn:
    return _gathering(column, ids if column.index is None else column.subcolumn(ids).index)


def _gathering(column: Any, index: Any) -> _GatheringColumn:
    parts = column.storage, column.scheme, index, column.device, column.deferred_dtype
    return _GatheringColumn(*parts)
