"""Make a failing case smaller for as long as it fails in the same way.

Every step removes something (calls, hops, seeds, nodes, edges) or makes it plainer (fanouts, ids,
weights, dtype, edge order). The steps repeat until none helps or the budget is spent. Bold steps
come first, because after a crash it is the failing trials that are slow.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workbench.checks.sampler.cases import Case, Seeds
from workbench.checks.sampler.trials import Failure, Trials
from workbench.graph.arrays import Array

WORK, RESTARTS, SECONDS = 10_000, 10, 90
"""What one shrink may spend at a budget of 1."""

Retry = Callable[[Case, Failure], Failure | None]
"""Tries a case, and returns its failure if that is of the same kind as the one given."""


def shrink(failure: Failure, retry: Retry, trials: Trials) -> Failure:
    """Return the smallest failure found."""
    shrinker = _Shrinker(failure, retry, trials)
    before = None
    while before is not shrinker.best:
        before = shrinker.best
        shrinker.sweep()
    if failure.alarm:  # last, because every seed less means more calls
        shrinker.thin_seeds()
    elif len(shrinker.case.centers) > 10:
        shrinker.repeat_until_it_fails(2000)
    return shrinker.best


def reachable(case: Case) -> Case:
    """Return the case without the edges that no hop can draw."""
    nodes = _seeds(case)
    for _ in case.fanouts:
        kept = np.isin(case.centers, nodes)
        nodes = np.union1d(nodes, case.neighbors[kept])
    return case.with_edges(kept)


def renumbered(case: Case, *, seeds_first: bool = False) -> Case:
    """Return the case with ids from 0 up in their old order, or with the seeds before the rest."""
    seeds = _seeds(case)
    used = np.unique(np.concatenate([seeds, case.centers, case.neighbors]))
    if seeds_first:
        used = used[np.argsort(~np.isin(used, seeds), kind="stable")]
    return _with_nodes(case, used)


def _seeds(case: Case) -> Array:
    return np.array([seed for seeds in case.calls for seed in seeds], dtype=np.int64)


def _with_nodes(case: Case, kept: Array) -> Case:
    ids = np.zeros(case.num_nodes, dtype=np.int64)
    ids[kept] = np.arange(len(kept))
    return replace(_mapped(case, ids), num_nodes=max(len(kept), 1))


def _mapped(case: Case, ids: Array) -> Case:
    calls = tuple(tuple(ids[list(seeds)].tolist()) for seeds in case.calls)
    return replace(case, centers=ids[case.centers], neighbors=ids[case.neighbors], calls=calls)


def _key(case: Case) -> object:
    arrays = (array.tobytes() for array in (case.centers, case.neighbors, case.scores))
    sizes = case.num_nodes, case.fanouts, case.calls, case.repeats
    return *arrays, *sizes, case.id_dtype, case.random_state


class _Shrinker:
    def __init__(self, failure: Failure, retry: Retry, trials: Trials) -> None:
        self.best, self._retry, self._trials = failure, retry, trials
        self._tried = {_key(failure.case)}
        budget = max(trials.budget, 1)
        self._last_work = trials.work + WORK * budget
        self._last_start = trials.process.starts + RESTARTS * budget
        self._deadline = time.monotonic() + SECONDS * budget

    @property
    def case(self) -> Case:
        return self.best.case

    @property
    def _is_spent(self) -> bool:
        return (
            self._trials.work > self._last_work
            or self._trials.process.starts > self._last_start
            or time.monotonic() > self._deadline
        )

    def attempt(self, case: Case) -> bool:
        if self._is_spent or (key := _key(case)) in self._tried:
            return False
        self._tried.add(key)
        if failure := self._retry(case, self.best):
            self.best = failure
            self._tried.add(_key(failure.case))
        return failure is not None

    def attempt_tidied(self, case: Case) -> bool:
        """Try a case without what it no longer uses, and then as it is."""
        pruned = reachable(case)
        return self.attempt(renumbered(pruned)) or self.attempt(pruned) or self.attempt(case)

    def sweep(self) -> None:
        if self.best.alarm:  # many copies of one star, which are simplified all at once
            steps = [self.drop_hops, self.lower_fanouts, self.drop_leaves]
        else:
            steps = [self.isolate_seed, self.drop_calls, self.drop_hops, self.drop_seeds]
            steps += [self.lower_fanouts, self.drop_edges, self.merge_nodes, self.drop_idle_nodes]
        for step in *steps, self.make_plain:
            step()

    # Steps

    def isolate_seed(self) -> None:
        case = self.case
        if not any(
            self._attempt_alone(seed, 1) for seed in (*self._suspects(), *case.calls[-1][:12])
        ):
            rows = len(_seeds(case)) * case.repeats
            if rows > 2000:  # too costly to take apart call by call
                self.repeat_until_it_fails(5 * rows)

    def repeat_until_it_fails(self, calls: int) -> None:
        """A rare fault is lost at any change to its case. So ask for one seed, again and again."""
        for seed in self._suspects() * (len(self.case.calls[-1]) > 1 or len(self.case.calls) > 1):
            self._attempt_alone(seed, min(calls, WORK))

    def _suspects(self) -> list[int]:
        """Return the node whose row the finding points at, if it points at one."""
        evidence, own_end = self.best.finding.evidence, self._trials.request.direction == "in"
        nodes = [*(edge[own_end] for edge in evidence.edges), *evidence.nodes]
        return [node for node in nodes if 0 <= node < self.case.num_nodes][:1]

    def _attempt_alone(self, seed: int, repeats: int) -> bool:
        alone = replace(self.case, calls=((seed,),), repeats=repeats)
        cases = replace(alone, fanouts=alone.fanouts[:1]), alone
        return any(self.attempt(renumbered(reachable(case))) for case in cases)

    def drop_calls(self) -> None:
        def without(start: int, stop: int) -> bool:
            calls = self.case.calls[:start] + self.case.calls[stop:]
            return bool(calls) and self.attempt_tidied(replace(self.case, calls=calls))

        self._delete_runs(lambda: len(self.case.calls), without)

    def drop_hops(self) -> None:
        while len((case := self.case).fanouts) > 1:
            onward = tuple(_neighbors_of(case, seeds) or seeds for seeds in case.calls)
            shorter = [
                replace(case, fanouts=case.fanouts[:-1]),
                replace(case, fanouts=case.fanouts[1:], calls=onward),
                replace(case, fanouts=case.fanouts[1:]),
            ]
            if not any(map(self.attempt_tidied, shorter)):
                return

    def drop_seeds(self) -> None:
        for call in reversed(range(len(self.case.calls))):

            def count(call: int = call) -> int:
                return len(self.case.calls[call]) if call < len(self.case.calls) else 0

            def without(start: int, stop: int, call: int = call) -> bool:
                calls = list(self.case.calls)
                calls[call] = calls[call][:start] + calls[call][stop:]
                return bool(calls[call]) and self.attempt_tidied(
                    replace(self.case, calls=(*calls,))
                )

            self._delete_runs(count, without)

    def thin_seeds(self) -> None:
        seeds = self.case.calls[0]
        self._last_work = self._trials.work + WORK / 2
        for count in (2**power for power in range((len(seeds) - 1).bit_length())):
            case = reachable(replace(self.case, calls=(seeds[:count],)))
            if self.attempt(renumbered(case, seeds_first=True)):
                return

    def lower_fanouts(self) -> None:
        for hop in range(len(self.case.fanouts)):
            while (fanout := (fanouts := self.case.fanouts)[hop]) > 1:
                lower = [k for k in (1, 2, fanout // 2, fanout - 1) if k < fanout]
                cases = (
                    replace(self.case, fanouts=(*fanouts[:hop], k, *fanouts[hop + 1 :]))
                    for k in lower
                )
                if not any(map(self.attempt, cases)):
                    break

    def drop_edges(self) -> None:
        def without(start: int, stop: int) -> bool:
            case = self.case.with_edges(
                np.delete(np.arange(len(self.case.centers)), slice(start, stop))
            )
            return self.attempt(renumbered(case)) or self.attempt(case)

        self._delete_runs(lambda: len(self.case.centers), without)

    def drop_leaves(self) -> None:
        def leaves() -> Array:
            return np.setdiff1d(
                self.case.neighbors, np.flatnonzero(np.bincount(self.case.centers) > 1)
            )

        def without(start: int, stop: int) -> bool:
            case = self.case.with_edges(~np.isin(self.case.neighbors, leaves()[start:stop]))
            return self.attempt(renumbered(reachable(case)))

        self._delete_runs(lambda: len(leaves()), without)

    def merge_nodes(self) -> None:
        """Two parts of a graph that each matter may do as one. Only worth it to lose an edge."""
        if not 3 < len(self.case.centers) < 16 or self.case.num_nodes > 16:
            return
        for old, new in zip(*np.tril_indices(self.case.num_nodes, -1), strict=True):
            ids = np.arange(self.case.num_nodes)
            ids[old] = new
            merged = _mapped(self.case, ids)
            for edge in np.flatnonzero((merged.centers == new) | (merged.neighbors == new)):
                if self.attempt(
                    renumbered(merged.with_edges(np.arange(len(merged.centers)) != edge))
                ):
                    return

    def drop_idle_nodes(self) -> None:
        """Close the gaps between ids that the failure can do without."""

        def idle() -> Array:
            used = np.concatenate([_seeds(case := self.case), case.centers, case.neighbors])
            return np.setdiff1d(np.arange(case.num_nodes), used)

        def without(start: int, stop: int) -> bool:
            kept = np.delete(np.arange(self.case.num_nodes), idle()[start:stop])
            return len(kept) > 0 and self.attempt(_with_nodes(self.case, kept))

        if self.case.num_nodes < 100:
            self._delete_runs(lambda: len(idle()), without)

    def make_plain(self) -> None:
        """Take away every oddity that the failure does not need, so that those left are clues."""
        self.attempt(replace(self.case, id_dtype="int64"))
        self.attempt(replace(self.case, random_state=0))
        if self._trials.request.strategy != "uniform":
            self.attempt(replace(self.case, scores=np.ones(len(self.case.scores))))
        self.attempt(self.case.with_edges(np.argsort(self.case.centers, kind="stable")))
        self.attempt(renumbered(self.case, seeds_first=True))

    def _delete_runs(self, count: Callable[[], int], without: Callable[[int, int], bool]) -> None:
        """Try to do without all the items but one, then without each half, quarter and so on."""
        size = max(count() - 1, 1)
        while size and not self._is_spent:
            start = 0
            while start < count() and not self._is_spent:
                start += 0 if without(start, start + size) else size
            size = min(size, count()) // 2 or int(size > 1)


def _neighbors_of(case: Case, seeds: Seeds) -> Seeds:
    return tuple(np.unique(case.neighbors[np.isin(case.centers, seeds)]).tolist())
