"""The CUDA back end: find the plan that fits a request, run it, and copy the batch out of it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.backends.arrays import (
    BYTES_PER_DRAW,
    ArrayBackend,
    HopRule,
    copy_of,
    require_hop_fits,
    scores_by_slot,
)
from workbench.engine.backends.cuda.plan import (
    MOST_BLOCKS,
    WARP,
    Given,
    LaunchPlan,
    Size,
    struct,
)
from workbench.engine.batch import Batch, EdgeLists, Empty, NodeTable, Rows, fits_int32
from workbench.engine.hop_loop import Pool, draw, rule_for
from workbench.engine.parsing import read_request
from workbench.engine.request import Request, require_valid_weights
from workbench.findings import Fix, refusal
from workbench.graph.arrays import Array, gpu_bytes, in_place
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType, as_array
from workbench.graph.randomness import Purpose, stream

MOST_PLANS = 8
"""A graph keeps the plans that were used last."""
PER_THREAD_STREAM = 2
"""CUDA's handle for a stream that is another in each thread."""


class CudaBackend(ArrayBackend):
    """Draws in the graph's id dtype, so that torch can take the arrays as they are."""

    def __init__(self, xp: Any, graph: Graph) -> None:
        super().__init__("cupy", xp, np.int32 if fits_int32(graph) else np.int64)

    def draw_at_once(self, graph: Graph, request: Request) -> Batch | None:
        """Padding that is expanded and fanouts that types share are left to the array path."""
        if request.expands == "cells" or any(map(request.shares_fanout, range(len(request.hops)))):
            return None
        with self._drawn(graph, request) as hops, hops.plan.copying(self._empty) as copy:
            plan = hops.plan

            def rows_of(step: _StepBuffers) -> Rows:
                rows, size = plan[step.rows.last] - plan[step.rows.first], plan[step.size]
                frontier, indptr = copy([(step.frontier, rows)]), copy([(step.indptr, rows + 1)])
                edges = copy([(step.neighbors, size)]), copy([(step.edge_ids, size)])
                return Rows(frontier, indptr, *edges)

            seeds, *met = ({t: plan[size] for t, size in sizes.items()} for sizes in hops.met)
            nodes = {t: NodeTable(ids, seeds[t], roots) for t, (ids, roots) in _nodes(hops, copy)}
            drawn = [{t: rows_of(step) for t, step in hop.items()} for hop in hops.steps]
        return Batch(nodes, tuple(drawn), request.direction, tuple(met))

    def edge_lists_at_once(self, graph: Graph, request: Request, empty: Empty) -> EdgeLists:
        with self._drawn(graph, request) as hops, hops.plan.copying(empty) as copy:
            plan, edges, sizes = hops.plan, {}, {}
            for t in graph.edge_types:
                steps = [(hop[t], plan[hop[t].size]) for hop in hops.steps]
                ends = [(s.neighbors, n) for s, n in steps], [(s.centers, n) for s, n in steps]
                edges[t] = copy(*ends), copy([(step.edge_ids, n) for step, n in steps])
                sizes[t] = [n for _, n in steps]
            met = {t: [plan[counts[t]] for counts in hops.met] for t in hops.tables}
            return EdgeLists(dict(_nodes(hops, copy)), edges, met, sizes)

    def _empty(self, length: int) -> tuple[Array, int]:
        array = self.xp.empty(length, dtype=self.dtype)
        return array, array.data.ptr

    @contextmanager
    def _drawn(self, graph: Graph, request: Request) -> Iterator[_Hops]:
        """While a plan is in use it is out of the graph's hands, so no two threads share one."""
        with self.xp.cuda.Device(graph.gpu):
            given = self._given(graph, request)
            plans: dict[Hashable, _Hops] = copy_of([graph], "plans", dict)
            shape = self._place(), _rules(request), *given.rooms.items()
            if hops := plans.pop(shape, None):
                hops.plan.replay(given)
            else:
                hops = _Hops(self, graph, request, given)
            hops.plan.read_sizes()
            if hops.plan[hops.plan.fault]:
                _refuse_faults(graph, request)
            yield hops
            if hops.plan.is_replayable:
                plans[shape] = hops
                for oldest in [*plans][:-MOST_PLANS]:
                    plans.pop(oldest, None)

    def _place(self) -> Hashable:
        """A plan serves one stream, whose order keeps a draw behind the copy of the one before."""
        handle = self.xp.cuda.get_current_stream().ptr
        thread = threading.get_ident() if handle == PER_THREAD_STREAM else None
        return self.xp.cuda.runtime.getDevice(), handle, thread

    def _given(self, graph: Graph, request: Request) -> Given:
        key = stream(request.random_state, Purpose.NEIGHBORS)
        numbers: dict[Hashable, int] = {"key": key - (key >> 63 << 64)}  # the same bits, signed
        arrays: dict[Hashable, Array] = {}
        first_root = 0
        for node_type, seeds in in_place(request.seeds).items():
            arrays["seeds", node_type], numbers["root", node_type] = seeds, first_root
            first_root += len(seeds)
        if request.seed_times is not None or request.excluded or request.exclude_ids:
            for edge_type in dict.fromkeys(t for hop in request.hops for t in hop):
                limits = Pool((graph.edge_sets[edge_type].in_place,), request, self).filter
                if limits.time_limits is not None:
                    arrays["time limits", edge_type] = limits.time_limits
                if limits.excluded is not None:
                    arrays["excluded", edge_type] = limits.excluded
        return Given(numbers, arrays)


