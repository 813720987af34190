"""The array back end: a hop in whole-array operations, which run on NumPy and on CuPy.

A hop has three stages: find each row's eligible edges, choose positions among them, and give the
nodes that stand there local ids. ``plain_loops`` is the gentler way in. This module defines what a
draw returns: a tuned back end overrides the stages or the whole, and must agree bit for bit.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from workbench.engine.batch import Batch, EdgeLists, Empty, Rows
from workbench.engine.request import Request, are_chances, row_sizes, time_ranks
from workbench.findings.limits import require_memory
from workbench.graph.arrays import (
    Array,
    array_module,
    cells,
    frozen,
    gpu_bytes,
    in_place,
    is_on_gpu,
    pair_keys,
    pointers,
    upload,
    wait_for,
)
from workbench.graph.core import Graph
from workbench.graph.ids import on_host
from workbench.graph.index import Index
from workbench.graph.randomness import below, uniform
from workbench.graph.sets import EdgeSet


class Drawn(NamedTuple):
    """Row pointers, and each drawn edge's neighbor and id."""

    indptr: Array
    neighbors: Array
    edge_ids: Array


class ArrayBackend:
    """Draws with the array module ``xp``. The ids in its batches have the type ``dtype``."""

    def __init__(self, name: str, xp: Any, dtype: Any = np.int64) -> None:
        self.name, self.xp, self.dtype = name, xp, dtype

    def draw_at_once(self, graph: Graph, request: Request) -> Batch | None:
        """Return the whole batch, if this back end has a way that skips the stages."""
        return None

    def edge_lists_at_once(self, graph: Graph, request: Request, empty: Empty) -> EdgeLists | None:
        """Return the batch as lists of edges, if this back end has a way that skips its rows."""
        return None

    def eligible(self, limits: Filter, nodes: Array, roots: Array | None) -> Eligible:
        """Find the edges that each of ``nodes`` may draw."""
        return limits.eligible(nodes, roots)

    def draw(self, eligible: Eligible, rule: HopRule) -> Drawn:
        """Choose positions in every row, then gather the edges that stand there."""
        require_hop_fits(_edges_touched(eligible, rule), self.xp)
        counts, positions = choose(eligible, rule)
        indptr, index = pointers(counts, self.xp), eligible.index
        slots = eligible.slots(cells(indptr, self.xp)[0], positions)
        return Drawn(indptr, index.neighbors[slots], index.edge_ids[slots].astype(self.dtype))

    def numbering(self, num_nodes: int, seeds: Array, roots: Array | None) -> Numbering:
        """Start the node table of one type."""
        return Numbering(num_nodes, seeds, roots, self.xp)

    def relabel(self, drawn: Drawn, table: Numbering, roots: Array | None) -> Drawn:
        """Turn the neighbors into local ids of ``table``. Each inherits its row's root."""
        inherited = None if roots is None else roots[cells(drawn.indptr, self.xp)[0]]
        return Drawn(drawn.indptr, table.add(drawn.neighbors, inherited), drawn.edge_ids)

    def draw_into(
        self, table: Numbering, eligible: Eligible, rule: HopRule, roots: Array | None
    ) -> Drawn:
        """Draw and relabel, which a tuned back end may overlap."""
        return self.relabel(self.draw(eligible, rule), table, roots)

    def list_edges(self, hops: Sequence[Rows], ends: Array, edge_ids: Array) -> None:
        """Fill in the hops' edges one after another, as ``EdgeLists`` has them."""
        first = 0
        for rows in hops:
            span = slice(first, first := first + len(rows.neighbors))
            ends[0, span], edge_ids[span] = rows.neighbors, rows.edge_ids
            ends[1, span] = rows.frontier.repeat(np.diff(rows.indptr))

    def resident(self, array: Array) -> Array:
        """Return one of the graph's arrays where this back end reads it, copied at most once."""
        if self.xp is np or is_on_gpu(array):
            return array
        device = self.xp, self.xp.cuda.runtime.getDevice()
        return copy_of([array], device, lambda: upload(array, self.xp))

    def resident_index(self, index: Index) -> Index:
        if self.xp is np:
            return index
        return Index(*(self.resident(array) for array in vars(index).values() if array is not None))


