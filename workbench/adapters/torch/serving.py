"""What the drop-in loaders share: their random keys, their graph, their draw and their gather."""

import math
import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import torch

from workbench.adapters.torch.sharing import as_integers, empty, gpu_of, shared
from workbench.adapters.torch.values import is_distributed
from workbench.engine.backends.arrays import ArrayBackend
from workbench.engine.backends.dispatch import NUMPY, fastest_on_cpu, on_gpu
from workbench.engine.batch import Batch
from workbench.engine.conventions import DEFAULT
from workbench.engine.hop_loop import draw
from workbench.engine.parsing import left_on_gpu, read_seeds
from workbench.engine.request import ALL, Request
from workbench.findings import Report, WorkbenchError, refusal
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.sets import EdgeSet, read_nodes
from workbench.io.frameworks import place_of, state_of

if TYPE_CHECKING:
    from workbench.engine.backends.cpu.backend import NumbaBackend

Built = TypeVar("Built")

MANY_EDGES = 5_000
"""A loader draws thousands of times, so from this many edges the wait for a compiler is repaid."""
MANY_ROWS, MANY_BYTES = 2**14, 2**25
"""From either, a gather waits for memory, and ours is faster than torch's."""


def next_key(generator: Any = None) -> int:
    """Draw 63 bits from torch, just as its ``DataLoader`` draws the seed of its workers."""
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))


def current_rank(otherwise: int = 0) -> int:
    if is_distributed():
        return int(torch.distributed.get_rank())
    return int(os.environ.get("RANK", otherwise))


def checked_seeds(graph: Graph, given: Any, argument: str) -> Mapping[str, Array]:
    """Read a loader's whole list of seeds. A mask of integers is refused."""
    seeds = read_seeds(graph, given, DEFAULT, argument)
    if errors := [note for note in seeds.notes if note.severity == "error"]:
        raise WorkbenchError(Report(errors))
    return seeds.ids


def batch_seeds(graph: Graph, given: Any) -> Mapping[str, Array]:
    """Read one batch's seeds. Those on the graph's GPU stay there."""
    by_type = given if isinstance(given, Mapping) else {None: given}
    named = {graph.node_set(name).type: ids for name, ids in by_type.items()}
    if graph.gpu is not None and all(
        is_ids_on(graph.gpu, ids) and graph.node_sets[t].count for t, ids in named.items()
    ):
        return left_on_gpu(graph, {t: shared(ids, graph.gpu) for t, ids in named.items()})
    return {t: _on_host(graph, t, ids) for t, ids in named.items()}


def _on_host(graph: Graph, node_type: str, ids: Any) -> Array:
    """Seeds as a loader has them need one look. The reader takes any others, and names a fault."""
    if type(ids) is torch.Tensor and ids.is_cpu and ids.dtype == torch.int64 and ids.ndim == 1:
        values = ids.numpy().copy()
        if np.maximum.reduce(values.view(np.uint64), initial=0) < graph.node_sets[node_type].count:
            return values
    return read_nodes(ids, graph.node_sets, node_type, "seeds").values


def is_ids_on(gpu: int, tensor: Any) -> bool:
    return gpu_of(tensor) == gpu and tensor.ndim == 1 and tensor.dtype in (torch.int32, torch.int64)


