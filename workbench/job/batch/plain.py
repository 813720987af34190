"""A list of hops in global ids. It names no frontier, so the convention's rule supplies each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.engine.backends.numbering import Numbering
from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.engine.fanouts import ALL
from workbench.engine.padding import fill
from workbench.engine.pools import competing
from workbench.engine.request import Request
from workbench.findings import Diagnostic, Fix, finding, refusal
from workbench.findings.words import plural
from workbench.graph.arrays import Array, pointers
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.job.batch.eligible_counts import EligibleCounts
from workbench.job.batch.entries import EdgeArrays, Entry, PaddedRows, RaggedRows, read_hop
from workbench.job.batch.grouping import (
    NodeLookup,
    as_rows,
    assign_rows,
    in_order_met,
    no_edges,
    share_rows,
)
from workbench.job.batch.reading import NO_IDS, Reading, malformed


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
