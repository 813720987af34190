"""Run cases on the sampler, and say how each ended."""

import linecache
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.checks.sampler.cases import SIMPLEST, Case, Seeds, small_case
from workbench.checks.sampler.process import Died, SamplerProcess
from workbench.checks.sampler.statistics import Alarm
from workbench.checks.sampler.worker import HopRows, Job, Raised, Rejected
from workbench.engine.batch import Batch
from workbench.engine.request import Request
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array

HUNG, DIED = "hung", "died"


@dataclass(frozen=True, eq=False)
class Failure:
    """A finding, and the case that shows it."""

    finding: Diagnostic
    case: Case
    signature: Hashable
    """Equal for two cases that fail in the same way. Shrinking keeps it."""
    parts: tuple[Request, Batch] | None = None
    """The bad batch, where there is one and it could be read."""
    alarm: Alarm | None = None
    first_run: list[list[tuple[int, int]]] | None = None
    """Each call's edges in another process, if that is what they differ from."""

    @property
    def is_fatal(self) -> bool:
        return self.signature in (HUNG, DIED)


class TrialResult(NamedTuple):
    batches: list[list[HopRows]]
    """The batches before the first failure."""
    failures: list[Failure]
    """Every error of the first call that had any."""


@dataclass
class Trials:
    """A sampler under test."""

    process: SamplerProcess
    request: Request
    timeout: float
    budget: float
    on_call: Callable[[], object]
    calls: int = field(default=0, init=False)
    work: float = field(default=0, init=False)
    """The calls so far, with a large one counted as several. Budgets are in this, not in time."""
    slowest: float = field(default=0, init=False)
    """The longest that a good call took, in seconds, once its process was warm."""

    def run(self, case: Case, timeout: float | None = None) -> TrialResult:
        """Make the calls of a case and audit every batch, until one fails."""
        if timeout and not self.process.is_warm:  # a short limit leaves no time to import
            self.run(SIMPLEST)
        batches: list[list[HopRows]] = []
        was_warm, began = self.process.is_warm, time.monotonic()
        for answer in self.process.run(Job(case, self.request, timeout or self.timeout)):
            self.calls += 1
            self.work += 1 + len(case.calls[-1]) / 60 + len(case.centers) / 3000
            self.on_call()
            if isinstance(answer, Raised | Rejected | Died):
                return TrialResult(
                    batches, failures_of(answer, case.until(len(batches)), self.request)
                )
            batches.append(answer)
            took, began = time.monotonic() - began, time.monotonic()
            self.slowest = max(self.slowest, took * was_warm)
        return TrialResult(batches, [])


def failures_of(answer: Raised | Rejected | Died, case: Case, request: Request) -> list[Failure]:
    """Turn the answer to the last call of a case into findings."""
    if isinstance(answer, Rejected):
        errors = {error.code: error for error in reversed(answer.errors)}
        if phantom := errors.get("phantom-edge"):  # the rest follows from it
            errors = {phantom.code: replace(phantom, fixes=())}  # its fixes lead here
        return [Failure(errors[code], case, code, answer.parts) for code in reversed(errors)]

    source, fixes = answer.source, []
    if source and not source.text:  # a notebook's cells are known only to this process
        source = source._replace(text=linecache.getline(source.file, source.line).strip())
    signature: Hashable
    if isinstance(answer, Raised):
        what, cause, signature = f"raised {answer.kind}", answer.text, (answer.kind, source)
    else:
        what, cause, signature = answer.how, answer.last_words, HUNG if answer.hung else DIED
        fixes += [Fix("If it is only slow, allow it longer", "timeout=60")] * answer.hung
    seeds, fanouts = case.calls[-1], case.listed_fanouts(request)
    given = f"the seed{'s' * (len(seeds) > 1)} {listing(seeds)}" if seeds else "no seeds"
    call = f", in call {case.num_calls:,}" if case.num_calls > 1 else ""
    message = (
        f"The sampler {what} on a valid input: {given} with fanouts {fanouts}, "
        f"on an {case.id_dtype} graph of {plural(len(case.centers), 'edge')}{call}."
    )
    found = finding(
        "sampler-crashed", message, cause=cause, fixes=fixes, source=source, nodes=seeds
    )
    return [Failure(found, case, signature)]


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


MOST_FAULTS = 3


def search(trials: Trials, cases: Iterable[Case]) -> list[Failure]:
    """Run the cases. Return one failure of each common kind.

    One batch can fit several readings: on a small graph a local id may pass for a reversed edge.
    So the search goes on past a failure, and the readings that most cases agree on win.
    """
    failures = []
    for case in cases:
        found = trials.run(case).failures
        failures += found
        if found and found[0].is_fatal:
            break
    votes = Counter(failure.finding.code for failure in failures).most_common()
    codes = [code for code, n in votes if 2 * n > votes[0][1] or code == "sampler-crashed"]
    fatal_first = sorted(failures, key=lambda failure: not failure.is_fatal)
    chosen = [next(f for f in fatal_first if f.finding.code == code) for code in codes]
    return chosen[:MOST_FAULTS]


