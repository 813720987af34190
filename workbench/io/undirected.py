"""Undirected input keeps its rows, and the reverses that it lacks are appended."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from workbench.findings import Fix, finding
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph import Graph
from workbench.graph.arrays import Array, frozen, pair_keys
from workbench.graph.attributes import Attributes
from workbench.graph.sets import EdgeSet
from workbench.graph.survey import reverse_of
from workbench.graph.types import EdgeType


def with_reverses(graph: Graph, only: Mapping[EdgeType, Array] | None = None) -> Graph:
    """Add the missing reverses of all edges, or of those in the masks ``only``.

    They go to a type's ``rev_*`` type if it has one. If not, edges within one node type hold their
    own reverses and edges between two get one, as with PyG's ``ToUndirected``.
    """
    require_memory(96 * graph.num_edges, f"Reversing {plural(graph.num_edges, 'edge')}")
    sets = dict(graph.edge_sets)
    for edge_type, edges in graph.edge_sets.items():
        wanted = np.arange(edges.count) if only is None else np.flatnonzero(only[edge_type])
        reverse = reverse_of(edge_type)
        back = graph.edge_sets.get(reverse, edges if edge_type.src == edge_type.dst else None)
        if back is None:
            sets[reverse] = _reversed(edges, wanted, reverse)
        elif len(missing := _unanswered(edges, wanted, back)):
            sets[back.type] = _joined(back, _reversed(edges, missing, back.type))

    added = sum(edges.count for edges in sets.values()) - graph.num_edges
    new_types = [edge_type.relation for edge_type in sets if edge_type not in graph.edge_sets]
    if not added and not new_types:
        return graph
    where = f", with the new {'type' if len(new_types) == 1 else 'types'} {listing(new_types)}"
    note = finding(
        "reverses-added",
        f"Read as undirected: {plural(added, 'reverse')} added to "
        f"{plural(graph.num_edges, 'edge')}{where if new_types else ''}.",
        fixes=[Fix("Keep the rows alone", "wb.load(source, directed=True)")],
        count=added,
    )
    return Graph(graph.node_sets.values(), sets.values(), graph.id_dtype, (*graph.notes, note))


def _unanswered(edges: EdgeSet, wanted: Array, back: EdgeSet) -> Array:
    """Return those of ``wanted`` that ``back`` has no reverse for.

    A reverse answers one edge, so parallel edges each get their own, and it must have the same
    time: a reply is another event. A self-loop answers itself.
    """
    width = max(edges.shape)
    asked = pair_keys(edges.src[wanted], edges.dst[wanted], width)
    held = pair_keys(back.dst, back.src, width)
    if edges.times is not None and back.times is not None:
        pairs = np.unique(np.concatenate([asked, held]), return_inverse=True)[1]
        times = np.unique(np.concatenate([edges.times[wanted], back.times]), return_inverse=True)[1]
        asked, held = np.split(pair_keys(pairs, times, len(times)), [len(asked)])
    order = np.argsort(asked, kind="stable")
    asked, held = asked[order], np.sort(held)
    copy_number = np.arange(len(asked)) - np.searchsorted(asked, asked)
    answers = np.searchsorted(held, asked, side="right") - np.searchsorted(held, asked)
    return wanted[np.sort(order[copy_number >= answers])]


def _reversed(edges: EdgeSet, rows: Array, edge_type: EdgeType) -> EdgeSet:
    return EdgeSet(
        edge_type,
        edges.shape[::-1],
        frozen(edges.dst[rows]),
        frozen(edges.src[rows]),
        None if edges.weights is None else frozen(edges.weights[rows]),
        None if edges.times is None else frozen(edges.times[rows]),
        Attributes({name: frozen(column[rows]) for name, column in edges.data.items()}),
    )


def _joined(first: EdgeSet, second: EdgeSet) -> EdgeSet:
    """Append edges. Where a reverse type has a column that its partner lacks, they get zeros."""

    def join(head: Array, tail: Array | None) -> Array:
        tail = np.zeros((second.count, *head.shape[1:]), head.dtype) if tail is None else tail
        return frozen(np.concatenate([head, tail]))

    return replace(
        first,
        src=join(first.src, second.src),
        dst=join(first.dst, second.dst),
        weights=None if first.weights is None else join(first.weights, second.weights),
        times=None if first.times is None else join(first.times, second.times),
        data=Attributes({name: join(c, second.data.get(name)) for name, c in first.data.items()}),
        cache={},
    )
