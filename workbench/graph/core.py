"""The ``Graph`` class, its fingerprint, and how a message spells its nodes and edges."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench._forking import cached_property
from workbench._late import late
from workbench.findings import Diagnostic, Report, one_of, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, frozen
from workbench.graph.attributes import Attributes
from workbench.graph.elements import Edges, Nodes, Traversal
from workbench.graph.ids import (
    DIRECTIONS,
    PLAIN_EDGE,
    EdgeType,
    EdgeTypeName,
    as_array,
    as_id_dtype,
    pick_edge_type,
    pick_node_type,
    require_fit,
)
from workbench.graph.sets import EdgeSet, NodeSet, build, merge, read_nodes, require_edges_fit

if TYPE_CHECKING:
    from workbench.graph.matrix import SparseMatrix


class Graph:
    """An immutable directed multigraph. Make one with ``from_edges``, ``load`` or ``example``.

    Node ids are ``0..n-1`` within each node type. A plain graph has one node type and one edge
    type; where there are more, an accessor that does not name one raises.

    >>> graph = Graph.from_edges([1, 2, 2], [0, 0, 1])
    >>> graph.neighbors(0).tolist(), graph.degrees(direction="out").tolist()
    ([1, 2], [0, 1, 2])
    """

    def __init__(
        self,
        node_sets: Iterable[NodeSet],
        edge_sets: Iterable[EdgeSet],
        id_dtype: np.dtype[Any],
        notes: Iterable[Diagnostic] = (),
    ) -> None:
        self._node_sets = {nodes.type: nodes for nodes in node_sets}
        self._edge_sets = {edges.type: edges for edges in edge_sets}
        self._id_dtype = id_dtype
        self._cast_from: Graph | None = None
        self._origin = ""
        """The name of its file or example, for a heading."""
        self.notes = tuple(notes)
        """What was noticed while the graph was read; ``report`` adds what it is like."""
        for nodes in self._node_sets.values():
            require_fit(id_dtype, nodes.count - 1, f"Node id {nodes.count - 1}")
        for edges in self._edge_sets.values():
            require_edges_fit(id_dtype, edges.count)

    @classmethod
    def from_edges(
        cls,
        src: Any,
        dst: Any = None,
        *,
        num_nodes: int | Mapping[str, int] | None = None,
        id_dtype: Any = None,
        weights: Any = None,
        times: Any = None,
        node_data: Mapping[str, Any] | None = None,
        edge_data: Mapping[Any, Any] | None = None,
        names: Any = None,
    ) -> Graph:
        """Return the graph of the edges ``src[i] -> dst[i]``, keeping their ids and dtype.

        ``node_data`` and ``edge_data`` are columns by name; one called ``weight`` or ``label``
        becomes the ``weights`` or ``labels`` of ``Nodes`` and ``Edges``. For a typed graph, pass
        one dict in place of ``src`` and ``dst``, and every other option as a dict by type.

        >>> Graph.from_edges({("user", "buys", "item"): ([0, 1], [2, 2])}).num_nodes
        5
        """
        nodes = {"num_nodes": num_nodes, "names": names, "node_data": node_data}
        edges = {"weights": weights, "times": times, "edge_data": edge_data}
        return cls(*build(src, dst, id_dtype, **nodes, **edges))

    # Types

    @property
    def node_types(self) -> tuple[str, ...]:
        return tuple(self._node_sets)

    @property
    def edge_types(self) -> tuple[EdgeType, ...]:
        return tuple(self._edge_sets)

    @property
    def node_sets(self) -> Mapping[str, NodeSet]:
        return MappingProxyType(self._node_sets)

    @property
    def edge_sets(self) -> Mapping[EdgeType, EdgeSet]:
        return MappingProxyType(self._edge_sets)

    def node_set(self, node_type: str | None = None) -> NodeSet:
        """Return one node type's ``count``, ``names`` and ``data``."""
        return self._node_sets[pick_node_type(node_type, self._node_sets)]

    def edge_set(self, edge_type: EdgeTypeName | None = None) -> EdgeSet:
        """Return one edge type's ``count``, ``weights``, ``times`` and ``data``."""
        return self._edge_sets[pick_edge_type(edge_type, self._edge_sets)]

    # Contents

    @property
    def num_nodes(self) -> int:
        return sum(nodes.count for nodes in self._node_sets.values())

    @cached_property
    def num_edges(self) -> int:
        return sum(edges.count for edges in self._edge_sets.values())

    @property
    def id_dtype(self) -> np.dtype[Any]:
        return self._id_dtype

    @cached_property
    def gpu(self) -> int | None:
        """The number of the GPU that holds its edges, if they were given as CuPy's arrays."""
        given: Iterable[Any] = (edges.in_place for edges in self._edge_sets.values())
        return next((edges.src.device.id for edges in given if edges.xp is not np), None)

    @property
    def weights(self) -> Array | None:
        return self.edge_set().weights

    @property
    def times(self) -> Array | None:
        return self.edge_set().times

    @property
    def node_data(self) -> Attributes:
        return self.node_set().data

    @property
    def edge_data(self) -> Attributes:
        return self.edge_set().data

    @property
    def names(self) -> Array:
        """Each node's id or label in the source it was loaded from."""
        nodes = self.node_set()
        return frozen(np.arange(nodes.count)) if nodes.names is None else nodes.names

    def ids_of(self, names: Any, *, node_type: str | None = None) -> Array:
        """Return the ids of the nodes with these names, or else with these labels of text."""
        wanted = np.atleast_1d(as_array(names))
        ids = self.node_set(node_type).find(wanted.ravel())
        if len(missing := np.flatnonzero(ids < 0)):
            unknown = listing([repr(name) for name in wanted.ravel()[missing].tolist()], "or")
            message = f"No node is named {unknown}."
            raise refusal("id-out-of-range", message, argument="names", rows=missing)
        return frozen(ids.reshape(wanted.shape), self.id_dtype)

    def edges(self, *, edge_type: EdgeTypeName | None = None) -> tuple[Array, Array]:
        """Return ``(src, dst)``. An edge's id is its position here."""
        edges = self.edge_set(edge_type)
        return frozen(edges.src, self.id_dtype), frozen(edges.dst, self.id_dtype)

    def neighbors(
        self, node: int, *, direction: str = "in", edge_type: EdgeTypeName | None = None
    ) -> Array:
        """Return the other end of each of a node's edges, in order of edge id."""
        edges, way = self.edge_set(edge_type), one_of("direction", direction, DIRECTIONS)
        nodes = read_nodes(node, self._node_sets, edges.type.ends(way)[0], "node").values
        if len(nodes) != 1:
            message = f"neighbors takes one node, but got {len(nodes):,}."
            raise refusal("invalid-argument", message, argument="node")
        index = edges.index(way)
        return frozen(index.neighbors[index.slots(nodes)[1]], self.id_dtype)

    def degrees(self, *, direction: str = "in", edge_type: EdgeTypeName | None = None) -> Array:
        """Return every node's number of edges; parallel edges each count."""
        return self.edge_set(edge_type).degrees(one_of("direction", direction, DIRECTIONS))

    @cached_property
    def adjacency(self) -> SparseMatrix:
        """The adjacency matrix. Rows are sources."""
        from workbench.graph.matrix import adjacency

        return adjacency(self.edge_set())

    @cached_property
    def report(self) -> Report:
        """What was found in the source and in the graph: renumbering, self-loops and so on."""
        from workbench.graph.survey import survey

        return Report([*self.notes, *survey(self)])

    # Traversal

    def node_batches(
        self,
        size: int,
        *,
        order: str = "by_order",
        random_state: int = 0,
        node_type: str | None = None,
    ) -> Traversal[Nodes]:
        """Return an epoch of ``Nodes``: ``by_order``, ``shuffle`` or ``random`` (with repeats)."""
        nodes = self.node_set(node_type)
        return Traversal(nodes.count, size, order, random_state, partial(self._nodes, nodes))

    def edge_batches(
        self,
        size: int,
        *,
        order: str = "by_order",
        random_state: int = 0,
        edge_type: EdgeTypeName | None = None,
    ) -> Traversal[Edges]:
        """Return an epoch of ``Edges``: ``by_order``, ``shuffle`` or ``random`` (with repeats)."""
        edges = self.edge_set(edge_type)
        return Traversal(edges.count, size, order, random_state, partial(self._edges, edges))

    def _nodes(self, nodes: NodeSet, ids: Array) -> Nodes:
        return Nodes(self, nodes.type, frozen(ids, self.id_dtype), frozen(np.ones(len(ids), bool)))

    def _edges(self, edges: EdgeSet, ids: Array) -> Edges:
        src, dst, ids = (frozen(a, self.id_dtype) for a in (edges.src[ids], edges.dst[ids], ids))
        return Edges(self, edges.type, src, dst, ids, frozen(np.ones(len(ids), bool)))

    # Conversion

    def astype(self, id_dtype: Any) -> Graph:
        """Return the same graph with another id dtype, if every id fits. Nothing is copied."""
        sets = self._node_sets.values(), self._edge_sets.values()
        cast = Graph(*sets, as_id_dtype(id_dtype), self.notes)
        cast._cast_from, cast._origin = self._cast_from or self, self._origin
        return cast

    def to_homogeneous(self) -> Graph:
        """Return a plain graph, with the types in ``node_type`` and ``edge_type`` columns."""
        if len(self._node_sets) == len(self._edge_sets) == 1:
            return self
        nodes, edges = merge([*self._node_sets.values()], [*self._edge_sets.values()])
        fits = max(nodes.count, edges.count) <= np.iinfo(self.id_dtype).max
        return Graph([nodes], [edges], self.id_dtype if fits else np.dtype(np.int64), self.notes)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a store that ``load`` memory-maps.

        It replaces only a store or an empty file, and a failed save leaves that whole. Nothing is
        pickled. Do not edit a store while it is open. A pickle of a mapped graph holds only its
        path.
        """
        from workbench.graph.store import write_store

        write_store(self, path)

    def to_networkx(self) -> Any:
        """Return a ``networkx.MultiDiGraph`` with the attributes."""
        return late("exports:graph_to_networkx")(self)

    def to_scipy(self, *, edge_type: EdgeTypeName | None = None) -> Any:
        """Return a ``scipy.sparse`` array. Rows are sources."""
        return late("exports:graph_to_scipy")(self, edge_type)

    def to_pyg(self, *, features: Any = None) -> Any:
        """Return PyG's ``Data``, or ``HeteroData`` for a typed graph.

        ``x`` is the graph's feature matrix, or the node attributes that ``features`` names, side by
        side: a list, or a dict of lists by node type. Other attributes keep their own names.
        """
        return late("adapters.pyg.graph:graph_to_pyg")(self, features)

    def to_dgl(self, *, features: Any = None) -> Any:
        """Return a ``DGLGraph``. ``features`` is as in ``to_pyg``, and makes its ``feat``."""
        return late("adapters.dgl.graph:graph_to_dgl")(self, features)

    def __reduce__(self) -> tuple[Any, ...]:
        """A graph that maps a store travels as its path."""
        from workbench.graph.store import reference_to, reopen

        if self._cast_from is not None:
            return Graph.astype, (self._cast_from, self.id_dtype)
        if reference := reference_to(self):
            return reopen, reference
        sets = [*self._node_sets.values()], [*self._edge_sets.values()]
        return Graph, (*sets, self.id_dtype, self.notes)

    def __repr__(self) -> str:
        counts = f"{plural(self.num_nodes, 'node')}, {plural(self.num_edges, 'edge')}"
        if len(self._node_sets) > 1 or len(self._edge_sets) > 1:
            counts += f", {plural(len(self._node_sets), 'node type')}"
            counts += f", {plural(len(self._edge_sets), 'edge type')}"
        return f"Graph({counts}, {self.id_dtype} ids)"

    def _repr_html_(self) -> str:
        return late("views.html:graph_html")(self)


def fingerprint(graph: Graph) -> str:
    """Return a short digest of the types, sizes, edges, weights and times. Saved files hold it."""
    nodes = [(nodes.type, nodes.count) for nodes in graph.node_sets.values()]
    edges = [e.derived("digest", partial(_digest, e)) for e in graph.edge_sets.values()]
    return hashlib.sha256(repr((nodes, edges)).encode()).hexdigest()[:32]


def _digest(edges: EdgeSet) -> str:
    digest = hashlib.sha256(repr(tuple(edges.type)).encode())
    for array in (edges.src, edges.dst, edges.weights, edges.times):
        digest.update(b"-" if array is None else np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()


def spell_node(graph: Graph, node_type: str, node: int) -> str:
    """Where nodes have names, a bare id would be taken for one."""
    names = graph.node_sets[node_type].names
    return str(node) if names is None else f"{names[node]} (id {node})"


def spell_edge(graph: Graph, edge_type: EdgeType, src: int, dst: int) -> str:
    ends = spell_node(graph, edge_type.src, src), spell_node(graph, edge_type.dst, dst)
    return spell_pair(edge_type, *ends)


def spell_pair(edge_type: EdgeType, src: object, dst: object) -> str:
    """
    >>> spell_pair(PLAIN_EDGE, 1, 0), spell_pair(EdgeType("user", "buys", "item"), 1, 0)
    ('1→0', 'user 1→item 0 (buys)')
    """
    if edge_type == PLAIN_EDGE:
        return f"{src}→{dst}"
    if edge_type.src == edge_type.dst:
        return f"{src}→{dst} ({edge_type.relation})"
    return f"{edge_type.src} {src}→{edge_type.dst} {dst} ({edge_type.relation})"
