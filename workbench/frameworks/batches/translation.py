"""``as_sample``: recognize a batch, translate it, and join it to what the caller knows."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from workbench._late import late
from workbench.findings import Report, one_of
from workbench.frameworks.batches.own import read_sample
from workbench.frameworks.batches.plain import read_plain
from workbench.frameworks.batches.reading import Claims, Reading, malformed
from workbench.frameworks.graphs import to_graph
from workbench.frameworks.recognition import convention_of
from workbench.graph import Graph
from workbench.graph.arrays import Array, frozen
from workbench.graph.types import DIRECTIONS
from workbench.sampling import Sample, pairs
from workbench.sampling.conventions import Convention, convention
from workbench.sampling.fanouts import ALL, read_fanouts
from workbench.sampling.request import Request, read_seed_times, read_strategy
from workbench.sampling.seeds import read_seeds


@dataclass(frozen=True, eq=False)
class Examiner:
    """What stands behind the ``report`` of a translated sample."""

    claims: Claims

    def __call__(self, sample: Sample) -> Report:
        return late("checks.auditing:examine")(sample, self.claims)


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
    source, graph = graph, to_graph(graph)
    if isinstance(batch, Sample):
        request = batch.request
    else:
        rules = convention(like or convention_of(source))
        request = Request(
            rules, {}, graph.edge_types, replace=rules.replace, direction=rules.direction
        )
    request = _override(graph, request, like, fanouts, strategy, replace, direction)
    if seeds is not None:
        asked = read_seeds(graph, seeds, _lenient(request.convention)).ids
        request = dataclasses.replace(request, seeds=asked)
    if seed_times is not None:
        known = read_seed_times(graph, seed_times, request.seeds)  # none yet, if none were given
        request = dataclasses.replace(request, seed_times=known)
    if exclude is not None:
        request = dataclasses.replace(request, exclude=pairs.read_pairs(graph, exclude, "exclude"))

    reading = _read(graph, batch, request)
    tables = reading.batch.nodes
    held = {t: frozen(tables[t].ids[: tables[t].num_seeds]) for t in tables if tables[t].num_seeds}
    held = {t: held[t] for t in (*request.seeds, *held) if t in held}
    times = reading.seed_times or request.seed_times
    if seed_times is not None:
        asked = request.seeds or held
        times = _aligned(read_seed_times(graph, seed_times, asked), asked, held)

    given = {"targets": targets, "held_out": held_out, "negatives": negatives}
    said: dict[str, Any] = {
        n: pairs.read_pairs(graph, v, n) for n, v in given.items() if v is not None
    }
    if seeds is not None:
        said["seeds"] = request.seeds
    if reverse_types is not None or not reading.claims.reverses:
        said["reverses"] = pairs.reverse_types(graph, reverse_types)
    claims = dataclasses.replace(reading.claims, **said)
    request = dataclasses.replace(
        request, seeds=held or {graph.node_types[0]: np.empty(0, np.int64)}, seed_times=times
    )
    return Sample(graph, request, reading.batch, Examiner(claims))


def _override(
    graph: Graph,
    request: Request,
    like: str | None,
    fanouts: Any,
    strategy: str | None,
    replace: bool | None,
    direction: str | None,
) -> Request:
    """Lay the caller's keywords over what is known already."""
    rules = request.convention if like is None else convention(like)
    changes: dict[str, Any] = {"convention": rules, "edge_types": graph.edge_types}
    sparse = request.sparse
    if strategy is not None or replace is not None:
        chosen = read_strategy(rules, strategy or request.strategy, replace)
        sparse = chosen.sparse or (sparse and strategy is None)
        changes |= chosen._replace(sparse=sparse)._asdict()
    if fanouts is not None:
        hops = read_fanouts(graph, fanouts, rules)
        changes["fanouts"] = tuple(ALL if sparse and fanout == 0 else fanout for fanout in hops)
    if direction is not None:
        changes["direction"] = one_of("direction", direction, DIRECTIONS)
    return dataclasses.replace(request, **changes)


@cache
def _lenient(rules: Convention) -> Convention:
    """The batch exists, so the framework took its seeds, whatever dtype they are told in."""
    return dataclasses.replace(rules, dtype_error=None, list_dtype=None)


def _read(graph: Graph, batch: Any, request: Request) -> Reading:
    if isinstance(batch, Sample):
        return read_sample(graph, batch)
    if isinstance(batch, list | tuple):
        return read_plain(graph, batch, request)
    raise malformed(
        f"The batch is {type(batch).__name__}, but must be a Sample, what a loader of DGL, "
        "GraphBolt or PyG yields, or a list with one entry for each hop."
    )


def _aligned(
    times: Mapping[str, Array], asked: Mapping[str, Array], held: Mapping[str, Array]
) -> dict[str, Array]:
    """Return a time for each seed that the batch holds, which may differ from those asked for."""
    aligned = {}
    for node_type, ids in held.items():
        wanted = asked.get(node_type, ids[:0])
        if np.array_equal(wanted, ids):
            aligned[node_type] = times[node_type]
            continue
        if not np.isin(ids, wanted).all():
            stranger = ids[~np.isin(ids, wanted)][0]
            message = f"The batch has the seed {stranger}, which seeds and seed_times do not."
            raise malformed(message, node_type=node_type, nodes=[stranger])
        order = np.lexsort((times[node_type], wanted))  # a repeated seed gets its latest time
        aligned[node_type] = times[node_type][order[wanted[order].searchsorted(ids, "right") - 1]]
    return aligned
