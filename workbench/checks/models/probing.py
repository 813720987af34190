"""Draw batches to order from a loader, and run a copy of a model on them."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.checks.loaders.reference import Reference, batch_in
from workbench.checks.models.calling import Preference, call_model, placed_for
from workbench.checks.models.model import Interceptor, Model
from workbench.checks.models.neighborhoods import Neighborhoods
from workbench.checks.models.outputs import Outputs, percent, read_outputs
from workbench.checks.models.tolerance import GROSS, Tolerance
from workbench.engine.request import ALL, Fanout
from workbench.engine.samples import Sample
from workbench.findings import Report, WorkbenchError
from workbench.findings.limits import memory_limit
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.ids import EdgeType
from workbench.job.batch.redrawing import Edit, Redraw
from workbench.job.batch.tensors import has_numeric_rows
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.redrawing import redraw_pipeline
from workbench.registry import ask, frameworks

THIN = 2
"""The fanout of a hop that need only be there."""
USUAL_EDGES, MOST_EDGES = 300_000, 3_000_000
"""An experiment draws up to the first, unless too few seeds fit in that."""
FEWEST_SEEDS, MOST_SEEDS, MOST_BATCHES = 4, 512, 16


class ModelError(Exception):
    """The user's model or loss raised the error that this one was raised from."""


class UntestableError(Exception):
    """An experiment cannot be made. The message says why."""


class Probe(NamedTuple):
    batch: Any
    """As the loader would yield it."""
    sample: Sample
    ends: Sequence[tuple[str, Array]]
    """The seeds after their type, or the two ends of the seed edges."""


@dataclass(eq=False)
class Prober:
    original: Model
    loader: Any
    reference: Reference
    forward: Callable[[Any, Any], Any] | None
    drawer: Executor
    """DGL's generators belong to a thread and cannot be put back, so another thread draws."""
    remembers: bool = False
    """A call changes what the model computes, so each call gets a fresh copy."""
    is_random: bool = False
    """Its outputs on one batch differ from call to call."""
    tolerance: Tolerance = field(default_factory=Tolerance)
    way_to_call: Preference = field(default_factory=Preference)
    loss_on_device: Preference = field(default_factory=Preference)
    widest: int = 64
    """The most values that the model keeps for one node."""
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self) -> None:
        self.model = self.original.copy()

    # Drawing

    @cached_property
    def _redraw(self) -> Redraw | None:
        if isinstance(self.loader, Pipeline):
            return redraw_pipeline(self.loader)
        plan = self.reference.plan
        return ask(lambda framework: framework.redraw(plan)) if plan else None

    @property
    def can_redraw(self) -> bool:
        return self._redraw is not None and self._redraw.count > 0

    @property
    def redraw(self) -> Redraw:
        if self._redraw is None:
            raise UntestableError("this loader cannot be made to draw with other fanouts")
        return self._redraw

    @cached_property
    def items(self) -> Array:
        """The numbers of the loader's seeds, shuffled."""
        return np.random.default_rng(0).permutation(self.redraw.count)

    def item_batches(
        self, count: int, size: int | None = None, among: Array | None = None
    ) -> list[Array]:
        size, items = size or self.redraw.batch_size, self.items if among is None else among
        return [items[at : at + size] for at in range(0, len(items), size)[:count]]

    @cached_property
    def hops(self) -> int:
        """How many hops the loader draws. Fanouts of 0 at the end draw none."""
        drawn = [any(hop.values()) for hop in self.redraw.request.hops]
        if self.redraw.is_layered:
            return len(drawn)
        return max((n + 1 for n, draws in enumerate(drawn) if draws), default=0)

    @cached_property
    def followed(self) -> list[EdgeType]:
        """An edge type that the loader leaves out of every hop stays out."""
        request = self.redraw.request
        used = [t for t in request.edge_types if any(hop.get(t) for hop in request.hops)]
        return used or [*request.edge_types]

    def fanouts(self, *sizes: int) -> list[Fanout]:
        """Give one size to all the edge types of each hop."""
        edge_types = self.redraw.request.edge_types
        if len(self.followed) == len(edge_types):
            return [*sizes]
        return [{t: size * (t in self.followed) for t in edge_types} for size in sizes]

    def whole(self, depth: int, thin: int = 0) -> list[Fanout]:
        """Every neighbor for ``depth`` hops, and then some thin hops."""
        return self.fanouts(*[ALL] * depth, *[THIN] * thin) or [0]

    def draw(self, items: Array, fanouts: Sequence[Fanout] | None = None) -> Probe:
        batch = self.drawer.submit(self.redraw.draw, items, fanouts).result()
        return self.probe_of(batch, items, fanouts)

    def probe_of(
        self, batch: Any, items: Array | None = None, fanouts: Sequence[Fanout] | None = None
    ) -> Probe:
        """A batch that has no seeds stands for all its nodes."""
        sample = self.reference.read(batch, fanouts)
        if items is not None:
            return Probe(batch, sample, [(t, ids[items]) for t, ids in self.redraw.ends])
        for edge_type, (src, dst) in sample.request.targets.items():
            return Probe(batch, sample, [(edge_type.src, src), (edge_type.dst, dst)])
        tables = sample.batch.nodes
        node_type = next((t for t in tables if tables[t].num_seeds), next(iter(tables)))
        table = tables[node_type]
        return Probe(batch, sample, [(node_type, table.ids[: table.num_seeds or None])])

    @cached_property
    def neighborhoods(self) -> Neighborhoods:
        sample = self.draw(self.items[:1]).sample
        are_disjoint = any(table.roots is not None for table in sample.batch.nodes.values())
        return Neighborhoods(sample.graph, self.redraw, self.followed, are_disjoint)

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

    def call(
        self,
        probe: Probe,
        edit: Edit | None = None,
        *,
        model: Model | None = None,
        intercept: Interceptor | None = None,
        repeatable: bool = True,
        gradients: bool = False,
    ) -> tuple[Any, Any]:
        """Return the model's output, and the copy of the batch that it was given."""
        if flaws := probe.sample.batch.flaws:  # DGL's kernels would write outside their arrays
            raise WorkbenchError(Report(flaws[:1]))
        chosen = model or (self.model.copy(share_weights=True) if self.remembers else self.model)

        def attempt(preferred: bool) -> tuple[Any, Any]:
            batch = edited(probe, edit or Edit())
            batch = placed_for(chosen, batch, self.forward, preferred=preferred)
            try:
                with (
                    random_state_borrowed(None) if repeatable else nullcontext(),
                    chosen.evaluating(self.original, intercept, gradients),
                ):
                    return call_model(chosen, batch, self.forward, preferred=preferred), batch
            except WorkbenchError:
                raise
            except Exception as error:
                raise ModelError from error

        return self.way_to_call.run(attempt)

    def values(self, probe: Probe, edit: Edit | None = None, **options: Any) -> Array:
        """Return the model's row for each seed. The options are those of ``call``."""
        values = read_outputs(self.call(probe, edit, **options)[0], probe.sample, probe.ends)
        if not np.isfinite(values).all():
            raise UntestableError("the model's outputs hold NaN or infinity")
        return values

    def outputs(self, probe: Probe, edit: Edit | None = None) -> Outputs:
        return self.outputs_of(lambda: self.values(probe, edit))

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

    def measure_width(self, probe: Probe) -> None:
        def note(_: str, arguments: Any, output: Any) -> None:
            for tensor in filter(has_numeric_rows, [*arguments[0][:1], output]):
                if len(tensor.shape) > 1 and "float" in str(tensor.dtype):
                    self.widest = max(self.widest, int(np.prod(tensor.shape[1:])))

        self.call(probe, intercept=note)

    def require_repeatable(self) -> None:
        if self.is_random:
            raise UntestableError("the model is random even in eval mode")
        self.require_quiet()

    def require_quiet(self) -> None:
        if self.tolerance.share > GROSS:
            gap = percent(self.tolerance.noise)
            raise UntestableError(f"two runs on one batch differ by up to {gap}, which hides it")


