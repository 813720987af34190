"""``check_sampler``: its arguments, and the order of its checks."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from math import ceil
from numbers import Real
from typing import Any

import numpy as np

from workbench.checks.sampler import faults, graphs
from workbench.checks.sampler.adapters import Adapter, adapter
from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.counterexample import Counterexample
from workbench.checks.sampler.distributions import count_draws, first_look, shrink_alarm
from workbench.checks.sampler.experiments import planned_cases
from workbench.checks.sampler.process import Died, SamplerProcess
from workbench.checks.sampler.reruns import compare_runs
from workbench.checks.sampler.sampler_report import SamplerReport
from workbench.checks.sampler.scripts import write_script
from workbench.checks.sampler.tallies import Tally
from workbench.checks.sampler.trials import HUNG, Failure, Trials, failures_of
from workbench.checks.sampler.walks import check_walks
from workbench.checks.sampler.worker import Job, Returned
from workbench.engine.parsing import read_method
from workbench.engine.request import ROWS, WALKS
from workbench.engine.schemes.table import require_drawable
from workbench.findings import Diagnostic, one_of, refusal
from workbench.findings.words import listing
from workbench.graph.randomness import read_whole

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
        require_drawable(graphs.SIMPLEST.graph(request), request)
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
        (answer,) = trials.process.run(Job(graphs.SIMPLEST, trials.request, trials.timeout, False))
        if isinstance(answer, Died):
            self.failures += failures_of(answer, graphs.SIMPLEST, trials.request)
            self.unchecked["anything else"] = "the sampler did not survive its first call"
        return like or (answer.like if isinstance(answer, Returned) else None)

    def run(self, rng: np.random.Generator) -> None:
        trials = self.trials
        experiments = list(planned_cases(rng, trials.request, trials.budget))
        unusual = list(graphs.unusual_cases(rng, trials.request))
        ordinary = list(graphs.ordinary_cases(rng, ceil(SMALL_GRAPHS * max(trials.budget, 0.5))))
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
        self.warnings += faults.try_bad_seed(trials)
        self.checked.append("a seed out of range")
        if not self.failures:
            self.rerun(repeated, restart=True)

    def audit_batches(self, cases: list[Case]) -> None:
        self.bar.set_description("Auditing batches")
        failures = faults.search(self.trials, cases)
        self.checked.append(f"{self.trials.calls:,} batches on graphs with {graphs.FEATURES}")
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
        shrink = shrink_alarm if failure.alarm else faults.shrink_fault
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
