"""Stage 2 of a hop: choose positions among each row's eligible edges.

Every chooser returns how many positions each row got, and the positions, row after row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.engine.backends.logarithm import log
from workbench.engine.eligibility import Eligible
from workbench.engine.strategies import are_chances
from workbench.graph.arrays import Array, cells, pointers
from workbench.graph.randomness import below, uniform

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
    xp, counts = eligible.xp, eligible.counts
    if rule.scores is None:
        chooser = _uniform_with_replacement if rule.replaces else _uniform
        return chooser(counts, rule, xp)
    taken, positions = _by_score(eligible, rule.scores, rule)
    if rule.in_index_order:
        rows = cells(pointers(taken, xp), xp)[0]
        positions = positions[xp.lexsort(xp.stack([positions, rows]))]
    return taken, positions


def _by_score(eligible: Eligible, by_id: Array, rule: HopRule) -> tuple[Array, Array]:
    xp, counts = eligible.xp, eligible.counts
    rows, positions = cells(pointers(counts, xp), xp)
    edge_ids = eligible.index.edge_ids[eligible.slots(rows, positions)]
    scores = by_id[edge_ids].astype(xp.float64)
    if rule.recheck and not are_chances(scores).all():
        rule.recheck()
    if rule.replaces:
        return _weighted_with_replacement(counts, rows, scores, rule, xp)
    keys = -scores if rule.ranks else race_keys(scores, uniform(rule.key, rows, positions), xp)
    if rule.skips_zero_weights:
        rows, positions, keys = (array[scores > 0] for array in (rows, positions, keys))
    return _lowest_keys(len(counts), rows, positions, keys, rule.fanout, xp)


def _uniform(counts: Array, rule: HopRule, xp: Any) -> tuple[Array, Array]:
    """A row with no more edges than the fanout takes them all, in order. The others draw."""
    taken = counts if rule.fanout < 0 else xp.minimum(counts, rule.fanout)
    rows, positions = cells(pointers(taken, xp), xp)
    drawing = taken < counts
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


def _uniform_with_replacement(counts: Array, rule: HopRule, xp: Any) -> tuple[Array, Array]:
    taken = (counts > 0) * rule.fanout
    rows, steps = cells(pointers(taken, xp), xp)
    return taken, below(counts[rows], rule.key, rows, steps)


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
    if fanout < 0:
        return xp.diff(indptr), positions[order]
    places = xp.arange(len(rows)) - indptr[rows]
    return xp.minimum(xp.diff(indptr), fanout), positions[order[places < fanout]]


def _weighted_with_replacement(
    counts: Array, rows: Array, weights: Array, rule: HopRule, xp: Any
) -> tuple[Array, Array]:
    """Hold a raffle. Tickets are integers, whose running sum is the same in any order of adding."""
    heaviest = xp.zeros(len(counts))
    xp.maximum.at(heaviest, rows, weights)
    shares = weights / xp.where(heaviest > 0, heaviest, 1)[rows]
    sold = pointers(xp.ceil(shares * TICKETS).astype(xp.int64), xp)
    indptr = pointers(counts, xp)
    first, totals = sold[indptr[:-1]], xp.diff(sold[indptr])

    taken = (totals > 0) * rule.fanout
    rows, steps = cells(pointers(taken, xp), xp)
    tickets = xp.minimum(below(totals[rows], rule.key, rows, steps), totals[rows] - 1)
    winners = xp.searchsorted(sold, first[rows] + tickets, side="right") - 1
    return taken, winners - indptr[rows]
