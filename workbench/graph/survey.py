"""What a graph is like, in the ways that surprise people when they sample from it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.core import Graph
from workbench.graph.ids import DIRECTIONS, Direction, reverse_of
from workbench.graph.sets import EdgeSet, NodeSet

_TRAITS = {
    "unusable-weights": (
        "a negative, infinite or missing weight",
        "Sampling by weight refuses them; the other strategies do not mind.",
    ),
    "self-loops": (
        "the same node at both ends",
        "A node with a self-loop can be drawn as its own neighbor.",
    ),
    "parallel-edges": (
        "the same ends as an earlier one",
        "Each copy is drawn by itself, so a neighbor can come twice even without replacement.",
    ),
    "one-way-edges": (
        "no reverse",
        "Sampling follows one direction, so only one end of such an edge can draw the other.",
    ),
}
"""By the finding's code: what such an edge has, and why that matters."""

_ADD_REVERSES = Fix("If they are undirected, add the reverses", "wb.load(graph, directed=False)")


def survey(graph: Graph) -> Iterator[Diagnostic]:
    """Yield one finding for each trait, counting through all types."""
    traits = [(edges, _odd_edges(graph, edges)) for edges in graph.edge_sets.values()]
    for code in _TRAITS:
        if found := [(edges, ids[code]) for edges, ids in traits if len(ids.get(code, ()))]:
            yield _about_edges(graph, code, found)
    yield from _isolated_nodes(graph)
    if graph.num_edges:
        yield _degree_distribution(graph)


def _odd_edges(graph: Graph, edges: EdgeSet) -> dict[str, Array]:
    """Return the ids of the edges that have each of ``_TRAITS``."""
    keys = pair_keys(edges.src, edges.dst, max(edges.shape))
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    found = {"parallel-edges": np.sort(order[1:][keys[1:] == keys[:-1]])}
    if edges.weights is not None:
        is_unusable = ~np.isfinite(edges.weights) | (edges.weights < 0)
        found["unusable-weights"] = np.flatnonzero(is_unusable)
    if edges.type.src == edges.type.dst:
        found["self-loops"] = np.flatnonzero(edges.src == edges.dst)
    if (back := _way_back(graph, edges)) is None or not back.count:
        return found | {"one-way-edges": np.arange(edges.count)}
    reverses = np.sort(pair_keys(back.dst, back.src, max(back.shape)))
    nearest = reverses[np.searchsorted(reverses, keys).clip(max=back.count - 1)]
    return found | {"one-way-edges": np.sort(order[nearest != keys])}


def _way_back(graph: Graph, edges: EdgeSet) -> EdgeSet | None:
    """Return the set that should hold the reverses. It may have a name such as "bought_by"."""
    within = edges if edges.type.src == edges.type.dst else None
    swapped = (e for e in graph.edge_sets.values() if e.type[::-2] == edges.type[::2])
    alike = (e for e in swapped if e.count == edges.count)
    return graph.edge_sets.get(reverse_of(edges.type), within) or next(alike, None)


def _about_edges(graph: Graph, code: str, found: list[tuple[EdgeSet, Array]]) -> Diagnostic:
    trait, cause = _TRAITS[code]
    count, (edges, ids) = sum(len(ids) for _, ids in found), found[0]
    src, dst = (graph.node_set(end) for end in edges.type[::2])
    example = f"{_names(src, edges.src[ids[:1]])[0]} → {_names(dst, edges.dst[ids[:1]])[0]}"
    if len(graph.edge_sets) > 1:
        example += f" ({edges.type.relation})"
    return finding(
        code,
        f"{count:,} of {plural(graph.num_edges, 'edge')} {'has' if count == 1 else 'have'} {trait}"
        f"{': ' if count == 1 else ', such as '}{example}.",
        cause=cause,
        fixes=[_ADD_REVERSES] if code == "one-way-edges" else [],
        edge_type=edges.type,
        edge_ids=ids,
        count=count,
    )


def _isolated_nodes(graph: Graph) -> Iterator[Diagnostic]:
    found = []
    for nodes in graph.node_sets.values():
        degrees = sum(_total_degrees(graph, nodes.type, way) for way in DIRECTIONS)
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
        way: _spread(np.concatenate([_total_degrees(graph, t, way) for t in graph.node_types]))
        for way in DIRECTIONS
    }
    ranges = ["{least:,} to {most:,} (median {median:,.10g})".format(**d) for d in spreads.values()]
    return finding(
        "degree-distribution",
        f"In-degrees run from {ranges[0]} and out-degrees from {ranges[1]}; "
        f"the mean is {spreads['in']['mean']:,.1f}.",
        details=spreads,
    )


def _total_degrees(graph: Graph, node_type: str, direction: Direction) -> Array:
    """Return each node's edges in one direction, over all edge types."""
    total = np.zeros(graph.node_set(node_type).count, dtype=np.int64)
    for edges in graph.edge_sets.values():
        if edges.type.ends(direction)[0] == node_type:
            total += np.bincount(edges.ends(direction)[0], minlength=len(total))
    return total


def _spread(degrees: Array) -> dict[str, Any]:
    """Sum degrees up. ``histogram[b]`` counts the degrees of ``b`` bits: 0, 1, 2-3, 4-7."""
    return {
        "least": int(degrees.min()),
        "median": float(np.median(degrees)),
        "mean": float(degrees.mean()),
        "most": int(degrees.max()),
        "histogram": np.bincount(np.frexp(degrees)[1]).tolist(),
    }


def _names(nodes: NodeSet, ids: Array) -> Sequence[object]:
    return (ids if nodes.names is None else nodes.names[ids]).tolist()
