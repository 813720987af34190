"""The one structure that every view and check reads, whether we drew it or a framework did.

It can hold a repeated seed and a wrong edge. Only its local ids are always in range.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from workbench.findings import Diagnostic
from workbench.graph.arrays import Array, array_module, pointers
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType
from workbench.graph.index import count_each
from workbench.graph.sets import EdgeSet


@dataclass(frozen=True, eq=False)
class Batch:
    """A node table for every node type of the graph, and the hops from the seeds outward."""

    nodes: Mapping[str, NodeTable]
    hops: tuple[Mapping[EdgeType, Rows], ...]
    direction: Direction
    met: tuple[Mapping[str, int], ...] = ()
    """Each type's node count after each hop, where the engine has counted it."""
    walks: Array | None = None
    """Of walks, the global ids. ``hops[h]`` has a row for each that is not -1 in column ``h``."""

    # What was noticed while someone else's batch was read
    lists_rows: bool = True
    """False for a list of edges, in which the rows of a repeated node cannot be told apart."""
    lists_seeds: bool = True
    """False where a seed shows only as the end of its edges."""
    has_edge_data: bool = True
    """False where it is known that nothing is looked up by the edges' ids."""
    added_edges: int = 0
    """How many edges that a transform added were set aside."""
    flaws: tuple[Diagnostic, ...] = ()
    """Broken rules of the format, which the reader could get past."""
    symptoms: tuple[Diagnostic, ...] = ()
    """Flaws that a fault among the edges would explain. They are reported if none is found."""
    notes: tuple[Diagnostic, ...] = ()
    """Other findings, which are always reported."""
    tensors: tuple[TensorVerdict, ...] = ()
    """Its features and labels. They are judged at once, since a training step may change them."""

    def map(self, convert: Callable[[Array], Array]) -> Batch:
        """Return the batch with every array converted, say from the device to the host."""

        def optional(array: Array | None) -> Array | None:
            return None if array is None else convert(array)

        nodes = {
            node_type: NodeTable(convert(table.ids), table.num_seeds, optional(table.roots))
            for node_type, table in self.nodes.items()
        }
        hops = tuple(
            {
                edge_type: Rows(
                    convert(r.frontier),
                    convert(r.indptr),
                    convert(r.neighbors),
                    optional(r.edge_ids),
                )
                for edge_type, r in hop.items()
            }
            for hop in self.hops
        )
        return replace(self, nodes=nodes, hops=hops)

    def known_after(self, hop: int, node_type: str) -> int:
        """Return how many nodes of a type have been met by the end of ``hops[hop]``."""
        if self.met and hop >= 0:
            return self.met[hop][node_type]
        known = self.nodes[node_type].num_seeds
        for earlier in self.hops[: hop + 1]:
            for edge_type, rows in earlier.items():
                ends = zip(
                    edge_type.ends(self.direction), (rows.frontier, rows.neighbors), strict=True
                )
                for end, local_ids in ends:
                    if end == node_type and len(local_ids):
                        known = max(known, int(local_ids.max()) + 1)
        return known

    def known_by_hop(self, node_type: str) -> list[int]:
        """Return a type's count of seeds, and then that of all its nodes after each hop."""
        return [self.known_after(hop, node_type) for hop in range(-1, len(self.hops))]


@dataclass(frozen=True, eq=False)
class NodeTable:
    """The nodes of one type: the seeds as given, then the rest in order of first appearance.

    A node's *local* id is its position here. With per-seed copies, ``roots`` holds the number of
    the seed that each copy belongs to, counting through the seeds of all types.
    """

    ids: Array
    num_seeds: int
    roots: Array | None = None


@dataclass(frozen=True, eq=False)
class Rows:
    """One hop along one edge type, in local ids.

    Row ``r`` expands ``frontier[r]`` into ``neighbors[indptr[r]:indptr[r + 1]]``.
    """

    frontier: Array
    indptr: Array
    neighbors: Array
    edge_ids: Array | None

    def cell_of(self, position: int) -> tuple[int, int]:
        """Return the row and the column of ``neighbors[position]``."""
        row = int(self.indptr.searchsorted(position, side="right")) - 1
        return row, position - int(self.indptr[row])


Empty = Callable[..., tuple[Any, Any]]
"""Makes a caller's own array of a shape, and what to fill it in by: a view, or a GPU's address."""