class Kept(Generic[Built]):
    """What is built of a framework's tensors, and built again once their state is another."""

    last: tuple[object, Built] | None = None

    def get(self, state: object, build: Callable[[], Built]) -> Built:
        if (last := self.last) is None or last[0] != state:
            last = self.last = state, build()
        return last[1]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy would share no memory with the copied tensors, so it starts anew."""
        return Kept, ()


def with_weights(edges: EdgeSet, weights: Any, gpu: int | None, argument: str) -> EdgeSet:
    """An edge type without weights is drawn uniformly."""
    if weights is None:
        return replace(edges, weights=edges.xp.ones(edges.count, np.float32), cache={})
    return replace(edges, weights=_shared_weights(weights, edges.count, gpu, argument), cache={})


def _shared_weights(weights: Any, count: int, gpu: int | None, argument: str) -> Array:
    """Return the weights as every draw rereads them, so that it sees each edit that is made."""
    weights = torch.as_tensor(weights)
    if weights.shape[:1] != (count,) or weights.numel() != count:
        shape = tuple(weights.shape)
        message = f"The weights have the shape {shape}, but each of {count:,} edges needs one."
        raise refusal("invalid-weights", message, argument=argument)
    return shared((weights if _is_readable(weights) else weights.float()).flatten(), gpu)


def weights_state(weights: Any, gpu: int | None) -> Hashable:
    """Only weights that had to be converted or moved can go stale."""
    weights = torch.as_tensor(weights)
    is_there = weights.is_cpu if gpu is None else gpu_of(weights) == gpu
    return place_of(weights) if is_there and _is_readable(weights) else state_of(weights)


def _is_readable(weights: Any) -> bool:
    return weights.dtype not in (torch.float16, torch.bfloat16)


@cache
def _compiled() -> "NumbaBackend | None":
    """Return the Numba back end on torch's own threads, of which a worker has one."""
    if fastest_on_cpu() is NUMPY:
        return None
    from workbench.engine.backends.cpu.backend import NumbaBackend
    from workbench.engine.backends.cpu.threads import BorrowedThreads

    return NumbaBackend(BorrowedThreads(torch._C.__file__, torch.get_num_threads))


def backend_for(graph: Graph) -> ArrayBackend:
    if graph.gpu is not None:
        return on_gpu(graph)
    return (graph.num_edges >= MANY_EDGES and _compiled()) or NUMPY


def draw_batch(graph: Graph, request: Request) -> Batch:
    return draw(graph, request, backend_for(graph))


def warm_up(graph: Graph, request: Request) -> None:
    """Index, check the weights and load the kernels now, so that workers inherit all that."""
    seeds = {t: np.arange(min(nodes.count, 1)) for t, nodes in graph.node_sets.items()}
    edges = next(iter(graph.edge_sets.values())).in_place
    times = edges.times
    request = replace(request, seeds=seeds)
    if times is not None:
        request = replace(request, seed_times={t: s.astype(times.dtype) for t, s in seeds.items()})
    draw_batch(graph, request)
    if graph.gpu is None:
        draw_batch(graph, replace(request, fanouts=(ALL,)))  # a large draw takes other kernels
    else:
        edges.xp.get_default_memory_pool().free_all_blocks()  # torch needs what the sorting took


def is_large_gather(tensor: Any, rows: int) -> bool:
    """A worker's batch goes into shared memory, which the frameworks see to."""
    return (
        type(tensor) is torch.Tensor
        and (rows >= MANY_ROWS or rows * _row_bytes(tensor) >= MANY_BYTES)
        and tensor.layout == torch.strided
        and tensor.is_cpu
        and tensor.numel() > 0
        and tensor.element_size() <= 8
        and not (tensor.requires_grad or tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
        and torch.utils.data.get_worker_info() is None
    )


def _row_bytes(tensor: Any) -> int:
    return math.prod(tensor.shape[1:]) * tensor.element_size()


def gather(tensor: Any, ids: Any) -> Any:
    """Return ``tensor[ids]``."""
    out, values = empty(len(ids), *tensor.shape[1:], dtype=tensor.dtype)
    ids = ids.to("cpu", torch.int64).contiguous()
    if not (tensor.is_contiguous() and (backend := _compiled())):
        return torch.index_select(tensor, 0, ids, out=out)
    backend.take_rows(_as_bytes(as_integers(tensor)), as_integers(ids), _as_bytes(values))
    return out


def _as_bytes(values: Array) -> Array:
    """One kernel then serves every dtype."""
    return values.reshape(len(values), -1).view(np.uint8)
