"""A list of hops in global ids. It names no frontier, so the convention's rule supplies each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.backends.arrays import Numbering
from workbench.engine.batch import Batch, NodeTable, Rows, fill
from workbench.engine.hop_loop import competing
from workbench.engine.request import ALL, WALKS, Request
from workbench.engine.samples import Hop
from workbench.engine.walks import batch_of
from workbench.findings import Diagnostic, Fix, finding, refusal
from workbench.findings.words import plural
from workbench.graph.arrays import Array, pointers
from workbench.graph.core import Graph
from workbench.graph.elements import Edges, Nodes
from workbench.graph.ids import Direction, EdgeType, as_array
from workbench.job.batch.hops import (
    EligibleCounts,
    NodeLookup,
    as_rows,
    assign_rows,
    in_order_met,
    no_edges,
    share_rows,
)
from workbench.job.batch.reading import (
    NO_IDS,
    Reading,
    edge_ids,
    edge_type_in,
    malformed,
    node_ids,
    whole,
)


class EdgeArrays(NamedTuple):
    """Edges in global ids. ``keys`` are the nodes that a dict lists, with or without edges."""

    centers: Array
    neighbors: Array
    edge_ids: Array | None
    keys: Array | None = None


class RaggedRows(NamedTuple):
    """One row of neighbors for each node of the frontier."""

    counts: Array
    neighbors: Array


class PaddedRows(NamedTuple):
    """A table with one row for each node of the frontier. ``mask`` marks real draws, if known."""

    table: Array
    mask: Array | None


Entry = EdgeArrays | RaggedRows | PaddedRows


def read_hop(graph: Graph, request: Request, hop: int, given: Any) -> dict[EdgeType, Entry]:
    """Return a hop's entry for each edge type that it names."""
    if isinstance(given, Hop):
        given = {t: (given[t].src, given[t].dst, given[t].edge_ids) for t in given}
    elif isinstance(given, Edges):
        given = {given.type: given}
    if not (isinstance(given, Mapping) and all(isinstance(key, str | tuple) for key in given)):
        followed = [*request.hops[hop]] if hop < len(request.hops) else []
        given = {followed[0] if len(followed) == 1 else None: given}
    elif not given and len(graph.edge_types) == 1:
        given = {None: {}}
    named = {edge_type_in(graph, name): entry for name, entry in given.items()}
    return {t: _read_entry(graph, request, hop, t, entry) for t, entry in named.items()}


def _read_entry(graph: Graph, request: Request, hop: int, edge_type: EdgeType, given: Any) -> Entry:
    near, far = edge_type.ends(request.direction)

    def nodes(node_type: str, values: Any, what: str) -> Array:
        return node_ids(graph, node_type, values, f"{what} of hop {hop + 1}", hop)

    if isinstance(given, Edges):
        columns = tuple(a[given.mask] for a in (given.src_ids, given.dst_ids, given.edge_ids))
        given = columns[:2] if (columns[2] < 0).all() else columns
    if isinstance(given, tuple) and len(given) in (2, 3):
        src, dst = nodes(edge_type.src, given[0], "src"), nodes(edge_type.dst, given[1], "dst")
        if len(src) != len(dst):
            ends = f"{plural(len(src), 'source')}, but {plural(len(dst), 'destination')}"
            raise malformed(f"Hop {hop + 1} has {ends}.", hop=hop)
        ids = edge_ids(given[2] if len(given) == 3 else None, len(src), hop)
        return EdgeArrays(dst, src, ids) if request.direction == "in" else EdgeArrays(src, dst, ids)

    if isinstance(given, Mapping):
        keys = nodes(near, _numbers(given), "the list of keys")
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in given.values()]
        for key, row in zip(keys, rows, strict=True):
            if not hasattr(row, "__len__"):
                message = f"Hop {hop + 1} gives node {key} {row!r}, but must give it a list."
                raise malformed(message, hop=hop, nodes=[key])
        neighbors = nodes(far, _numbers(chain.from_iterable(rows)), "the list of neighbors")
        return EdgeArrays(np.repeat(keys, [len(row) for row in rows] or 0), neighbors, None, keys)

    if hasattr(given, "offsets") and hasattr(given, "ids"):  # SparseNodes, ours or GraphLearn's
        counts, neighbors = whole(given.offsets, "offsets", hop), nodes(far, given.ids, "ids")
        if (counts < 0).any() or counts.sum() != len(neighbors):
            rule = "fall below 0" if (counts < 0).any() else f"sum to {counts.sum():,}"
            raise malformed(
                f"The offsets of hop {hop + 1} {rule}, "
                f"but there are {plural(len(neighbors), 'value')}.",
                cause="Offsets are each row's count, not a running sum.",
                hop=hop,
            )
        return RaggedRows(counts, neighbors)

    table = getattr(given, "ids", given)
    if hasattr(table, "__array__") and (table := as_array(table)).ndim == 2:
        cells = whole(table.ravel(), f"the table of hop {hop + 1}", hop)
        nodes(far, cells[cells != -1], "the table")
        return PaddedRows(
            cells.reshape(table.shape), given.mask if isinstance(given, Nodes) else None
        )

    size = f" of shape {tuple(table.shape)}" if hasattr(table, "shape") else ""
    size = f" of {len(table)}" if isinstance(table, tuple | list) else size
    raise malformed(
        f"Hop {hop + 1} is {type(given).__name__}{size}, but must be a tuple (src, dst) or "
        "(src, dst, edge_ids), a dict {node: neighbors}, or a padded 2-D array.",
        cause="A plain batch is a list with one such entry for each hop, from the seeds outward.",
        fixes=[Fix("Give each hop as a tuple, in a list", "batch = [(src, dst)]")],
        hop=hop,
    )