class EdgeLists(NamedTuple):
    """A batch as one subgraph: for each edge type, the edges of all hops, one hop after another."""

    nodes: Mapping[str, tuple[Any, Any]]
    """The ids, and the roots or None."""
    edges: Mapping[EdgeType, tuple[Any, Any]]
    """Two rows of local ids, the neighbors' and those of the nodes that drew them; the edge ids."""
    nodes_met: Mapping[str, list[int]]
    """The count of seeds, and then that of all nodes after each hop."""
    edges_drawn: Mapping[EdgeType, list[int]]


@dataclass(frozen=True, eq=False)
class TensorVerdict:
    """What came of comparing one of a batch's tensors with the graph's."""

    name: str
    use: str
    not_compared: str = ""
    """Why its values were not compared, if they were not."""
    findings: tuple[Diagnostic, ...] = ()
    excerpt: Mapping[str, Array] = field(default_factory=dict)
    """A few faulty rows: their ``ids``, and their values in the ``batch`` and in the ``graph``."""
    spot_checked: bool = False
    """Only some of its rows were compared."""
    any_compared: bool = False
    """Some rows, columns or leading digits were compared, whatever ``not_compared`` says."""
    is_altered: bool = False
    """Some rows are not the graph's and no one else's, as after a transform."""

    @property
    def coverage(self) -> str:
        """Whether its values were ``checked``, ``partly`` checked or ``unchecked``."""
        if not (self.not_compared or self.spot_checked):
            return "checked"
        return "partly" if self.any_compared else "unchecked"


def fits_int32(graph: Graph) -> bool:
    """The kernels copy raw ids into a caller's arrays, so both sides must take the same width."""
    return graph.id_dtype.itemsize < 8 and graph.num_edges < 2**31


def fill(
    values: Array, indptr: Array, width: int, cycle: bool, default: int, xp: Any = np
) -> Array:
    """Lay ragged ``values`` out as ``(rows, width)``.

    >>> fill(np.array([13, 12]), np.array([0, 2, 2]), 3, cycle=True, default=0).tolist()
    [[13, 12, 13], [0, 0, 0]]
    """
    counts, columns = xp.diff(indptr)[:, None], xp.arange(width)
    if cycle:
        columns = columns % xp.maximum(counts, 1)
    real = columns < counts
    table = xp.full(real.shape, default, dtype=values.dtype)
    table[real] = values[(indptr[:-1, None] + columns)[real]]
    return table


def occurrences(values: Array) -> Array:
    """Return how often each value has stood before.

    >>> occurrences(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(values, kind="stable")
    counts, in_order = np.empty(len(values), np.int64), values[order]
    counts[order] = np.arange(len(values)) - np.searchsorted(in_order, in_order)
    return counts


PIECE = 2**21
"""How many edges are looked at together."""


def induced_rows(edges: EdgeSet, sources: Array, destinations: Array) -> Rows:
    """Give each destination its in-edges from the sources. A repeated source is named by its first.

    >>> from workbench import Graph
    >>> nodes = np.array([2, 0])
    >>> induced_rows(Graph.from_edges([0, 1, 2], [2, 2, 0]).edge_set(), nodes, nodes).edge_ids
    array([0, 2])
    """
    xp = array_module(sources)
    index, local_ids = edges.index("in"), xp.zeros(edges.shape[0], np.int64)
    distinct, firsts = xp.unique(sources, return_index=True)
    local_ids[distinct] = firsts + 1  # zeros cost nothing until they are written
    work = pointers(index.degrees(destinations), xp)
    cuts = xp.searchsorted(work, xp.arange(PIECE, max(int(work[-1]), PIECE), PIECE)).tolist()
    counts, kept = [], []
    for part in xp.split(destinations, cuts):
        rows, slots = index.slots(part)
        inside = local_ids[index.neighbors[slots]] > 0
        counts.append(count_each(rows[inside], len(part)))
        kept.append(slots[inside])
    slots, indptr = xp.concatenate(kept), pointers(xp.concatenate(counts), xp)
    neighbors, edge_ids = local_ids[index.neighbors[slots]] - 1, index.edge_ids[slots]
    return Rows(xp.arange(len(destinations)), indptr, neighbors, edge_ids.astype(np.int64))
