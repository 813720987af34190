"""How rows of unequal length fill a dense table."""

from typing import Any

import numpy as np

from workbench.graph.arrays import Array


def fill(
    values: Array, indptr: Array, width: int, cycle: bool, default: int, xp: Any = np
) -> Array:
    """Lay ragged ``values`` out as ``(rows, width)``.

    >>> fill(np.array([13, 12]), np.array([0, 2, 2]), 3, cycle=True, default=0).tolist()
    [[13, 12, 13], [0, 0, 0]]
    """
    counts, columns = xp.diff(indptr)[:, None], xp.arange(width)
    if cycle:
        columns = columns % xp.maximum(counts, 1)
    real = columns < counts
    table = xp.full(real.shape, default, dtype=values.dtype)
    table[real] = values[(indptr[:-1, None] + columns)[real]]
    return table
