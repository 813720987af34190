"""Gather rows of a feature matrix. Asking for them ahead makes that faster than torch's gather."""

from workbench.engine.backends.cpu import threads
from workbench.engine.backends.cpu.primitives import prefetch, u64
from workbench.graph.arrays import Array
from workbench.graph.jit import kernel

BYTES_AHEAD, CACHE_LINE = 6400, 64
PIECE_BYTES, MOST_PIECES = 2**21, 16


def take_rows(matrix: Array, ids: Array, out: Array) -> None:
    """Fill ``out`` with ``matrix[ids]``. Both matrices are contiguous, and of one dtype."""
    step = max(PIECE_BYTES // matrix.strides[0], len(ids) // MOST_PIECES) + 1
    pieces = [slice(start, start + step) for start in range(0, len(ids), step)]
    threads.run(pieces, lambda rows: _take(matrix, ids[rows], out[rows]), lambda _: None)


@kernel
def _take(matrix: Array, ids: Array, out: Array) -> None:
    values, taken, width = matrix.ravel(), out.ravel(), matrix.shape[1]
    ahead, line = BYTES_AHEAD // matrix.strides[0] + 1, CACHE_LINE // matrix.itemsize
    for row in range(len(ids)):
        coming = ids[min(row + ahead, len(ids) - 1)] * width
        for column in range(0, min(width + line - 1, 16 * line), line):
            prefetch(values, coming + column)
        if not 0 <= ids[row] < len(matrix):
            raise IndexError("The features have fewer rows than the graph has nodes or edges.")
        first = ids[row] * width
        for column in range(width):
            taken[u64(row * width + column)] = values[u64(first + column)]
