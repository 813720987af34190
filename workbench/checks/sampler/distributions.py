"""Count the draws of the experiments, tell bias from correlation, and shrink either."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from workbench.checks.sampler.cases import Case, small_case
from workbench.checks.sampler.statistics import (
    FALSE_ALARM,
    LEVEL,
    SHARES,
    Alarm,
    DrawTable,
    Event,
    Tally,
    hashed,
    p_values,
    tabulate,
)
from workbench.checks.sampler.trials import (
    SEED_ONCE,
    Failure,
    Trials,
    reachable,
    renumbered,
    shrink,
)
from workbench.engine.request import Request
from workbench.engine.walks import step_weights, terrain_of
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array

CLEAR = 8
"""Shrinking draws enough rows to put the fault this many standard deviations out."""

MOST_CALLS = 4000
"""For one trial while shrinking. A faint bias keeps several seeds, to get its rows sooner."""


def first_look(case: Case) -> Case:
    """Return a twentieth of an experiment, which is enough for a gross fault."""
    return replace(case, repeats=min(max(case.repeats // 20, 4), case.repeats))


def count_draws(
    trials: Trials, cases: Sequence[Case], *, briefly: bool = False
) -> tuple[list[Tally], Failure | None]:
    """Return each table's count of single neighbors, and the first alarm or else bad batch.

    The experiments stop at either, but ``briefly`` passes over bad batches.
    """
    tallies, failure, level = list[Tally](), None, LEVEL * (SHARES["first look"] if briefly else 1)
    for case in map(first_look, cases) if briefly else cases:
        batches, failures = trials.run(case)
        if failures:
            failure = failure or failures[0]
            if briefly and not failures[0].is_fatal:
                continue
            break
        tables = tabulate(case, trials.request, batches)
        tallies += [neighbor_tally(table, level / len(tables)) for table in tables]
        if alarm := any_alarm(tables, level, case.fresh):
            return tallies, _second_opinion(trials, _failure(alarm, case))
    return tallies, failure


def any_alarm(tables: Sequence[DrawTable], level: float, fresh: bool = False) -> Alarm | None:
    """Rows that move together also skew the counts, so correlation is looked for first."""
    return _correlation_alarm(tables, level, fresh) or bias_alarm(tables, level)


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
    together = _correlation_alarm(tables, LEVEL, fresh=True)
    is_biased = _has_biased_row(tables, LEVEL) or (together and together.kind == "states")

    fresh = replace(failure.case, repeats=100, fresh=True)
    if is_biased and failure.signature == "correlated-draws":
        alone = reachable(replace(fresh, calls=(seeds[:1],), fresh=False))
        for case in replace(alone, repeats=300), fresh, replace(alone, repeats=MOST_CALLS):
            if alarm := bias_alarm(_tables(trials, case), LEVEL):
                return _failure(alarm, case)
    if together and not is_biased and failure.signature == "biased-draws":
        alarm = _correlation_alarm(_tables(trials, fresh), LEVEL, fresh=True)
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
        again = _correlation_alarm(tables, LEVEL, case.fresh, alarm.kind)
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
    subject = ""  # a correlation's words name their own
    if alarm.code == "biased-draws":
        many = f"{plural(len(nodes), 'node')} with the same neighbors "
        subject = f"Node {nodes[0]} " if len(nodes) == 1 else many
    message = (
        f"{subject}{event.words} in {hits:,} of {trials:,} "
        f"{event.unit} ({hits / trials:.1%}), where {chance:.1%} is right for {table.title}."
    )
    p_text = f"p = {p_value:.1g}" if p_value else "p < 1e-300"
    cause = (
        f"{_ADVICE.get(alarm.kind, '')} Exact binomial test: {p_text}, at a level of "
        f"{tally.event_level:.1g}, which holds a whole run's false alarms to {FALSE_ALARM:g}."
    )
    seed_once = Fix("Seed one generator in make_sampler", SEED_ONCE)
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


# Bias: does each neighbor, and each set of neighbors, come up as often as it should?


LONG = 16
"""From this degree on, stretches of a node's edges are tested together too."""


def bias_alarm(tables: Sequence[DrawTable], level: float) -> Alarm | None:
    """Return the plainest sign of bias. Independent rows give one with chance below ``level``."""
    parts = SHARES["parts"] / 2
    tests = {_neighbors: 1, _subsets: SHARES["subsets"], _stretches: parts, _rows_and_calls: parts}
    for test, share in tests.items():
        for table in tables:
            for alarm in test(table, level / len(tables) * share):
                return alarm
    return None


def _has_biased_row(tables: Sequence[DrawTable], level: float) -> bool:
    """Whether one row alone shows bias, which holds however the rows of a call depend."""
    alarms = (alarm for table in tables for alarm in _rows_and_calls(table, level / len(tables)))
    return any(alarm.kind == "row" for alarm in alarms)