def _numbers(items: Any) -> list[Any]:
    """Iterating over a tensor gives tensors."""
    return [item.item() if getattr(item, "shape", None) == () else item for item in items]


def read_plain(given: Sequence[Any], graph: Graph, request: Request) -> Reading:
    """Translate a list with one entry per hop. ``request.seeds`` is empty where none are given."""
    if not given:
        raise malformed("The batch is an empty list, but needs one entry for each hop.")
    hops = [read_hop(graph, request, hop, entry) for hop, entry in enumerate(given)]
    hops += [{}] * (len(request.hops) - len(hops))  # a sampler may stop when no node is left
    entries = [entry for hop in hops for entry in hop.values()]
    lists_rows = not any(isinstance(entry, EdgeArrays) for entry in entries)
    seeds = request.seeds or _implied_seeds(hops[0], request)

    builder = _Builder(graph, request, seeds, copies=request.seed_times is not None and lists_rows)
    drawn = tuple(builder.add_hop(hop, entries) for hop, entries in enumerate(hops))
    nodes = {
        node_type: NodeTable(table.ids, len(seeds.get(node_type, ())), table.roots)
        for node_type, table in builder.tables.items()
    }
    listed = all(not isinstance(e, EdgeArrays) or e.keys is not None for e in hops[0].values())
    batch = Batch(nodes, drawn, request.direction, lists_rows=lists_rows, lists_seeds=listed)
    return Reading(request, replace(batch, notes=tuple(builder.collisions[:1])))


def _implied_seeds(entries: Mapping[EdgeType, Entry], request: Request) -> dict[str, Array]:
    seeds: dict[str, Array] = {}
    for edge_type, entry in entries.items():
        if not isinstance(entry, EdgeArrays):
            raise refusal(
                "invalid-argument",
                "A table does not say whose neighbors its rows are, so it needs seeds.",
                fixes=[Fix("Pass the seeds", "wb.audit(graph, batch, seeds=seeds)")],
                argument="seeds",
            )
        node_type = edge_type.ends(request.direction)[0]
        listed = entry.centers if entry.keys is None else entry.keys
        seeds[node_type] = in_order_met(np.concatenate([seeds.get(node_type, NO_IDS), listed]))
    return seeds


def _collision(hop: int, edge_type: EdgeType, table: Array, padding: Array) -> Iterator[Diagnostic]:
    if len(rows := np.flatnonzero(padding.any(axis=1))):
        yield finding(
            "padding-collides",
            f"Hop {hop + 1} pads {plural(len(rows), 'empty row')} with id {table[padding][0]}, "
            "which is a real node.",
            cause="The padding carries that node's features, and the next hop expands it.",
            fixes=[Fix("Mask the padding", "mask = wb.as_sample(...).hops[0].nodes.mask")],
            hop=hop,
            edge_type=edge_type,
            rows=rows,
            cells=np.argwhere(padding),
            count=int(padding.sum()),
        )


