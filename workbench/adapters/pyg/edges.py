"""A batch's edges. Where a transform has changed them, the sampler is judged on what is left."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.adapters.pyg.graph import adjacency_entries
from workbench.engine.request import Request
from workbench.findings import Diagnostic, finding
from workbench.graph.arrays import Array, pair_keys, places_in
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType, as_array, outside
from workbench.graph.sets import EdgeSet, ends_at
from workbench.job.batch.reading import NO_IDS, LocalEdges, edge_ids, in_bounds, pair_of, whole

Ids = Mapping[str, Array]


class BatchEdges(NamedTuple):
    edges: dict[EdgeType, LocalEdges]
    flaws: list[Diagnostic]
    edited: bool
    """A transform has done more than append, so ids and counts cannot be judged."""
    added: int
    """How many edges were set aside as a transform's."""


def read_edges(
    graph: Graph,
    ids: Ids,
    stores: Mapping[EdgeType, Any],
    own: Mapping[EdgeType, Any],
    request: Request,
) -> BatchEdges:
    edges, flaws, edited, added = {}, [], False, 0
    for edge_type in (t for t in graph.edge_types if t in stores):
        store = stores[edge_type]
        part = local_edges(graph, edge_type, ids, store, own.get(edge_type, {}), request)
        if kept := _after_transform(graph, edge_type, ids, store, part, request):
            part, edited = kept, True
        added += store["edge_index"].shape[1] - len(part.src) if "edge_index" in store else 0
        ends = len(ids[edge_type.src]), len(ids[edge_type.dst])
        edges[edge_type], found = in_bounds(part, *ends, edge_type=edge_type)
        flaws += found
    return BatchEdges(edges, flaws, edited, added)


def _drawn_count(store: Any) -> int | None:
    """Return how many edges the sampler says that it drew."""
    if "num_sampled_edges" in store:
        return int(sum(store["num_sampled_edges"]))
    return len(store["e_id"]) if "e_id" in store else None


def _drawn_prefix(
    graph: Graph, edge_type: EdgeType, ids: Ids, edges: LocalEdges, count: int, transform: bool
) -> LocalEdges | None:
    """Return the first ``count`` edges if they are as drawn, and the rest were appended.

    Unless the loader is known to have a ``transform``, only loops and mirror images pass for that.
    """
    if edges.ids is None or not count <= len(edges.ids) or count >= len(edges.src):
        return None
    if not _in_bounds(edge_type, ids, edges) or not (own := graph.edge_sets[edge_type]).count:
        return None
    src, dst = ids[edge_type.src][edges.src], ids[edge_type.dst][edges.dst]
    listed = edges.ids[: len(src)]
    named_src, named_dst = ends_at(own, listed)
    named = (named_src == src[: len(listed)]) & (named_dst == dst[: len(listed)])
    if not named[:count].all() or named.sum() == len(src):
        return None
    if not (transform or _loops_and_mirrors(own, src[count:], dst[count:]).all()):
        return None
    return LocalEdges(edges.src[:count], edges.dst[:count], edges.ids[:count])


def _without_added(
    graph: Graph, edge_type: EdgeType, ids: Ids, edges: LocalEdges, drawn: int, transform: bool
) -> LocalEdges:
    """Set aside loops, mirror images, and as many other new edges as the batch has grown by."""
    if not _in_bounds(edge_type, ids, edges):
        return edges
    own = graph.edge_sets[edge_type]
    src, dst = ids[edge_type.src][edges.src], ids[edge_type.dst][edges.dst]
    real = own.holds(src, dst)
    unexplained = ~real & ~_loops_and_mirrors(own, src, dst)
    if transform and unexplained.sum() <= len(src) - drawn:
        return edges.only(real)
    return edges.only(real | unexplained)


def _loops_and_mirrors(own: EdgeSet, src: Array, dst: Array) -> Array:
    if own.type.src != own.type.dst:
        return np.zeros(len(src), bool)
    return (src == dst) | own.holds(dst, src)


