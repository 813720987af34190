"""The hop loop. It is the same on every back end, for plain, typed and temporal graphs."""

from collections.abc import Callable, Mapping
from functools import partial

from workbench.engine.backends.arrays import BYTES_PER_DRAW, ArrayBackend
from workbench.engine.backends.choosing import HopRule
from workbench.engine.backends.numbering import Numbering
from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.engine.padding import fill
from workbench.engine.pools import Pool, competing
from workbench.engine.request import Request
from workbench.engine.strategies import require_valid_weights
from workbench.findings import Fix
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, gpu_bytes
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.graph.randomness import Purpose, stream
from workbench.graph.sets import EdgeSet

Frontiers = dict[str, Array | slice]
"""For each node type, the local ids that a hop expands: nearly always a run of them."""

Expand = Callable[[Pool, int, Frontiers, Mapping[str, Numbering]], dict[EdgeType, Rows]]
"""Takes a pool and a hop's number, draws the rows, and adds their nodes to the tables."""


def draw(
    graph: Graph, request: Request, backend: ArrayBackend, expand: Expand | None = None
) -> Batch:
    """Draw a batch, by default a fanout for each row. Its arrays stay on the back end."""
    _refuse_explosion(request, backend)
    if expand is None and (batch := backend.draw_at_once(graph, request)):
        return batch
    pools: dict[tuple[EdgeSet, ...], Pool] = {}
    tables = _seed_tables(graph, request, backend)
    frontiers: Frontiers = {t: slice(0, len(table)) for t, table in tables.items()}
    hops: list[Mapping[EdgeType, Rows]] = []
    met: list[Mapping[str, int]] = []
    for hop in range(len(request.hops)):
        known = {node_type: len(table) for node_type, table in tables.items()}
        rows: dict[EdgeType, Rows] = {}
        for members in competing(graph, request, hop):
            pool = pools.setdefault(members, Pool(members, request, backend))
            rows |= (expand or _expand)(pool, hop, frontiers, tables)
        hops.append({edge_type: rows[edge_type] for edge_type in request.hops[hop]})
        if request.expands != "cells":  # whose padding enters a table between hops
            met.append({node_type: len(table) for node_type, table in tables.items()})
        if hop + 1 < len(request.hops):
            frontiers = _next_frontiers(request, hop, rows, known, tables, backend)
    nodes = {}
    for node_type, table in tables.items():
        nodes[node_type] = NodeTable(table.ids, len(request.seeds.get(node_type, ())), table.roots)
        table.close()
    return Batch(nodes, tuple(hops), request.direction, tuple(met))


def rule_for(pool: Pool, hop: int) -> HopRule:
    """Return how one hop chooses among a pool's edges, with the key of its random numbers."""
    request, edge_type = pool.request, pool.edges.type
    fanout = request.hops[hop][edge_type]
    return HopRule(
        fanout,
        request.replaces(fanout),
        request.ranks,
        request.skips_zero_weights(fanout) and fanout != 0,
        stream(request.random_state, Purpose.NEIGHBORS, hop, request.edge_types.index(edge_type)),
        pool.scores if fanout else None,
        request.in_index_order,
        partial(require_valid_weights, pool.edges, request) if request.rereads_weights else None,
    )


def _seed_tables(graph: Graph, request: Request, backend: ArrayBackend) -> dict[str, Numbering]:
    """Start each node table with its seeds. With times, every seed gets its own copy of a node."""
    xp, tables, first = backend.xp, {}, 0
    for node_type in dict.fromkeys([*request.seeds, *graph.node_types]):
        seeds = xp.asarray(request.seeds.get(node_type, ()), dtype=backend.dtype)
        roots = None
        if request.has_copies:
            roots = xp.arange(first, first + len(seeds), dtype=xp.int64)
        tables[node_type] = backend.numbering(graph.node_sets[node_type].count, seeds, roots)
        first += len(seeds)
    return {node_type: tables[node_type] for node_type in graph.node_types}


def _expand(
    pool: Pool, hop: int, frontiers: Frontiers, tables: Mapping[str, Numbering]
) -> dict[EdgeType, Rows]:
    """Run the three stages: find the eligible edges, choose among them, gather and relabel."""
    backend, direction, rule = pool.backend, pool.request.direction, rule_for(pool, hop)
    center_type = pool.edges.type.ends(direction)[0]
    centers, frontier = tables[center_type], frontiers[center_type]
    roots = None if centers.roots is None else centers.roots[frontier]
    eligible = backend.eligible(pool.filter, centers.ids[frontier], roots)
    if pool.edges.type in pool.request.newest_only:
        eligible = eligible.last(rule.fanout)
    if isinstance(frontier, slice):
        frontier = backend.xp.arange(frontier.start, frontier.stop, dtype=backend.dtype)

    def table_of(edge_type: EdgeType) -> Numbering:
        return tables[edge_type.ends(direction)[1]]

    if len(pool.members) == 1:
        drawn = backend.draw_into(table_of(pool.edges.type), eligible, rule, roots)
        return {pool.edges.type: Rows(frontier, *drawn)}
    return {
        edge_type: Rows(frontier, *backend.relabel(share, table_of(edge_type), roots))
        for edge_type, share in pool.split(backend.draw(eligible, rule))
    }


def _next_frontiers(
    request: Request,
    hop: int,
    drawn: Mapping[EdgeType, Rows],
    known: Mapping[str, int],
    tables: Mapping[str, Numbering],
    backend: ArrayBackend,
) -> Frontiers:
    xp, rules = backend.xp, request.convention
    if request.expands != "cells":
        return {t: request.frontier(known[t], len(table)) for t, table in tables.items()}

    # Every cell of the dense table, so padding is expanded as if it were a node.
    ((edge_type, rows),) = drawn.items()
    center_type, neighbor_type = edge_type.ends(request.direction)
    fanout, table = request.hops[hop][edge_type], tables[neighbor_type]
    frontier = rows.neighbors
    if request.pads(fanout) and table.num_nodes:
        frontier = fill(frontier, rows.indptr, fanout, rules.cycles, -1, xp).ravel()
        empty, roots = xp.flatnonzero(frontier < 0), tables[center_type].roots
        inherited = None if roots is None else roots[rows.frontier[empty // max(fanout, 1)]]
        defaults = xp.full(len(empty), rules.default_id, dtype=backend.dtype)
        frontier[empty] = table.add(defaults, inherited)
    return {t: frontier if t == neighbor_type else frontier[:0] for t in tables}


def _refuse_explosion(request: Request, backend: ArrayBackend) -> None:
    """Where every cell is expanded the size is known in advance, so no hop need be drawn."""
    if request.expands != "cells":
        return
    count = sum(len(ids) for ids in request.seeds.values())
    for fanouts in request.hops:
        (fanout,) = fanouts.values()
        count *= fanout if request.pads(fanout) else 0
        require_memory(
            count * BYTES_PER_DRAW,
            f"A hop of {count:,} cells",
            argument="fanouts",
            cause=f"{request.convention.title} expands every cell, so the fanouts multiply.",
            fixes=[Fix("Expand each node once", 'like="default"', {"like": "default"})],
            gpu_bytes=gpu_bytes(backend.xp),
        )