def _rules(request: Request) -> Hashable:
    """Return all that a plan reads of a request, beside what it is ``Given``."""
    return (
        request.convention.name,
        request.expands,
        request.direction,
        request.strategy,
        request.replace,
        request.has_copies,
        request.newest_only,
        request.in_index_order,
        request.rereads_weights,
        *(tuple(hop.items()) for hop in request.hops),
    )


def _nodes(hops: _Hops, copy: Callable[..., Any]) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Copy out each type's ids, and their roots if they have any."""
    for node_type, table in hops.tables.items():
        count = hops.plan[table.count]
        roots = None if table.roots is None else copy([(table.roots, count)])
        yield node_type, (copy([(table.ids, count)]), roots)


def _refuse_faults(graph: Graph, request: Request) -> None:
    """The device has only seen that something is wrong. The host's own checks say what."""
    dict(request.seeds)
    for edges in graph.edge_sets.values() if request.rereads_weights else ():
        require_valid_weights(edges.in_place, request)


# The loop of ``hop_loop`` as launches. Of each size it knows only a bound.


BUFFER_SHARE = 1 / 32
"""The share of the GPU's memory that one plan may set aside before it knows a batch's size."""
NODES_PER_ENTRY = 16
"""With up to so many nodes in the graph for each that a table holds, a node's id is its cell."""
MOST_ENTRIES = 2**31 - 1
"""A mark has 32 bits."""


@dataclass
class _TableBuffers:
    """The node table of one type, as ``numbering.cuh`` has it."""

    num_nodes: int
    count: Size
    ids: Array
    roots: Array | None
    struct: Any
    has_marks: bool = False


class _Frontier(NamedTuple):
    first: Size
    last: Size
    most: int


class _StepBuffers(NamedTuple):
    """The buffers of one hop along one edge type."""

    rows: _Frontier
    size: Size
    frontier: Array
    indptr: Array
    centers: Array
    neighbors: Array
    edge_ids: Array


class _Hops:
    """Making it plans a draw, and thereby starts the first. It says where each result will lie."""

    def __init__(self, backend: ArrayBackend, graph: Graph, request: Request, given: Given) -> None:
        most_sizes = 2 * sum(map(len, request.hops))  # a step's edges, and the nodes after it
        self.plan = plan = LaunchPlan(backend.xp, backend.dtype, given, most_sizes)
        self._spare_edges = int(BUFFER_SHARE * (gpu_bytes(plan.xp) or 0)) // BYTES_PER_DRAW
        self._sums = plan.empty(MOST_BLOCKS, np.int64)
        self.tables = tables = {t: self._seed_table(graph, t, request) for t in graph.node_types}
        self.steps: list[dict[EdgeType, _StepBuffers]] = []
        self.met = [{t: table.count for t, table in tables.items()}]
        """Each type's node count at the start, and after each hop."""

        frontiers = {t: _Frontier(plan.zero, size, size.most) for t, size in self.met[0].items()}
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
                new = _Frontier(self.met[-2][t], count, min(drawn[t], count.most))
                every = _Frontier(plan.zero, count, count.most)
                frontiers[t] = new if request.expands == "new" else every

    def _step(self, pool: Pool, hop: int, frontier: _Frontier) -> _StepBuffers:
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
        return _StepBuffers(frontier, size, own_ids, indptr, **arrays)

    def _rows(self, pool: Pool, hop: int, rule: HopRule, span: _Frontier, /, **out: Array) -> Any:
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

    def _seed_table(self, graph: Graph, node_type: str, request: Request) -> _TableBuffers:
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
        return _TableBuffers(num_nodes, count, ids, roots, filled)

    def _relabel(self, table: _TableBuffers, most_edges: int, *structs: Any) -> None:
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

    def _grow(self, table: _TableBuffers, room: int) -> None:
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


# Hold the kernels to NumPy on this very GPU, driver and compiler, before they draw for anyone


NODES, EDGES = 200, 3000


@cache
def first_mismatch(xp: Any, device: int, id_dtype: Any) -> str | None:
    """Name a kind of draw that comes out otherwise than on the CPU, if there is one."""
    rng = np.random.default_rng(0)
    src, dst = (rng.random((2, EDGES)) ** 3 * NODES).astype(id_dtype)
    columns: Any = {"weights": rng.random(EDGES, np.float32), "times": rng.integers(99, size=EDGES)}
    graph = Graph.from_edges(src, dst, num_nodes=NODES, **columns)
    kinds: dict[str, dict[str, Any]] = {
        "uniform": {},
        "weighted": {"strategy": "weighted"},
        "weighted, with replacement": {"strategy": "weighted", "replace": True},
        "by time, with edges left out": {"seed_times": 70, "exclude": (src[::9], dst[::9])},
    }
    backends = CudaBackend(xp, graph), ArrayBackend("numpy", np)
    with xp.cuda.Device(device):
        for kind, options in kinds.items():
            for state in range(2):  # the second is a replay
                request = read_request(graph, range(4), [33, 4], random_state=state, **options)
                ours, expected = (_arrays(draw(graph, request, one)) for one in backends)
                if not all(map(np.array_equal, ours, expected)):
                    return kind
    return None


def _arrays(batch: Batch) -> list[Array]:
    arrays: list[Any] = []
    batch.map(arrays.append)  # type: ignore[arg-type]
    return [*map(as_array, arrays)]
