"""Copy a batch to where a framework wants it: its features' rows, and its edges as one list."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from workbench.engine.backends.cpu.kernels import prefetch, u64
from workbench.engine.backends.cpu.threads import Threads, pieces_of
from workbench.engine.batch import Rows
from workbench.graph.arrays import Array
from workbench.graph.jit import kernel

BYTES_AHEAD, CACHE_LINE = 6400, 64
PIECE_BYTES, PIECES_EACH = 2**21, 4
"""A piece is at least a huge page, and a thread gets about so many."""
PIECE_EDGES = 2**16


def take_rows(matrix: Array, ids: Array, out: Array, threads: Threads) -> None:
    """Fill ``out`` with ``matrix[ids]``. Both are contiguous matrices of bytes.

    Asking for rows ahead makes it faster than torch's gather. Pieces begin where huge pages do,
    since two threads that meet on a new page both clear it.
    """
    width = matrix.shape[1]
    step = (out.nbytes // (PIECES_EACH * threads.count()) // PIECE_BYTES + 1) * PIECE_BYTES
    step = step * min(width, CACHE_LINE) // CACHE_LINE  # a narrow row costs a whole line
    cuts = range(-out.ctypes.data % step, out.nbytes, step)
    pieces = [slice(*ends) for ends in pairwise([0, *(-(-cut // width) for cut in cuts), len(ids)])]
    threads.run(pieces, lambda rows: _take(matrix, ids[rows], out[rows]))


@kernel
def _take(matrix: Array, ids: Array, out: Array) -> None:
    width, source, to = matrix.shape[1], matrix.ctypes.data, out.ctypes.data
    ahead, asked = BYTES_AHEAD // max(width, CACHE_LINE) + 1, min(width, 16 * CACHE_LINE)
    for row in range(len(ids)):
        coming = ids[u64(min(row + ahead, len(ids) - 1))] * width
        prefetch(matrix, coming + asked - 1)
        for column in range(0, asked if width > 8 else 0, CACHE_LINE):
            prefetch(matrix, coming + column)
        if not 0 <= ids[row] < len(matrix):
            raise IndexError("The features have fewer rows than the graph has nodes or edges.")
        if width == 8:  # a label: a copy of a known size is one instruction
            _memcpy(to + row * 8, source + ids[row] * 8, 8)
        else:
            _memcpy(to + row * width, source + ids[row] * width, width)


@intrinsic  # type: ignore[untyped-decorator]
def _memcpy(context: Any, to: Any, source: Any, size: Any) -> Any:
    """A compiled loop would take the end of each row byte by byte."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ends = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
        cgutils.raw_memcpy(builder, *ends, arguments[2], 1)
        return context.get_dummy_value()

    return numba.void(numba.intp, numba.intp, numba.intp), generate


def list_edges(hops: Sequence[Rows], ends: Array, edge_ids: Array, threads: Threads) -> None:
    copies: list[Callable[[], None]] = []
    first = 0
    for rows in hops:
        assert rows.edge_ids is not None
        arrays = rows.neighbors, rows.edge_ids, ends[0, first:], ends[1, first:], edge_ids[first:]
        for part in pieces_of(rows.indptr, PIECE_EDGES):
            indptr = rows.indptr[part.start : part.stop + 1]
            copies.append(partial(_list, rows.frontier[part], indptr, *arrays))
        first += len(rows.neighbors)
    threads.run(copies, call, alone=first <= PIECE_EDGES)


@kernel
def _list(
    frontier: Array, indptr: Array, neighbors: Array, ids: Array, src: Array, dst: Array, to: Array
) -> None:
    for at in range(indptr[0], indptr[-1]):
        src[u64(at)], to[u64(at)] = neighbors[u64(at)], ids[u64(at)]
    spread(frontier, indptr, dst)


@kernel
def spread(values: Array, indptr: Array, out: Array) -> None:
    """Give each of a row's places in ``out`` the row's value.

    Most rows are short, and for those writing a few places too many beats a loop of any length.
    """
    end = indptr[-1]
    for row in range(len(values)):
        first, last, value = indptr[row], indptr[row + 1], values[row]
        if last - first <= 8 <= end - first:
            for place in range(8):
                out[u64(first + place)] = value
        else:
            for at in range(first, last):
                out[u64(at)] = value