# Stage 1: find each row's eligible edges. Time and exclusion act only here.


@dataclass(frozen=True, eq=False)
class Eligible:
    """Row ``r`` may draw the *positions* ``0..counts[r]-1``.

    No list of edges is built, so a hub costs no more than a leaf. A row's eligible edges are a run
    of slots in the index: time shortens the run, and excluded slots are stepped over.
    """

    index: Index
    starts: Array
    """Where each row begins, counting only slots that are not excluded."""
    counts: Array
    gaps: Array | None
    """For each excluded slot, the number of slots before it that are not excluded."""
    xp: Any = np

    def slots(self, rows: Array, positions: Array) -> Array:
        """Return the slot of the index that each (row, position) stands for."""
        slots = self.starts[rows] + positions
        if self.gaps is None:
            return slots
        return slots + self.xp.searchsorted(self.gaps, slots, side="right")

    def last(self, count: int) -> Eligible:
        """Keep the last so many edges of each row, or all for -1. By time, those are the newest."""
        kept = row_sizes(self.counts, count)
        return replace(self, starts=self.starts + self.counts - kept, counts=kept)


@dataclass(frozen=True, eq=False)
class Filter:
    """One request's limits on one set of edges, with its arrays where the back end keeps them."""

    index: Index
    excluded: Array | None
    """The excluded slots, in order."""
    time_ranks: Array | None
    time_limits: Array | None
    """For each seed, the first time rank that is too late."""
    xp: Any = np

    def eligible(self, nodes: Array, roots: Array | None) -> Eligible:
        """Return the eligible edges of each node; ``roots`` says whose time bounds it."""
        xp, index, ranks = self.xp, self.index, self.time_ranks
        starts, ends = index.spans(nodes, xp)
        if ranks is not None and self.time_limits is not None:
            limits = self.time_limits[roots]
            ends = bisect(
                starts, ends, lambda r, slots: ranks[index.edge_ids[slots]] < limits[r], xp
            )
        if self.excluded is not None:
            starts, ends = (end - xp.searchsorted(self.excluded, end) for end in (starts, ends))
        return Eligible(index, starts, ends - starts, self.gaps, xp)

    @property
    def gaps(self) -> Array | None:
        return None if self.excluded is None else self.excluded - self.xp.arange(len(self.excluded))


def bisect(low: Array, high: Array, holds: Callable[[Array, Array], Array], xp: Any = np) -> Array:
    """Search many ranges at once for the first place where ``holds(row, place)`` is false."""
    low, high = low.copy(), high.copy()
    while len(rows := xp.flatnonzero(low < high)):
        middle = (low[rows] + high[rows]) // 2
        passed = holds(rows, middle)
        low[rows] = xp.where(passed, middle + 1, low[rows])
        high[rows] = xp.where(passed, high[rows], middle)
    return low


def time_limits(edges: EdgeSet, request: Request) -> Array:
    """Return, for each seed, how many of the edges' distinct times are early enough."""
    distinct = time_ranks(edges)[0]
    xp, side = array_module(distinct), "right" if request.convention.includes_seed_time else "left"

    def limits(times: Array) -> Array:
        if times.dtype == distinct.dtype:
            return xp.searchsorted(
                distinct, on_host(times) if xp is np else xp.asarray(times), side
            )
        known, bounds = edges.derived("times on host", lambda: on_host(distinct)), on_host(times)
        low, high = np.zeros(len(times), np.int64), np.full(len(times), len(distinct))
        return xp.asarray(bisect(low, high, lambda r, i: request.in_time(known[i], bounds[r])))

    by_type = in_place(request.seed_times or {}).values()
    return xp.concatenate([xp.empty(0, np.int64), *map(limits, by_type)])


