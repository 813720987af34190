"""Does each neighbor, and each set of neighbors, come up as often as it should?"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from workbench.checks.sampler.experiments import SHARES
from workbench.checks.sampler.tables import DrawTable, hashed
from workbench.checks.sampler.tallies import Alarm, Event, Question, Tally
from workbench.findings.words import listing

LONG = 16
"""From this degree on, stretches of a node's edges are tested together too."""


def bias_alarm(tables: Sequence[DrawTable], level: float) -> Alarm | None:
    """Return the plainest sign of bias. Independent rows give one with chance below ``level``."""
    for ask, share in _QUESTIONS:
        for table in tables:
            for kind, tally, describe in ask(table, level / len(tables) * share):
                if (index := tally.worst()) is not None:
                    return Alarm("biased-draws", kind, table, tally, index, describe(index))
    return None


def row_alarm(tables: Sequence[DrawTable], level: float) -> Alarm | None:
    """Return a sign of bias in one row alone, which holds however the rows of a call depend."""
    for table in tables:
        kind, tally, describe = next(_rows_and_calls(table, level / len(tables)))
        if (index := tally.worst()) is not None:
            return Alarm("biased-draws", kind, table, tally, index, describe(index))
    return None


def neighbor_tally(table: DrawTable, level: float) -> Tally:
    """Count every neighbor, at the level that ``bias_alarm`` gives this table."""
    (question,) = _neighbors(table, level * SHARES["neighbors"])
    return question.tally


def _neighbors(table: DrawTable, level: float) -> Iterator[Question]:
    law, hits = table.law, table.counts.sum(axis=(0, 1))
    places = np.unique(law.positions)
    trials = table.nodes.size * law.trials_per_row
    labels = table.neighbors[places].tolist()
    tally = _tally(table, "neighbor", labels, hits[places], trials, law.singles[places], level)
    yield Question("neighbor", tally, lambda i: _holds(table, places[i], "rows"))


def _subsets(table: DrawTable, level: float) -> Iterator[Question]:
    """Count whole rows where they can be listed, else every two neighbors."""
    law, names, trials = table.law, table.neighbors, table.nodes.size
    if law.fanout == 1:
        return
    if law.subsets:
        sets, chances = np.array([*law.subsets]), np.array([*law.subsets.values()])
        seen, wanted = np.sort(table.outcomes, axis=None), hashed(sets)
        hits = np.searchsorted(seen, wanted, side="right") - np.searchsorted(seen, wanted)
        words, code = "drew exactly the neighbors {}", "[row == {} for row in rows]"
    else:
        held = (table.counts > 0).reshape(trials, -1).astype(np.float32)
        pairs, together = np.triu_indices(law.degree, 1), (held.T @ held).astype(np.int64)
        sets, chances, hits = np.stack(pairs, axis=1), law.pairs[pairs], together[pairs]
        words, code = "drew both neighbors {}", "[set({}) <= set(row) for row in rows]"

    def describe(i: int) -> Event:
        named = listing(names[sets[i]], most=10)
        return Event(words.format(named), "rows", code.format(sets[i].tolist()))

    tally = _tally(table, "neighbors drawn together", names[sets], hits, trials, chances, level)
    yield Question("subset", tally, describe)


def _stretches(table: DrawTable, level: float) -> Iterator[Question]:
    """Count a hub's first eighth, first quarter and so on, where one neighbor is too rare to tell.

    The draws of one row depend on each other, so each row is asked for just one, at random.
    """
    law, rows = table.law, table.rows
    if law.degree < LONG:
        return
    picks = rows[
        np.arange(len(rows)), np.random.default_rng(0).integers(law.fanout, size=len(rows))
    ]
    hits, chances = np.bincount(picks, minlength=law.degree), law.singles / law.singles.sum()
    ends = np.arange(1, 8) * law.degree // 8
    orders: dict[str, ArrayLike] = {
        "first": law.positions,
        "lowest": table.neighbors,
        "lightest": law.weights,
    }
    for word, keys in orders.items():
        order = np.argsort(keys, kind="stable")

        def describe(i: int, word: str = word, order: np.ndarray = order) -> Event:
            stretch = sorted(order[: ends[i]].tolist())
            code = f"[place in {stretch} for row in rows for place in row]"
            return Event(f"drew one of the {ends[i]} {word} neighbors", "draws", code)

        sums = hits[order].cumsum()[ends - 1], len(rows), chances[order].cumsum()[ends - 1]
        tally = _tally(table, f"the {word} neighbors", ends, *sums, level / len(orders))
        yield Question("stretch", tally, describe)


def _rows_and_calls(table: DrawTable, level: float) -> Iterator[Question]:
    """Count each row of the batch, and each call, alone: the pooled count would drown it."""
    law = table.law
    for axis, kind, source in (0, "row", "[call[{}] for call in calls]"), (1, "call", "calls[{}]"):
        hits = table.counts.sum(axis=axis)
        trials = table.nodes.shape[axis] * law.trials_per_row

        def describe(i: int, kind: str = kind, source: str = source) -> Event:
            which, place = divmod(i, law.degree)
            event = _holds(table, place, source.format(which))
            return event._replace(words=f"{event.words}, in {kind} {which + 1} alone,")

        labels, chances = np.tile(table.neighbors, len(hits)), np.tile(law.singles, len(hits))
        axis_name = f"neighbor, {kind} after {kind}"
        tally = _tally(table, axis_name, labels, hits.ravel(), trials, chances, level / 2)
        yield Question(kind, tally, describe)


def _holds(table: DrawTable, place: int, rows: str) -> Event:
    law = table.law
    which = {0: "the first", law.degree - 1: "the last"}.get(place, f"number {place + 1}")
    words = f"drew the neighbor {table.neighbors[place]} ({which} of {law.degree})"
    if law.replace:
        return Event(words, "draws", f"[place == {place} for row in {rows} for place in row]")
    return Event(words, "rows", f"[{place} in row for row in {rows}]")


def _tally(
    table: DrawTable,
    axis: str,
    labels: ArrayLike,
    hits: ArrayLike,
    trials: int,
    chances: ArrayLike,
    level: float,
) -> Tally:
    counts = np.asarray(hits, dtype=np.int64)
    every = np.full(len(counts), trials)
    return Tally(table.title, axis, np.asarray(labels), counts, every, np.asarray(chances), level)


_QUESTIONS: tuple[tuple[Callable[[DrawTable, float], Iterator[Question]], float], ...] = (
    (_neighbors, SHARES["neighbors"]),
    (_subsets, SHARES["subsets"]),
    (_stretches, SHARES["parts"] / 2),
    (_rows_and_calls, SHARES["parts"] / 2),
)