class _Builder:
    """Follows the hops as the engine would, with the caller's draws in place of its own."""

    def __init__(
        self, graph: Graph, request: Request, seeds: Mapping[str, Array], copies: bool
    ) -> None:
        self.graph, self.request = graph, request
        self.tables: dict[str, Any] = {}
        first = 0
        for node_type in dict.fromkeys([*seeds, *graph.node_types]):
            ids, count = seeds.get(node_type, NO_IDS), graph.node_sets[node_type].count
            roots = np.arange(first, first := first + len(ids))
            self.tables[node_type] = (
                Numbering(count, ids, roots) if copies else NodeLookup(count, ids)
            )
        self.known = dict.fromkeys(self.tables, 0)
        self.collisions: list[Diagnostic] = []
        self.cells: dict[str, list[Array]] = {}
        """The ways to list the last hop's cells, in local ids; -1 where a cell has no node."""

    def add_hop(self, hop: int, entries: Mapping[EdgeType, Entry]) -> dict[EdgeType, Rows]:
        request, rule = self.request, self.request.expands
        layouts = {}
        for node_type, table in self.tables.items():
            nodes = np.arange(len(table))[request.frontier(self.known[node_type], len(table))]
            by_cell = self.cells.pop(node_type, [NO_IDS])
            layouts[node_type] = by_cell if rule == "cells" and hop else [nodes, *by_cell[:1]]
            self.known[node_type] = len(table)

        fanouts = request.hops[hop] if hop < len(request.hops) else {}
        drawn = {}
        pools = competing(self.graph, request, hop) if fanouts else []
        for edge_type in dict.fromkeys(
            [*(edges.type for pool in pools for edges in pool), *entries]
        ):
            entry, fanout = entries.get(edge_type), fanouts.get(edge_type)
            choices = layouts[edge_type.ends(request.direction)[0]][: None if hop else 1]
            frontier = choices[0][choices[0] >= 0]
            if entry is None:
                rows = no_edges(frontier)
            elif isinstance(entry, EdgeArrays):
                rows = self._flat(hop, edge_type, entry, frontier, fanout)
            else:
                rows = self._rows(hop, edge_type, entry, choices, fanout)
            if rule == "cells":
                self._note_cells(edge_type, rows, fanout, isinstance(entry, PaddedRows))
            drawn[edge_type] = rows
        return drawn

    def _flat(
        self, hop: int, edge_type: EdgeType, entry: EdgeArrays, frontier: Array, fanout: int | None
    ) -> Rows:
        request = self.request
        near, far = (self.tables[end] for end in edge_type.ends(request.direction))
        if hop == 0 and entry.keys is not None:
            frontier = frontier[np.isin(near.ids[frontier], entry.keys)]
        neighbors, centers = far.add(entry.neighbors), near.add(entry.centers)
        frontier, rows = assign_rows(frontier, centers, len(near))
        if request.expands == "cells" or near.repeats:
            capacity = self._available(edge_type, frontier, fanout)
            if fanout not in (None, ALL):
                capacity = capacity.clip(fanout if request.replace else 0, fanout)
            rows = share_rows(near.ids[frontier], rows, capacity)
        return as_rows(frontier, rows, neighbors, entry.edge_ids)

    def _rows(
        self,
        hop: int,
        edge_type: EdgeType,
        entry: RaggedRows | PaddedRows,
        layouts: list[Array],
        fanout: int | None,
    ) -> Rows:
        """Read rows that follow the convention's frontier, or else the last hop's cells."""
        frontier = next((layout for layout in layouts if len(layout) == len(entry[0])), None)
        if frontier is None:
            raise malformed(
                f"Hop {hop + 1} has {plural(len(entry[0]), 'row')}, "
                f"but expands {plural(len(layouts[0]), 'seed' if hop == 0 else 'node')}.",
                cause="A table has one row for each node expanded. Which nodes those are after "
                "hop 1 follows from like=.",
                hop=hop,
            )
        live = frontier >= 0
        if isinstance(entry, RaggedRows):
            counts, values = entry
        else:
            real = entry.table >= 0 if entry.mask is None else entry.mask
            if entry.mask is None and self.request.convention.cycles:
                real[live] &= ~self._padding(edge_type, frontier[live], entry.table[live], fanout)
            counts, values = real.sum(axis=1), entry.table[real]
        if len(grown := np.flatnonzero(~live & (counts > 0))):
            message = f"Hop {hop + 1} has neighbors in a row that expands the padding -1."
            cause = "As an index, -1 reads the last node, whose neighbors these may be."
            raise malformed(message, cause=cause, hop=hop, rows=grown)

        neighbors = self._number(edge_type, values, np.repeat(frontier, counts))
        if isinstance(entry, PaddedRows):
            table, filled = np.full(real.shape, -1), (entry.table >= 0) & ~real
            table[real] = neighbors
            self.collisions += _collision(
                hop, edge_type, entry.table, filled & (counts == 0)[:, None]
            )
            owners = frontier[np.nonzero(filled)[0]]
            table[filled] = self._number(edge_type, entry.table[filled], owners)
            self.cells[edge_type.ends(self.request.direction)[1]] = [table.ravel()]
        return Rows(frontier[live], pointers(counts[live]), neighbors, None)

    def _number(self, edge_type: EdgeType, ids: Array, centers: Array) -> Array:
        """Return the local ids of neighbors, which inherit the roots of their ``centers``."""
        near, far = (self.tables[end] for end in edge_type.ends(self.request.direction))
        return far.add(ids, None if near.roots is None else near.roots[centers])

    def _note_cells(
        self, edge_type: EdgeType, rows: Rows, fanout: int | None, has_table: bool
    ) -> None:
        """List the cells that the next hop expands: the padded table's, or else the edges'."""
        rules, far = self.request.convention, edge_type.ends(self.request.direction)[1]
        tables = self.cells[far] if has_table else []
        if fanout is None or not self.request.pads(fanout):
            # A table is tried first only where it may be padded, as when the fanout is unknown.
            edges = [rows.neighbors]
            self.cells[far] = tables + edges if fanout is None else edges + tables
        elif not has_table:
            table = fill(rows.neighbors, rows.indptr, fanout, rules.cycles, -1)
            owners = rows.frontier[np.nonzero(table < 0)[0]]
            defaults = np.full(len(owners), rules.default_id)
            table[table < 0] = self._number(edge_type, defaults, owners)
            self.cells[far] = [table.ravel(), rows.neighbors]

    def _padding(
        self, edge_type: EdgeType, frontier: Array, table: Array, fanout: int | None
    ) -> Array:
        """Mark the cells that pass for nodes, but lie where a row has no edge left to draw."""
        counts, columns = (
            self._available(edge_type, frontier, fanout)[:, None],
            np.arange(table.shape[1]),
        )
        default = table == self.request.convention.default_id
        if self.request.replaces(fanout):
            return (counts == 0) & default
        cycled = np.take_along_axis(table, columns % np.maximum(counts, 1), axis=1)
        return (columns >= counts) & (default | ((counts > 0) & (table == cycled)))

    def _available(self, edge_type: EdgeType, frontier: Array, fanout: int | None) -> Array:
        """Count the edges that each row may draw."""
        request = self.request
        near, times = self.tables[edge_type.ends(request.direction)[0]], None
        if request.seed_times and near.roots is not None:
            times = np.concatenate([*request.seed_times.values()])[near.roots[frontier]]
        edges = self.graph.edge_sets[edge_type]
        available = EligibleCounts(edges, request, near.ids[frontier], times)
        excluded = request.excluded.get(edge_type)
        gone = 0 if excluded is None else available.among(*excluded, fanout)
        return (available.eligible(fanout) - gone).clip(0)


