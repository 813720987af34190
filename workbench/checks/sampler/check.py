"""``check_sampler``: its arguments, and the order of its checks."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from math import ceil
from numbers import Real
from typing import Any

import numpy as np

from workbench._late import late
from workbench.checks.sampler.cases import FEATURES, SIMPLEST, Case, ordinary_cases, unusual_cases
from workbench.checks.sampler.counterexample import Counterexample, sampler_source, write_script
from workbench.checks.sampler.distributions import count_draws, first_look, shrink_alarm
from workbench.checks.sampler.libraries import Adapter, adapter
from workbench.checks.sampler.process import Died, SamplerProcess
from workbench.checks.sampler.statistics import (
    FALSE_ALARM,
    LEAST_CHANCE,
    POWER,
    Alarm,
    Tally,
    planned_cases,
    smallest_bias,
)
from workbench.checks.sampler.trials import (
    HUNG,
    Failure,
    Trials,
    compare_runs,
    failures_of,
    search,
    shrink_fault,
    try_bad_seed,
)
from workbench.checks.sampler.worker import Job, Returned
from workbench.engine.parsing import read_method
from workbench.engine.request import ROWS, WALKS, Request
from workbench.engine.schemes import require_drawable
from workbench.engine.walks import step_weights, terrain_of
from workbench.findings import Diagnostic, Report, finding, one_of, refusal
from workbench.findings.words import listing
from workbench.graph.arrays import Array
from workbench.graph.randomness import read_whole


class SamplerReport(Report):
    """A ``Report`` that also knows how hard it looked."""

    counterexample: Counterexample | None

    def __init__(
        self,
        diagnostics: Iterable[Diagnostic],
        *,
        checked: Iterable[str],
        unchecked: Mapping[str, str],
        tallies: Sequence[Tally],
        alarm: Alarm | None,
        counterexample: Counterexample | None,
        sought: str = "bias and correlation",
    ) -> None:
        self._tallies, self.counterexample = tallies, counterexample
        self._failed = alarm and (alarm.tally, alarm.index)
        self.smallest_bias = {tally.title: _smallest_bias(tally) for tally in reversed(tallies)}
        """By degree, fanout and hop: the least factor on one neighbor's chance that 99% of runs
        would have caught. It holds for every neighbor with a chance of 0.1, or else for all."""
        super().__init__(diagnostics, checked=[*checked, *self._reach(sought)], unchecked=unchecked)

    def plot(self) -> Any:
        """Return a matplotlib figure of the observed counts against the expected."""
        return late("views.plots:plot_counts")(self._tallies, self._failed)

    def _reach(self, sought: str) -> list[str]:
        """State the bias seen in the hardest case that the promise covers, and on a hub."""
        likely = [t for t in self._tallies if any((t.chances >= _LIKELY) & (t.chances <= 0.5))]
        if not likely:
            return []
        best = max(likely, key=lambda tally: tally.trials[0])
        seen = f"{_smallest_bias(best):.2f} times too often ({best.title})"
        if hubs := [_smallest_bias(t) for t in self._tallies if len(t.hits) >= 200]:
            seen += f", or {min(hubs):.1f} times on a hub"
        trials = sum(int(tally.trials[0]) for tally in self._tallies)
        return [
            f"{sought} in {trials:,} trials, with a false alarm in at most 1 of "
            f"{1 / FALSE_ALARM:,.0f} runs. The smallest bias that {POWER:.0%} of runs would see "
            f"is a neighbor drawn {seen}"
        ]

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *map(repr, filter(None, [self.counterexample]))])

    def _repr_html_(self) -> str:
        parts = [super()._repr_html_()]
        if self.counterexample:
            parts.append(self.counterexample._repr_html_())
        if self._failed or (self.ok and self._tallies):
            parts.append(late("views.plots:counts_html")(self._tallies, self._failed))
        return "".join(parts)


_LIKELY = LEAST_CHANCE - 1e-9


def _smallest_bias(tally: Tally) -> float:
    chances = tally.chances[tally.chances > 0]
    chance = float(np.min(chances[chances >= _LIKELY] if chances.max() >= _LIKELY else chances))
    return smallest_bias(int(tally.trials[0]), min(chance, 1), tally.event_level)


LENGTH, WALKS_PER_CALL, CALLS = 3, 3000, 16

_TWO_WAY = [(0, 1), (0, 2), (1, 2), (1, 3), (1, 4), (3, 4)]
GRAPHS = [
    [(0, 1), (1, 2), (1, 3), (3, 1)],  # a dead end
    [*_TWO_WAY, *((b, a) for a, b in _TWO_WAY)],  # ways back, beside and onward
    [(0, 0), (0, 1), (0, 1), (0, 2), (1, 0), (2, 0)],  # a self-loop and parallel edges
    [(0, 1), (0, 3), (1, 2), (1, 3), (1, 4), (2, 0), (3, 3), (4, 4)],  # beside 0 one way only
]

_SCRIPT = """\
# {message}

