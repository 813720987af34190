"""What PyG's own gather does not do: be fast on the host, and cut a torch ``adj_t``."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch

from workbench.findings import Fix, refusal
from workbench.frameworks.pyg.graphs import is_data, is_typed
from workbench.frameworks.torch.serving import gather, is_large_gather


def gathered(data: Any, out: Any, by_pyg: Callable[[Any], Any]) -> Any:
    """Let PyG make the batch from a copy of ``data`` that has stand-ins, and then fill those."""
    if not is_data(data):
        return by_pyg(data)
    light, large, matrices = copy.copy(data), [], []
    for store in data.stores:
        own = _store(light, store._key)
        for name, ids in _large_tensors(store, out):
            own[name] = store[name][:, :0]
            large.append((store._key, name, gather(store[name], ids)))
        if isinstance(matrix := store.get("adj_t"), torch.Tensor):
            own.edge_index = torch.zeros((), dtype=torch.long).expand(2, len(values_of(matrix)))
            del own["adj_t"]
            if not is_typed(data) and "x" not in store:
                own.num_nodes = data.num_nodes
            matrices.append((store._key, matrix))
    batch = by_pyg(light)
    for key, name, rows in large:
        _store(batch, key)[name] = rows
    for key, matrix in matrices:
        _cut(matrix, own := _store(batch, key), _of_type(out.edge, key))
        if "edge_index" not in _store(data, key):
            del own["edge_index"]
    return batch


def values_of(matrix: Any) -> Any:
    """Return the values of a torch ``adj_t``, which stand in the order of its edge ids."""
    if matrix.layout == torch.sparse_csr or (matrix.is_sparse and matrix.is_coalesced()):
        return matrix.values()
    raise refusal(
        "invalid-argument",
        "adj_t must be a CSR tensor, a coalesced COO tensor or torch-sparse's SparseTensor.",
        fixes=[Fix("Convert it", "data.adj_t = data.adj_t.to_sparse_csr()")],
        argument="data",
    )


def _large_tensors(store: Any, out: Any) -> Iterator[tuple[str, Any]]:
    for by_type, test in ((out.node, "is_node_attr"), (out.edge, "is_edge_attr")):
        ids = _of_type(by_type, store._key)
        for name, value in () if ids is None else store.items():
            is_large = is_large_gather(value, len(ids)) and getattr(store, test)(name)
            if is_large and store._parent().__cat_dim__(name, value, store) == 0:
                yield name, ids


def _cut(matrix: Any, store: Any, edge_ids: Any) -> None:
    (src, dst), (sources, destinations) = store.edge_index.to(matrix.device), store.size()
    order = (dst * sources + src).argsort(stable=True)
    values = values_of(matrix)[edge_ids.to(matrix.device)[order]]
    size = (destinations, sources, *values.shape[1:])
    if matrix.is_sparse:
        store.adj_t = torch.sparse_coo_tensor(
            torch.stack([dst, src])[:, order], values, size
        ).coalesce()
    else:
        starts = torch.searchsorted(dst[order], torch.arange(destinations + 1, device=dst.device))
        store.adj_t = torch.sparse_csr_tensor(starts, src[order], values, size)


def _store(data: Any, key: Any) -> Any:
    return data.stores[0] if key is None else data[key]


def _of_type(values: Any, key: Any) -> Any:
    return values.get(key) if isinstance(values, dict) else values
