"""Tell one row's draw in words: step by step, or for one edge that it did not take."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.engine.backends.arrays import LATE, Eligible, HopRule, choose, floyd, race_keys
from workbench.engine.backends.dispatch import NUMPY
from workbench.engine.hop_loop import Pool, competing, rule_for
from workbench.engine.samples import Hop, Sample
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.ids import EdgeType
from workbench.graph.randomness import uniform

EXACT_UP_TO = 100
"""Past this fanout, the race's cut-off hardly varies, and its mean stands in for it."""
_STEP = 0.1
"""With many distinct weights, those within this much of each other's logarithm count as one."""


def race_chances(weights: Array, asked: Array, fanout: int) -> Array:
    """Return the chance of each position ``asked``. The weights are above 0, and over a fanout.

    An edge finishes the race at an exponential time, and is taken if fewer than ``fanout`` others
    have finished by then. That is integrated over time; the error is under a tenth of a percent.

    >>> race_chances(np.array([1.0, 1.0, 2.0]), np.array([0, 2]), 2).round(4).tolist()
    [0.5833, 0.8333]
    """
    logs = np.log(weights)
    speeds, group, sizes = np.unique(logs, return_inverse=True, return_counts=True)
    if len(speeds) > 64:
        _, group, sizes = np.unique(np.round(logs / _STEP), return_inverse=True, return_counts=True)
        speeds = np.bincount(group, logs) / sizes
    step = 0.6 / np.sqrt(min(fanout, EXACT_UP_TO) + 3)
    times = np.arange(-logs.max() - np.log(len(logs)) - 14, 4 - logs.min(), step)  # logarithms too
    finished = -np.expm1(-_rates(speeds, times))
    expected = sizes @ finished
    if fanout > EXACT_UP_TO:
        cut_off = np.interp(fanout, expected, times)
        return -np.expm1(-_rates(logs[asked], np.array([cut_off])))[:, 0]

    # The number that have finished has this generating function, which a Fourier transform reads.
    most = int(fanout + 10 * np.sqrt(fanout) + 20)
    times, finished = times[expected < most], finished[:, expected < most]
    points = min(2 * most, len(weights)) + 1 | 1
    turns = np.exp(-2j * np.pi * np.arange(points // 2 + 1) / points) - 1
    together = sum(
        size * np.log(1 + np.outer(p, turns)) for size, p in zip(sizes, finished, strict=True)
    )
    chances = []
    for position, rates in zip(asked, _rates(logs[asked], times), strict=True):
        others = np.exp(together) / (1 + np.outer(finished[group[position]], turns))
        has_room = np.fft.irfft(others, points)[:, :fanout].sum(axis=1)
        chances.append(step * (rates * np.exp(-rates)) @ has_room)
    return np.clip(chances, 0, 1)


def _rates(log_speeds: Array, log_times: Array) -> Array:
    return np.exp(np.add.outer(log_speeds, log_times).clip(-700, 700))


Edge = tuple[EdgeType, int]


@dataclass(frozen=True, eq=False)
class Contest:
    """A *position* counts the row's eligible edges from 0."""

    hop: Hop
    row: int

    @cached_property
    def pool(self) -> Pool:
        graph, request = self.hop.graph, self.hop.request
        own = graph.edge_sets[self.hop.edge_type]
        members = next(m for m in competing(graph, request, self.hop.number) if own in m)
        return Pool(members, request, NUMPY)

    @cached_property
    def rule(self) -> HopRule:
        return rule_for(self.pool, self.hop.number)

    @cached_property
    def eligible(self) -> Eligible:
        roots = None if self.hop.roots is None else self.hop.roots[[self.row]]
        return self.pool.filter.eligible(self.hop.frontier[[self.row]].astype(np.int64), roots)

    @property
    def count(self) -> int:
        return int(self.eligible.counts[0])

    @cached_property
    def edge_ids(self) -> Array:
        """The id in the pool of the edge at each position."""
        positions = np.arange(self.count)
        return self.eligible.index.edge_ids[self.eligible.slots(0 * positions, positions)]

    def edge_at(self, position: int) -> Edge:
        edge_id, firsts = int(self.edge_ids[position]), self.pool.first_ids
        member = bisect_right(firsts, edge_id) - 1
        return self.pool.members[member].type, edge_id - firsts[member]

    def position_of(self, edge_id: int) -> int | None:
        """Return where one of the hop's own edges stands; None if it is not eligible."""
        member = [edges.type for edges in self.pool.members].index(self.hop.edge_type)
        found = np.flatnonzero(self.edge_ids == edge_id + self.pool.first_ids[member])
        return int(found[0]) if len(found) else None

    @cached_property
    def scores(self) -> Array | None:
        return None if self.rule.scores is None else self.rule.scores[self.edge_ids].astype(float)

    @cached_property
    def picks(self) -> Array:
        """The positions that the engine takes, in order."""
        # The row keeps its number, and so its random numbers, behind rows that are empty.
        alone = self.eligible
        starts, counts = (np.pad(array, (self.row, 0)) for array in (alone.starts, alone.counts))
        return choose(replace(alone, starts=starts, counts=counts), self.rule)[1]

    def rolls(self, positions: Array) -> Array:
        """Return the random numbers of some edges in a race."""
        return uniform(self.rule.key, np.full(len(positions), self.row), positions)

    @cached_property
    def keys(self) -> Array:
        """What a draw by score without replacement sorts by, lowest first."""
        assert self.scores is not None
        if self.rule.ranks:
            return -self.scores
        return race_keys(self.scores, self.rolls(np.arange(self.count)))

    def rank_of(self, position: int) -> int:
        own = self.keys[position]
        return 1 + int((self.keys < own).sum() + (self.keys[:position] == own).sum())

    def chances(self, positions: Array) -> Array:
        """Return the chance that the row holds each of these, at least once."""
        rule, scores, count = self.rule, self.scores, self.count
        fanout = count if rule.fanout < 0 else rule.fanout
        if not (fanout and len(positions)):
            return np.zeros(len(positions))
        if rule.replaces:
            weights = np.ones(count) if scores is None else scores / (scores.max() or 1)
            return 1 - (1 - weights[positions] / (weights.sum() or 1)) ** fanout
        if scores is None:
            return np.full(len(positions), min(fanout / count, 1.0))
        runners = scores > 0
        if rule.ranks or runners.sum() <= fanout:  # nothing is left to chance
            return np.isin(positions, self.picks).astype(float)
        chances, runs = np.zeros(len(positions)), runners[positions]
        places = np.cumsum(runners)[positions[runs]] - 1
        chances[runs] = race_chances(scores[runners], places, fanout).clip(1e-12, 1 - 1e-12)
        return chances


class Pick(NamedTuple):
    """Why one edge was picked. ``rolled`` differs from it where Floyd's method met a repeat."""

    reason: str
    picked: Edge
    rolled: Edge


class Replay(NamedTuple):
    contest: Contest
    steps: list[Pick]


def replay(sample: Sample, hop: int, edge_type: EdgeType, row: int, *, most: int = 64) -> Replay:
    """Draw one row again, and explain its first ``most`` picks."""
    contest = Contest(sample.hops[hop][edge_type], row)
    picks = _picks(contest, most) if contest.rule.fanout else ()
    steps = [
        Pick(why, contest.edge_at(picked), contest.edge_at(rolled)) for why, picked, rolled in picks
    ]
    return Replay(contest, steps)


def _picks(contest: Contest, most: int) -> Iterator[tuple[str, int, int]]:
    """Yield the reason, the position picked and the position rolled."""
    rule, count = contest.rule, contest.count
    if rule.scores is not None or rule.replaces:
        for place, pick in enumerate(contest.picks[:most].tolist(), 1):
            yield _reason(contest, place, pick), pick, pick
    elif not 0 <= rule.fanout < count:
        reason = f"No roll is needed: the fanout covers all {plural(count, 'eligible edge')}."
        yield from ((reason, position, position) for position in range(min(count, most)))
    else:
        drawn = floyd(contest.eligible.counts, rule.fanout, rule.key, np.array([contest.row]))
        rolls, picks = (array[0, :most].tolist() for array in drawn)
        for last, (roll, pick) in enumerate(zip(rolls, picks, strict=True), count - rule.fanout):
            outcome = "which is free" if roll == pick else f"which is taken, so it takes {last}"
            yield f"Rolls {roll} out of positions 0 to {last}, {outcome}.", pick, roll


def _reason(contest: Contest, place: int, pick: int) -> str:
    strategy, scores, count = contest.hop.request.scoring, contest.scores, contest.count
    if scores is None:
        return f"Rolls {pick} out of positions 0 to {count - 1}; it may come up again."
    if not strategy.unit:
        return f"Ranks {place} of {count:,}, {strategy.odds}."
    score = _score(contest, pick)
    if contest.rule.ranks:
        return f"Ranks {place} of {count:,} with {score}; {_ties(contest)}."
    if contest.rule.replaces:
        return f"Wins a raffle with {score} out of {scores.sum():g}; it may win again."
    return f"Rolls {_race(contest, pick)} is key {place}, lowest first."


def why_not(contest: Contest, position: int) -> str:
    """Say how the engine came to pass over an eligible edge."""
    rule, picks, count = contest.rule, contest.picks, contest.count
    if not len(picks):
        return "The fanout is 0." if not rule.fanout else "No edge of the row has a weight above 0."
    if contest.scores is None or rule.replaces:
        taken = listing(picks.tolist(), most=15)
        return (
            f"It stands at position {position:,} of 0 to {count - 1:,}, and the row took {taken}."
        )
    rank, last = f"{contest.rank_of(position):,} of {count:,}", int(picks[-1])
    if not rule.ranks:
        cut_off = f"the cut-off was key {len(picks):,}, {_key(contest, last)}"
        return f"It rolled {_race(contest, position)}, which is key {rank}; {cut_off}."
    if not contest.hop.request.scoring.unit:
        odds = contest.hop.request.scoring.odds
        said = f"It ranks {rank}, {odds}; the cut-off is rank {len(picks):,}"
    else:
        own, least = _score(contest, position), _score(contest, last)
        said = f"It ranks {rank} with {own}; the cut-off is {least}"
    return (
        f"{said}, and {_ties(contest)}."
        if contest.keys[position] == contest.keys[last]
        else f"{said}."
    )


def _score(contest: Contest, position: int) -> str:
    assert contest.scores is not None
    return f"{contest.hop.request.scoring.unit} {contest.scores[position]:g}"


def _race(contest: Contest, position: int) -> str:
    roll, key = contest.rolls(np.array([position]))[0], _key(contest, position)
    return f"u = {roll:.3f}; -log(u) / {_score(contest, position)} = {key}"


def _key(contest: Contest, position: int) -> str:
    key = contest.keys[position]
    return f"over {LATE:.0e}" if LATE < key < np.inf else f"{key:.3g}"


def _ties(contest: Contest) -> str:
    is_timed = contest.hop.request.seed_times is not None
    return f"ties go to the {'oldest edge' if is_timed else 'edge stored first'}"


class Odds(NamedTuple):
    """How one row drew, for the inspector."""

    summary: str
    chance: Callable[[int], float | None]
    """Takes an edge id. None where the edge is not eligible, or has no one chance."""
    why_not: Callable[[int], str]
    """Says how the engine came to pass over an eligible edge."""
    is_rough: bool = False
