"""``check_sampler`` for walks: audit them, and count each transition against its exact chance.

Walks that share a beginning take their next steps independently, so each count is binomial.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from math import ceil
from typing import Any

import numpy as np

from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.counterexample import Counterexample
from workbench.checks.sampler.experiments import FALSE_ALARM
from workbench.checks.sampler.sampler_report import SamplerReport
from workbench.checks.sampler.sources import sampler_source
from workbench.checks.sampler.tallies import Tally
from workbench.checks.sampler.trials import Failure, Trials
from workbench.engine.request import Request
from workbench.engine.schemes.walks import step_weights, terrain_of
from workbench.findings import finding
from workbench.graph.arrays import Array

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
