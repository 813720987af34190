"""The Numba back end: the stages of a hop, on several threads.

Every row's count is known first, so threads fill a hop's pieces in any order, while the calling
thread relabels them in order. Its table keeps 4 bytes a node between draws, and a strategy other
than ``uniform`` keeps its scores, 4 or 8 bytes an edge. Threads, forks and interrupts are safe.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.engine.backends.arrays import (
    ArrayBackend,
    Drawn,
    Eligible,
    Filter,
    HopRule,
    Numbering,
    in_slot_order,
    require_hop_fits,
    scores_by_slot,
)
from workbench.engine.backends.cpu import copying, kernels, numbering, plain
from workbench.engine.backends.cpu.buffers import empty
from workbench.engine.backends.cpu.numbering import DirectNumbering, HashedNumbering
from workbench.engine.backends.cpu.threads import Threads, pieces_of
from workbench.engine.batch import Batch, EdgeLists, Empty, Rows
from workbench.engine.request import Request
from workbench.graph.arrays import Array, pointers
from workbench.graph.core import Graph

PIECE = 2**15
"""The edges in one thread's piece of a hop: its results stay in the cache until relabeled."""

WEIGHED_PER_DRAW = 4
"""About how many edges are weighed in the time that one is drawn and relabeled."""

_NO_GAPS = np.empty(0, np.int64)


class NumbaBackend(ArrayBackend):
    def __init__(self, threads: Threads | None = None) -> None:
        super().__init__("numba", np)
        self.threads = threads or Threads()

    def draw_at_once(self, graph: Graph, request: Request) -> Batch | None:
        drawn = plain.draw(graph, request, self.threads)
        return None if drawn is None else drawn.batch(request.direction)

    def edge_lists_at_once(self, graph: Graph, request: Request, empty: Empty) -> EdgeLists | None:
        drawn = plain.draw(graph, request, self.threads)
        return None if drawn is None else drawn.edge_lists(empty, self.threads)

    def list_edges(self, hops: Sequence[Rows], ends: Array, edge_ids: Array) -> None:
        copying.list_edges(hops, ends, edge_ids, self.threads)

    def take_rows(self, matrix: Array, ids: Array, out: Array) -> None:
        copying.take_rows(matrix, ids, out, self.threads)

    def eligible(self, limits: Filter, nodes: Array, roots: Array | None) -> Eligible:
        index, starts, counts = limits.index, empty(len(nodes)), empty(len(nodes))
        kernels.find_runs(index.indptr, len(index.neighbors), index.rows_of(nodes), starts, counts)
        ranks, latest = limits.time_ranks, limits.time_limits
        if ranks is not None and latest is not None and roots is not None:
            kernels.cut_at_times(in_slot_order(ranks, index), latest, roots, starts, counts)
        if limits.excluded is not None:
            kernels.discount(limits.excluded, starts, counts)
        return Eligible(index, starts, counts, limits.gaps)

    def draw(self, eligible: Eligible, rule: HopRule) -> Drawn:
        return _Hop(eligible, rule, self.threads).draw(lambda neighbors: None)

    def numbering(self, num_nodes: int, seeds: Array, roots: Array | None) -> Numbering:
        seeds = seeds.copy()  # always writable, so each kernel is compiled once
        if roots is None and num_nodes + len(seeds) <= numbering.MOST_DIRECT:
            return DirectNumbering(num_nodes, seeds)
        return HashedNumbering(num_nodes, seeds, roots)

    def relabel(self, drawn: Drawn, table: Numbering, roots: Array | None) -> Drawn:
        inherited = None if roots is None else np.repeat(roots, np.diff(drawn.indptr))
        return drawn._replace(neighbors=table.add(drawn.neighbors, inherited))

    def draw_into(
        self, table: Numbering, eligible: Eligible, rule: HopRule, roots: Array | None
    ) -> Drawn:
        """Relabeling must go in order, so this thread does it while the others draw ahead."""
        if not isinstance(table, DirectNumbering):
            return super().draw_into(table, eligible, rule, roots)
        hop = _Hop(eligible, rule, self.threads)
        table.reserve(hop.size)
        return hop.draw(table.relabel)


