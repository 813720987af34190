"""What a graph is like, in the ways that surprise people when they sample from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.ids import DIRECTIONS, Direction, EdgeType
from workbench.graph.sets import EdgeSet, NodeSet

if TYPE_CHECKING:
    from workbench.graph.core import Graph

_Found = list[tuple[EdgeSet, Array]]
"""The ids of the edges that have some trait, for each edge type that has any."""

_ByEnds = list[tuple[EdgeSet, Array, Array]]
"""Each edge type, its edge ids in order of their ends, and those ends as one number each."""


class Degrees(NamedTuple):
    """A degree distribution. ``histogram[b]`` counts the degrees of ``b`` bits: 0, 1, 2-3, 4-7."""

    least: int
    median: float
    mean: float
    most: int
    histogram: list[int]


def survey(graph: Graph) -> Iterator[Diagnostic]:
    """Yield one finding for each trait, counting through all types."""
    yield from _unusable_weights(graph)
    yield from _self_loops(graph)
    by_ends = [(edges, *_sorted_keys(edges)) for edges in graph.edge_sets.values()]
    yield from _repeated_edges(graph, by_ends)
    yield from _one_way_edges(graph, by_ends)
    yield from _isolated_nodes(graph)
    if graph.num_edges:
        yield _degree_distribution(graph)


def total_degrees(graph: Graph, node_type: str, direction: Direction) -> Array:
    """Return each node's edges in one direction, over all edge types."""
    total = np.zeros(graph.node_set(node_type).count, dtype=np.int64)
    for edges in graph.edge_sets.values():
        if edges.type.ends(direction)[0] == node_type:
            total += np.bincount(edges.ends(direction)[0], minlength=len(total))
    return total


def reverse_of(edge_type: EdgeType) -> EdgeType:
    """Return the type that holds this type's edges backwards, by the ``rev_*`` convention."""
    relation = edge_type.relation
    other = relation.removeprefix("rev_") if relation.startswith("rev_") else f"rev_{relation}"
    return EdgeType(edge_type.dst, other, edge_type.src)


def _keys(edges: EdgeSet, *, backwards: bool = False) -> Array:
    src, dst = (edges.dst, edges.src) if backwards else (edges.src, edges.dst)
    return pair_keys(src, dst, max(edges.shape))


def _sorted_keys(edges: EdgeSet) -> tuple[Array, Array]:
    keys = _keys(edges)
    order = np.argsort(keys, kind="stable")
    return order, keys[order]


def _unusable_weights(graph: Graph) -> Iterator[Diagnostic]:
    found = [
        (edges, np.flatnonzero(~np.isfinite(edges.weights) | (edges.weights < 0)))
        for edges in graph.edge_sets.values()
        if edges.weights is not None
    ]
    yield from _about_edges(
        graph,
        found,
        "unusable-weights",
        "a negative, infinite or missing weight",
        cause="Sampling by weight refuses them; the other strategies do not mind.",
    )


def _self_loops(graph: Graph) -> Iterator[Diagnostic]:
    found = [
        (edges, np.flatnonzero(edges.src == edges.dst))
        for edges in graph.edge_sets.values()
        if edges.type.src == edges.type.dst
    ]
    cause = "A node with a self-loop can be drawn as its own neighbor."
    yield from _about_edges(graph, found, "self-loops", "the same node at both ends", cause=cause)


def _repeated_edges(graph: Graph, by_ends: _ByEnds) -> Iterator[Diagnostic]:
    found = [(edges, np.sort(order[1:][keys[1:] == keys[:-1]])) for edges, order, keys in by_ends]
    cause = "Each copy is drawn by itself, so a neighbor can come twice even without replacement."
    yield from _about_edges(
        graph, found, "parallel-edges", "the same ends as an earlier one", cause=cause
    )