def edited(probe: Probe, edit: Edit) -> Any:
    """Return a copy of the batch, since a model may write into it."""
    whole, graph = probe.batch, probe.sample.graph
    batch = batch_in(whole)
    if isinstance(batch, Sample):
        nodes = batch.batch.nodes
        if "ids" in edit.uses:
            nodes = {t: replace(table, ids=edit.change(t, table.ids)) for t, table in nodes.items()}
        copied: Any = replace(batch, drawn=replace(batch.batch, nodes=nodes))
    else:
        copied = ask(lambda framework: framework.edit_batch(batch, graph, edit))
    if copied is None or batch is whole:
        return whole if copied is None else copied
    if isinstance(whole, Mapping):
        return {name: copied if part is batch else part for name, part in whole.items()}
    parts = [copied if part is batch else part for part in whole]
    return getattr(type(whole), "_make", type(whole))(parts)


@contextmanager
def random_state_borrowed(loader: Any) -> Iterator[None]:
    """Seed every global generator, and afterwards put each back as it was."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    with ExitStack() as stack:
        stack.callback(random.setstate, states[0])
        stack.callback(np.random.set_state, states[1])
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        for framework in frameworks():
            if borrowed := framework.borrow_random_state(loader):
                stack.enter_context(borrowed)
        yield


@contextmanager
def probing(model: Model, loader: Any, reference: Reference, forward: Any) -> Iterator[Prober]:
    own_loader = reference.plan.loader if reference.plan else None
    with random_state_borrowed(own_loader), ThreadPoolExecutor(1) as drawer:
        yield Prober(model, loader, reference, forward, drawer)