# Stage 2: choose positions among them


TICKETS = 2.0**32
"""With replacement, a row's heaviest edge holds this many tickets and the rest their share."""

LATE = 2.0**900
"""A race's key past this would soon overflow, so it grows as its square root, in the same order."""

SLACK = 1 + 1e-9
"""Far more than the rounding in a key, for a back end that rules edges out by a bound."""


@dataclass(frozen=True, eq=False)
class HopRule:
    """The request's rules for one fanout, and the key of that hop's random numbers."""

    fanout: int
    replaces: bool
    ranks: bool
    skips_zero_weights: bool
    key: int
    scores: Array | None
    """A number for each edge id, unless the draw is uniform."""
    in_index_order: bool = False
    recheck: Callable[[], object] | None = None
    """Given where the scores may have been edited since the last draw. It refuses faulty ones."""


def choose(eligible: Eligible, rule: HopRule) -> tuple[Array, Array]:
    """Return how many positions each row got, and the positions, row after row."""
    xp = eligible.xp
    if rule.scores is None:
        return _uniformly(eligible.counts, rule, xp)
    taken, positions = _by_score(eligible, rule.scores, rule)
    if rule.in_index_order:
        rows = cells(pointers(taken, xp), xp)[0]
        positions = positions[xp.lexsort(xp.stack([positions, rows]))]
    return taken, positions


def _uniformly(counts: Array, rule: HopRule, xp: Any) -> tuple[Array, Array]:
    taken = row_sizes(counts, rule.fanout, rule.replaces)
    rows, steps = cells(pointers(taken, xp), xp)
    if rule.replaces:
        return taken, below(counts[rows], rule.key, rows, steps)
    # A row with no more edges than the fanout takes them all, in order. The others draw.
    positions, drawing = steps, taken < counts
    if rule.fanout > 0 and len(long := xp.flatnonzero(drawing)):
        positions[drawing[rows]] = floyd(counts[long], rule.fanout, rule.key, long, xp)[1].ravel()
    return taken, positions


def floyd(counts: Array, fanout: int, key: int, rows: Array, xp: Any = np) -> tuple[Array, Array]:
    """Choose ``fanout`` of ``counts`` positions by Floyd's method; return the rolls and choices.

    Step ``j`` rolls a position up to ``last[j] = count - fanout + j``. If that position is already
    chosen it takes ``last[j]``, which no earlier step could reach. Every subset is equally likely.
    """
    steps, lines = xp.arange(fanout), xp.arange(len(rows))[:, None]
    last = (counts - fanout)[:, None] + steps
    rolls = below(last + 1, key, rows[:, None], steps)

    # A roll is already chosen if an earlier step rolled it too ...
    order = xp.argsort(rolls, axis=1, kind="stable")
    in_order = rolls[lines, order]
    taken = xp.zeros(rolls.shape, dtype=bool)
    taken[lines, order[:, 1:]] = in_order[:, 1:] == in_order[:, :-1]
    # ... or if it is the last position of an earlier step whose own roll was already chosen.
    line, step = xp.nonzero((rolls >= last[:, :1]) & (rolls < last))
    earlier = rolls[line, step] - last[line, 0]
    while (follows := taken[line, earlier] & ~taken[line, step]).any():
        taken[line[follows], step[follows]] = True
    return rolls, xp.where(taken, last, rolls)