def looks_like_walks(batch: Any, graph: Graph) -> bool:
    """Whether it is DGL's tuple, or a table in which nearly every step is an edge."""
    parts = batch if isinstance(batch, tuple) else (batch,)
    if not parts or getattr(parts[0], "ndim", 0) != 2 or parts[0].shape[1] < 2:
        return False
    if _types_in(parts) is not None:
        return True
    table = as_array(parts[0])[:200]
    if len(graph.edge_types) > 1 or len(table) == 2 or table.dtype.kind not in "iu":
        return False  # two rows may be an edge_index
    src, dst = table[:, :-1].ravel(), table[:, 1:].ravel()
    steps = (np.minimum(src, dst) >= 0) & (np.maximum(src, dst) < graph.num_nodes) & (src != dst)
    return bool(steps.any() and graph.edge_set().holds(src[steps], dst[steps]).mean() >= 0.8)


def read_walks(batch: Any, graph: Graph, request: Request) -> Reading:
    is_several = isinstance(batch, tuple | list) and batch and getattr(batch[0], "ndim", 0) == 2
    parts: Any = batch if is_several else [batch]
    table: Any = as_array(parts[0])
    if table.ndim != 2 or table.shape[1] < 2:
        raise malformed(f"The walks have the shape {table.shape}, but must be (seeds, length + 1).")
    walks: Any = whole(table.ravel(), "the walks").reshape(table.shape)
    way = request.direction
    if len(back := np.flatnonzero((np.diff(walks < 0, prepend=False) & (walks >= 0)).any(axis=1))):
        raise malformed(f"Walk {back[0]} goes on after a -1, which ends a walk.", rows=back)
    types = _types_in(parts)
    if types is None and len(graph.node_types) > 1:
        raise malformed("Walks on a typed graph need each column's type, as DGL returns it.")
    names = [graph.node_types[t] for t in ([0] * walks.shape[1] if types is None else types)]
    for step, (column, name) in enumerate(zip(walks.T, names, strict=True)):
        node_ids(graph, name, column[(column != -1) | (step == 0)], "the walks")

    has_ids = len(parts) > 1 and tuple(parts[1].shape) == walks[:, 1:].shape
    ids = as_array(parts[1]) if has_ids else None
    steps = [
        _edge_type(
            graph, way, names[n : n + 2], walks[:, n : n + 2], None if ids is None else ids[:, n]
        )
        for n in range(len(names) - 1)
    ]
    if request.fanouts and len(request.fanouts) != len(steps):
        length = plural(len(steps), "step")
        raise malformed(f"The walks have {length}, but fanouts has {len(request.fanouts)}.")
    moved, stayed = walks[:, 1:] >= 0, 0
    for step, edge_type in enumerate(steps):
        edges, here, there = graph.edge_sets[edge_type], walks[:, step], walks[:, step + 1]
        stays = moved[:, step] & (here == there) & (edge_type.src == edge_type.dst)
        stays[stays] = edges.index(way).degrees(here[stays]) == 0
        jumps = moved[:, step] & (there == walks[:, 0]) & (request.restart > 0)
        jumps[jumps] = ~_are_edges(graph, edge_type, way, here[jumps], there[jumps])
        moved[:, step] &= ~stays & ~jumps
        stayed += int((stays & ~jumps).sum())
    notes = [*_out_of_order(walks[:, 0], request.seeds.get(names[0], NO_IDS))]
    if stayed:
        message = f"The walks stay at a dead end for {plural(stayed, 'step')}, in place of ending."
        cause = "PyG's walks do, so such a node is trained as its own context."
        notes.append(finding("no-neighbors", message, cause=cause, severity="note"))
    read = replace(batch_of(graph, steps, way, walks, moved, ids), notes=tuple(notes))
    if types is not None:
        request = request.filled(unknown_limit="DGL's restart_prob or prob may end a walk early")
    return Reading(replace(request, scheme=WALKS, fanouts=(1,) * len(steps)), read)


