"""What a loader's batches are held to: its own graph and settings, or the ``graph=`` given."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.checks.batch.audit import to_examine
from workbench.checks.batch.context import explained_codes
from workbench.checks.batch.table import examine
from workbench.engine.parsing import read_method, read_request
from workbench.engine.request import INDUCED, WALKS, Fanout, Request
from workbench.engine.samples import Sample
from workbench.findings import Fix, refusal
from workbench.graph.arrays import pair_keys
from workbench.graph.core import Graph
from workbench.io.frameworks import converted_for
from workbench.job.batch.formats import owner_of, translate
from workbench.job.batch.plan import Plan, read_loader
from workbench.job.batch.reading import unsupported
from workbench.job.batch.tensors import Stored, stored_in
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.stages import Sampling


def training_loader(given: Any) -> Any:
    """Return a Lightning data module's training loader, and any other loader as it is."""
    if isinstance(given, Iterable) or not hasattr(given, "train_dataloader"):
        return given
    try:
        return given.train_dataloader()
    except AttributeError:  # it makes its data in setup, which the trainer has yet to call
        prepared = copy.copy(given)
        prepared.prepare_data()
        prepared.setup("fit")
        return prepared.train_dataloader()


def require_iterable(loader: Any, argument: str = "loader") -> None:
    if (
        callable(loader)
        and not isinstance(loader, Iterable | type)
        and not hasattr(loader, "__name__")
    ):
        raise unsupported(
            f"A {type(loader).__name__} gives its batches only when a loop calls it.",
            Fix(
                "Watch the loop call it", "neighbor_loader = wb.watch(neighbor_loader, graph=data)"
            ),
            argument=argument,
        )
    if not isinstance(loader, Iterable):
        message = f"{argument} is {type(loader).__name__}, but must yield batches."
        raise refusal("invalid-argument", message, argument=argument)


@dataclass(frozen=True, eq=False)
class Reference:
    """Without a ``graph``, only a ``Sample`` can be read, since it brings its own."""

    graph: Graph | None = None
    source: Any = None
    stored: Stored = field(default_factory=lambda: Stored({}))
    plan: Plan | None = None
    known: Request | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)
    method: Mapping[str, Any] = field(default_factory=dict)
    """How a pipeline draws, which a batch no longer says once it is exported."""

    def sample_of(self, yielded: Any, *, spot_check: bool) -> Sample:
        batch = self._batch_in(yielded)
        if isinstance(batch, Sample):
            graph = self.graph if self.graph is not None and not self.method else batch.graph
            return to_examine(batch, graph, graph, **self.keywords)
        assert self.graph is not None
        keywords = {**self.keywords, **self.method, "spot_check": spot_check}
        return to_examine(batch, self.graph, self.source, self.known, self.stored, **keywords)

    def read(self, yielded: Any, fanouts: Sequence[Fanout] | None = None) -> Sample:
        """Read the nodes and edges alone, of a batch that may have other fanouts."""
        if isinstance(batch := self._batch_in(yielded), Sample):
            return batch
        assert self.graph is not None
        known = self.known
        if known and fanouts is not None:
            known = replace(known, fanouts=tuple(fanouts))
        request, read = translate(batch, self.graph, self.source, known, **self.method)
        return Sample(self.graph, request, read, examine)

    def _batch_in(self, yielded: Any) -> Any:
        if self.known and self.known.scheme == WALKS:
            return yielded
        allows_plain = self.graph is not None and self.plan is None
        is_plain = isinstance(yielded, list | tuple) and yielded and all(map(_is_hop, yielded))
        batch = batch_in(yielded, yielded if allows_plain and is_plain else None)
        if batch is None:
            raise unsupported(
                f"The loader yields a {type(yielded).__name__} that holds no framework's batch, "
                "no Sample, and no list of hops.",
                argument="loader",
            )
        if self.graph is None and not isinstance(batch, Sample):
            raise unsupported(
                "The workbench does not know where this loader keeps its graph.",
                Fix("Pass the graph", "wb.audit_loader(loader, graph=graph)"),
                argument="loader",
            )
        return batch


def reference_for(loader: Any, source: Any, keywords: Mapping[str, Any]) -> Reference:
    """``keywords`` are the held-out edges and nodes."""
    method: dict[str, Any] = {}
    if plan := read_loader(loader):
        return _from_plan(plan, source, keywords)
    stages = loader._stage.upstream() if isinstance(loader, Pipeline) else []
    draws = [stage for stage in stages if isinstance(stage, Sampling)]
    if source is None and len(draws) == 1:
        chosen = {name: draws[0].options[name] for name in ("strategy", "replace", "direction")}
        drawn = read_method(draws[0].like, **chosen, scheme=draws[0].options["scheme"])
        source, method = draws[0].graph, {"replace": drawn.replace, "direction": drawn.direction}
        method |= {"scheme": drawn.scheme} if drawn.scheme == INDUCED else {}
    if source is None:
        return Reference(keywords=keywords)
    graph = converted_for(source, None)
    read_request(graph, **keywords)  # to refuse them before a batch is drawn
    return Reference(graph, source, stored_in(source, graph), keywords=keywords, method=method)


def _from_plan(plan: Plan, source: Any, keywords: Mapping[str, Any]) -> Reference:
    graph, stored = plan.graph, plan.stored or stored_in(plan.source, plan.graph)
    if source is not None and source is not plan.source:
        given = converted_for(source, plan.request.strategy)
        numbered_by = None
        if not _same_order(graph, given):
            graph, numbered_by = (graph, given) if _same_edges(graph, given) else (given, None)
        if (tensors := stored_in(source, graph).tensors) or graph is given:
            of_links = {key: t for key, t in stored.tensors.items() if key[1] == "edge_label"}
            stored = Stored({**tensors, **of_links}, numbered_by)
    causes = tuple(note for note in plan.notes if explained_codes(note))
    known = read_request(graph, known=plan.request, **keywords)
    known = replace(known, seeds={}, given_seeds={}, seed_dtype=None, notes=causes)
    return Reference(graph, plan.source, stored, plan, known)


def _same_order(a: Graph, b: Graph) -> bool:
    return a.edge_types == b.edge_types and all(
        np.array_equal(edges.src, b.edge_sets[t].src)
        and np.array_equal(edges.dst, b.edge_sets[t].dst)
        for t, edges in a.edge_sets.items()
    )


def _same_edges(a: Graph, b: Graph) -> bool:
    """Whether they differ in nothing but their order, as after a conversion to GraphBolt."""

    def keys(graph: Graph, edge_type: Any) -> Any:
        edges = graph.edge_sets[edge_type]
        return np.sort(pair_keys(edges.src, edges.dst, 2**32))

    if set(a.edge_types) != set(b.edge_types):
        return False
    return all(np.array_equal(keys(a, t), keys(b, t)) for t in a.edge_types)


def batch_in(yielded: Any, otherwise: Any = None) -> Any:
    """Return the batch itself, or the one among the columns of a row."""
    columns = [*yielded.values()] if isinstance(yielded, Mapping) else yielded
    items = [yielded, *(columns if isinstance(columns, list | tuple) else ())]
    return next((item for item in items if isinstance(item, Sample) or owner_of(item)), otherwise)


def _is_hop(entry: Any) -> bool:
    """A padded table is no hop here, since it cannot be read without its seeds."""
    return isinstance(entry, tuple | Mapping)
