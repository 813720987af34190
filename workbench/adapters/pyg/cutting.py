"""Cut a graph's attributes to a batch, by PyG's rules. What else a batch holds, PyG adds."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch_geometric.loader.utils import index_select

from workbench.adapters.torch.serving import Kept, gather, is_large_gather
from workbench.findings import Fix, refusal


class _Roles(NamedTuple):
    """The attributes of one store that have a value for each node or edge, and on which axis."""

    of_nodes: dict[str, int]
    of_edges: dict[str, int]

    @classmethod
    def of(cls, store: Any) -> _Roles:
        def axes(test: Callable[[str], bool]) -> dict[str, int]:
            names = [name for name in store if name not in _STRUCTURE and test(name)]
            return {name: store._parent().__cat_dim__(name, store[name], store) for name in names}

        return cls(axes(store.is_node_attr), axes(store.is_edge_attr))


_STRUCTURE = ("edge_index", "adj_t", "num_nodes")


class Cutter:
    def __init__(self) -> None:
        self._roles: defaultdict[Any, Kept[_Roles]] = defaultdict(Kept)

    def cut(self, data: Any, out: Any) -> Any:
        """Return the graph with the nodes and edges of a sampler's output."""
        batch = copy.copy(data)
        for whole, own in zip(data.stores, batch.stores, strict=True):
            if whole._key is not None or not isinstance(out.node, dict):  # else it is of no type
                vars(own)["_mapping"] = self._values(whole, out)
                vars(own)["_cached_attr"] = defaultdict(set)  # PyG 2.4 would share the graph's
        return batch

    def _values(self, store: Any, out: Any) -> dict[str, Any]:
        values, key = dict(store._mapping), store._key
        shapes = [(name, getattr(value, "shape", type(value))) for name, value in values.items()]
        roles = self._roles[key].get(shapes, lambda: _Roles.of(store))
        if not isinstance(key, tuple):
            nodes = _of_type(out.node, key)
            for name, axis in roles.of_nodes.items():
                values[name] = _select(values[name], nodes, axis)
            if "num_nodes" in values:
                values["num_nodes"] = len(nodes)
        if not isinstance(key, str):
            src, dst, ids = _of_type(out.row, key), _of_type(out.col, key), _of_type(out.edge, key)
            for name, axis in roles.of_edges.items():
                if ids is None:
                    del values[name]
                else:
                    values[name] = _select(values[name], ids, axis)
            if "edge_index" in values:
                values["edge_index"] = _stacked(src, dst).to(values["edge_index"].device)
            if "adj_t" in values:
                size = [len(_of_type(out.node, end)) for end in (key or (None,) * 3)[::-2]]
                values["adj_t"] = _cut_matrix(values["adj_t"], src, dst, ids, size)
        return values


class AfterCutting:
    """Stands for the loader in PyG's ``filter_fn``, which then only adds its own fields."""

    transform_sampler_output = None

    def __init__(self, loader: Any, batch: Any) -> None:
        self._loader, self.data = loader, _AlreadyCut(batch)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


class _AlreadyCut:
    """Stands for the graph: its copy is the batch, and it has no values to cut."""

    def __init__(self, batch: Any) -> None:
        self._batch, self._store = batch, dict[str, Any]()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._batch)

    def __copy__(self) -> Any:
        return self._batch

    def __getitem__(self, key: Any) -> Any:
        return self._store


def _of_type(ids: Any, key: Any) -> Any:
    """A transform of the sampler's output may have dropped a type."""
    if not isinstance(ids, dict):
        return ids
    return ids[key] if key in ids else torch.empty(0, dtype=torch.long)


def _select(values: Any, ids: Any, axis: int) -> Any:
    if ids is None:
        return None
    if axis in (0, -getattr(values, "ndim", 0)) and is_large_gather(values, ids.numel()):
        return gather(values, ids)
    return index_select(values, ids.to(getattr(values, "device", "cpu")), dim=axis)


def _stacked(src: Any, dst: Any) -> Any:
    """Our sampler's two are the rows of one tensor already."""
    both, count = src._base, src.numel()
    is_whole = both is not None and both is dst._base and both.shape == (2, count)
    if is_whole and (dst.numel(), src.storage_offset(), dst.storage_offset()) == (count, 0, count):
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
