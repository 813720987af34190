"""``as_sample``: recognize a batch, translate it, and join it to what the caller knows."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench._late import late
from workbench.batches.options import Options
from workbench.batches.plain import read_plain
from workbench.batches.reading import NO_IDS, Claims, malformed
from workbench.batches.samples import read_sample
from workbench.findings import Report, WorkbenchError
from workbench.graph import Graph
from workbench.graph.arrays import frozen
from workbench.readers.conversions import converted
from workbench.readers.framework_graphs import TIME_NAMES
from workbench.registry import ask, convention_of, frameworks
from workbench.sampling import Sample
from workbench.sampling.request import Request

CHANCE_NAMES = ("w", "prob", "p")
"""What a framework's users call the weights that they sample by, besides the usual names."""


@dataclass(frozen=True, eq=False)
class Examiner:
    """What stands behind the ``report`` of a translated sample."""

    claims: Claims

    def __call__(self, sample: Sample) -> Report:
        return late("checks.auditing:examine")(sample, self.claims)


def claims_of(sample: Sample) -> Claims:
    """Return what a sample is held to: all that it was translated with, or else its links."""
    if isinstance(sample.examine, Examiner):
        return sample.examine.claims
    if (links := sample.links) is None:
        return Claims()
    return Claims(targets=links.targets, negatives=links.negative_pairs)


def as_sample(
    graph: Any,
    batch: Any,
    *,
    seeds: Any = None,
    fanouts: Any = None,
    like: str | None = None,
    strategy: str | None = None,
    replace: bool | None = None,
    direction: str | None = None,
    seed_times: Any = None,
    exclude: Any = None,
    targets: Any = None,
    held_out: Any = None,
    negatives: Any = None,
    reverse_types: Any = None,
) -> Sample:
    """Return any batch as a ``Sample`` to look at, save or compare. Its ``report`` is the audit.

    The arguments are those of ``audit``. Wrong edges are kept, so that they can be shown; a batch
    too malformed to hold is refused.

    >>> graph = Graph.from_edges([1, 2], [0, 0])
    >>> sample = as_sample(graph, [{0: [2, 0]}])
    >>> sample.node_ids.tolist(), sample.report.codes
    ([0, 2], {'phantom-edge'})
    """
    options = Options(
        seeds=seeds,
        fanouts=fanouts,
        like=like,
        strategy=strategy,
        replace=replace,
        direction=direction,
        seed_times=seed_times,
        exclude=exclude,
        targets=targets,
        held_out=held_out,
        negatives=negatives,
        reverse_types=reverse_types,
    )
    return translate(_with_roles(graph, strategy), batch, options, source=graph)


def _with_roles(source: Any, strategy: str | None) -> Graph:
    """Convert a graph. Only its loader knows which attributes it samples by, so try the usual."""
    graph = converted(source)
    if graph is source:
        return graph
    sets, weight, time = graph.edge_sets.values(), None, None
    if strategy == "weighted" and all(edges.weights is None for edges in sets):
        weight = next((n for n in CHANCE_NAMES if any(n in edges.data for edges in sets)), None)
    if all(edges.times is None for edges in sets):
        columns = [nodes.data for nodes in graph.node_sets.values()]
        time = next((name for name in TIME_NAMES if any(name in c for c in columns)), None)
    return converted(source, weight=weight, time=time) if weight or time else graph


def translate(graph: Graph, batch: Any, options: Options, source: Any = None) -> Sample:
    """Translate a batch of ``graph``, which was converted from ``source``."""
    if fanouts := ask(lambda framework: framework.read_fanouts(source, graph, options.fanouts)):
        options = dataclasses.replace(options, fanouts=fanouts)
    like, read = _recognize(graph, batch, source)
    known = batch.request if isinstance(batch, Sample) else None
    request = options.request(graph, known, like or convention_of(source))
    try:
        reading = read(request)
    except WorkbenchError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        # A framework's batch is a bag of attributes, and any of them may be missing or replaced.
        message = f"The batch cannot be read as {type(batch).__name__} ({error!r})."
        raise malformed(message) from error

    tables, own = reading.batch.nodes, reading.batch.direction
    in_order = [*known.seeds, *tables] if known else tables  # roots count through the types
    held = {
        t: frozen(tables[t].ids[: tables[t].num_seeds]) for t in in_order if tables[t].num_seeds
    }
    times = reading.seed_times or request.seed_times
    if options.seed_times is not None:
        times = options.times(graph, request.seeds or held, held)
    if times is not None and any(len(times.get(t, ())) != len(ids) for t, ids in held.items()):
        raise malformed("The batch does not have one time for each of its seeds.")
    claims = options.claims(graph, request, reading.claims)
    claims = dataclasses.replace(claims, bugs=None) if like else claims
    request = dataclasses.replace(
        request,
        seeds=held or {graph.node_types[0]: NO_IDS},
        seed_times=None if times is None else {t: times[t] for t in held},
        direction=own,
    )
    links = batch.links if isinstance(batch, Sample) else None
    return Sample(graph, request, reading.batch, Examiner(claims), links=links)


def _recognize(
    graph: Graph, batch: Any, source: Any
) -> tuple[str | None, Callable[[Request], Any]]:
    """Return the convention that a batch implies, and its translator."""
    if isinstance(batch, Sample):
        return None, partial(read_sample, graph, batch, claims_of(batch))
    if owner := next((framework for framework in frameworks() if framework.is_batch(batch)), None):
        return owner.name, lambda request: owner.read_batch(batch, graph, request, source)
    if not isinstance(batch, list | tuple):
        raise malformed(
            f"The batch is {type(batch).__name__}, but must be a Sample, what a loader of DGL, "
            "GraphBolt or PyG yields, or a list with one entry for each hop."
        )
    return convention_of(batch[-1] if batch else None), partial(read_plain, graph, batch)
