"""Does one random state always give the same batches?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.shrinking import shrink
from workbench.checks.sampler.trials import Failure, Trials
from workbench.checks.sampler.worker import HopRows
from workbench.findings import Fix, finding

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
            return shrink(failure, partial(_retry, trials, restart), trials)
    return None


def _retry(trials: Trials, restart: bool, case: Case, like: Failure) -> Failure | None:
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