def _by_score(eligible: Eligible, by_id: Array, rule: HopRule) -> tuple[Array, Array]:
    xp, counts = eligible.xp, eligible.counts
    rows, positions = cells(pointers(counts, xp), xp)
    edge_ids = eligible.index.edge_ids[eligible.slots(rows, positions)]
    scores = by_id[edge_ids].astype(xp.float64)
    if rule.recheck and not are_chances(scores).all():
        rule.recheck()
    if rule.replaces:
        return _raffle(counts, rows, scores, rule, xp)
    keys = -scores if rule.ranks else race_keys(scores, uniform(rule.key, rows, positions), xp)
    if rule.skips_zero_weights:
        rows, positions, keys = (array[scores > 0] for array in (rows, positions, keys))
    return _lowest_keys(len(counts), rows, positions, keys, rule.fanout, xp)


def race_keys(weights: Array, rolls: Array, xp: Any = np) -> Array:
    """Return each edge's finishing time in a race where its weight is its speed.

    The first to finish is drawn in proportion to weight, and so is each next among the rest. An
    edge of weight 0 never finishes. The usual key ``u ** (1 / w)`` would underflow.
    """
    distances = -log(rolls, xp)
    with np.errstate(all="ignore"):
        keys, late = distances / weights, xp.sqrt(distances / (weights * LATE)) * LATE
        return xp.where(weights > 0, xp.where(keys > LATE, late, keys), xp.inf)


def _lowest_keys(
    num_rows: int, rows: Array, positions: Array, keys: Array, fanout: int, xp: Any
) -> tuple[Array, Array]:
    """Take each row's lowest keys, lowest first. Ties go to the lower position."""
    order = xp.argsort(keys + 0.0, kind="stable")  # + 0.0 makes -0.0 sort as 0.0 on a GPU too
    order = order[xp.argsort(rows[order], kind="stable")]
    indptr = xp.searchsorted(rows, xp.arange(num_rows + 1))
    taken, places = row_sizes(xp.diff(indptr), fanout), xp.arange(len(rows)) - indptr[rows]
    return taken, positions[order if fanout < 0 else order[places < fanout]]


def _raffle(
    counts: Array, rows: Array, weights: Array, rule: HopRule, xp: Any
) -> tuple[Array, Array]:
    """Draw by weight, with replacement: each draw picks one of its row's tickets."""
    sold = sell_tickets(weights, rows, len(counts), xp)
    indptr = pointers(counts, xp)
    first, totals = sold[indptr[:-1]], xp.diff(sold[indptr])

    taken = (totals > 0) * rule.fanout
    rows, steps = cells(pointers(taken, xp), xp)
    tickets = xp.minimum(below(totals[rows], rule.key, rows, steps), totals[rows] - 1)
    winners = xp.searchsorted(sold, first[rows] + tickets, side="right") - 1
    return taken, winners - indptr[rows]


def sell_tickets(weights: Array, rows: Array, num_rows: int, xp: Any = np) -> Array:
    """Return the running sum of the edges' tickets: integers, so the order of adding is free."""
    heaviest = xp.zeros(num_rows)
    xp.maximum.at(heaviest, rows, weights)
    shares = weights / xp.where(heaviest > 0, heaviest, 1)[rows]
    return pointers(xp.ceil(shares * TICKETS).astype(xp.int64), xp)


LN2 = 0.6931471805599453
SQRT_HALF = 0.7071067811865476
COEFFICIENTS = tuple(1 / n for n in range(21, 0, -2))
"""The series of ``atanh(s) / s`` in ``s**2``, highest power first."""


def log(x: Array, xp: Any = np) -> Array:
    """Return the natural logarithm of positive float64 values, to about 1e-15 relative.

    Library logs differ in the last bit between NumPy, LLVM and CUDA, which would reorder near ties.
    This one uses only +, -, * and /, each rounded on its own: a port must not fuse them.

    >>> log(np.array([0.5, 1.0])).tolist()
    [-0.6931471805599453, 0.0]
    """
    mantissa, exponent = xp.frexp(x)
    low = mantissa < SQRT_HALF
    mantissa, exponent = xp.where(low, mantissa * 2.0, mantissa), exponent - low
    s = (mantissa - 1.0) / (mantissa + 1.0)  # log(mantissa) = 2 atanh(s), and |s| < 0.172
    square, series = s * s, xp.zeros_like(s)
    for coefficient in COEFFICIENTS:
        series = series * square + coefficient
    return exponent * LN2 + 2.0 * s * series