def _in_bounds(edge_type: EdgeType, ids: Ids, edges: LocalEdges) -> bool:
    ends = zip(edge_type[::2], edges[:2], strict=True)
    return not any(len(outside(local, len(ids[end]))) for end, local in ends)


def local_edges(
    graph: Graph, edge_type: EdgeType, ids: Ids, store: Any, own: Any, request: Request
) -> LocalEdges:
    """Return a store's edges in its own order, without those that a transform appended."""
    if "edge_index" in store:
        src, dst = pair_of(store["edge_index"], "edge_index")
        given = positions(store.get("e_id"), own.get("e_id"))
        edges = LocalEdges(src, dst, None if given is None else whole(given, "e_id"))
        drawn, transform = _drawn_count(store) or 0, bool(request.sampler.get("transform"))
        if prefix := _drawn_prefix(graph, edge_type, ids, edges, drawn, transform):
            return prefix
        is_stale = given is not None and len(given) != len(src)
        if is_stale or (transform and _is_reordered(graph, edge_type, ids, edges)):
            return edges._replace(ids=None)
        return edges
    if "adj_t" in store:  # it is sorted anew, so e_id no longer lines up with it
        dst, src = (whole(ids, "adj_t") for ids in adjacency_entries(store["adj_t"])[:2])
        return LocalEdges(src, dst, None)
    return LocalEdges(NO_IDS, NO_IDS, NO_IDS)


def _is_reordered(graph: Graph, edge_type: EdgeType, ids: Ids, edges: LocalEdges) -> bool:
    """Whether the ids name just these edges, but in another order."""
    own = graph.edge_sets[edge_type]
    if (
        edges.ids is None
        or len(outside(edges.ids, own.count))
        or not _in_bounds(edge_type, ids, edges)
    ):
        return False
    held = pair_keys(ids[edge_type.src][edges.src], ids[edge_type.dst][edges.dst], 2**32)
    named = pair_keys(own.src[edges.ids], own.dst[edges.ids], 2**32)
    return not np.array_equal(held, named) and np.array_equal(np.sort(held), np.sort(named))


def stale_ids(
    stores: Mapping[EdgeType, Any], edges: Mapping[EdgeType, LocalEdges]
) -> list[Diagnostic]:
    """Note the ids that ``local_edges`` had to set aside."""
    listed = [t for t in edges if "e_id" in stores[t] and "edge_index" in stores[t]]
    stale = [
        t
        for t in listed
        if edges[t].ids is None and len(stores[t]["e_id"]) == len(edges[t].src) > 0
    ]
    message = "A transform has changed the edges, so e_id no longer lines up with them."
    cause = "This matters only if your code looks something up by e_id."
    return [
        finding("wrong-edge-id", message, severity="note", cause=cause, edge_type=t)
        for t in stale[:1]
    ]


def _after_transform(
    graph: Graph, edge_type: EdgeType, ids: Ids, store: Any, edges: LocalEdges, request: Request
) -> LocalEdges | None:
    """Return what is left to judge, if a transform has changed the number of edges."""
    if "edge_index" not in store or (drawn := _drawn_count(store)) in (None, len(edges.src)):
        return None
    transform = request.sampler.get("transform")  # None if the loader is unknown
    if transform or (transform is None and _mirrors_itself(edges)):
        edges = edges._replace(ids=None)
        return _without_added(graph, edge_type, ids, edges, drawn or 0, bool(transform))
    edge_ids(store.get("e_id"), len(edges.src), None)  # refuses another number of ids
    return None


def _mirrors_itself(edges: LocalEdges) -> bool:
    forward, backward = (
        pair_keys(edges.src, edges.dst, 2**32),
        pair_keys(edges.dst, edges.src, 2**32),
    )
    return bool(np.isin(backward, forward).all())


def positions(given: Any, own: Any) -> Any:
    """A graph with its own ``n_id`` or ``e_id`` passes those on, in place of positions."""
    if own is None or given is None:
        return given
    values, own = whole(given, "n_id or e_id"), as_array(own)
    if not len(own) or (own.take(values, mode="clip") == values).all():
        return values
    places = places_in(own, values)
    return np.where(own[places] == values, places, values)
