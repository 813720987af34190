"""A uniform draw of one edge type, the usual case, in one call of a kernel for each thread.

Stage by stage, a small draw takes several times as long, and a large one a quarter more. Here the
arrays have room for seeds times fanouts, so no size need be known first. The leading thread counts
a hop's rows and posts them in pieces. Any thread fills a piece. The leader relabels them in order.
"""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.backends.arrays import BYTES_PER_DRAW
from workbench.engine.backends.cpu import kernels, numbering
from workbench.engine.backends.cpu.atomics import give_way, load, store, swap
from workbench.engine.backends.cpu.buffers import empty
from workbench.engine.backends.cpu.copying import spread
from workbench.engine.backends.cpu.kernels import fold, inline
from workbench.engine.backends.cpu.numbering import mark_seeds, relabel_directly
from workbench.engine.backends.cpu.threads import Threads
from workbench.engine.batch import Batch, EdgeLists, Empty, NodeTable, Rows
from workbench.engine.request import Request
from workbench.findings.limits import memory_limit
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType
from workbench.graph.jit import kernel
from workbench.graph.randomness import Purpose, stream

FEW_EDGES, MOST_EDGES = 2**16, 2**22 - 1
"""A draw that may have more than few is shared among threads. Past the most, it goes by stages."""
PIECE = 2**14
"""The most edges in a piece, unless one row has more."""
MOST_HELPERS = 3
"""So many fill pieces as fast as the leader relabels them."""


class PlainDraw(NamedTuple):
    """Each array holds the hops one after another, and then room that was not needed."""

    edge_type: EdgeType
    ids: Array
    pointers: Array
    neighbors: Array
    edge_ids: Array
    counts: Array
    """Three rows: each hop's first node, its edges, and the count of nodes after it."""
    num_seeds: int

    def batch(self, direction: Direction) -> Batch:
        (firsts, sizes, met), node_type = self.counts.tolist(), self.edge_type.src
        hops, lasts, row, edge = [], [self.num_seeds, *met[:-1]], 0, 0
        for first, last, size in zip(firsts, lasts, sizes, strict=True):
            indptr = _part(self.pointers, row, row := row + last - first + 1)
            edges = (_part(a, edge, edge + size) for a in (self.neighbors, self.edge_ids))
            hops.append({self.edge_type: Rows(np.arange(first, last), indptr, *edges)})
            edge += size
        nodes = {node_type: NodeTable(_part(self.ids, 0, met[-1]), self.num_seeds)}
        return Batch(nodes, tuple(hops), direction, tuple([{node_type: n} for n in met]))

    def edge_lists(self, empty: Empty, threads: Threads) -> EdgeLists:
        t, (_, sizes, met) = self.edge_type, self.counts.tolist()
        count, size = met[-1], sum(sizes)
        (nodes, ids), (ends, pairs), (edges, edge_ids) = empty(count), empty(2, size), empty(size)
        copies = [
            partial(_list_centers, self.pointers, self.counts, self.num_seeds, pairs[1]),
            partial(np.copyto, pairs[0], self.neighbors[:size]),
            partial(np.copyto, edge_ids, self.edge_ids[:size]),
            partial(np.copyto, ids, self.ids[:count]),
        ]
        threads.run(copies, call, alone=size <= FEW_EDGES)
        met = [self.num_seeds, *met]
        return EdgeLists({t.src: (nodes, None)}, {t: (ends, edges)}, {t.src: met}, {t: sizes})


def _part(array: Array, start: int, stop: int) -> Array:
    """A hop that is kept must not hold far more memory than it uses."""
    return array[start:stop] if 4 * (stop - start) > len(array) else array[start:stop].copy()


@kernel
def _list_centers(pointers: Array, counts: Array, last: int, out: Array) -> None:
    row = edge = 0
    for hop in range(counts.shape[1]):
        first, size = counts[0, hop], counts[1, hop]
        spread(np.arange(first, last), pointers[row : row + last - first + 1], out[edge:])
        row, edge, last = row + last - first + 1, edge + size, counts[2, hop]


