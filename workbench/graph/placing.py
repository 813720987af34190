"""The inner loop of the counting sort that indexes a large graph. Importing it loads Numba."""

import numpy as np

from workbench.graph.arrays import Array
from workbench.graph.compiling import kernel

BLOCK = 4096


@kernel
def place(
    ids: Array, centers: Array, neighbors: Array, free: Array, placed: Array, placed_ids: Array
) -> None:
    """Put each of the edges ``ids`` in the ``free`` slot of its center, and move that slot on.

    Each kind of random access has its own short loop, in which many can be in flight at once.
    """
    slots = np.empty(BLOCK, np.uint64)
    for first in range(0, len(ids), BLOCK):
        block = ids[first : first + BLOCK]
        for at, edge in enumerate(block):
            slots[at] = free[centers[edge]]
            free[centers[edge]] += 1
        for at, edge in enumerate(block):
            placed[slots[at]], placed_ids[slots[at]] = neighbors[edge], edge
