"""A draw's launches and buffers, made once and used for every draw of the same shape.

A draw on a GPU is bound by launches and by waits, and not by arithmetic. So sizes stay on the
device, buffers have room for seeds times fanouts, and all hops are replayed as one CUDA graph.
The host waits once, for the sizes. Only a hop that has no such bound, or too large a one, waits
for its own size, and a draw with such a hop is planned anew each time.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from workbench.findings import Fix, refusal
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.gpu import gpu_bytes, is_on_gpu
from workbench.graph.types import EdgeType
from workbench.sampling.backends.arrays import BYTES_PER_DRAW, ArrayBackend, require_hop_fits
from workbench.sampling.backends.choosing import HopRule
from workbench.sampling.backends.copies import scores_by_slot
from workbench.sampling.backends.cuda import program
from workbench.sampling.backends.cuda.program import BLOCK, WARP, struct
from workbench.sampling.engine import rule_for
from workbench.sampling.pools import Pool
from workbench.sampling.request import Request

Result = TypeVar("Result")

BUFFER_SHARE = 1 / 32
"""The share of the GPU's memory that one plan may set aside before it knows a batch's size."""
NODES_PER_ENTRY = 16
"""With up to so many nodes in the graph for each that a table holds, a node's id is its cell."""
MOST_ENTRIES = 2**31 - 1
"""A mark has 32 bits."""


class Given(NamedTuple):
    """All that may differ between the draws of one plan."""

    numbers: Mapping[Hashable, int]
    arrays: Mapping[Hashable, Array]

    @property
    def rooms(self) -> dict[Hashable, int]:
        """Each array's length, rounded up to a power of two so that few plans serve an epoch."""
        return {name: 1 << (len(array) - 1).bit_length() for name, array in self.arrays.items()}


class Size(NamedTuple):
    """A number that is known on the device. The host knows only the ``most`` that it can be."""

    place: int
    most: int


class Piece(NamedTuple):
    """The first ``count`` values of a buffer."""

    buffer: Array
    count: int


@dataclass
class Table:
    """The node table of one type, as ``numbering.cuh`` has it."""

    num_nodes: int
    count: Size
    ids: Array
    roots: Array | None
    struct: Any
    num_cells: int = 0


class Frontier(NamedTuple):
    first: Size
    last: Size
    most: int


class Step(NamedTuple):
    """The buffers of one hop along one edge type."""

    rows: Frontier
    size: Size
    frontier: Array
    indptr: Array
    centers: Array
    neighbors: Array
    edge_ids: Array


