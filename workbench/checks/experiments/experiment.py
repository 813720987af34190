"""Draw batches to order from a loader, and run a copy of a model on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from workbench._forking import cached_property
from workbench.checks.experiments.outputs import GROSS, RERUNS, Outputs, Tolerance
from workbench.engine.request import ALL, Fanout
from workbench.findings import Report, WorkbenchError
from workbench.findings.limits import memory_limit
from workbench.findings.words import percent, plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.job.batch.formats import Edit
from workbench.job.batch.tensors import has_numeric_rows
from workbench.job.borrowing import RandomState
from workbench.job.loader import Loader, LoaderSeeds
from workbench.job.model import FLOAT16, Model, rounding_of
from workbench.job.step import Step, main_part

THIN = 2
"""The fanout of a hop that need only be there."""
USUAL_EDGES, MOST_EDGES = 300_000, 3_000_000
"""An experiment draws up to the first, unless too few seeds fit in that."""
FEWEST_SEEDS, MOST_SEEDS, MOST_BATCHES = 4, 512, 16


class ModelError(Exception):
    """The user's model or loss raised the error that this one was raised from."""


class UntestableError(Exception):
    """An experiment cannot be made. The message says why."""


@dataclass(eq=False)
class Neighborhoods:
    """Chooses seeds whose whole neighborhoods fit in one batch."""

    graph: Graph
    seeds: LoaderSeeds
    edge_types: list[EdgeType]
    are_disjoint: bool
    """Each seed gets its own copies of its neighbors."""
    left_out: set[int] = field(default_factory=set)
    """The items that were too large even alone."""

    def expanded(self, items: Array, depth: int, most_edges: int) -> dict[str, Array] | None:
        """Return a mask of the nodes that ``depth`` hops expand, or None past ``most_edges``."""
        direction, total = self.seeds.request.direction, 0
        done = {t: np.zeros(nodes.count, bool) for t, nodes in self.graph.node_sets.items()}
        frontier = self.seeds.nodes_of(items)
        for hop in range(depth):
            met: dict[str, list[Array]] = {}
            for edge_type in self.edge_types:
                center, neighbor = edge_type.ends(direction)
                if center not in frontier:
                    continue
                index = self.graph.edge_sets[edge_type].index(direction)
                uses = depth - hop if self.seeds.is_layered else 1  # each block draws them again
                total += uses * int(index.degrees(frontier[center]).sum())
                if total > most_edges:
                    return None
                if hop + 1 < depth:
                    slots = index.slots(frontier[center])[1]
                    met.setdefault(neighbor, []).append(index.neighbors[slots])
            for node_type, ids in frontier.items():
                done[node_type][ids] = True
            frontier = {t: np.concatenate(parts) for t, parts in met.items()}
            if not self.are_disjoint:
                frontier = {t: np.unique(ids[~done[t][ids]]) for t, ids in frontier.items()}
        return done

    def groups(self, items: Array, depth: int, most_edges: int) -> Iterator[Array]:
        """Cut the items into groups that each have at most ``most_edges``."""
        if self.expanded(items, depth, most_edges) is not None:
            yield items
        elif len(items) == 1:
            self.left_out.add(int(items[0]))
        else:
            for half in np.array_split(items, 2):
                yield from self.groups(half, depth, most_edges)

    def one_group(self, items: Array, depth: int, most_edges: int) -> Array:
        """Join groups from the first on, for as long as they fit together."""
        chosen = items[:0]
        for group in self.groups(items, depth, most_edges):
            joined = np.concatenate([chosen, group])
            if len(chosen) and self.expanded(joined, depth, most_edges) is None:
                break
            chosen = joined
        return chosen


