"""Run the experiments, tell bias from correlation, and shrink either."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.statistics import (
    FALSE_ALARM,
    LEVEL,
    SHARES,
    Alarm,
    DrawTable,
    Event,
    Question,
    Tally,
    hashed,
    p_values,
    tabulate,
)
from workbench.checks.sampler.trials import Failure, Trials, reachable, renumbered, shrink
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array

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
            tally = _pair_tally(table, axis, labels, matches, level)
            if (index := _worst(tally)) is not None:
                event = _describe(kind, *offsets[index])
                yield Alarm("correlated-draws", kind, table, tally, index, event)


def _across_hops(table: DrawTable, tables: Sequence[DrawTable], level: float) -> Iterator[Alarm]:
    before = [other for other in tables if other.law == table.law and other.hop < table.hop]
    for other in before:
        width = min(table.nodes.shape[1], other.nodes.shape[1])
        matches = table.outcomes[:, :width] == other.outcomes[:, :width]
        tally = _pair_tally(table, "hop", [other.hop + 1], [matches], level / len(before))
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


def _pair_tally(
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


CLEAR = 8
"""Shrinking draws enough rows to put the fault this many standard deviations out."""

MOST_CALLS = 4000
"""For one trial while shrinking. A faint bias keeps several seeds, to get its rows sooner."""


@dataclass
class Counted:
    """What the experiments gave."""

    tallies: list[Tally] = field(default_factory=list)
    """Each table's count of single neighbors."""
    failure: Failure | None = None
    """The first alarm, or the first bad batch."""


