"""Tell one row's draw in words: step by step, or for one edge that it did not take."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.engine.backends.choosing import LATE, floyd
from workbench.engine.contest import Contest, Edge
from workbench.engine.result import Sample
from workbench.findings.words import listing, plural
from workbench.graph.ids import EdgeType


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