def draw(graph: Graph, request: Request, threads: Threads) -> PlainDraw | None:
    """Draw, if the request is plain and its room can be set aside."""
    is_plain = request.strategy == "uniform" and not (request.replace or request.has_copies)
    is_plain &= request.expands != "cells" and not (request.excluded or request.exclude_ids)
    if not (is_plain and len(graph.edge_sets) == len(graph.node_sets) == len(request.seeds) == 1):
        return None
    (seeds,), (edges,) = request.seeds.values(), graph.edge_sets.values()
    fanouts, num_nodes = [hop[edges.type] for hop in request.hops], edges.shape[0]
    most_nodes, most_rows, most_edges = len(seeds), len(fanouts), 0
    for fanout in fanouts:
        most_rows, most_edges = most_rows + most_nodes, most_edges + most_nodes * fanout
        most_nodes = min(most_nodes * (1 + fanout), len(seeds) + num_nodes)
    is_large = max(most_edges, most_rows) > FEW_EDGES
    if min(fanouts, default=-1) < 0 or max(most_edges, *fanouts) > MOST_EDGES:
        return None
    if num_nodes > numbering.MOST_DIRECT or (is_large and not _fits(most_edges + most_rows)):
        return None
    if (index := edges.index(request.direction)).listed is not None:
        return None

    room: Callable[[int], Array] = empty if is_large else partial(np.empty, dtype=np.int64)
    ids, counts = room(most_nodes + 1), np.empty((3, len(fanouts)), np.int64)
    ids[: len(seeds)], key = seeds, np.uint64(stream(request.random_state, Purpose.NEIGHBORS))
    out = room(most_rows), room(most_edges), room(most_edges)
    board = np.zeros((2 * most_edges // PIECE + len(fanouts) + 1, len(_FIELDS)), np.int64)
    shared = index.neighbors, index.edge_ids, key, board, room(2 * most_rows), *out
    borrowed = numbering.borrow(num_nodes + 1)
    rule = np.array(fanouts, np.int64), request.expands == "new", PIECE
    table = borrowed.marks[:num_nodes], borrowed.base, ids, len(seeds)
    lead = partial(_lead, shared, index.indptr, rule, table, counts)
    if is_large and (helpers := min(threads.count() - 1, MOST_HELPERS)):
        threads.together(lead, partial(_help_or_fail, shared), helpers)
    else:
        lead()
    numbering.give_back(borrowed, int(counts[2, -1]))
    return PlainDraw(edges.type, ids, *out, counts, len(seeds))


def _help_or_fail(shared: Any) -> None:
    try:
        _help(shared)
    except MemoryError:  # the leader must not wait for the piece
        shared[3][:, STATE] = OVER


def _fits(entries: int) -> bool:
    return entries * BYTES_PER_DRAW <= memory_limit()


# The board has a line for each piece, and then one that is never posted

STATE, HOP, FANOUT, FIRST_ROW, ROWS, PLACE, EDGE, _SPARE = _FIELDS = range(8)
"""A piece has ``ROWS`` rows of its hop. ``PLACE`` is its first in the arrays of all hops' rows, and
``EDGE`` its hop's first edge. Eight numbers fill a line of the cache."""
UNPOSTED, POSTED, CLAIMED, FILLED, OVER = range(5)
PATIENCE = 2**14
"""After so many looks in vain, a few milliseconds, a helper leaves: the leader may have failed."""


@kernel
def _lead(shared: Any, index_pointers: Array, rule: Any, table: Any, counts: Array) -> None:
    (fanouts, only_new, piece_edges), (marks, base, ids, count) = rule, table
    index_neighbors, _, _, board, runs, pointers, neighbors, _ = shared
    first = place = edge = posted = 0
    mark_seeds(marks, base, ids[:count])
    for hop, fanout in enumerate(fanouts):
        last, begun, pointers[place] = count, posted, 0
        step = max(piece_edges // fanout if fanout else last, 1)
        for row in range(first, last, step):
            rows, line = min(step, last - row), board[posted]
            starts, degrees = _runs_at(runs, place, rows)
            kernels.find_runs(
                index_pointers, len(index_neighbors), ids[row : row + rows], starts, degrees
            )
            kernels.count_taken(degrees, fanout, False, pointers[place:])
            line[HOP], line[FANOUT], line[FIRST_ROW] = hop, fanout, row - first
            line[ROWS], line[PLACE], line[EDGE] = rows, place, edge
            store(line, POSTED)
            place, posted = place + rows, posted + 1
        ahead = begun
        for piece in range(begun, posted):
            line = board[piece]
            while load(line) != FILLED:
                if load(line) == OVER:
                    raise MemoryError("A thread found no memory for its part of the draw.")
                if ahead < posted:
                    _fill(shared, board[ahead])
                    ahead += 1
                else:
                    give_way()
            span = pointers[line[PLACE]], pointers[line[PLACE] + line[ROWS]]
            count = relabel_directly(
                marks, base, ids, count, neighbors[edge + span[0] : edge + span[1]]
            )
        counts[0, hop], counts[1, hop], counts[2, hop] = first, pointers[place], count
        first, place, edge = last if only_new else 0, place + 1, edge + pointers[place]
    store(board[posted], OVER)


@kernel
def _help(shared: Any) -> None:
    for line in shared[3]:
        for _ in range(PATIENCE):
            if load(line) != UNPOSTED:
                break
            give_way()
        if load(line) in (UNPOSTED, OVER):
            return
        _fill(shared, line)


@kernel
def _fill(shared: Any, line: Array) -> None:
    """Choose and gather a piece's edges, unless another thread has claimed it."""
    if not swap(line, POSTED, CLAIMED):
        return
    index_neighbors, index_edge_ids, key, _, runs, pointers, neighbors, edge_ids = shared
    place, rows, edge = line[PLACE], line[ROWS], line[EDGE]
    (starts, degrees), indptr = _runs_at(runs, place, rows), pointers[place : place + rows + 1]
    hop_key, own = fold(fold(key, line[HOP]), 0), slice(edge + indptr[0], edge + indptr[-1])
    kernels.without_replacement(
        starts, degrees, indptr, line[FIRST_ROW], hop_key, edge_ids[edge:], line[FANOUT]
    )
    kernels.gather(index_neighbors, index_edge_ids, neighbors[own], edge_ids[own])
    store(line, FILLED)


@inline
def _runs_at(runs: Array, place: int, rows: int) -> tuple[Array, Array]:
    """Return the room for some rows' starts in the index, and for their counts."""
    return runs[2 * place : 2 * place + rows], runs[2 * place + rows : 2 * (place + rows)]
