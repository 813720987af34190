"""From a flat list of edges to rows, and from global ids to local ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.engine.backends.arrays import bisect
from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.engine.request import Request
from workbench.findings.limits import require_memory
from workbench.findings.words import plural
from workbench.graph.arrays import Array, cells, pair_keys, pointers
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType
from workbench.graph.sets import EdgeSet, ends_at
from workbench.job.batch.reading import (
    NO_IDS,
    LocalEdges,
    in_bounds,
    malformed,
    typed_nodes,
)


class NodeLookup:
    """A growing node table that finds a node without sorting. It stands in for ``Numbering``.

    >>> table = NodeLookup(10, np.array([7, 7]))
    >>> table.add(np.array([9, 7, 3, 9])).tolist(), table.ids.tolist()
    ([2, 0, 3, 2], [7, 7, 9, 3])
    """

    roots = None

    def __init__(self, num_nodes: int, seeds: Array) -> None:
        self.ids = seeds
        self._places = np.zeros(num_nodes, np.int32)  # 0 is "not met", so no page is touched yet
        self._places[seeds[::-1]] = np.arange(len(seeds), 0, -1)
        self.repeats = bool((self._places[seeds] <= np.arange(len(seeds))).any())

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, ids: Array, roots: None = None) -> Array:
        """Append the nodes not seen before, and return the local id of every one of ``ids``."""
        places = self._places
        found = places[ids]
        if len(missing := np.flatnonzero(found == 0)):
            unmet, order = ids[missing], np.arange(len(missing), dtype=np.int32)
            places[unmet[::-1]] = order[::-1]  # of several writes, the last one stays
            new = unmet[places[unmet] == order]
            places[new] = np.arange(len(self) + 1, len(self) + len(new) + 1)
            self.ids = np.concatenate([self.ids, new])
            found[missing] = places[unmet]
        return found - np.int64(1)


def in_order_met(ids: Array) -> Array:
    """Return the distinct ids in order of first appearance."""
    return ids[np.sort(np.unique(ids, return_index=True)[1])]


def occurrences(keys: Array) -> Array:
    """Return how often each key has come before.

    >>> occurrences(np.array([5, 3, 5, 5])).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return counts


def assign_rows(frontier: Array, centers: Array, size: int) -> tuple[Array, Array]:
    """Return the frontier and each edge's row: the first that expands its center.

    A center outside the frontier gets a row at the end, so that the audit sees its edges.
    """
    row_of = np.full(size, -1)
    row_of[frontier[::-1]] = np.arange(len(frontier) - 1, -1, -1)
    rows = row_of[centers]
    if len(strays := centers[rows < 0]):
        return assign_rows(np.concatenate([frontier, in_order_met(strays)]), centers, size)
    return frontier, rows


