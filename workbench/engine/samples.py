"""The ``Sample`` class."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench._forking import cached_property
from workbench._late import late
from workbench.engine.batch import Batch, NodeTable, Rows, fill
from workbench.engine.request import INDUCED, LADIES, SCHEMES, Fanout, Request
from workbench.findings import Report
from workbench.findings.words import plural
from workbench.graph.arrays import Array, ReadOnlyFields, frozen
from workbench.graph.core import Graph
from workbench.graph.elements import Edges, Nodes, SparseEdges, SparseNodes, dense_mask
from workbench.graph.ids import EdgeType, EdgeTypeName, on_host, pick_edge_type, pick_node_type

if TYPE_CHECKING:
    from workbench.engine.links import Links
    from workbench.engine.walks import Walked


@dataclass(frozen=True, eq=False, repr=False)
class Block:
    """A hop as a layer reads it: messages flow from ``src_nodes`` to ``dst_nodes``.

    Row ``r`` is ``dst_nodes[r]``, with neighbors ``src_nodes[indices[indptr[r]:indptr[r + 1]]]``.
    Local ids are positions in the sample's node list; ``src_nodes`` is the part met so far.
    """

    src_nodes: Array
    dst_nodes: Array
    dst_indices: Array
    """The local ids of ``dst_nodes``: ``0..rows-1`` where a hop expands every node so far."""
    indptr: Array
    indices: Array

    def __repr__(self) -> str:
        nodes = f"{len(self.src_nodes):,} -> {plural(len(self.dst_nodes), 'node')}"
        return f"Block({nodes}, {plural(len(self.indices), 'edge')})"


@dataclass(frozen=True, eq=False, repr=False)
class Hop:
    """One hop, counted from the seeds. On a typed graph, ``hop[edge_type]`` is one type's part."""

    graph: Graph
    request: Request
    batch: Batch
    number: int
    """The position in ``sample.hops``."""
    edge_types: tuple[EdgeType, ...]

    def __getitem__(self, edge_type: EdgeTypeName) -> Hop:
        return self._parts[pick_edge_type(edge_type, self.edge_types)]

    def __iter__(self) -> Iterator[EdgeType]:
        return iter(self.edge_types)

    @cached_property
    def _parts(self) -> dict[EdgeType, Hop]:
        shared = self.graph, self.request, self.batch, self.number
        return {edge_type: Hop(*shared, (edge_type,)) for edge_type in self.edge_types}

    @cached_property
    def edge_type(self) -> EdgeType:
        return pick_edge_type(None, self.edge_types)

    @property
    def rows(self) -> Rows:
        """The hop as the batch stores it, in local ids."""
        return self.batch.hops[self.number][self.edge_type]

    @property
    def fanout(self) -> int | None:
        """The fanout asked for; None where a framework's batch does not say."""
        return self.request.fanout(self.number, self.edge_type)

    @property
    def num_edges(self) -> int:
        return sum(len(self.batch.hops[self.number][t].neighbors) for t in self.edge_types)

    # Flat

    @cached_property
    def frontier(self) -> Array:
        """The nodes expanded, one per row."""
        return self._ids(self.batch.nodes[self._ends[0]].ids[self.rows.frontier])

    @cached_property
    def roots(self) -> Array | None:
        """With ``seed_times``, the position of the seed that each row descends from."""
        roots = self.batch.nodes[self._ends[0]].roots
        return None if roots is None else frozen(roots[self.rows.frontier])

    @property
    def src(self) -> Array:
        return self._oriented(self._centers, self._neighbors)[0]

    @property
    def dst(self) -> Array:
        return self._oriented(self._centers, self._neighbors)[1]

    @cached_property
    def edge_ids(self) -> Array | None:
        """Each edge's position in ``graph.edges()``; None where a framework's batch has none."""
        return None if self.rows.edge_ids is None else self._ids(self.rows.edge_ids)

    @cached_property
    def edge_scales(self) -> Array | None:
        """A factor for each edge, such that a row's sum is an unbiased mean of all its neighbors.

        Uniform rows, ``labor`` and ``ladies`` have them. For any other draw this is None.
        """
        scales = late("engine.schemes:edge_scales")(self)
        return None if scales is None else frozen(scales)

    @cached_property
    def block(self) -> Block:
        rows, node_type = self.rows, self._ends[1]
        met = self.batch.nodes[node_type].ids[: self.batch.known_after(self.number, node_type)]
        local = map(self._ids, (rows.frontier, rows.indptr, rows.neighbors))
        return Block(self._ids(met), self.frontier, *local)

    # Sparse and dense

    @cached_property
    def sparse_nodes(self) -> SparseNodes:
        return SparseNodes(self.graph, self._ends[1], self._neighbors, self._real, self._counts)

    @cached_property
    def sparse_edges(self) -> SparseEdges:
        ids = self.src, self.dst, self._edge_ids_or_unknown
        return SparseEdges(self.graph, self.edge_type, *ids, self._real, self._counts)

    @cached_property
    def nodes(self) -> Nodes:
        """The neighbors as a ``(rows, fanout)`` table, padded by the convention's rule."""
        mask = dense_mask(self._counts, self.width)
        return Nodes(self.graph, self._ends[1], self._dense(self._neighbors, self.default_id), mask)

    @cached_property
    def edges(self) -> Edges:
        """The edges as a ``(rows, fanout)`` table. A row's own node stands in its padding too."""
        neighbors = self.nodes
        centers = np.broadcast_to(self.frontier[:, None], neighbors.shape)
        src, dst = self._oriented(centers, neighbors.ids)
        edge_ids = self._dense(self._edge_ids_or_unknown, -1)
        return Edges(self.graph, self.edge_type, src, dst, edge_ids, neighbors.mask)

    @cached_property
    def width(self) -> int:
        """The columns of the dense table: the fanout, or the longest row if that is longer."""
        is_of_a_row = self.request.scheme not in (INDUCED, LADIES)
        return max(int(self._counts.max(initial=0)), (self.fanout or 0) * is_of_a_row)

    @property
    def cycles(self) -> bool:
        """Whether a short dense row repeats its neighbors."""
        return self._padded and self.request.convention.cycles

    @property
    def default_id(self) -> int:
        """The id in a dense cell that holds no neighbor."""
        return self.request.convention.default_id if self._padded else -1

    @property
    def _padded(self) -> bool:
        return self.fanout is None or self.request.pads(self.fanout)

    def _dense(self, values: Array, default: int) -> Array:
        return frozen(fill(values, self.rows.indptr, self.width, self.cycles, default))

    # Parts

    @property
    def _ends(self) -> tuple[str, str]:
        return self.edge_type.ends(self.batch.direction)

    @cached_property
    def _counts(self) -> Array:
        return self._ids(np.diff(self.rows.indptr))

    @cached_property
    def _centers(self) -> Array:
        return frozen(np.repeat(self.frontier, self._counts))

    @cached_property
    def _neighbors(self) -> Array:
        return self._ids(self.batch.nodes[self._ends[1]].ids[self.rows.neighbors])

    @property
    def _real(self) -> Array:
        return frozen(np.ones(self.num_edges, dtype=bool))

    @property
    def _edge_ids_or_unknown(self) -> Array:
        return self._ids(np.full(self.num_edges, -1)) if self.edge_ids is None else self.edge_ids

    def _oriented(self, centers: Array, neighbors: Array) -> tuple[Array, Array]:
        return (neighbors, centers) if self.batch.direction == "in" else (centers, neighbors)

    def _ids(self, values: Array) -> Array:
        return shown_ids(values, self.graph)

    def __repr__(self) -> str:
        drawn = self.batch.hops[self.number]
        rows = plural(sum(len(drawn[t].frontier) for t in self.edge_types), "row")
        types = f", {len(self.edge_types)} edge types" if len(self.edge_types) > 1 else ""
        return f"Hop {self.number + 1}: {rows}, {plural(self.num_edges, 'edge')}{types}"

    def _repr_html_(self) -> str:
        return late("views.html:hop_html")(self)


