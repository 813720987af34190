"""The hop loop as launches. It is that of ``engine``, but of each size it knows only a bound."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.backends.arrays import BYTES_PER_DRAW, ArrayBackend, require_hop_fits
from workbench.engine.backends.choosing import HopRule
from workbench.engine.backends.copies import scores_by_slot
from workbench.engine.backends.cuda.plan import Given, LaunchPlan, Size
from workbench.engine.backends.cuda.program import MOST_BLOCKS, WARP, struct
from workbench.engine.engine import rule_for
from workbench.engine.pools import Pool
from workbench.engine.request import Request
from workbench.findings import Fix, refusal
from workbench.graph.arrays import Array, gpu_bytes
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType

BUFFER_SHARE = 1 / 32
"""The share of the GPU's memory that one plan may set aside before it knows a batch's size."""
NODES_PER_ENTRY = 16
"""With up to so many nodes in the graph for each that a table holds, a node's id is its cell."""
MOST_ENTRIES = 2**31 - 1
"""A mark has 32 bits."""


@dataclass
class TableBuffers:
    """The node table of one type, as ``numbering.cuh`` has it."""

    num_nodes: int
    count: Size
    ids: Array
    roots: Array | None
    struct: Any
    has_marks: bool = False


class Frontier(NamedTuple):
    first: Size
    last: Size
    most: int


class StepBuffers(NamedTuple):
    """The buffers of one hop along one edge type."""

    rows: Frontier
    size: Size
    frontier: Array
    indptr: Array
    centers: Array
    neighbors: Array
    edge_ids: Array