{sampler}


if __name__ == "__main__":
    import workbench as wb

    wb.check_sampler(make_sampler, {options}).raise_for_errors()
"""


def check_walks(
    trials: Trials, make_sampler: Callable[..., Any], random_state: int
) -> SamplerReport:
    request, tallies, failure = trials.request, list[Tally](), None
    for edges in GRAPHS:
        centers, neighbors = np.array(edges).T
        weights, count = 1.0 + np.arange(len(edges)) % 3, int(neighbors.max()) + 1
        few = Case(
            centers, neighbors, weights, count, (1,) * LENGTH, ((0, 1),), "int64", random_state
        )
        if failure := next(iter(trials.run(few).failures or _count(trials, few, tallies)), None):
            break
    checked = [f"{trials.calls:,} calls for walks of {LENGTH} steps"]
    if failure is None:
        checked.append("transitions at a dead end, a self-loop, and parallel and one-way edges")
    example = None
    if failure:
        given = {"scheme": "walks", "p": request.p, "q": request.q, "restart": request.restart}
        given |= {"strategy": request.strategy, "direction": request.direction}
        given |= {"q_direction": request.q_direction}
        script = _SCRIPT.format(
            message=" ".join(failure.finding.message.split()),
            sampler=sampler_source(make_sampler, trials.process.pickled),
            options=", ".join(f"{name}={value!r}" for name, value in given.items()),
        )
        example = Counterexample(failure, request, script)
    return SamplerReport(
        [failure.finding] if failure else [],
        checked=checked,
        unchecked={"reruns, bad seeds and large graphs": "walks are checked on small graphs alone"},
        tallies=tallies,
        alarm=None,
        sought="bias",
        counterexample=example,
    )


def _count(trials: Trials, few: Case, tallies: list[Tally]) -> list[Failure]:
    seeds, repeats = (0,) * WALKS_PER_CALL, ceil(CALLS * trials.budget)
    case = Case(**{**vars(few), "calls": (seeds,), "repeats": repeats})
    batches, failures = trials.run(case)
    if failures:
        return failures
    varies = len(np.unique(np.asarray(batches[0]), axis=0)) > 1
    if varies and any(np.array_equal(np.asarray(batches[0]), np.asarray(b)) for b in batches[1:]):
        message = f"Two calls on one sampler gave the very same {WALKS_PER_CALL:,} walks."
        cause = "Each call of draw must use new random numbers."
        return [Failure(finding("correlated-draws", message, cause=cause), case, "")]
    walks = np.concatenate([np.asarray(batch) for batch in batches])
    for step, chances in enumerate(transitions(case, trials.request), 1):
        tally = _tally(walks, step, chances)
        tallies += [tally] * bool(len(tally.hits))
        if len(tally.hits) and (worst := tally.worst()) is not None:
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


def transitions(case: Case, request: Request) -> Iterator[dict[tuple[int, ...], float]]:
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
            following[(*path, -1), -1] += onward * (not weights.sum())
            for slot, weight in enumerate(weights, terrain.indptr[path[-1]]):
                following[(*path, int(terrain.neighbors[slot])), path[-1]] += (
                    onward * weight / weights.sum()
                )
        chances: dict[tuple[int, ...], float] = defaultdict(float)
        for (path, _), chance in following.items():
            chances[path] += chance / before[path[:-1]]
        yield chances
        states = {
            state: chance for state, chance in following.items() if chance and state[0][-1] >= 0
        }


def _tally(walks: Array, step: int, chances: dict[tuple[int, ...], float]) -> Tally:
    hits, trials = (Counter(map(tuple, walks[:, :n].tolist())) for n in (step + 1, step))
    paths = [p for p in sorted({*chances, *hits}) if trials[p[:-1]] and p[-2] >= 0]
    paths = [p for p in paths if chances[p] or hits[p]]
    counts = (np.array([table[p[:n]] for p in paths]) for table, n in ((hits, None), (trials, -1)))
    exact, level = np.array([chances[p] for p in paths]), FALSE_ALARM / len(GRAPHS) / LENGTH
    return Tally(f"step {step}", "path", np.array(paths), next(counts), next(counts), exact, level)


SMALL_GRAPHS = 44
MOST_BUDGET = 100


def check_sampler(
    make_sampler: Callable[..., Any] | str,
    *,
    scheme: str = "rows",
    p: float = 1.0,
    q: float = 1.0,
    q_direction: str = "back",
    restart: float = 0.0,
    like: str | None = None,
    strategy: str | None = None,
    replace: bool | None = None,
    direction: str | None = None,
    budget: float = 1,
    timeout: float = 10,
    random_state: int = 0,
    progress: bool = True,
) -> SamplerReport:
    """Run a sampler on generated graphs, and return what is wrong with it.

    Every batch is audited, and the draws are counted against their exact chances. The sampler
    runs in another process, so a segfault or a hang is a finding like any other. The first error
    is shrunk to ``report.counterexample``. In a test, end with ``.raise_for_errors()``.

    Args:
        make_sampler: ``make_sampler(graph, fanouts, random_state)`` returns ``draw(seeds)``, which
            returns a fresh batch, in any form that ``audit`` takes, on each call. Or a built-in
            adapter: ``"dgl"``, ``"graphbolt"``, ``"pyg"`` or ``"torch_sparse"``.
        scheme: With ``"walks"``, ``make_sampler`` gets a length in place of the fanouts, ``draw``
            returns a table of walks.
        p, q, q_direction, restart: As in ``sample_walks``.
        like: The convention that the sampler follows. Left out, that of the framework whose
            batches it returns, else the default.
        strategy, replace, direction: What the sampler claims to do, as in ``sample``.
        budget: A factor on the graphs and calls. Four times the budget sees half the bias.
        timeout: The seconds after which one call counts as a hang.
        random_state: Fixes the generated graphs, and the states that the sampler is given.
        progress: Whether to show a progress bar.

    >>> def make_sampler(graph, fanouts, random_state):
    ...     return lambda seeds: [{seed: [seed] for seed in seeds} for _ in fanouts]
    >>> report = check_sampler(make_sampler, progress=False)
    >>> report.ok, report.counterexample.graph.num_nodes < 3
    (False, True)
    """
    _require_positive("budget", budget, MOST_BUDGET)
    _require_positive("timeout", timeout, 86_400)
    rng = np.random.default_rng(read_whole(random_state, "random_state"))
    request = read_method(like, strategy, replace, direction)
    if one_of("scheme", scheme, (ROWS, WALKS)) == WALKS:
        request = read_method(
            like, strategy, replace, direction, None, scheme, q_direction, p=p, q=q, restart=restart
        )
        require_drawable(SIMPLEST.graph(request), request)
    elif (p, q, q_direction, restart) != (1, 1, "back", 0):
        message = 'p, q, q_direction and restart are about walks, but scheme is not "walks".'
        raise refusal("invalid-argument", message, argument="scheme")
    if isinstance(make_sampler, str) and scheme == ROWS:
        make_sampler = adapter(make_sampler, request.strategy, request.replace, direction)
        like = like or make_sampler.library.like
        request = read_method(like, strategy, replace, direction)
    elif not callable(make_sampler):
        message = (
            f"make_sampler is {make_sampler!r:.80}, but must be a function or an adapter's name."
        )
        raise refusal("invalid-argument", message, argument="make_sampler")

    with closing(SamplerProcess(make_sampler)) as process, _progress_bar(progress) as bar:
        trials = Trials(process, request, float(timeout), float(budget), bar.update)
        if scheme == WALKS:
            return check_walks(trials, make_sampler, random_state)
        check = _Check(trials, bar)
        like = check.meet(like)
        trials.request = read_method(like, strategy, replace, direction)
        if not check.failures:
            check.run(rng)
    example = None
    if first := next(iter(check.failures), None):
        script = write_script(first, trials.request, make_sampler, process.pickled)
        example = Counterexample(first, trials.request, script)
    found = [*(failure.finding for failure in check.failures), *check.warnings]
    if isinstance(make_sampler, Adapter) and (fix := make_sampler.library.replacement):
        found = [
            d if fix in d.fixes else dataclasses.replace(d, fixes=(*d.fixes, fix)) for d in found
        ]
    return SamplerReport(
        found,
        checked=check.checked,
        unchecked=check.unchecked,
        tallies=check.tallies,
        alarm=next((failure.alarm for failure in check.failures if failure.alarm), None),
        counterexample=example,
    )


class _Check:
    """The stages of one run, and what they have found so far."""

    def __init__(self, trials: Trials, bar: Any) -> None:
        self.trials, self.bar = trials, bar
        self.failures: list[Failure] = []
        self.warnings: list[Diagnostic] = []
        self.checked: list[str] = []
        self.unchecked: dict[str, str] = {}
        self.tallies: list[Tally] = []

    def meet(self, like: str | None) -> str | None:
        """Make the simplest call, and return the convention, which its batch may give away."""
        trials = self.trials
        (answer,) = trials.process.run(Job(SIMPLEST, trials.request, trials.timeout, False))
        if isinstance(answer, Died):
            self.failures += failures_of(answer, SIMPLEST, trials.request)
            self.unchecked["anything else"] = "the sampler did not survive its first call"
        return like or (answer.like if isinstance(answer, Returned) else None)

    def run(self, rng: np.random.Generator) -> None:
        trials = self.trials
        experiments = list(planned_cases(rng, trials.request, trials.budget))
        unusual = list(unusual_cases(rng, trials.request))
        ordinary = list(ordinary_cases(rng, ceil(SMALL_GRAPHS * max(trials.budget, 0.5))))
        repeated = ordinary[::-3][:4]  # from the largest batch down, in both dtypes
        planned = [*ordinary, *experiments, *map(first_look, experiments), *dict(unusual).values()]
        self.bar.reset(total=sum(case.num_calls for case in planned))

        self.audit_batches(ordinary)
        if any(failure.is_fatal for failure in self.failures):
            self.unchecked["the draws, reruns and bad seeds"] = "the sampler crashes"
            return
        batches_are_right = not self.failures
        self.count_draws(experiments)
        if batches_are_right:
            self.rerun(repeated, restart=False)
        else:  # a sampler that reads stale memory would seem not to be reproducible
            self.unchecked["one random state in two runs"] = "the batches are wrong"
        if not self.failures:
            self.try_unusual(unusual)
        self.bar.set_description("Bad seeds")
        self.warnings += try_bad_seed(trials)
        self.checked.append("a seed out of range")
        if not self.failures:
            self.rerun(repeated, restart=True)

    def audit_batches(self, cases: list[Case]) -> None:
        self.bar.set_description("Auditing batches")
        failures = search(self.trials, cases)
        self.checked.append(f"{self.trials.calls:,} batches on graphs with {FEATURES}")
        for failure in failures:
            self.keep(failure)

    def count_draws(self, experiments: list[Case]) -> None:
        if self.trials.request.ranks:
            self.checked.append("that the highest scores are drawn")
            return
        self.bar.set_description("Counting draws")
        counted = count_draws(self.trials, experiments, briefly=True)
        if not (counted.failure or self.failures):
            counted = count_draws(self.trials, experiments)
        self.tallies = counted.tallies
        if counted.failure and (counted.failure.alarm or not self.failures):
            self.keep(counted.failure)
        if self.failures:
            self.unchecked["finer bias and correlation"] = "the count stops at an error"

    def rerun(self, cases: list[Case], *, restart: bool) -> None:
        self.bar.set_description("Running again")
        self.checked.append(f"one random state in two {'processes' if restart else 'runs'}")
        if failure := compare_runs(self.trials, cases, restart=restart):
            self.failures.append(failure)

    def try_unusual(self, cases: list[tuple[str, Case]]) -> None:
        """A sampler may refuse these with an exception, but not get them silently wrong."""
        self.bar.set_description("Unusual inputs")
        for name, case in cases:
            if name in self.unchecked or not (found := self.trials.run(case).failures):
                continue
            failure = found[0]
            if failure.signature == HUNG and case.num_nodes > 10_000:
                self.unchecked[name] = "the sampler is too slow for it"
            elif failure.finding.code == "sampler-crashed" and not failure.is_fatal:
                self.unchecked[name] = "the sampler raises an exception"
                message = f"The sampler raises an exception for {name}, which is a valid input."
                self.warnings.append(replace(failure.finding, severity="warning", message=message))
            else:
                self.keep(failure)
                return
        if names := [name for name in dict(cases) if name not in self.unchecked]:
            self.checked.append(listing(names))

    def keep(self, failure: Failure) -> None:
        self.bar.set_description(f"Shrinking {failure.finding.code}")
        shrink = shrink_alarm if failure.alarm else shrink_fault
        self.failures.append(shrink(self.trials, failure))


def _require_positive(argument: str, value: object, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        message = f"{argument} is {value!r}, but must be a number above 0, up to {most:,}."
        raise refusal("invalid-argument", message, argument=argument)


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Any]:
    from tqdm.auto import tqdm

    layout = "{desc}{bar} {n:,} calls, {elapsed}"
    with tqdm(desc="Starting: ", total=1, bar_format=layout, leave=False, disable=not shown) as bar:
        yield bar
        bar.total = bar.n  # a notebook keeps an unfinished bar on the screen