class Plan:
    """Making a plan runs its first draw. ``replay`` runs another, over the same buffers."""

    def __init__(self, backend: ArrayBackend, graph: Graph, request: Request, given: Given) -> None:
        self.xp, self.dtype = backend.xp, backend.dtype
        self.is_replayable = True
        self.hops: list[dict[EdgeType, Step]] = []
        self._launches: list[tuple[Any, tuple[int], tuple[Any, ...]]] = []
        self._kept: list[Any] = []  # a struct holds only the addresses of its arrays
        self._captured: Any = None
        self._types: dict[str, Any] = {"Id": np.dtype(self.dtype)}
        self._spare_edges = int(BUFFER_SHARE * (gpu_bytes(self.xp) or 0)) // BYTES_PER_DRAW
        self._sums = self._empty(program.MOST_BLOCKS, np.int64)
        self._lay_out(given, steps=sum(map(len, request.hops)))
        self._write(given)
        self.tables = {t: self._seed_table(graph, t, request) for t in graph.node_types}
        self.met = [{t: table.count for t, table in self.tables.items()}]
        """Each type's node count at the start, and after each hop."""
        self._draw(backend, graph, request)
        self._read()

    def replay(self, given: Given) -> None:
        self._write(given)
        if self._captured is None:
            with self.xp.cuda.Stream(non_blocking=True) as recorder:
                recorder.begin_capture()
                try:
                    for kernel, grid, arguments in self._launches:
                        kernel(grid, (BLOCK,), arguments)
                finally:
                    captured = recorder.end_capture()
            self._captured = captured
        self._captured.launch(self.xp.cuda.get_current_stream())
        self._read()

    def __getitem__(self, size: Size) -> int:
        """Return what a size came to in the last draw."""
        return self._known[size.place]

    @property
    def has_fault(self) -> bool:
        """Whether a seed was no node, or a weight that was read anew is no chance."""
        return bool(self[self._fault])

    def copy_out(
        self, groups: Sequence[Sequence[Piece]], empty: Callable[[int], tuple[Result, int]]
    ) -> list[Result]:
        """Join each group's pieces, in one launch. ``empty`` returns an array and its address."""
        results, moves, itemsize = [], [], self._types["Id"].itemsize
        for pieces in groups:
            result, to = empty(sum([piece.count for piece in pieces]))
            results.append(result)
            for buffer, count in pieces:
                moves += buffer.data.ptr, to, count
                to += count * itemsize
        listed = self.xp.empty(len(moves), dtype=np.int64)
        listed.set(np.array(moves, np.int64))
        kernel, grid = self._kernel("copy_pieces"), program.grid_for(max(moves[2::3]))
        kernel(grid, (BLOCK,), (listed, np.int64(len(moves) // 3)))
        return results

    # What goes to the device and back: one array of the sizes, and then of the given arrays

    def _lay_out(self, given: Given, steps: int) -> None:
        self._num_sizes, rooms = 0, given.rooms
        self._zero, self._fault = self._size(0), self._size(1)
        self._given = {name: self._size(0) for name in given.numbers}
        self._given |= {name: self._size(room) for name, room in rooms.items()}
        start = num_sizes = self._num_sizes + 2 * steps
        self._spans = {name: slice(start, start := start + room) for name, room in rooms.items()}
        self._staged, self._shared = np.zeros(start, np.int64), self._empty(start, np.int64)
        self._sizes = self._shared[:num_sizes]

    def _size(self, most: int) -> Size:
        self._num_sizes += 1
        return Size(self._num_sizes - 1, most)

    def _pointer(self, size: Size) -> Array:
        return self._sizes[size.place : size.place + 1]

    def _buffer(self, name: Hashable) -> Array | None:
        return self._shared[self._spans[name]] if name in self._spans else None

    def _write(self, given: Given) -> None:
        staged, from_gpu = self._staged, []
        for name, number in given.numbers.items():
            staged[self._given[name].place] = number
        for name, array in given.arrays.items():
            staged[self._given[name].place], start = len(array), self._spans[name].start
            if is_on_gpu(array):
                from_gpu.append((slice(start, start + len(array)), array))
            else:
                staged[start : start + len(array)] = array
        self._shared.set(staged)
        for span, array in from_gpu:
            self._shared[span] = array

    def _read(self) -> None:
        """The one place where the host waits."""
        self._known: list[int] = self._sizes.get().tolist()

    # Launches

    def _empty(self, length: int, dtype: Any = None) -> Array:
        """CuPy gives an empty array no address, which a kernel would take for no array."""
        self._kept.append(self.xp.empty(max(length, 1), dtype=dtype or self.dtype))
        return self._kept[-1]

    def _kernel(self, name: str) -> Any:
        return program.kernel(self.xp, self.xp.cuda.runtime.getDevice(), name, **self._types)

    def _launch(self, name: str, threads: int, *arguments: Any) -> None:
        """A ``Size`` is passed by its address, and None as a null pointer."""
        passed = tuple(
            self._pointer(a) if isinstance(a, Size) else np.uintp(0) if a is None else a
            for a in arguments
        )
        kernel, grid = self._kernel(name), program.grid_for(threads)
        kernel(grid, (BLOCK,), passed)
        self._launches.append((kernel, grid, passed))

    # The hop loop

    def _draw(self, backend: ArrayBackend, graph: Graph, request: Request) -> None:
        tables, only_new = self.tables, request.expands == "new"
        frontiers = {t: Frontier(self._zero, size, size.most) for t, size in self.met[0].items()}
        for hop, fanouts in enumerate(request.hops):
            steps, drawn = {}, dict.fromkeys(tables, 0)
            for edge_type in fanouts:
                pool = Pool((graph.edge_sets[edge_type].in_place,), request, backend)
                center_type, neighbor_type = edge_type.ends(request.direction)
                steps[edge_type] = self._step(pool, hop, frontiers[center_type])
                drawn[neighbor_type] += steps[edge_type].size.most
            self.hops.append(steps)
            self.met.append({t: table.count for t, table in tables.items()})
            for t, count in self.met[-1].items():
                new = Frontier(self.met[-2][t], count, min(drawn[t], count.most))
                frontiers[t] = new if only_new else Frontier(self._zero, count, count.most)

    def _step(self, pool: Pool, hop: int, frontier: Frontier) -> Step:
        """Find the rows and count their edges; choose positions; gather and relabel."""
        rule, edge_type, most = rule_for(pool, hop), pool.edges.type, frontier.most
        own_ids, indptr = self._empty(most), self._empty(most + 1)
        rows = self._rows(pool, hop, rule, frontier, frontier=own_ids, indptr=indptr)
        self._launch("find_rows", most, rows)
        if rule.scores is not None and rule.recheck:
            stride = np.int64(rule.scores.strides[0] // rule.scores.itemsize)
            self._launch("reread_weights", most * WARP, rows, rule.scores, stride, self._fault)
        if rule.skips_zero_weights:
            self._launch("count_positive", most * WARP, rows)
        size = self._size(most * rule.fanout)
        self._launch("count_edges", most, rows, self._sums)
        self._launch("point_rows", most, rows, self._sums, size)
        size = self._bounded(size, rule)

        is_chosen = rule.scores is not None or not (rule.replaces or rule.fanout < 0)
        positions = self._empty(size.most, np.int64) if is_chosen else None
        arrays = {name: self._empty(size.most) for name in ("centers", "neighbors", "edge_ids")}
        drawn = struct("Drawn", size=self._pointer(size), positions=positions, **arrays)
        if size.most:
            if is_chosen:
                self._choose(rule, most, size.most, rows, drawn)
            neighbor_type = edge_type.ends(pool.request.direction)[1]
            self._relabel(self.tables[neighbor_type], size.most, rows, drawn)
        return Step(frontier, size, own_ids, indptr, **arrays)

    def _rows(self, pool: Pool, hop: int, rule: HopRule, span: Frontier, /, **out: Array) -> Any:
        """Fill in the struct of ``rows.cuh``, and go on with the kernels for its dtypes."""
        request, edge_type, index, ranks = pool.request, pool.edges.type, pool.index, pool.ranks
        centers = self.tables[edge_type.ends(request.direction)[0]]
        scores = None if rule.scores is None else scores_by_slot(rule, index)
        typed = {"Node": index.neighbors, "Edge": index.edge_ids, "Rank": ranks, "Score": scores}
        self._types |= {role: array.dtype for role, array in typed.items() if array is not None}
        self._kept += index, ranks, scores
        counts = self._empty(span.most, np.int64)
        return struct(
            "Rows",
            first=self._pointer(span.first),
            last=self._pointer(span.last),
            ids=centers.ids,
            roots=centers.roots,
            index_pointers=index.indptr,
            index_neighbors=index.neighbors,
            index_edge_ids=index.edge_ids,
            listed=index.listed,
            num_listed=-1 if index.listed is None else len(index.listed),
            time_ranks=ranks,
            time_limits=self._buffer(("time limits", edge_type)),
            excluded=self._buffer(("excluded", edge_type)),
            num_excluded=self._pointer(self._given.get(("excluded", edge_type), self._zero)),
            newest_only=edge_type in request.newest_only,
            fanout=MOST_ENTRIES + 1 if rule.fanout < 0 else min(rule.fanout, MOST_ENTRIES + 1),
            replaces=rule.replaces,
            ranks=rule.ranks,
            scores=scores,
            draw_key=self._pointer(self._given["key"]),
            hop=hop,
            edge_type=request.edge_types.index(edge_type),
            starts=self._empty(span.most, np.int64),
            counts=counts,
            offered=self._empty(span.most, np.int64) if rule.skips_zero_weights else counts,
            **out,
        )

    def _bounded(self, size: Size, rule: HopRule) -> Size:
        """Set room aside for a step's most edges, or else wait to learn how many it has."""
        if rule.fanout >= 0 and size.most <= self._spare_edges:
            self._spare_edges -= size.most
            return size
        self.is_replayable = False
        self._read()
        is_cut_short = rule.replaces and self[size] > MOST_ENTRIES  # as was its fanout
        require_hop_fits(max(self[size], rule.fanout) if is_cut_short else self[size], self.xp)
        _require_countable(self[size])
        return size._replace(most=self[size])

    def _choose(self, rule: HopRule, most_rows: int, most_edges: int, *structs: Any) -> None:
        is_long = not 0 <= rule.fanout <= WARP
        if rule.scores is None:
            sets = self._empty(2 * most_edges, np.int64) if is_long else None
            self._launch("floyd", most_rows, *structs, sets)
            return
        keys = self._empty(most_edges, np.float64) if is_long or rule.in_index_order else None
        if rule.replaces:
            self._launch("raffle", most_rows * WARP, *structs)
        else:
            self._launch("race", most_rows * WARP, *structs, keys)
        if rule.in_index_order:
            self._launch("sort_positions", most_rows, *structs, keys)

    # Node tables

    def _seed_table(self, graph: Graph, node_type: str, request: Request) -> Table:
        count = self._given.get(("seeds", node_type), self._zero)
        num_nodes, ids = graph.node_sets[node_type].count, self._empty(count.most)
        roots = self._empty(count.most) if request.has_copies else None
        filled = struct("Table", num_nodes=num_nodes, ids=ids, roots=roots)
        if count.most:
            seeds, first_root = self._buffer(("seeds", node_type)), self._given["root", node_type]
            self._launch("enter_seeds", count.most, filled, seeds, count, first_root, self._fault)
        return Table(num_nodes, count, ids, roots, filled)

    def _relabel(self, table: Table, most_edges: int, *structs: Any) -> None:
        known, most = table.count, table.count.most + most_edges
        _require_countable(most)
        if table.roots is None:
            most = min(most, known.most + table.num_nodes)
        if most > len(table.ids) or not table.num_cells:
            self._grow(table, max(most, 2 * len(table.ids)))
        table.count, shared = self._size(most), (*structs, table.struct)
        self._launch("gather", most_edges, *shared, known)
        self._launch("count_new", most_edges, *shared, known, self._sums)
        self._launch("number_new", most_edges, *shared, known, self._sums, table.count)
        self._launch("relabel", most_edges, *shared)

    def _grow(self, table: Table, room: int) -> None:
        is_direct = table.roots is None and table.num_nodes <= NODES_PER_ENTRY * room
        table.num_cells = table.num_nodes + 1 if is_direct else 1 << (3 * room // 2).bit_length()
        table.ids, table.roots = (
            self._empty(room),
            None if table.roots is None else self._empty(room),
        )
        smaller, table.struct = (
            table.struct,
            struct(
                "Table",
                num_nodes=table.num_nodes,
                ids=table.ids,
                roots=table.roots,
                num_cells=table.num_cells,
                marks=self._empty(table.num_cells, np.uint32),
                keys=None if is_direct else self._empty(table.num_cells, np.uint64),
            ),
        )
        self._launch("clear_cells", table.num_cells, table.struct)
        self._launch("move_nodes", table.count.most, table.struct, smaller, table.count)


def _require_countable(count: int) -> None:
    if count > MOST_ENTRIES:
        raise refusal(
            "id-overflow",
            f"The batch would hold {count:,} entries, and a draw on a GPU counts them in 32 bits.",
            fixes=[Fix("Draw on the CPU", 'backend="numba"', {"backend": "numba"})],
            argument="fanouts",
        )