def _one_way_edges(graph: Graph, by_ends: _ByEnds) -> Iterator[Diagnostic]:
    found = []
    for edges, order, keys in by_ends:
        within = edges if edges.type.src == edges.type.dst else None
        back = graph.edge_sets.get(reverse_of(edges.type), within)
        if back is None:  # a reverse type under a name of its own, such as "bought_by"
            swapped = (e for e in graph.edge_sets.values() if e.type[::-2] == edges.type[::2])
            back = next((e for e in swapped if e.count == edges.count), None)
        if back is None or not back.count:
            found.append((edges, np.arange(edges.count)))
            continue
        reverses = np.sort(_keys(back, backwards=True))
        nearest = reverses[np.searchsorted(reverses, keys).clip(max=back.count - 1)]
        found.append((edges, np.sort(order[nearest != keys])))
    yield from _about_edges(
        graph,
        found,
        "one-way-edges",
        "no reverse",
        cause="Sampling follows one direction, so only one end of such an edge can draw the other.",
        fixes=[Fix("If they are undirected, add the reverses", "wb.load(graph, directed=False)")],
    )


def _about_edges(
    graph: Graph, found: _Found, code: str, trait: str, **parts: Any
) -> Iterator[Diagnostic]:
    found = [(edges, ids) for edges, ids in found if len(ids)]
    if not found:
        return
    count, (edges, ids) = sum(len(ids) for _, ids in found), found[0]
    src, dst = (graph.node_set(end) for end in edges.type[::2])
    example = f"{_names(src, edges.src[ids[:1]])[0]} → {_names(dst, edges.dst[ids[:1]])[0]}"
    if len(graph.edge_sets) > 1:
        example += f" ({edges.type.relation})"
    yield finding(
        code,
        f"{count:,} of {plural(graph.num_edges, 'edge')} {'has' if count == 1 else 'have'} {trait}"
        f"{': ' if count == 1 else ', such as '}{example}.",
        edge_type=edges.type,
        edge_ids=ids,
        count=count,
        **parts,
    )


def _isolated_nodes(graph: Graph) -> Iterator[Diagnostic]:
    found = []
    for nodes in graph.node_sets.values():
        degrees = sum(total_degrees(graph, nodes.type, way) for way in DIRECTIONS)
        if len(ids := np.flatnonzero(degrees == 0)):
            found.append((nodes, ids))
    if found:
        count, (nodes, ids) = sum(len(ids) for _, ids in found), found[0]
        kind = f"{nodes.type} " if len(graph.node_sets) > 1 else ""
        yield finding(
            "isolated-nodes",
            f"{count:,} of {plural(graph.num_nodes, 'node')} {'has' if count == 1 else 'have'} no "
            f"edge{': ' if count <= 3 else ', such as '}{kind}{listing(_names(nodes, ids[:3]))}.",
            cause="As a seed, such a node gives an empty row.",
            node_type=nodes.type,
            nodes=ids,
            count=count,
        )


def _degree_distribution(graph: Graph) -> Diagnostic:
    spreads = {
        way: _spread(np.concatenate([total_degrees(graph, t, way) for t in graph.node_types]))
        for way in DIRECTIONS
    }
    ranges = [f"{d.least:,} to {d.most:,} (median {d.median:,.10g})" for d in spreads.values()]
    return finding(
        "degree-distribution",
        f"In-degrees run from {ranges[0]} and out-degrees from {ranges[1]}; "
        f"the mean is {spreads['in'].mean:,.1f}.",
        details={way: spread._asdict() for way, spread in spreads.items()},
    )


def _spread(degrees: Array) -> Degrees:
    histogram = np.bincount(np.frexp(degrees)[1]).tolist()
    middle = float(np.median(degrees)), float(degrees.mean())
    return Degrees(int(degrees.min()), *middle, int(degrees.max()), histogram)


def _names(nodes: NodeSet, ids: Array) -> Sequence[object]:
    return (ids if nodes.names is None else nodes.names[ids]).tolist()
