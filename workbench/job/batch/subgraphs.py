"""One subgraph whose nodes are each expanded once, cut into hops."""

from collections.abc import Mapping, Sequence

import numpy as np

from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.graph.arrays import Array, cells, pair_keys
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType
from workbench.graph.sets import ends_at
from workbench.job.batch.grouping import as_rows, assign_rows
from workbench.job.batch.reading import LocalEdges

Tables = Mapping[str, NodeTable]
Subgraph = Mapping[EdgeType, LocalEdges]


def split_into_hops(
    tables: Tables,
    edges: Subgraph,
    *,
    hops: int = 0,
    direction: Direction = "in",
    sizes: Mapping[str, Sequence[int]] | None = None,
    no_deeper: bool = False,
) -> Batch:
    """Give each edge the hop that expands it: by ``sizes``, the nodes new in each, or by search.

    Without ``sizes`` there are at least ``hops`` hops, or with ``no_deeper`` just so many. Edges
    beyond the last join it.
    """
    types = {t: t for t in edges}
    if direction == "out":  # turn the edges round, so that the expanded end is their destination
        types = {EdgeType(*t[::-1]): t for t in edges}
        edges = {t: edges[own].turned() for t, own in types.items()}
    if sizes is None:
        levels = _distances(tables, edges)
        deepest = [int(levels[t.dst][e.dst].max(initial=0)) for t, e in edges.items()]
        hops = hops if hops and no_deeper else max(hops, 1 + max(deepest, default=0))
    else:
        levels = {t: np.repeat(np.arange(len(counts)), counts) for t, counts in sizes.items()}
        hops = max(2, *map(len, sizes.values())) - 1
    drawn: list[dict[EdgeType, Rows]] = [{} for _ in range(hops)]
    for edge_type, part in edges.items():
        level = levels[edge_type.dst]
        turn = np.where(level < 0, hops - 1, np.minimum(level, hops - 1))[part.dst]
        in_order = (turn[1:] >= turn[:-1]).all()
        starts = turn.searchsorted(np.arange(hops + 1))
        for hop in range(hops):
            own = part.only(slice(starts[hop], starts[hop + 1]) if in_order else turn == hop)
            frontier, rows = assign_rows(np.flatnonzero(level == hop), own.dst, len(level))
            drawn[hop][types[edge_type]] = as_rows(frontier, rows, own.src, own.ids)
    return Batch(tables, tuple(drawn), direction)


def _distances(tables: Tables, edges: Subgraph) -> dict[str, Array]:
    """Return each node's distance from the seeds along in-edges, or -1."""
    levels = {t: np.where(np.arange(len(n.ids)) < n.num_seeds, 0, -1) for t, n in tables.items()}
    depth = 0
    while any((level == depth).any() for level in levels.values()):
        for edge_type, part in edges.items():
            met, level = part.src[levels[edge_type.dst][part.dst] == depth], levels[edge_type.src]
            level[met[level[met] < 0]] = depth + 1
        depth += 1
    return levels


def without_mirrors(graph: Graph, tables: Tables, edges: Subgraph) -> Subgraph | None:
    """Return the graph's own edges, if each stands beside a mirror image; otherwise None.

    A mirror carries the id of the edge that it reflects, and either of the two may have been kept.
    So one that the graph has too may well have been drawn, and stays, under its own id.
    """
    found: dict[EdgeType, list[LocalEdges]] = {edge_type: [] for edge_type in edges}
    paired = 0
    for edge_type, part in edges.items():
        reverses = [t for t in edges if t[::2] == edge_type[::-2]]
        mirror = np.zeros(len(part.src), bool)
        own = _in_graph(graph, tables, edge_type, part)
        for reverse in (t for t in reverses if len(part.src) and _reflects(part, edges[t])):
            turned = part.turned()
            reflected = _in_graph(graph, tables, reverse, turned) & ~own & ~mirror
            found[reverse].append(turned.only(reflected))
            mirror, paired = mirror | reflected, paired + 1
        found[edge_type].append(part.only(~mirror))
        found[edge_type].append(_real_among(graph, tables, edge_type, part.only(mirror)))
    return {t: _merged(parts) for t, parts in found.items()} if paired else None


def _reflects(part: LocalEdges, other: LocalEdges) -> bool:
    own, turned = pair_keys(part.src, part.dst, 2**32), pair_keys(other.dst, other.src, 2**32)
    return np.array_equal(np.sort(own), np.sort(turned))


def _in_graph(graph: Graph, tables: Tables, edge_type: EdgeType, part: LocalEdges) -> Array:
    edges = graph.edge_sets[edge_type]
    src, dst = tables[edge_type.src].ids[part.src], tables[edge_type.dst].ids[part.dst]
    if part.ids is None or not edges.count:
        return edges.holds(src, dst)
    named_src, named_dst = ends_at(edges, part.ids)
    return (named_src == src) & (named_dst == dst)


def _real_among(graph: Graph, tables: Tables, edge_type: EdgeType, part: LocalEdges) -> LocalEdges:
    edges = graph.edge_sets[edge_type]
    src, dst = tables[edge_type.src].ids[part.src], tables[edge_type.dst].ids[part.dst]
    ids, wanted = edges.between(src, dst), pair_keys(src, dst, edges.shape[1])
    keys, first = np.unique(pair_keys(edges.src[ids], edges.dst[ids], edges.shape[1]), True)
    real = part.only(is_real := np.isin(wanted, keys))
    return real._replace(ids=ids[first[keys.searchsorted(wanted[is_real])]])


def _merged(parts: list[LocalEdges]) -> LocalEdges:
    """Join edges. Where a mirror was turned back onto the edge that it reflects, one stays."""
    if sum(len(part.src) > 0 for part in parts) <= 1:
        return max(parts, key=lambda part: len(part.src))
    src, dst = (np.concatenate([part[end] for part in parts]) for end in (0, 1))
    known = [part.ids for part in parts if part.ids is not None]
    merged = LocalEdges(src, dst, np.concatenate(known) if len(known) == len(parts) else None)
    return merged.only(np.unique(pair_keys(dst, src, 2**32), return_index=True)[1])


def is_induced(graph: Graph, tables: Tables, edges: Subgraph) -> bool:
    """Whether the subgraph has as many edges as the graph has among its nodes."""
    for edge_type, part in edges.items():
        index = graph.edge_sets[edge_type].index("in")
        neighbors = index.neighbors[index.slots(tables[edge_type.dst].ids)[1]]
        if np.isin(neighbors, tables[edge_type.src].ids).sum() != len(part.src):
            return False
    return any(len(part.src) for part in edges.values())


def is_subgraph_around_seeds(graph: Graph, batch: Batch) -> bool:
    """Whether a single list of edges feeds both the seeds and other nodes, and is induced."""
    if len(batch.hops) != 1 or batch.lists_rows:
        return False
    edges, feeds = {}, set[bool]()
    for edge_type, rows in batch.hops[0].items():
        centers = rows.frontier[cells(rows.indptr)[0]]
        feeds |= {*(centers < batch.nodes[edge_type.ends(batch.direction)[0]].num_seeds).tolist()}
        part = LocalEdges(rows.neighbors, centers, None)
        edges[edge_type] = part if batch.direction == "in" else part.turned()
    return (
        feeds == {True, False}
        and all(_in_graph(graph, batch.nodes, t, part).all() for t, part in edges.items())
        and is_induced(graph, batch.nodes, edges)
    )