def share_rows(nodes: Array, rows: Array, capacity: Array) -> Array:
    """Cut a repeated node's edges into equal rows, where they are more than one row can hold."""
    _, firsts, groups, copies = np.unique(
        nodes, return_index=True, return_inverse=True, return_counts=True
    )
    totals = np.bincount(groups[rows], minlength=len(copies))
    shared = (totals > capacity[firsts]) & (totals % copies == 0)
    each = np.maximum(np.where(shared, totals // copies, totals), 1)
    group = groups[rows]
    copy = occurrences(group) // each[group]
    return np.argsort(groups, kind="stable")[pointers(copies)[group] + copy]


def as_rows(frontier: Array, rows: Array, neighbors: Array, edge_ids: Array | None) -> Rows:
    """Sort edges into their rows. Within a row they keep their order."""
    indptr = pointers(np.bincount(rows, minlength=len(frontier)))
    if (rows[1:] < rows[:-1]).any():
        order = np.argsort(rows, kind="stable")
        neighbors, edge_ids = neighbors[order], None if edge_ids is None else edge_ids[order]
    return Rows(frontier, indptr, neighbors, edge_ids)


def inherit_roots(batch: Batch) -> Batch:
    """Note which seed each node belongs to, in a batch where no two seeds share a node."""
    roots, first = {}, 0
    for node_type, table in batch.nodes.items():
        roots[node_type] = np.full(len(table.ids), -1)
        roots[node_type][: table.num_seeds] = np.arange(first, first := first + table.num_seeds)
    links = []
    for edge_type, rows in (item for drawn in batch.hops for item in drawn.items()):
        near, far = (roots[end] for end in edge_type.ends(batch.direction))
        centers = rows.frontier[cells(rows.indptr)[0]]
        links += [(near, centers, far, rows.neighbors), (far, rows.neighbors, near, centers)]
    spreading = True
    while spreading:
        spreading = False
        for known, parents, unknown, children in links:
            if (new := (known[parents] >= 0) & (unknown[children] < 0)).any():
                unknown[children[new]], spreading = known[parents[new]], True
    nodes = {t: replace(table, roots=roots[t].clip(0)) for t, table in batch.nodes.items()}
    return replace(batch, nodes=nodes)


def no_edges(frontier: Array) -> Rows:
    none = np.empty(0, np.int64)
    return Rows(frontier, np.zeros(len(frontier) + 1, np.int64), none, none)


class Layer(NamedTuple):
    """Global ids by node type, and edges that point into those lists."""

    sources: Mapping[str, Array]
    destinations: Mapping[str, Array]
    edges: Mapping[EdgeType, LocalEdges]


def stack(graph: Graph, layers: Sequence[Layer]) -> Batch:
    """Join layers, counted from the seeds. An edge that points outside its layer is a flaw."""
    if not layers:
        raise malformed("The batch has no layer, but needs one for each hop.")
    hops, flaws = [], []
    for hop, layer in enumerate(layers):
        for node_type in graph.node_types:
            _require_order(node_type, hop, layers)
        drawn = {}
        for edge_type, edges in layer.edges.items():
            sources = len(layer.sources.get(edge_type.src, NO_IDS))
            rows = len(layer.destinations.get(edge_type.dst, NO_IDS))
            edges, found = in_bounds(edges, sources, rows, hop=hop, edge_type=edge_type)
            drawn[edge_type] = as_rows(np.arange(rows), edges.dst, edges.src, edges.ids)
            flaws += found
        hops.append({t: drawn[t] for t in graph.edge_types if t in drawn})
    lists = [ids for layer in layers for ids in (layer.sources, layer.destinations)]
    nodes = {
        t: NodeTable(
            max((ids.get(t, NO_IDS) for ids in lists), key=len),
            len(layers[0].destinations.get(t, NO_IDS)),
        )
        for t in graph.node_types
    }
    return Batch(nodes, tuple(hops), "in", flaws=tuple(flaws))


def _require_order(node_type: str, hop: int, layers: Sequence[Layer]) -> None:
    sources, rows = (ids.get(node_type, NO_IDS) for ids in layers[hop][:2])
    listed = node_type in layers[hop].sources  # GraphBolt omits a type that is never a source
    if listed and not np.array_equal(sources[: len(rows)], rows):
        raise malformed(
            f"The destinations of hop {hop + 1} are not the first of its sources.",
            cause="A layer takes the first rows of its input for the destinations' own features.",
            hop=hop,
            node_type=node_type,
        )
    if hop and not np.array_equal(before := layers[hop - 1].sources.get(node_type, NO_IDS), rows):
        raise malformed(
            f"Hop {hop + 1} has {plural(len(rows), 'destination')}, which are not the "
            f"{plural(len(before), 'source')} of hop {hop}.",
            cause="One layer's output is the next one's input. Blocks are listed outermost first.",
            hop=hop,
            node_type=node_type,
        )


def require_inputs(graph: Graph, batch: Batch, input_nodes: Any) -> None:
    for node_type, ids in typed_nodes(graph, input_nodes, "input_nodes").items():
        if not np.array_equal(ids, batch.nodes[node_type].ids):
            raise malformed(
                "input_nodes is not the list of the outermost layer's sources.",
                cause="Features gathered with it land on the wrong nodes.",
                node_type=node_type,
            )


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


@dataclass(eq=False)
class EligibleCounts:
    """The edges of ``nodes``, counted for each. ``times`` bounds them, if the edges have times."""

    edges: EdgeSet
    request: Request
    nodes: Array
    times: Array | None

    def __post_init__(self) -> None:
        if self.edges.times is None:
            self.times = None

    @cached_property
    def _slots(self) -> tuple[Array, Array]:
        """Where each node's edges that are early enough begin and end in the index."""
        bounds, times = self.times, self.edges.times
        index = self.edges.index(self.request.direction, by_time=bounds is not None)
        starts, stops = index.spans(self.nodes)
        if bounds is None or times is None:
            return starts, stops

        def early(rows: Array, slots: Array) -> Array:
            return self.request.in_time(times[index.edge_ids[slots]], bounds[rows])

        return starts, bisect(starts, stops, early)

    @cached_property
    def likely(self) -> Array:
        """The edges that are early enough and, if weights count, weigh more than 0."""
        edges, way, timed = self.edges, self.request.direction, self.times is not None
        starts, stops = self._slots
        if not self.request.weighted or (weights := edges.weights) is None:
            return stops - starts
        before = edges.derived(
            ("positive weights before", way, timed),
            lambda: pointers(weights[edges.index(way, by_time=timed).edge_ids] > 0),
        )
        return before[stops] - before[starts]

    def eligible(self, fanout: int | None) -> Array:
        """The edges that count towards a full row, were none excluded."""
        if self.request.skips_zero_weights(fanout):
            return self.likely
        return self._slots[1] - self._slots[0]

    def listed(self, wanted: Array) -> tuple[Array, Array]:
        """Return the row and the id of each edge that is early enough, for a mask of rows."""
        starts, stops = self._slots
        indptr = pointers((stops - starts) * wanted)
        require_memory(96 * int(indptr[-1]), f"Ranking {int(indptr[-1]):,} edges")
        rows, columns = cells(indptr)
        index = self.edges.index(self.request.direction, by_time=self.times is not None)
        return rows, index.edge_ids[starts[rows] + columns]

    def among(self, src: Array, dst: Array, fanout: int | None) -> Array:
        """Count the eligible edges that join one of these pairs."""
        edges, request = self.edges, self.request
        ids = edges.between(src, dst, self.request.direction)
        if request.skips_zero_weights(fanout) and edges.weights is not None:
            ids = ids[edges.weights[ids] > 0]
        centers, bounds = edges.ends(self.request.direction)[0][ids], self.times
        times = centers if bounds is None else np.asarray(edges.times)[ids]
        order = np.lexsort((times, centers))
        starts = centers[order].searchsorted(self.nodes)
        stops = centers[order].searchsorted(self.nodes, side="right")
        if bounds is not None:
            stops = bisect(starts, stops, lambda r, i: request.in_time(times[order[i]], bounds[r]))
        return stops - starts
