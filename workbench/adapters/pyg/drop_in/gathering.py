"""Cut a graph's attributes to a batch, by PyG's rules. What else a batch holds, PyG adds.

PyG asks anew for every batch what each attribute is. Here that is kept while the shapes stay.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch_geometric.loader.utils import index_select

from workbench.adapters.torch.serving import Kept, gather, is_large_gather
from workbench.findings import Fix, refusal


class Roles(NamedTuple):
    """The attributes of one store that have a value for each node or edge, and on which axis."""

    of_nodes: dict[str, int]
    of_edges: dict[str, int]

    @classmethod
    def of(cls, store: Any) -> "Roles":
        def axes(test: Callable[[str], bool]) -> dict[str, int]:
            names = [name for name in store if name not in _STRUCTURE and test(name)]
            return {name: store._parent().__cat_dim__(name, store[name], store) for name in names}

        return cls(axes(store.is_node_attr), axes(store.is_edge_attr))


_STRUCTURE = ("edge_index", "adj_t", "num_nodes")
_UNCUT = object()
"""Stands in for an attribute while PyG makes the batch."""


class Gatherer:
    def __init__(self) -> None:
        self._roles: dict[Any, Kept[Roles]] = {}

    def __call__(self, data: Any, out: Any, by_pyg: Callable[[Any], Any]) -> Any:
        """``by_pyg`` makes a batch of a graph. It adds, replaces and removes some attributes."""
        bare = copy.copy(data)
        for store in bare.stores:
            vars(store)["_mapping"] = {name: _UNCUT for name in store if name not in _STRUCTURE}
        batch = by_pyg(bare)
        for store in data.stores:
            own = batch.stores[0] if store._key is None else batch[store._key]
            left, cut = own._mapping, self._cut(store, out)
            kept = {
                name: value for name, value in cut.items() if name in left or name in _STRUCTURE
            }
            vars(own)["_mapping"] = kept | {k: v for k, v in left.items() if v is not _UNCUT}
            vars(own).pop("_cached_attr", None)  # it has taken the stand-ins for no tensors
        return batch

    def _cut(self, store: Any, out: Any) -> dict[str, Any]:
        values, key = dict(store._mapping), store._key
        if key is None and isinstance(out.node, dict):  # what belongs to a typed graph as a whole
            return values
        shapes = [(name, getattr(value, "shape", type(value))) for name, value in values.items()]
        roles = self._roles.setdefault(key, Kept()).get(shapes, lambda: Roles.of(store))
        if not isinstance(key, tuple):
            nodes = _of_type(out.node, key)
            values |= {n: _select(values[n], nodes, axis) for n, axis in roles.of_nodes.items()}
            if "num_nodes" in values:
                values["num_nodes"] = len(nodes)
        if not isinstance(key, str):
            src, dst, ids = (_of_type(part, key) for part in (out.row, out.col, out.edge))
            values |= {n: _select(values[n], ids, axis) for n, axis in roles.of_edges.items()}
            if "edge_index" in values:
                values["edge_index"] = _stacked(src, dst).to(values["edge_index"].device)
            if "adj_t" in values:
                size = [len(_of_type(out.node, end)) for end in (key or (None,) * 3)[::-2]]
                values["adj_t"] = _cut_matrix(values["adj_t"], src, dst, ids, size)
        return {name: value for name, value in values.items() if value is not None}


def _of_type(ids: Any, key: Any) -> Any:
    """A transform of the sampler's output may have dropped a type."""
    if not isinstance(ids, dict):
        return ids
    return ids[key] if key in ids else torch.empty(0, dtype=torch.long)


def _select(values: Any, ids: Any, axis: int) -> Any:
    if ids is None:
        return None
    if axis in (0, -getattr(values, "ndim", 0)) and is_large_gather(values, len(ids)):
        return gather(values, ids)
    return index_select(values, ids.to(getattr(values, "device", "cpu")), dim=axis)


def _stacked(src: Any, dst: Any) -> Any:
    """Our sampler's two are the rows of one tensor already."""
    both = src._base
    is_whole = (
        both is not None and both is dst._base and both.shape == (2, len(src)) == (2, len(dst))
    )
    if is_whole and (src.storage_offset(), dst.storage_offset()) == (0, len(src)):
        return both
    return torch.stack([src, dst])


def _cut_matrix(matrix: Any, src: Any, dst: Any, edge_ids: Any, size: list[int]) -> Any:
    """A matrix's values stand in the order of its edge ids. PyG itself cuts only torch-sparse's."""
    if not isinstance(matrix, torch.Tensor):
        values, (dst, src) = matrix.storage.value(), torch.stack([dst, src]).to(matrix.device())
        values = None if values is None else _select(values, edge_ids, 0)
        return type(matrix)(dst, None, src, values, size, is_sorted=False, trust_data=True)
    if not (matrix.layout == torch.sparse_csr or (matrix.is_sparse and matrix.is_coalesced())):
        raise refusal(
            "invalid-argument",
            "adj_t must be a CSR tensor, a coalesced COO tensor or torch-sparse's SparseTensor.",
            fixes=[Fix("Convert it", "data.adj_t = data.adj_t.to_sparse_csr()")],
            argument="data",
        )
    src, dst, edge_ids = (ids.to(matrix.device) for ids in (src, dst, edge_ids))
    order = (dst.long() * size[1] + src).argsort(stable=True)
    src, dst, values = src[order], dst[order], matrix.values()[edge_ids[order]]
    shape = (*size, *values.shape[1:])
    if matrix.is_sparse:
        return torch.sparse_coo_tensor(torch.stack([dst, src]), values, shape).coalesce()
    starts = torch.searchsorted(dst, torch.arange(size[0] + 1, device=dst.device))
    return torch.sparse_csr_tensor(starts.to(src.dtype), src, values, shape)