def neighbor_tally(table: DrawTable, level: float) -> Tally:
    """Count every neighbor, at its share of the table's ``level``."""
    law, places = table.law, np.unique(table.law.positions)
    hits, trials = table.counts.sum(axis=(0, 1))[places], table.nodes.size * law.trials_per_row
    labels, own_level = table.neighbors[places], level * SHARES["neighbors"]
    return _tally(table, "neighbor", labels, hits, trials, law.singles[places], own_level)


def _neighbors(table: DrawTable, level: float) -> Iterator[Alarm]:
    if (i := (tally := neighbor_tally(table, level)).worst()) is not None:
        event = _holds(table, np.unique(table.law.positions)[i], "rows")
        yield Alarm("biased-draws", "neighbor", table, tally, i, event)


def _subsets(table: DrawTable, level: float) -> Iterator[Alarm]:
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
    tally = _tally(table, "neighbors drawn together", names[sets], hits, trials, chances, level)
    if (i := tally.worst()) is not None:
        named = listing(names[sets[i]], most=10)
        event = Event(words.format(named), "rows", code.format(sets[i].tolist()))
        yield Alarm("biased-draws", "subset", table, tally, i, event)


def _stretches(table: DrawTable, level: float) -> Iterator[Alarm]:
    """Count a hub's first eighth, first quarter and so on, where one neighbor is too rare to tell.

    The draws of one row depend on each other, so each row is asked for just one, at random.
    """
    law, rows = table.law, table.rows
    if law.degree < LONG:
        return
    columns = np.random.default_rng(0).integers(law.fanout, size=len(rows))
    picks = rows[np.arange(len(rows)), columns]
    hits, chances = np.bincount(picks, minlength=law.degree), law.singles / law.singles.sum()
    ends = np.arange(1, 8) * law.degree // 8
    orders = {"first": law.positions, "lowest": table.neighbors, "lightest": law.weights}
    for word, keys in orders.items():
        order = np.argsort(np.asarray(keys), kind="stable")
        sums = hits[order].cumsum()[ends - 1], len(rows), chances[order].cumsum()[ends - 1]
        tally = _tally(table, f"the {word} neighbors", ends, *sums, level / len(orders))
        if (i := tally.worst()) is not None:
            stretch = sorted(order[: ends[i]].tolist())
            code = f"[place in {stretch} for row in rows for place in row]"
            event = Event(f"drew one of the {ends[i]} {word} neighbors", "draws", code)
            yield Alarm("biased-draws", "stretch", table, tally, i, event)


def _rows_and_calls(table: DrawTable, level: float) -> Iterator[Alarm]:
    """Count each row of the batch, and each call, alone: the pooled count would drown it."""
    law = table.law
    for axis, kind, source in (0, "row", "[call[{}] for call in calls]"), (1, "call", "calls[{}]"):
        hits = table.counts.sum(axis=axis)
        trials = table.nodes.shape[axis] * law.trials_per_row
        labels, chances = np.tile(table.neighbors, len(hits)), np.tile(law.singles, len(hits))
        axis_name = f"neighbor, {kind} after {kind}"
        tally = _tally(table, axis_name, labels, hits.ravel(), trials, chances, level / 2)
        if (i := tally.worst()) is not None:
            which, place = divmod(i, law.degree)
            event = _holds(table, place, source.format(which))
            event = event._replace(words=f"{event.words}, in {kind} {which + 1} alone,")
            yield Alarm("biased-draws", kind, table, tally, i, event)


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


# Correlation: do two rows draw the same positions more or less often than independent rows?


_SAME = "drew the same positions"


