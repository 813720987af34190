"""Find the calls that crash or whose batch fails the audit, and shrink them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from workbench.checks.sampler.cases import Case, small_case
from workbench.checks.sampler.process import Died
from workbench.checks.sampler.shrinking import shrink
from workbench.checks.sampler.trials import HUNG, Failure, Trials
from workbench.checks.sampler.worker import Job, Raised
from workbench.findings import Diagnostic, Fix, finding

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