def first_look(case: Case) -> Case:
    """Return a twentieth of an experiment, which is enough for a gross fault."""
    return replace(case, repeats=min(max(case.repeats // 20, 4), case.repeats))


def count_draws(trials: Trials, cases: Sequence[Case], *, briefly: bool = False) -> Counted:
    """Run the experiments up to the first alarm. ``briefly`` passes over bad batches."""
    counted, level = Counted(), LEVEL * (SHARES["first look"] if briefly else 1)
    for case in map(first_look, cases) if briefly else cases:
        batches, failures = trials.run(case)
        if failures:
            counted.failure = counted.failure or failures[0]
            if briefly and not failures[0].is_fatal:
                continue
            break
        tables = tabulate(case, trials.request, batches)
        counted.tallies += [neighbor_tally(table, level / len(tables)) for table in tables]
        if alarm := any_alarm(tables, level, case.fresh):
            counted.failure = _second_opinion(trials, _failure(alarm, case))
            break
    return counted


def any_alarm(tables: Sequence[DrawTable], level: float, fresh: bool = False) -> Alarm | None:
    """Rows that move together also skew the counts, so correlation is looked for first."""
    return correlation_alarm(tables, level, fresh) or bias_alarm(tables, level)


def _second_opinion(trials: Trials, failure: Failure) -> Failure:
    """Settle whether it is bias or correlation, since each can trip the other's tests.

    Every call now goes to a new sampler, with another random state and the seeds in another
    order. Whatever moves together, the draws of any one node are then independent. If those are
    still off, the sampler is biased.
    """
    assert failure.alarm
    if (table := failure.alarm.table).hop == 0:
        focused = reachable(replace(failure.case, calls=(tuple(table.nodes[0].tolist()),)))
        failure = _retry(trials, focused, failure) or failure
    seeds = failure.case.calls[0]
    turns = tuple(seeds[turn:] + seeds[:turn] for turn in range(min(len(seeds), 100)))
    turned = replace(failure.case, calls=turns, repeats=1, fresh=True)
    tables = [table.by_node() for table in _tables(trials, turned)]
    together = correlation_alarm(tables, LEVEL, fresh=True)
    is_biased = row_alarm(tables, LEVEL) or (together and together.kind == "states")

    fresh = replace(failure.case, repeats=100, fresh=True)
    if is_biased and failure.signature == "correlated-draws":
        alone = reachable(replace(fresh, calls=(seeds[:1],), fresh=False))
        for case in replace(alone, repeats=300), fresh, replace(alone, repeats=MOST_CALLS):
            if alarm := bias_alarm(_tables(trials, case), LEVEL):
                return _failure(alarm, case)
    if together and not is_biased and failure.signature == "biased-draws":
        alarm = correlation_alarm(_tables(trials, fresh), LEVEL, fresh=True)
        return _failure(alarm, fresh) if alarm else failure
    return failure


def shrink_alarm(trials: Trials, failure: Failure) -> Failure:
    """Return the smallest graph on which the same kind of count is still clearly off."""
    case = renumbered(failure.case)
    hasty = replace(failure, case=replace(case, repeats=min(case.repeats, 4)))
    failure = _retry(trials, case, hasty) or failure
    if failure.case.fresh and failure.signature == "biased-draws":
        failure = _retry(trials, replace(failure.case, fresh=False), failure) or failure
    return shrink(failure, partial(_retry, trials), trials)


def _retry(trials: Trials, case: Case, like: Failure) -> Failure | None:
    """Draw the rows that a fault of this size needs, in no fewer calls than showed it before."""
    assert like.alarm
    alarm, seeds = like.alarm, len(case.calls[0])
    rows = alarm.table.nodes.size * min((CLEAR / alarm.tally.deviations[alarm.index]) ** 2, 3)
    width = alarm.table.nodes.shape[1]
    per_call = width if alarm.kind == "row" else min(seeds, width)
    repeats = max(ceil(max(rows, 200) / per_call), like.case.repeats)
    if repeats > max(MOST_CALLS, like.case.repeats):
        return None
    case = replace(case, repeats=repeats)
    tables = _tables(trials, case)
    if alarm.code == "biased-draws":
        again = bias_alarm(tables, LEVEL)
    else:
        again = correlation_alarm(tables, LEVEL, case.fresh, alarm.kind)
    return _failure(again, case) if again else None


def _tables(trials: Trials, case: Case) -> list[DrawTable]:
    batches, failures = trials.run(case)
    return [] if failures or not len(case.centers) else tabulate(case, trials.request, batches)


def _failure(alarm: Alarm, case: Case) -> Failure:
    return Failure(describe(alarm), case, alarm.code, alarm=alarm)


_ADVICE = {
    "neighbor": "Check the bounds of each random integer, and how weights become chances.",
    "subset": "Each neighbor alone may come up as often as it should, but not each set of them.",
    "stretch": "Only long rows show it: look for a cap on the degree, or for too few random bits.",
    "rows": "Every row needs random numbers of its own.",
    "shifted": "A generator seeded with a sum, such as call + row, meets the same seed again.",
    "calls": "A generator is probably seeded inside draw, or a draw is cached.",
    "states": "The sampler seems to ignore random_state.",
    "hops": "Every hop needs random numbers of its own.",
}


def describe(alarm: Alarm) -> Diagnostic:
    """Return the finding: observed against expected, with the level of the test."""
    table, tally, index, event = alarm.table, alarm.tally, alarm.index, alarm.event
    hits, trials, chance = int(tally.hits[index]), int(tally.trials[index]), tally.chances[index]
    nodes, p_value = np.unique(table.nodes), float(tally.p_values[index])
    subject = (
        f"Node {nodes[0]} "
        if len(nodes) == 1
        else f"{plural(len(nodes), 'node')} with the same neighbors "
    )
    message = (
        f"{subject * (alarm.code == 'biased-draws')}{event.words} in {hits:,} of {trials:,} "
        f"{event.unit} ({hits / trials:.1%}), where {chance:.1%} is right for {table.title}."
    )
    p_text = f"p = {p_value:.1g}" if p_value else "p < 1e-300"
    cause = (
        f"{_ADVICE.get(alarm.kind, '')} Exact binomial test: {p_text}, at a level of "
        f"{tally.event_level:.1g}, which holds a whole run's false alarms to {FALSE_ALARM:g}."
    )
    seed_once = Fix(
        "Seed one generator in make_sampler", "rng = np.random.default_rng(random_state)"
    )
    return finding(
        alarm.code,
        message,
        cause=cause.strip(),
        fixes=[seed_once] if alarm.kind in ("calls", "states", "shifted") else [],
        hop=table.hop,
        nodes=nodes,
        details={
            "kind": alarm.kind,
            "observed": hits,
            "expected": float(trials * chance),
            "trials": trials,
            "p_value": p_value,
            "level": tally.event_level,
        },
    )