class Experiment:
    """A loader, and a copy of a model. Both take random numbers of their own."""

    def __init__(self, model: Model, loader: Loader) -> None:
        self.loader, self.model = loader, model.copy()
        self.random = RandomState(loader.given, seed=0)
        self.remembers = False
        """A call changes what the model computes, so each call gets a fresh copy."""
        self.is_random = False
        """Its outputs on one batch differ from call to call."""
        self.tolerance = Tolerance()
        self.widest = 64
        """The most values that the model keeps for one node."""

    # Drawing

    @property
    def can_draw(self) -> bool:
        with self.random:
            return self.loader.seeds is not None and self.loader.seeds.count > 0

    @property
    def seeds(self) -> LoaderSeeds:
        if self.loader.seeds is None:
            raise UntestableError("this loader cannot be made to draw with other fanouts")
        return self.loader.seeds

    @cached_property
    def items(self) -> Array:
        """The numbers of the loader's seeds, shuffled."""
        return np.random.default_rng(0).permutation(self.seeds.count)

    def item_batches(
        self, count: int, size: int | None = None, among: Array | None = None
    ) -> list[Array]:
        size, items = size or self.seeds.batch_size, self.items if among is None else among
        return [items[at : at + size] for at in range(0, len(items), size)[:count]]

    @cached_property
    def hops(self) -> int:
        """How many hops the loader draws. Fanouts of 0 at the end draw none."""
        drawn = [any(hop.values()) for hop in self.seeds.request.hops]
        if self.seeds.is_layered:
            return len(drawn)
        return max((n + 1 for n, draws in enumerate(drawn) if draws), default=0)

    @cached_property
    def followed(self) -> list[EdgeType]:
        """An edge type that the loader leaves out of every hop stays out."""
        request = self.seeds.request
        used = [t for t in request.edge_types if any(hop.get(t) for hop in request.hops)]
        return used or [*request.edge_types]

    def fanouts(self, *sizes: int) -> list[Fanout]:
        """Give one size to all the edge types of each hop."""
        edge_types = self.seeds.request.edge_types
        if len(self.followed) == len(edge_types):
            return [*sizes]
        return [{t: size * (t in self.followed) for t in edge_types} for size in sizes]

    def whole(self, depth: int, thin: int = 0) -> list[Fanout]:
        """Every neighbor for ``depth`` hops, and then some thin hops."""
        return self.fanouts(*[ALL] * depth, *[THIN] * thin) or [0]

    def draw(self, items: Array, fanouts: Sequence[Fanout] | None = None) -> Step:
        with self.random:
            batch = self.random.sampling(self.loader.draw, items, fanouts)
        return Step(self.loader, batch, items, fanouts)

    @cached_property
    def neighborhoods(self) -> Neighborhoods:
        sample = self.draw(self.items[:1]).sample
        are_disjoint = any(table.roots is not None for table in sample.batch.nodes.values())
        return Neighborhoods(sample.graph, self.seeds, self.followed, are_disjoint)

    @property
    def edges_in_memory(self) -> int:
        """A layer may hold three float32 messages for each edge. Half the limit is left free."""
        return int(memory_limit() / 2 / (12 * self.widest))

    def seeds_that_fit(self, depth: int, thin: int = 0) -> Array:
        growth = (THIN * len(self.followed)) ** min(thin, 2)
        for most in (USUAL_EDGES, MOST_EDGES):
            self.neighborhoods.left_out.clear()
            most = min(most, self.edges_in_memory // (1 + growth * bool(thin)))
            chosen = self.neighborhoods.one_group(self.items[:MOST_SEEDS], depth, most)
            if len(chosen) >= min(FEWEST_SEEDS, len(self.items)):
                break
        if not len(chosen):
            within = plural(depth, "hop")
            raise UntestableError(f"every seed tried has over {most:,} edges within {within}")
        return chosen

    # Running

    def fresh_model(self) -> Model:
        return self.model.copy(share_weights=True) if self.remembers else self.model

    def call(
        self,
        step: Step,
        edit: Edit | None = None,
        *,
        model: Model | None = None,
        repeatable: bool = True,
        **options: Any,
    ) -> tuple[Any, Any]:
        """Return what ``Step.forward`` does, on a copy of the batch."""
        if flaws := step.sample.batch.flaws:  # DGL's kernels would write outside their arrays
            raise WorkbenchError(Report(flaws[:1]))
        chosen = model or self.fresh_model()
        try:
            with RandomState(seed=0) if repeatable else self.random:
                return step.forward(chosen, edit or Edit(), **options)
        except WorkbenchError:
            raise
        except Exception as error:
            raise ModelError from error

    def values(self, step: Step, edit: Edit | None = None, **options: Any) -> Array:
        """Return the model's row for each seed. The options are those of ``call``."""
        values = step.seed_rows(self.call(step, edit, **options)[0])
        if not np.isfinite(values).all():
            raise UntestableError("the model's outputs hold NaN or infinity")
        return values

    def outputs(self, step: Step, edit: Edit | None = None) -> Outputs:
        return self.outputs_of(lambda: self.values(step, edit))

    def outputs_of(self, run: Callable[[], Array]) -> Outputs:
        return Outputs(run(), self.tolerance, run)

    def shallow_and_deep(self, items: Array, few: int, many: int) -> tuple[Outputs, Outputs]:
        """Return some seeds' outputs with every neighbor drawn, for two numbers of hops.

        The first are from batches of the loader's size. In a larger one, more of the hops that
        a seed lacks come with the other seeds.
        """
        groups = self.item_batches(MOST_BATCHES, among=items)
        parts = [self.outputs(self.draw(group, self.whole(few))) for group in groups]
        deep = self.outputs(self.draw(np.concatenate(groups), self.whole(many)))
        return Outputs.stacked(parts), deep

    def measure_width(self, step: Step) -> None:
        def note(_: str, arguments: Any, output: Any) -> None:
            for tensor in filter(has_numeric_rows, [*arguments[0][:1], output]):
                if len(tensor.shape) > 1 and "float" in str(tensor.dtype):
                    self.widest = max(self.widest, int(np.prod(tensor.shape[1:])))

        self.call(step, intercept=note)

    def require_repeatable(self) -> None:
        if self.is_random:
            raise UntestableError("the model is random even in eval mode")
        self.require_quiet()

    def require_quiet(self) -> None:
        if self.tolerance.share > GROSS:
            gap = percent(self.tolerance.noise)
            raise UntestableError(f"two runs on one batch differ by up to {gap}, which hides it")


def calibrate(experiment: Experiment, step: Step) -> float:
    """Set the experiment's tolerance. Return by how much two calls differ if the model is random.

    With the random state fixed, dropout repeats, and what still varies is the device's noise.
    """
    tolerance, fixed = experiment.tolerance, experiment.outputs(step)
    coarsest = experiment.model.rounding_in(lambda: experiment.call(step))
    returned = main_part(experiment.call(step)[0], step.ends[0][0])
    tolerance.rounding = max(coarsest, rounding_of(returned))
    tolerance.usual_size = max(float(np.abs(fixed.values).mean()), tolerance.usual_size)
    for _ in range(RERUNS):
        fixed.measure_noise()

    def gaps_with(**options: Any) -> tuple[list[float], float]:
        runs = [experiment.values(step, repeatable=False, **options) for _ in range(RERUNS)]
        error = replace(fixed, values=runs[1]).error(replace(fixed, values=runs[0]))
        return [tolerance.gap(*pair) for pair in pairwise(runs)], error

    if (faint := max(gaps_with(model=experiment.model.copy(share_weights=True))[0])) < FLOAT16:
        tolerance.noise = max(tolerance.noise, faint)  # too little to mind, whatever its source
        return 0
    gaps, error = gaps_with()
    experiment.is_random = min(gaps) > min(tolerance.share, GROSS)
    return error if experiment.is_random else 0