class _Hop:
    """One draw. Every row's count is known first, so pieces of it can be filled in any order."""

    def __init__(self, eligible: Eligible, rule: HopRule, threads: Threads) -> None:
        self.eligible, self.rule, self.threads = eligible, rule, threads
        self.fanout = rule.fanout if rule.fanout >= 0 else np.iinfo(np.int64).max
        self.gaps = _NO_GAPS if eligible.gaps is None else eligible.gaps
        self.scores = None if rule.scores is None else scores_by_slot(rule, eligible.index)
        if self.scores is not None and rule.recheck:
            self._reread_weights(rule.recheck)
        self.indptr = self._count()
        self.size = int(self.indptr[-1])
        require_hop_fits(self.size)

    def draw(self, finish: Callable[[Array], None]) -> Drawn:
        """Draw every piece, and hand each one's neighbors to ``finish``, in order."""
        index, indptr = self.eligible.index, self.indptr
        neighbors, edge_ids = empty(self.size), empty(self.size)

        def fill(rows: slice) -> None:
            self._choose(rows, edge_ids)
            span = slice(indptr[rows.start], indptr[rows.stop])
            kernels.gather(index.neighbors, index.edge_ids, neighbors[span], edge_ids[span])

        def then(rows: slice) -> None:
            finish(neighbors[indptr[rows.start] : indptr[rows.stop]])

        work = indptr
        if self.scores is not None:
            work = work + pointers(self.eligible.counts) // WEIGHED_PER_DRAW
        self.threads.run(pieces_of(work, PIECE) if self.size else [], fill, then)
        return Drawn(indptr, neighbors, edge_ids)

    def _reread_weights(self, refuse: Callable[[], object]) -> None:
        starts, counts = self.eligible.starts, self.eligible.counts
        arrays: Any = self.rule.scores, self.eligible.index.edge_ids, self.scores, self.gaps

        def check(rows: slice) -> None:
            if not kernels.reread(starts[rows], counts[rows], *arrays):
                refuse()

        self.threads.run(pieces_of(pointers(counts) // WEIGHED_PER_DRAW, PIECE), check)

    def _count(self) -> Array:
        rule, starts, counts = self.rule, self.eligible.starts, self.eligible.counts
        if self.scores is not None and rule.skips_zero_weights:
            enough, positive = 1 if rule.replaces else self.fanout, empty(len(counts))
            kernels.count_positive(self.scores, self.gaps, starts, counts, enough, positive)
            counts = positive
        if rule.replaces:  # before the sum can overflow
            require_hop_fits(rule.fanout * int(np.count_nonzero(counts)))
        indptr = empty(len(counts) + 1)
        indptr[0] = 0
        kernels.count_taken(counts, self.fanout, rule.replaces, indptr)
        return indptr

    def _choose(self, rows: slice, chosen: Array) -> None:
        rule, starts, counts = self.rule, self.eligible.starts[rows], self.eligible.counts[rows]
        indptr = self.indptr[rows.start : rows.stop + 1]
        piece = starts, counts, indptr, rows.start, np.uint64(rule.key), chosen
        if self.scores is None and rule.replaces:
            kernels.with_replacement(*piece)
        elif self.scores is None:
            kernels.without_replacement(*piece, self.fanout)
        elif rule.replaces:
            kernels.raffle(*piece, self.scores, self.gaps)
        elif rule.ranks:
            kernels.highest(starts, counts, indptr, chosen, self.scores, self.gaps)
        else:
            kernels.race(*piece, self.scores, self.gaps)
        if self.scores is not None and rule.in_index_order:
            kernels.sort_rows(indptr, chosen)
        if len(self.gaps):
            kernels.step_over(self.gaps, starts, indptr, chosen)
