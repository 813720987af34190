"""Do two rows draw the same positions more often, or less often, than independent rows would?

Rows are paired off so that none is in two pairs. The matches are then exactly binomial.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from workbench.checks.sampler.binomial import p_values
from workbench.checks.sampler.experiments import SHARES
from workbench.checks.sampler.tables import DrawTable
from workbench.checks.sampler.tallies import Alarm, Event, Tally
from workbench.findings.words import plural
from workbench.graph.arrays import Array

_SAME = "drew the same positions"


def correlation_alarm(
    tables: Sequence[DrawTable], level: float, fresh: bool, kind: str | None = None
) -> Alarm | None:
    """Return the strongest sign that rows move together. ``fresh``: each call had its own state.

    Calls that repeat each other also upset the count of matching rows, but by less. Pass ``kind``
    to look for one kind of correlation in a sampler that is known not to be biased.
    """
    each = level / max(len(tables), 1) * SHARES["pairs of rows"] / 4
    alarms = [
        alarm
        for table in tables
        for alarm in (*_within(table, each, fresh), *_across_hops(table, tables, each))
        if (alarm.kind == kind if kind else not _is_explained_by_bias(alarm))
    ]
    return max(alarms, key=_strength, default=None)


def _strength(alarm: Alarm) -> tuple[float, int]:
    """Return how far the matches are on the way from chance to always; then the plainer law."""
    tally, i = alarm.tally, alarm.index
    surplus = (tally.hits[i] / tally.trials[i] - tally.chances[i]) / (1 - tally.chances[i])
    return round(surplus, 1) if surplus > 0 else -1 - surplus, -alarm.table.law.degree


def _within(table: DrawTable, level: float, fresh: bool) -> Iterator[Alarm]:
    calls, rows = table.nodes.shape
    shifts = [s for s in (1, -1, 2, -2) if abs(s) < rows and calls > 1]
    families = {
        "rows": ("rows apart", [(0, lag) for lag in range(1, min(rows, 513))]),
        "states" if fresh else "calls": (
            "calls apart",
            [(lag, 0) for lag in range(1, min(calls, 129))],
        ),
        "shifted": ("rows apart, in the next call", [(1, shift) for shift in shifts]),
    }
    for kind, (axis, offsets) in families.items():
        if offsets:
            matches = [_matches(table.outcomes, *offset) for offset in offsets]
            labels = [across or down for down, across in offsets]
            tally = _tally(table, axis, labels, matches, level)
            if (index := _worst(tally)) is not None:
                event = _describe(kind, *offsets[index])
                yield Alarm("correlated-draws", kind, table, tally, index, event)


def _across_hops(table: DrawTable, tables: Sequence[DrawTable], level: float) -> Iterator[Alarm]:
    before = [other for other in tables if other.law == table.law and other.hop < table.hop]
    for other in before:
        width = min(table.nodes.shape[1], other.nodes.shape[1])
        matches = table.outcomes[:, :width] == other.outcomes[:, :width]
        tally = _tally(table, "hop", [other.hop + 1], [matches], level / len(before))
        if _worst(tally) is not None:
            words = f"A row of hop {other.hop + 1} and the same row of hop {table.hop + 1} {_SAME}"
            code = "[a == b for one, two in zip(earlier, calls) for a, b in zip(one, two)]"
            yield Alarm(
                "correlated-draws", "hops", table, tally, 0, Event(words, "pairs", code), other
            )


def _matches(outcomes: Array, down: int, across: int) -> Array:
    """Compare each row with the one ``down`` calls later and ``across`` rows on."""
    if down == 0:
        return _matches(outcomes.T, across, 0)
    firsts = np.flatnonzero(np.arange(len(outcomes) - down) // down % 2 == 0)
    width = outcomes.shape[1] - abs(across)
    left, right = max(-across, 0), max(across, 0)
    return outcomes[firsts, left : left + width] == outcomes[firsts + down, right : right + width]


def _tally(
    table: DrawTable, axis: str, labels: list[int], matches: list[Array], level: float
) -> Tally:
    hits, trials = np.array([(np.count_nonzero(m), m.size) for m in matches]).T
    chances = np.full(len(hits), table.law.match)
    return Tally(table.title, axis, np.array(labels), hits, trials, chances, level)


def _worst(tally: Tally) -> int | None:
    """Too many matches say more than too few."""
    surplus = tally.worst(tally.hits > tally.trials * tally.chances)
    return tally.worst() if surplus is None else surplus


def _is_explained_by_bias(alarm: Alarm) -> bool:
    """Bias alone changes the matches too. So they must also defy the frequencies that were seen."""
    one, other = alarm.table.outcomes, (alarm.earlier or alarm.table).outcomes
    seen, index = np.unique(np.append(one, other), return_inverse=True)
    halves = np.split(index, [one.size])
    first, second = (np.bincount(half, minlength=len(seen)) / len(half) for half in halves)
    tally, i = alarm.tally, alarm.index
    rate, as_seen = tally.hits[i] / tally.trials[i], first @ second
    is_between = (rate - tally.chances[i]) * (rate - as_seen) <= 0
    return bool(is_between or p_values(tally.hits[i], tally.trials[i], as_seen) > tally.event_level)


def _describe(kind: str, down: int, across: int) -> Event:
    which = {
        "rows": f"Nodes of equal degree, {plural(across, 'row')} apart in one call,",
        "calls": f"One node, in two calls {down} apart on one sampler,",
        "states": "One node, under two different random states,",
        "shifted": f"A row, and in the next call the row {across:+d} from it,",
    }[kind]
    ends = (
        f"one[{-across}:], two" if across < 0 else f"one, two[{across}:]" if across else "one, two"
    )
    later = f"calls[{down}:]" if down else "calls"
    code = f"[a == b for one, two in zip(calls, {later}) for a, b in zip({ends})]"
    return Event(f"{which} {_SAME}", "pairs", code)
