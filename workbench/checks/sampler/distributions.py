"""Run the experiments, tell bias from correlation, and shrink either."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil

import numpy as np

from workbench.checks.sampler.bias import bias_alarm, neighbor_tally, row_alarm
from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.correlation import correlation_alarm
from workbench.checks.sampler.experiments import FALSE_ALARM, LEVEL, SHARES
from workbench.checks.sampler.shrinking import reachable, renumbered, shrink
from workbench.checks.sampler.tables import DrawTable, tabulate
from workbench.checks.sampler.tallies import Alarm, Tally
from workbench.checks.sampler.trials import Failure, Trials
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural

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