class Hops:
    """Making it plans a draw, and thereby starts the first. It says where each result will lie."""

    def __init__(self, backend: ArrayBackend, graph: Graph, request: Request, given: Given) -> None:
        most_sizes = 2 * sum(map(len, request.hops))  # a step's edges, and the nodes after it
        self.plan = plan = LaunchPlan(backend.xp, backend.dtype, given, most_sizes)
        self._spare_edges = int(BUFFER_SHARE * (gpu_bytes(plan.xp) or 0)) // BYTES_PER_DRAW
        self._sums = plan.empty(MOST_BLOCKS, np.int64)
        self.tables = tables = {t: self._seed_table(graph, t, request) for t in graph.node_types}
        self.steps: list[dict[EdgeType, StepBuffers]] = []
        self.met = [{t: table.count for t, table in tables.items()}]
        """Each type's node count at the start, and after each hop."""

        frontiers = {t: Frontier(plan.zero, size, size.most) for t, size in self.met[0].items()}
        for hop, fanouts in enumerate(request.hops):
            steps, drawn = {}, dict.fromkeys(tables, 0)
            for edge_type in fanouts:
                pool = Pool((graph.edge_sets[edge_type].in_place,), request, backend)
                center_type, neighbor_type = edge_type.ends(request.direction)
                steps[edge_type] = self._step(pool, hop, frontiers[center_type])
                drawn[neighbor_type] += steps[edge_type].size.most
            self.steps.append(steps)
            self.met.append({t: table.count for t, table in tables.items()})
            for t, count in self.met[-1].items():
                new = Frontier(self.met[-2][t], count, min(drawn[t], count.most))
                every = Frontier(plan.zero, count, count.most)
                frontiers[t] = new if request.expands == "new" else every

    def _step(self, pool: Pool, hop: int, frontier: Frontier) -> StepBuffers:
        """Find the rows and count their edges; choose positions; gather and relabel."""
        plan, rule, most = self.plan, rule_for(pool, hop), frontier.most
        own_ids, indptr = plan.empty(most), plan.empty(most + 1)
        rows = self._rows(pool, hop, rule, frontier, frontier=own_ids, indptr=indptr)
        plan.launch("find_rows", most, rows)
        if rule.scores is not None and rule.recheck:
            stride = np.int64(rule.scores.strides[0] // rule.scores.itemsize)
            plan.launch("reread_weights", most * WARP, rows, rule.scores, stride, plan.fault)
        if rule.skips_zero_weights:
            plan.launch("count_positive", most * WARP, rows)
        size = plan.size(most * rule.fanout)
        plan.launch("count_edges", most, rows, self._sums)
        plan.launch("point_rows", most, rows, self._sums, size)
        size = self._bounded(size, rule)

        is_chosen = rule.scores is not None or not (rule.replaces or rule.fanout < 0)
        positions = plan.empty(size.most, np.int64) if is_chosen else None
        arrays = {name: plan.empty(size.most) for name in ("centers", "neighbors", "edge_ids")}
        drawn = struct("Drawn", size=plan.pointer(size), positions=positions, **arrays)
        if size.most:
            if is_chosen:
                self._choose(rule, most, size.most, rows, drawn)
            neighbor_type = pool.edges.type.ends(pool.request.direction)[1]
            self._relabel(self.tables[neighbor_type], size.most, rows, drawn)
        return StepBuffers(frontier, size, own_ids, indptr, **arrays)

    def _rows(self, pool: Pool, hop: int, rule: HopRule, span: Frontier, /, **out: Array) -> Any:
        """Fill in the struct of ``rows.cuh``, and go on with the kernels for its dtypes."""
        plan, request, edge_type = self.plan, pool.request, pool.edges.type
        centers, index = self.tables[edge_type.ends(request.direction)[0]], plan.keep(pool.index)
        ranks = plan.keep(pool.ranks)
        scores = None if rule.scores is None else plan.keep(scores_by_slot(rule, index))
        typed = {"Node": index.neighbors, "Edge": index.edge_ids, "Rank": ranks, "Score": scores}
        plan.types |= {role: array.dtype for role, array in typed.items() if array is not None}
        counts = plan.empty(span.most, np.int64)
        return struct(
            "Rows",
            first=plan.pointer(span.first),
            last=plan.pointer(span.last),
            ids=centers.ids,
            roots=centers.roots,
            index_pointers=index.indptr,
            index_neighbors=index.neighbors,
            index_edge_ids=index.edge_ids,
            listed=index.listed,
            num_listed=-1 if index.listed is None else len(index.listed),
            time_ranks=ranks,
            time_limits=plan.given_array(("time limits", edge_type)),
            excluded=plan.given_array(("excluded", edge_type)),
            num_excluded=plan.pointer(plan.given.get(("excluded", edge_type), plan.zero)),
            newest_only=edge_type in request.newest_only,
            fanout=MOST_ENTRIES + 1 if rule.fanout < 0 else min(rule.fanout, MOST_ENTRIES + 1),
            replaces=rule.replaces,
            ranks=rule.ranks,
            scores=scores,
            draw_key=plan.pointer(plan.given["key"]),
            hop=hop,
            edge_type=request.edge_types.index(edge_type),
            starts=plan.empty(span.most, np.int64),
            counts=counts,
            offered=plan.empty(span.most, np.int64) if rule.skips_zero_weights else counts,
            **out,
        )

    def _bounded(self, size: Size, rule: HopRule) -> Size:
        """Set room aside for a step's most edges, or else wait to learn how many it has."""
        if rule.fanout >= 0 and size.most <= self._spare_edges:
            self._spare_edges -= size.most
            return size
        self.plan.is_replayable = False
        self.plan.read_sizes()
        edges = self.plan[size]
        is_cut_short = rule.replaces and edges > MOST_ENTRIES  # as was its fanout
        require_hop_fits(max(edges, rule.fanout) if is_cut_short else edges, self.plan.xp)
        _require_countable(edges)
        return size._replace(most=edges)

    def _choose(self, rule: HopRule, most_rows: int, most_edges: int, *structs: Any) -> None:
        plan, is_long = self.plan, not 0 <= rule.fanout <= WARP
        if rule.scores is None:
            sets = plan.empty(2 * most_edges, np.int64) if is_long else None
            plan.launch("floyd", most_rows, *structs, sets)
            return
        keys = plan.empty(most_edges, np.float64) if is_long or rule.in_index_order else None
        if rule.replaces:
            plan.launch("raffle", most_rows * WARP, *structs)
        else:
            plan.launch("race", most_rows * WARP, *structs, keys)
        if rule.in_index_order:
            plan.launch("sort_positions", most_rows, *structs, keys)

    # Node tables

    def _seed_table(self, graph: Graph, node_type: str, request: Request) -> TableBuffers:
        plan, num_nodes = self.plan, graph.node_sets[node_type].count
        count = plan.given.get(("seeds", node_type), plan.zero)
        ids, roots = plan.empty(count.most), plan.empty(count.most) if request.has_copies else None
        filled = struct("Table", num_nodes=num_nodes, ids=ids, roots=roots)
        if count.most:
            seeds, first_root = (
                plan.given_array(("seeds", node_type)),
                plan.given["root", node_type],
            )
            plan.launch("enter_seeds", count.most, filled, seeds, count, first_root, plan.fault)
        return TableBuffers(num_nodes, count, ids, roots, filled)

    def _relabel(self, table: TableBuffers, most_edges: int, *structs: Any) -> None:
        plan, known = self.plan, table.count
        _require_countable(most := known.most + most_edges)
        if table.roots is None:
            most = min(most, known.most + table.num_nodes)
        if most > len(table.ids) or not table.has_marks:
            self._grow(table, max(most, 2 * len(table.ids)))
        table.count, shared = plan.size(most), (*structs, table.struct)
        plan.launch("gather", most_edges, *shared, known)
        plan.launch("count_new", most_edges, *shared, known, self._sums)
        plan.launch("number_new", most_edges, *shared, known, self._sums, table.count)
        plan.launch("relabel", most_edges, *shared)

    def _grow(self, table: TableBuffers, room: int) -> None:
        plan, smaller = self.plan, table.struct
        is_direct = table.roots is None and table.num_nodes <= NODES_PER_ENTRY * room
        num_cells = table.num_nodes if is_direct else 1 << (3 * room // 2).bit_length()
        table.ids, table.has_marks = plan.empty(room), True
        table.roots = None if table.roots is None else plan.empty(room)
        table.struct = struct(
            "Table",
            num_nodes=table.num_nodes,
            ids=table.ids,
            roots=table.roots,
            num_cells=num_cells,
            marks=plan.empty(num_cells, np.uint32),
            keys=None if is_direct else plan.empty(num_cells, np.uint64),
        )
        plan.launch("clear_cells", num_cells, table.struct)
        plan.launch("move_nodes", table.count.most, table.struct, smaller, table.count)


def _require_countable(count: int) -> None:
    if count > MOST_ENTRIES:
        raise refusal(
            "id-overflow",
            f"The batch would hold {count:,} entries, and a draw on a GPU counts them in 32 bits.",
            fixes=[Fix("Draw on the CPU", 'backend="numba"', {"backend": "numba"})],
            argument="fanouts",
        )
