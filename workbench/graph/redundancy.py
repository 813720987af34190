"""An index lists its edges a second time, so damage to either shows without a checksum.

Each listing is summed up as a hash of every edge's id and ends, which takes one pass in its own
order and little memory.
"""

from collections.abc import Iterable

import numpy as np

from workbench.graph.arrays import Array
from workbench.graph.chunking import chunks
from workbench.graph.counters import below
from workbench.graph.ids import outside
from workbench.graph.index import Index
from workbench.graph.types import Direction


def are_whole(
    shape: tuple[int, int], src: Array, dst: Array, indexes: Iterable[tuple[Direction, Index]]
) -> bool:
    """Whether every end is a node, and every index holds just these edges."""
    total = 0
    for part in chunks(len(src)):
        if len(outside(src[part], shape[0])) or len(outside(dst[part], shape[1])):
            return False
        total += _digest(np.arange(part.start, part.stop), src[part], dst[part])
    return all(_holds(index, direction, total) for direction, index in indexes)


def _holds(index: Index, direction: Direction, total: int) -> bool:
    indptr, count = index.indptr, len(index.neighbors)
    if indptr[0] != 0 or indptr[-1] != count or (indptr[1:] < indptr[:-1]).any():
        return False
    for part in chunks(count):
        centers = indptr.searchsorted(np.arange(part.start, part.stop), side="right") - 1
        ends = centers, index.neighbors[part]
        total -= _digest(index.edge_ids[part], *(ends[::-1] if direction == "in" else ends))
    return total % 2**64 == 0


def _digest(edge_ids: Array, src: Array, dst: Array) -> int:
    hashes = below(2**52, 0, below(2**52, 0, edge_ids, src), dst)
    return int(hashes.sum(dtype=np.uint64))
