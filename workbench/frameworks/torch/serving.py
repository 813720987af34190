"""What the drop-in loaders share: their random keys, their draw, and their gather."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from workbench.findings import Report, WorkbenchError
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.sets import EdgeSet
from workbench.sampling.backends import backend_for_loader, fastest_on_cpu
from workbench.sampling.backends.copies import copy_of
from workbench.sampling.backends.cpu import MOST_THREADS
from workbench.sampling.backends.cpu.buffers import Buffers
from workbench.sampling.batch import Batch
from workbench.sampling.conventions import DEFAULT
from workbench.sampling.engine import draw
from workbench.sampling.request import Request
from workbench.sampling.seeds import read_seeds

LARGE_GATHER = 2**20
"""From this many bytes, a gather goes into memory that an earlier batch has let go."""


def next_key(generator: Any = None) -> int:
    """Draw 63 bits from torch, just as its ``DataLoader`` draws the seed of its workers."""
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))


def current_rank(otherwise: int = 0) -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return int(os.environ.get("RANK", otherwise))


def checked_seeds(graph: Graph, given: Any, argument: str) -> dict[str, Array]:
    """Read a loader's whole list of seeds. A mask of integers is refused."""
    seeds = read_seeds(graph, given, DEFAULT, argument)
    if errors := [note for note in seeds.notes if note.severity == "error"]:
        raise WorkbenchError(Report(errors))
    return seeds.ids


def with_defaults(edges: EdgeSet, *, weighted: bool, timed: bool = False) -> EdgeSet:
    """An edge type without weights is drawn uniformly, and one without times is always there."""
    if weighted and edges.weights is None:
        edges = replace(edges, weights=np.ones(edges.count, np.float32))
    if timed and edges.times is None:
        edges = replace(edges, times=np.full(edges.count, -np.inf, np.float32))
    return edges


@contextmanager
def _torchs_threads() -> Iterator[None]:
    """Use no more threads than torch may, which in a worker is one."""
    token = MOST_THREADS.set(torch.get_num_threads())
    try:
        yield
    finally:
        MOST_THREADS.reset(token)


def draw_batch(graph: Graph, request: Request) -> Batch:
    with _torchs_threads():
        return draw(graph, request, backend_for_loader(graph))


def gains_by_reuse(tensor: Any, rows: int) -> bool:
    """A worker's batch goes into shared memory, and torch already reuses a GPU's."""
    return (
        type(tensor) is torch.Tensor
        and tensor.layout == torch.strided
        and tensor.device.type == "cpu"
        and not (tensor.requires_grad or tensor.is_quantized)
        and tensor.ndim > 1
        and rows * math.prod(tensor.shape[1:]) * tensor.element_size() >= LARGE_GATHER
        and torch.utils.data.get_worker_info() is None
    )


def gather(tensor: Any, ids: Any) -> Any:
    """Return ``tensor[ids]``. The idle memory is kept for as long as ``tensor`` is."""
    buffers = copy_of([tensor], "buffers", lambda: Buffers(most_bytes=2**32, idle=2))
    shape = (len(ids), *tensor.shape[1:])
    memory = buffers.empty(math.prod(shape) * tensor.element_size(), np.uint8)
    out = torch.from_numpy(memory).view(tensor.dtype).view(shape).data  # a base, and no view
    if not (tensor.is_contiguous() and fastest_on_cpu().name == "numba"):
        return torch.index_select(tensor, 0, ids, out=out)
    from workbench.sampling.backends.cpu.features import take_rows

    with _torchs_threads():
        take_rows(_as_bytes(tensor), ids.long().contiguous().numpy(), _as_bytes(out))
    return out


def _as_bytes(tensor: Any) -> Array:
    """One kernel then serves every dtype."""
    return tensor.flatten(1).view(torch.uint8).numpy()