def _correlation_alarm(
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
    between_calls = "states" if fresh else "calls"
    families = {
        "rows": ("rows apart", [(0, lag) for lag in range(1, min(rows, 513))]),
        between_calls: ("calls apart", [(lag, 0) for lag in range(1, min(calls, 129))]),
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
            event = Event(words, "pairs", code)
            yield Alarm("correlated-draws", "hops", table, tally, 0, event, other)


def _matches(outcomes: Array, down: int, across: int) -> Array:
    """Compare each row with the one ``down`` calls later and ``across`` rows on.

    Rows are paired off so that none is in two pairs. The matches are then exactly binomial.
    """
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
    one = f"one[{-across}:]" if across < 0 else "one"
    two = f"two[{across}:]" if across > 0 else "two"
    later = f"calls[{down}:]" if down else "calls"
    code = f"[a == b for one, two in zip(calls, {later}) for a, b in zip({one}, {two})]"
    return Event(f"{which} {_SAME}", "pairs", code)


# Walks: does each transition come up as often as it should?


LENGTH, WALKS_PER_CALL, CALLS = 3, 3000, 16


_TWO_WAY = [(0, 1), (0, 2), (1, 2), (1, 3), (1, 4), (3, 4)]

GRAPHS = [
    [(0, 1), (1, 2), (1, 3), (3, 1)],  # a dead end
    [*_TWO_WAY, *((b, a) for a, b in _TWO_WAY)],  # ways back, beside and onward
    [(0, 0), (0, 1), (0, 1), (0, 2), (1, 0), (2, 0)],  # a self-loop and parallel edges
    [(0, 1), (0, 3), (1, 2), (1, 3), (1, 4), (2, 0), (3, 3), (4, 4)],  # beside 0 one way only
]


def walk_cases(random_state: int) -> Iterator[Case]:
    for edges in GRAPHS:
        case = small_case(edges, 1 + max(map(max, edges)), (0, 1), 1)
        weights = 1.0 + np.arange(len(edges)) % 3
        yield replace(case, scores=weights, fanouts=(1,) * LENGTH, random_state=random_state)


def count_walks(trials: Trials, few: Case, tallies: list[Tally]) -> list[Failure]:
    """Walks that begin alike take their next steps independently, so each count is binomial."""
    case = replace(few, calls=((0,) * WALKS_PER_CALL,), repeats=ceil(CALLS * trials.budget))
    batches, failures = trials.run(case)
    if failures:
        return failures
    varies = len(np.unique(np.asarray(batches[0]), axis=0)) > 1
    if varies and any(np.array_equal(np.asarray(batches[0]), np.asarray(b)) for b in batches[1:]):
        message = f"Two calls on one sampler gave the very same {WALKS_PER_CALL:,} walks."
        cause = "Each call of draw must use new random numbers."
        return [Failure(finding("correlated-draws", message, cause=cause), case, "")]
    walks = np.concatenate([np.asarray(batch) for batch in batches])
    for step, chances in enumerate(_transitions(case, trials.request), 1):
        tally = _path_tally(walks, step, chances)
        if not len(tally.hits):
            continue
        tallies.append(tally)
        if (worst := tally.worst()) is not None:
            *path, then = tally.labels[worst].tolist()
            share = tally.hits[worst] / tally.trials[worst]
            message = (
                f"After {' → '.join(map(str, path))}, {share:.1%} "
                f"of {tally.trials[worst]:,} walks {f'went to {then}' if then >= 0 else 'ended'}, "
                f"but the chance is {tally.chances[worst]:.1%}."
            )
            cause = "The chance follows from the strategy, p, q, q_direction and restart given."
            return [Failure(finding("biased-draws", message, cause=cause, hop=step - 1), case, "")]
    return []


def _transitions(case: Case, request: Request) -> Iterator[dict[tuple[int, ...], float]]:
    """Yield, step by step, the chance of each path from node 0 given all but its last node."""
    terrain = terrain_of(case.graph(request), request)
    states: dict[tuple[tuple[int, ...], int], float] = {((0,), -1): 1.0}  # a path, and whence
    for _ in case.fanouts:
        following: dict[tuple[tuple[int, ...], int], float] = defaultdict(float)
        before: dict[tuple[int, ...], float] = defaultdict(float)
        for (path, whence), chance in states.items():
            before[path] += chance
            following[(*path, 0), -1] += chance * request.restart
            weights = step_weights(terrain, path[-1], whence)
            onward = chance * (1 - request.restart)
            total = weights.sum()
            following[(*path, -1), -1] += 0 if total else onward
            for slot, weight in enumerate(weights, terrain.indptr[path[-1]]):
                following[(*path, int(terrain.neighbors[slot])), path[-1]] += (
                    onward * weight / total
                )
        chances: dict[tuple[int, ...], float] = defaultdict(float)
        for (path, _), chance in following.items():
            chances[path] += chance / before[path[:-1]]
        yield chances
        states = {
            state: chance for state, chance in following.items() if chance and state[0][-1] >= 0
        }


def _path_tally(walks: Array, step: int, chances: dict[tuple[int, ...], float]) -> Tally:
    hits, trials = (Counter(map(tuple, walks[:, :n].tolist())) for n in (step + 1, step))
    paths = [p for p in sorted({*chances, *hits}) if trials[p[:-1]] and p[-2] >= 0]
    paths = [p for p in paths if chances[p] or hits[p]]
    counts = np.array([hits[p] for p in paths]), np.array([trials[p[:-1]] for p in paths])
    exact, level = np.array([chances[p] for p in paths]), FALSE_ALARM / len(GRAPHS) / LENGTH
    return Tally(f"step {step}", "path", np.array(paths), *counts, exact, level)
