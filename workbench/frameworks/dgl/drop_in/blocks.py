"""A draw as DGL's blocks, which hold the graph's features lazily, as DGL's own do."""

from inspect import signature
from typing import Any

import dgl
import torch
from dgl.frame import Column

from workbench.frameworks.torch.serving import gather, is_large_gather
from workbench.frameworks.torch.sharing import tensor_of
from workbench.sampling.batch import Batch, Rows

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

    def tensor(ids: Any) -> Any:
        """Each is a copy, so that an edit of one changes no other."""
        return tensor_of(ids, g.idtype).to(g.device)

    def in_order(rows: Rows) -> Any:
        """Without these, DGL's kernels that read edge features find no edges."""
        return torch.arange(len(rows.neighbors), dtype=g.idtype, device=g.device)

    blocks, destinations = [], {name: table.num_seeds for name, table in batch.nodes.items()}
    for hop, sources in zip(batch.hops, batch.met, strict=True):
        step = 1 if batch.direction == "in" else -1
        rows = {tuple(edge_type)[::step]: (edge_type, drawn) for edge_type, drawn in hop.items()}
        block = dgl.create_block(
            {
                t: ("csc", (tensor(r.indptr), tensor(r.neighbors), in_order(r)))
                for t, (_, r) in rows.items()
            },
            dict(sources),
            dict(destinations),
            **_UNCHECKED,
        )
        block._node_frames = [
            _frame(
                g._node_frames[g.get_ntype_id(name)],
                tensor(batch.nodes[name].ids[: counts[name]]),
                dgl.NID,
            )
            for names, counts in ((block.srctypes, sources), (block.dsttypes, destinations))
            for name in names
        ]
        block._edge_frames = [
            _frame(g._edge_frames[g.get_etype_id(tuple(own))], tensor(drawn.edge_ids), dgl.EID)
            for own, drawn in map(rows.__getitem__, block.canonical_etypes)
        ]
        blocks.append(block)
        destinations = dict(sources)
    return blocks[::-1]


def _frame(whole: Any, ids: Any, id_name: str) -> Any:
    frame = whole.subframe(ids)
    frame._columns = {name: gathering(column) for name, column in frame._columns.items()}
    frame[id_name] = ids
    return frame
