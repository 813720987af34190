"""Replay one row's draw, step by step. A draw is a pure function, so no other row is needed."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.counters import uniform
from workbench.graph.types import EdgeType
from workbench.sampling.backends import NUMPY
from workbench.sampling.backends.choosing import LATE, HopRule, choose, floyd, race_keys
from workbench.sampling.eligibility import Eligible
from workbench.sampling.engine import rule_for
from workbench.sampling.pools import Pool, competing
from workbench.sampling.request import Request
from workbench.sampling.result import Sample
from workbench.sampling.strategies import Strategy

Edge = tuple[EdgeType, int]


class Pick(NamedTuple):
    """Why one edge was picked. ``rolled`` differs from it where Floyd's method met a repeat."""

    reason: str
    picked: Edge
    rolled: Edge


class Replay(NamedTuple):
    eligible: int
    """How many edges competed."""
    total_score: float | None
    """Their summed weight or degree, where chances follow it."""
    steps: list[Pick]


def replay(sample: Sample, hop: int, edge_type: EdgeType, row: int, *, most: int = 64) -> Replay:
    """Draw one row again, and explain its first ``most`` picks."""
    graph, request, part = sample.graph, sample.request, sample.hops[hop][edge_type]
    members = next(m for m in competing(graph, request, hop) if graph.edge_sets[edge_type] in m)
    pool = Pool(members, request, NUMPY)
    rule = rule_for(pool, hop)
    roots = None if part.roots is None else part.roots[[row]]
    alone = pool.filter.eligible(part.frontier[[row]].astype(np.int64), roots)
    count = int(alone.counts[0])

    def edge_ids(positions: Array) -> Array:
        return alone.index.edge_ids[alone.slots(np.zeros_like(positions), positions)]

    def edge(position: int) -> Edge:
        edge_id = int(edge_ids(np.array([position]))[0])
        member = bisect_right(pool.first_ids, edge_id) - 1
        return members[member].type, edge_id - pool.first_ids[member]

    scores = None if rule.scores is None else rule.scores[edge_ids(np.arange(count))].astype(float)
    picks = _picks(alone, rule, request, row, scores, most) if rule.fanout else ()
    steps = [Pick(reason, edge(picked), edge(rolled)) for reason, picked, rolled in picks]
    return Replay(count, None if scores is None or rule.ranks else float(scores.sum()), steps)


def _picks(
    alone: Eligible, rule: HopRule, request: Request, row: int, scores: Array | None, most: int
) -> Iterator[tuple[str, int, int]]:
    """Yield the reason, the position picked and the position rolled."""
    count, rows = int(alone.counts[0]), np.array([row])
    if scores is None and not rule.replaces and not 0 <= rule.fanout < count:
        reason = f"No roll is needed: the fanout covers all {plural(count, 'eligible edge')}."
        yield from ((reason, position, position) for position in range(min(count, most)))
    elif scores is None and not rule.replaces:
        rolls, picks = (
            a[0, :most].tolist() for a in floyd(alone.counts, rule.fanout, rule.key, rows)
        )
        for last, (roll, pick) in enumerate(zip(rolls, picks, strict=True), count - rule.fanout):
            outcome = "which is free" if roll == pick else f"which is taken, so it takes {last}"
            yield f"Rolls {roll} out of positions 0 to {last}, {outcome}.", pick, roll
    else:
        # The row keeps its number, and so its random numbers, behind rows that are empty.
        starts, counts = (np.pad(array, (row, 0)) for array in (alone.starts, alone.counts))
        picks = choose(replace(alone, starts=starts, counts=counts), rule)[1][:most].tolist()
        first = "edge stored first" if request.seed_times is None else "oldest edge"
        for place, pick in enumerate(picks, 1):
            yield (
                _reason(rule, request.scoring, rows, scores, count, place, pick, first),
                pick,
                pick,
            )


def _reason(
    rule: HopRule,
    strategy: Strategy,
    row: Array,
    scores: Array | None,
    count: int,
    place: int,
    pick: int,
    tie_winner: str,
) -> str:
    if scores is None:
        return f"Rolls {pick} out of positions 0 to {count - 1}; it may come up again."
    if not strategy.unit:
        return f"Ranks {place} of {count:,}, {strategy.odds}."
    score = f"{strategy.unit} {scores[pick]:g}"
    if rule.ranks:
        return f"Ranks {place} of {count:,} with {score}; ties go to the {tie_winner}."
    if rule.replaces:
        return f"Wins a raffle with {score} out of {scores.sum():g}; it may win again."
    roll = uniform(rule.key, row, np.array([pick]))
    key, weight = race_keys(scores[[pick]], roll)[0], scores[pick]
    value = f"= {key:.3g}" if key <= LATE or not weight else f"> {LATE:.0e}"
    return f"Rolls u = {roll[0]:.3f}; -log(u) / {score} {value} is key {place}, lowest first."