def _out_of_order(starts: Array, seeds: Array) -> Iterator[Diagnostic]:
    if np.array_equal(np.sort(starts), np.sort(seeds)) and len(
        rows := np.flatnonzero(starts != seeds)
    ):
        message = f"Walk {rows[0]} starts at {starts[rows[0]]}, but its seed is {seeds[rows[0]]}."
        yield finding("seed-order", message, severity="error", hop=0, rows=rows)


def _types_in(parts: Any) -> list[int] | None:
    """DGL's tuple ends with the node type of each column."""
    is_dgls = len(parts) > 1 and tuple(getattr(parts[-1], "shape", ())) == (parts[0].shape[1],)
    return as_array(parts[-1]).tolist() if is_dgls else None


def _are_edges(
    graph: Graph, edge_type: EdgeType, way: Direction, here: Array, there: Array
) -> Array:
    if not len(here):
        return np.zeros(0, bool)
    return graph.edge_sets[edge_type].holds(*((here, there) if way == "out" else (there, here)))


def _edge_type(
    graph: Graph, way: Direction, ends: list[str], pairs: Array, ids: Array | None
) -> EdgeType:
    """Of the edge types between two node types, take the one that most of the steps fit."""
    fitting = [t for t in graph.edge_types if [*t.ends(way)] == ends]
    if not fitting:
        raise malformed(f"The walks step from {ends[0]} to {ends[1]}, but no edge type does.")
    here, there = pairs[taken := pairs[:, 1] >= 0].T

    def fit(edge_type: EdgeType) -> int:
        edges, count = (
            graph.edge_sets[edge_type],
            _are_edges(graph, edge_type, way, here, there).sum(),
        )
        if ids is None or not edges.count:
            return int(count)
        near, far = (end.take(ids[taken], mode="clip") for end in edges.ends(way))
        return int(count + ((near == here) & (far == there)).sum())

    return max(fitting, key=fit) if len(fitting) > 1 else fitting[0]