# Stage 3: give the nodes that were drawn local ids, in order of first appearance


class Numbering:
    """A growing node table of one type. It starts with the seeds as given, repeats and all.

    With ``roots``, a node is a new entry for every seed that reaches it.

    >>> table = Numbering(10, np.array([7, 7]), None)
    >>> table.add(np.array([9, 7, 3, 9]), None).tolist(), table.ids.tolist()
    ([2, 0, 3, 2], [7, 7, 9, 3])
    """

    def __init__(self, num_nodes: int, seeds: Array, roots: Array | None, xp: Any = np) -> None:
        self.num_nodes, self.ids, self.roots, self.xp = num_nodes, seeds, roots, xp

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, ids: Array, roots: Array | None) -> Array:
        """Append the nodes not seen before, and return the local id of every one of ``ids``."""
        xp, known = self.xp, len(self)
        ids = xp.concatenate([self.ids, ids])
        roots = None if roots is None else xp.concatenate([self.roots, roots])
        keys = ids if roots is None else pair_keys(roots, ids, self.num_nodes)
        _, firsts, groups = xp.unique(keys, return_index=True, return_inverse=True)

        kept = xp.arange(len(ids)) < known
        kept[firsts] = True
        self.ids, self.roots = ids[kept], None if roots is None else roots[kept]
        local_ids = xp.cumsum(kept) - 1
        return local_ids[firsts][groups[known:]]

    def close(self) -> None:
        """Say that nothing more will be added, so that any scratch memory can serve again."""


# Memory


BYTES_PER_DRAW = 96
"""About what one drawn or weighed edge takes at the peak, temporaries included."""


def require_hop_fits(edges: int, xp: Any = np) -> None:
    """Refuse a hop that would pass the memory limit, before anything of its size is allocated."""
    size, what = edges * BYTES_PER_DRAW, f"A hop over {edges:,} edges"
    require_memory(size, what, argument="fanouts", gpu_bytes=gpu_bytes(xp))


def _edges_touched(eligible: Eligible, rule: HopRule) -> int:
    counts = eligible.counts
    if rule.replaces:  # the sum of the rows might overflow
        edges = rule.fanout * int((counts > 0).sum())
    else:
        edges = int(row_sizes(counts, rule.fanout).sum())
    if rule.scores is not None:  # every eligible edge is weighed
        edges = max(edges, int(counts.sum()))
    return edges


Copy = TypeVar("Copy")

_copies: dict[Hashable, Any] = {}


def copy_of(originals: Sequence[Any], purpose: Hashable, build: Callable[[], Copy]) -> Copy:
    """Return what ``build`` makes from ``originals``, once. It goes when any of them does."""
    key = (purpose, *map(id, originals))
    if key not in _copies:
        for original in originals:
            weakref.finalize(original, _copies.pop, key, None)
        _copies[key] = build()
    return _copies[key]


def in_slot_order(values: Array, index: Index) -> Array:
    """Return a value for each slot in place of each edge id, so that a row's lie side by side."""

    def build() -> Array:
        ordered = frozen(values[index.edge_ids])
        wait_for(array_module(ordered))
        return ordered

    return copy_of([values, index.edge_ids], "slot order", build)


def scores_by_slot(rule: HopRule, index: Index) -> Array:
    """Scores that may have been edited get only room: each hop fills in its own rows anew."""
    scores = rule.scores
    assert scores is not None
    if not rule.recheck:
        return in_slot_order(scores, index)
    empty = array_module(scores).empty
    return copy_of([scores, index.edge_ids], "room", lambda: empty(len(scores), dtype=scores.dtype))