def shrink_fault(trials: Trials, failure: Failure) -> Failure:
    """Return the smallest case that crashes in the same place, or has the same audit error."""
    if failure.signature != HUNG:
        return shrink(failure, partial(_retry, trials, None), trials)
    # Waiting out the whole limit on every trial would take minutes. Only the result gets it.
    brief = min(max(0.5, 3 * trials.slowest), trials.timeout)
    smallest = shrink(failure, partial(_retry, trials, brief), trials)
    if smallest is failure:
        return failure
    return _retry(trials, trials.timeout, smallest.case, failure) or failure


def _retry(trials: Trials, timeout: float | None, case: Case, like: Failure) -> Failure | None:
    """A fault may need luck to show, and a smaller graph is dealt other random numbers."""
    is_small = len(case.centers) < 50 and case.num_calls < 10
    states = [case.random_state, 0, 1, 2] if is_small else [case.random_state]
    for state in dict.fromkeys(states):
        failures = trials.run(replace(case, random_state=state), timeout).failures
        for failure in failures:
            if failure.signature == like.signature:
                return failure
        if failures:
            break
    return None


def try_bad_seed(trials: Trials) -> list[Diagnostic]:
    """Ask for the first id past the graph. The right answer is an exception."""
    case = small_case([(0, 1), (1, 2), (2, 0)], 3, (3,), 2)
    (answer,) = trials.process.run(Job(case, trials.request, trials.timeout, audits=False))
    if isinstance(answer, Raised):
        return []
    if isinstance(answer, Died):
        what, came_back = answer.how, answer.last_words
    else:
        what, came_back = "raised nothing", f"It returned {answer.text[:300]}"
    check = "if ((seeds < 0) | (seeds >= graph.num_nodes)).any():\n    raise IndexError(seeds)"
    return [
        finding(
            "accepts-bad-seed",
            f"Given the seed 3 on a graph of the nodes 0 to 2, the sampler {what}.",
            cause=came_back,
            fixes=[Fix("Check the seeds first", check)],
            argument="seeds",
            nodes=[3],
        )
    ]


EdgePairs = list[tuple[int, int]]

_REPEATS = 16
"""Two runs of a tiny case agree by luck half the time, so its calls are made this often."""


def compare_runs(trials: Trials, cases: Sequence[Case], *, restart: bool) -> Failure | None:
    """Run each case twice, with random state 0 too; with ``restart``, in two processes."""
    cases = [*cases, *(replace(case, random_state=0) for case in cases[-2:])]
    firsts = [trials.run(case).batches for case in cases]
    if restart:
        trials.process.close()
    for case, first in zip(cases, firsts, strict=True):
        if failure := _difference(case, first, trials.run(case).batches, restart):
            return shrink(failure, partial(_rerun, trials, restart), trials)
    return None


def _rerun(trials: Trials, restart: bool, case: Case, like: Failure) -> Failure | None:
    case = replace(case, repeats=_REPEATS)
    first = trials.run(case).batches
    if restart:
        trials.process.close()
    failure = _difference(case, first, trials.run(case).batches, restart)
    return failure if failure and failure.signature == like.signature else None


def _difference(
    case: Case, first: list[list[HopRows]], second: list[list[HopRows]], restart: bool
) -> Failure | None:
    pairs = [
        (call, hop, _edges(one), _edges(two))
        for call, batches in enumerate(zip(first, second, strict=False))
        for hop, (one, two) in enumerate(zip(*batches, strict=True))
    ]
    if not (unequal := [pair for pair in pairs if pair[2] != pair[3]]):
        return None
    call, hop, one, two = min(unequal, key=lambda pair: sorted(pair[2]) == sorted(pair[3]))
    differs = "order" if sorted(one) == sorted(two) else "sets"
    what = "the same edges in another order" if differs == "order" else "different sets of edges"
    node = next(a for a, b in zip([*one, *two], [*two, *one], strict=True) if a != b)[0]
    drawn = [[n for center, n in edges if center == node][:10] for edges in (one, two)]
    example = f": node {node} drew {drawn[0]}, then {drawn[1]}" if drawn[0] != drawn[1] else ""
    found = finding(
        "not-reproducible",
        f"Two {'processes' if restart else 'runs'} with random state {case.random_state} gave "
        f"{what} in hop {hop + 1} of call {call + 1}{example}.",
        cause="Within one process the runs agree. Look for hash() of text, or a process id."
        if restart
        else "Something besides random_state reaches the draw: a global generator, time, threads.",
        fixes=[Fix("Draw from one seeded generator", "rng = np.random.default_rng(random_state)")],
        hop=hop,
        nodes=[node],
        details={"differs": differs},
    )
    recorded = [_edges(batch[hop]) for batch in first] if restart else None
    return Failure(found, case, differs, first_run=recorded)


def _edges(rows: HopRows) -> EdgePairs:
    centers = np.repeat(rows.frontier, np.diff(rows.indptr))
    return list(zip(centers.tolist(), rows.neighbors.tolist(), strict=True))
