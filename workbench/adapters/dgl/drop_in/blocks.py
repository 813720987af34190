"""A draw as DGL's blocks, which hold the graph's features lazily, as DGL's own do."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import dgl
import torch
from dgl.frame import Column
from dgl.heterograph import DGLBlock
from dgl.heterograph_index import create_unitgraph_from_csr

from workbench.adapters.torch.serving import gather, is_large_gather
from workbench.adapters.torch.sharing import handed_over, tensor_of
from workbench.engine.batch import Batch, Rows

_UNCHECKED = (
    {"node_count_check": False}
    if "node_count_check" in signature(dgl.create_block).parameters
    else {}
)
"""The engine's local ids are in range, and newer releases can be told so."""


class GatheringColumn(Column):  # type: ignore[misc]
    """When it is first read, it takes our gather, which is faster than torch's."""

    index: Any
    storage: Any

    @property
    def data(self) -> Any:
        rows = self.index
        if (
            isinstance(rows, torch.Tensor)
            and rows.is_cpu
            and is_large_gather(self.storage, len(rows))
        ):
            self.storage, self.index = gather(self.storage, rows), None
        return Column.data.fget(self)

    @data.setter
    def data(self, values: Any) -> None:
        Column.data.fset(self, values)

    def clone(self) -> "GatheringColumn":
        return gathering(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A worker sends it on unread. One that has been read is saved as DGL's own."""
        return (
            object.__new__,
            (GatheringColumn if self.storage is None else Column,),
            self.__getstate__(),
        )


def gathering(column: Any) -> GatheringColumn:
    parts = column.storage, column.scheme, column.index, column.device, column.deferred_dtype
    return GatheringColumn(*parts)


def blocks_of(g: Any, batch: Batch) -> list[Any]:
    """Messages flow to the nodes that were expanded, so out-edges are turned around."""
    dtype, device, step = g.idtype, g.device, 1 if batch.direction == "in" else -1

    def nodes(counts: Mapping[str, int]) -> list[Any]:
        """Each gets a copy of the ids, so that an edit of one changes no other."""
        ids = {t: tensor_of(batch.nodes[t].ids[: counts[t]], dtype) for t in sorted(counts)}
        return [_frame(g._node_frames[g.get_ntype_id(t)], ids[t].to(device), dgl.NID) for t in ids]

    def columns(rows: Rows) -> tuple[Any, ...]:
        """Without the last, DGL's kernels that read edge features find no edges."""
        in_order = torch.arange(len(rows.neighbors), dtype=dtype, device=device)
        return *(handed_over(a, dtype).to(device) for a in (rows.indptr, rows.neighbors)), in_order

    blocks = []
    seeds = {name: table.num_seeds for name, table in batch.nodes.items()}
    for hop, sources, destinations in zip(batch.hops, batch.met, (seeds, *batch.met), strict=False):
        own_types = dict(sorted((tuple(edge_type)[::step], edge_type) for edge_type in hop))
        block = _block(
            {t: columns(hop[own]) for t, own in own_types.items()}, sources, destinations
        )
        block._node_frames = nodes(sources) + nodes(destinations)
        block._edge_frames = [
            _frame(
                g._edge_frames[g.get_etype_id(tuple(own))],
                handed_over(hop[own].edge_ids, dtype).to(device),
                dgl.EID,
            )
            for own in own_types.values()
        ]
        blocks.append(block)
    return blocks[::-1]


def _block(
    columns: Mapping[Any, Any], sources: Mapping[str, int], destinations: Mapping[str, int]
) -> Any:
    """Its types stand in sorted order. ``create_block`` alone takes longer than a small draw."""
    if len(columns) > 1 or len(sources) > 1:
        edges = {edge_type: ("csc", own) for edge_type, own in columns.items()}
        return dgl.create_block(edges, dict(sources), dict(destinations), **_UNCHECKED)
    (((name, relation, _), own),) = columns.items()
    formats = ["coo", "csr", "csc"]
    structure = create_unitgraph_from_csr(2, sources[name], destinations[name], *own, formats, True)
    return DGLBlock(structure, ([name], [name]), [relation])


def _frame(whole: Any, ids: Any, id_name: str) -> Any:
    frame = whole.subframe(ids)
    frame._columns = {name: gathering(column) for name, column in frame._columns.items()}
    frame[id_name] = ids
    return frame