def shown_ids(values: Array, graph: Graph) -> Array:
    """Return ids in the graph's dtype, or in int64 where that cannot hold them.

    Draws with replacement can outnumber an int8 graph's edges; their row pointers must not wrap.
    """
    if values.itemsize <= graph.id_dtype.itemsize:
        return frozen(values, graph.id_dtype)
    limits = np.iinfo(graph.id_dtype)
    fits = limits.min <= int(values.min(initial=0)) and int(values.max(initial=0)) <= limits.max
    return frozen(values, graph.id_dtype if fits else np.int64)


_HOPS_LISTED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Sample(ReadOnlyFields):
    """A batch and the request behind it. Make one with ``sample`` or ``as_sample``."""

    graph: Graph
    request: Request
    drawn: Batch | Walked
    """The batch where its back end left it, which may be a GPU."""
    examine: Callable[[Sample], Report] | Report
    """Makes ``report`` on first use, or is that report already."""
    backend: str | None = None
    """The back end that drew it; None for a framework's batch, whose draws cannot be replayed."""
    links: Links | None = None
    """The seed edges and their negatives, from ``sample_links``."""

    @cached_property
    def batch(self) -> Batch:
        """The node tables and rows that every view derives from, as read-only NumPy."""
        return self.drawn.map(lambda array: frozen(on_host(array)))

    @cached_property
    def hops(self) -> tuple[Hop, ...]:
        """The hops, always counted from the seeds."""
        return tuple(
            Hop(self.graph, self.request, self.batch, number, tuple(rows))
            for number, rows in enumerate(self.batch.hops)
        )

    @cached_property
    def report(self) -> Report:
        return self.examine if isinstance(self.examine, Report) else self.examine(self)

    @property
    def like(self) -> str:
        return self.request.convention.name

    @property
    def hop_fanouts(self) -> list[Fanout]:
        """The fanouts from the seeds outward, whatever order the convention lists them in."""
        return [dict(k) if isinstance(k, dict) else k for k in self.request.fanouts]

    @property
    def seeds(self) -> Array:
        seeds = self.request.seeds
        return shown_ids(seeds[pick_node_type(None, seeds)], self.graph)

    @property
    def node_ids(self) -> Array:
        """Each local id's global id: the seeds, then the rest in order of first appearance."""
        return self.node_ids_of(None)

    def node_ids_of(self, node_type: str | None) -> Array:
        """Return ``node_ids`` for one node type."""
        return shown_ids(self._table(node_type).ids, self.graph)

    @property
    def roots(self) -> Array | None:
        """With ``seed_times``, the position of the seed that each of ``node_ids`` belongs to."""
        return self._table(None).roots

    @property
    def scheme(self) -> str:
        return self.request.scheme

    @cached_property
    def walks(self) -> Array | None:
        """Of walks, a ``(seeds, length + 1)`` table with -1 after a dead end; otherwise None."""
        return None if self.drawn.walks is None else shown_ids(self.drawn.walks, self.graph)

    def _table(self, node_type: str | None) -> NodeTable:
        return self.batch.nodes[pick_node_type(node_type, self.batch.nodes)]

    @property
    def num_nodes(self) -> int:
        return sum(len(table.ids) for table in self.drawn.nodes.values())

    @property
    def num_edges(self) -> int:
        return sum(len(rows.neighbors) for hop in self.drawn.hops for rows in hop.values())

    def plot(self, *, hop: int = 0, edge_type: Any = None) -> Any:
        """Return a matplotlib figure of the graph, and of the tables of ``hops[hop]``."""
        return late("views.figure:plot_sample")(self, hop, edge_type)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a small file that ``load_sample`` opens with no framework installed."""
        late("engine.sample_file:save_sample")(self, path)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the linked panes and the findings as one page that needs no kernel or network."""
        late("views.page:write_page")(self, path)

    def to_torch(self) -> Any:
        """Return the node ids and each hop's block as tensors, on the device that drew them."""
        return late("adapters.torch.graph:sample_to_torch")(self)

    def to_networkx(self) -> Any:
        """Return the drawn edges as a ``networkx.MultiDiGraph``."""
        return late("exports:sample_to_networkx")(self)

    def to_scipy(self, *, edge_type: Any = None) -> Any:
        """Return the drawn edges as a ``scipy.sparse`` array over local ids."""
        return late("exports:sample_to_scipy")(self, edge_type)

    def to_pyg(self, *, features: Any = None) -> Any:
        """Return one subgraph, as PyG's ``NeighborLoader`` yields it.

        ``features`` is as in ``Graph.to_pyg``.
        """
        return late("adapters.pyg.graph:sample_to_pyg")(self, features)

    def to_dgl(self, *, features: Any = None) -> Any:
        """Return DGL blocks, outermost first; of an induced subgraph, one graph.

        ``features`` is as in ``Graph.to_dgl``.
        """
        return late("adapters.dgl.graph:sample_to_dgl")(self, features)

    def __repr__(self) -> str:
        seeds = plural(sum(table.num_seeds for table in self.batch.nodes.values()), "seed")
        size = f"{plural(self.num_nodes, 'node')}, {plural(self.num_edges, 'edge')}"
        scheme = f" ({self.scheme})" * (self.scheme in SCHEMES[1:])
        lines = [f"Sample like {self.like}{scheme}: {seeds}, {size}"]
        lines += [f"  {hop}" for hop in self.hops[:_HOPS_LISTED]]
        if len(self.hops) > _HOPS_LISTED:
            lines.append(f"  and {plural(len(self.hops) - _HOPS_LISTED, 'more hop')}")
        return "\n".join(lines + [f"  {d.severity} {d.code}: {d.message}" for d in self.report])

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return late("views.viewer:display_bundle")(self)
