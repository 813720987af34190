"""A framework's graph or sparse matrix as a ``Graph``, with its own node ids, edge ids and dtype.

Each framework has a ``GraphReader``. ``converted`` converts a graph once for all its batches, and
again only when it has changed.
"""

import sys
import weakref
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from workbench.findings import Fix, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing
from workbench.graph.arrays import CHUNK, Array
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_EDGE, EdgeType, as_array, dtype_name
from workbench.graph.randomness import GOLDEN, MULTIPLIERS
from workbench.registry import is_a, parts

WEIGHT_NAMES = ("weight", "edge_weight", "weights")
TIME_NAMES = ("time", "edge_time", "timestamp")
_CHANCE_NAMES = ("w", "prob", "p")
"""What a framework's users call the weights that they sample by, besides the usual names."""

_RECTANGULAR = EdgeType("row", "edge", "column")
"""The edge type of a matrix that is not square."""

Tensors = dict[str, Any]


@dataclass
class Stores:
    """A framework's own tensors, by type."""

    counts: dict[str, int] = field(default_factory=dict)
    ends: dict[EdgeType, tuple[Any, Any]] = field(default_factory=dict)
    node_data: dict[str, Tensors] = field(default_factory=dict)
    edge_data: dict[EdgeType, Tensors] = field(default_factory=dict)


class Entries(NamedTuple):
    """What a sparse matrix stores, in its own order, with repeats and explicit zeros."""

    rows: Array
    columns: Array
    values: Array | None
    shape: tuple[int, ...]


class GraphReader:
    """How one framework's graphs are read. A method returns None for any other object."""

    def read_graph(self, obj: Any, /) -> Stores | None:
        return None

    def graph_members(self, obj: Any, /) -> Mapping[Hashable, Any] | None:
        """All that ``read_graph`` reads. Given this, a graph is converted only after an edit."""
        return None

    def read_matrix(self, obj: Any, /) -> Entries | None:
        return None


def stores_of(obj: Any) -> Stores | None:
    return next(filter(None, (reader.read_graph(obj) for reader in parts(GraphReader))), None)


def members_of(obj: Any) -> Mapping[Hashable, Any] | None:
    return next(filter(None, (reader.graph_members(obj) for reader in parts(GraphReader))), None)


def to_graph(
    obj: Any,
    *,
    features: bool = True,
    weight: str | int | None = None,
    time: str | int | None = None,
) -> Graph:
    """Return the graph that a framework's object holds. Nothing is renumbered or reordered.

    ``features=False`` leaves out every attribute with more than one value a row. ``weight`` and
    ``time`` name edge attributes; left out, the usual names are tried, and False takes none.
    A ``time`` that names a node attribute gives each edge the time of its source node.

    >>> import numpy as np
    >>> to_graph(np.array([[0, 5], [5, 2]], dtype="int32"))
    Graph(6 nodes, 2 edges, int32 ids)
    """
    if isinstance(obj, Graph):
        return obj
    if entries := sparse_entries(obj):
        return matrix_graph(*entries)
    if stores := stores_of(obj):
        return build_graph(stores, features, weight, time)
    if getattr(obj, "ndim", 0) == 2 and len(obj) == 2:
        return Graph.from_edges(obj[0], obj[1])
    raise refusal(
        "invalid-argument",
        f"graph is {type(obj).__name__}, but must be a Graph, a graph of DGL, GraphBolt or PyG, "
        "a sparse matrix, or an edge_index of shape (2, edges).",
        fixes=[Fix("Load it first", "graph = wb.load(graph)")],
        argument="graph",
    )


def build_graph(stores: Stores, features: bool, weight: Any, time: Any) -> Graph:
    weights = _take_role(stores.edge_data, "weight", weight, WEIGHT_NAMES)
    on_edges = any(time in columns for columns in stores.edge_data.values())
    if not on_edges and any(time in columns for columns in stores.node_data.values()):
        times = {
            edge_type: _flat(stores.node_data[edge_type.src][time])[as_array(src)]
            for edge_type, (src, _) in stores.ends.items()
            if time in stores.node_data.get(edge_type.src, ())
        }
    else:
        times = _take_role(stores.edge_data, "time", time, TIME_NAMES)

    def kept(columns: Tensors) -> Tensors:
        return {n: dense_numpy(c) for n, c in columns.items() if features or len(shape_of(c)) == 1}

    return Graph.from_edges(
        stores.ends,
        num_nodes=stores.counts,
        weights=weights,
        times=times,
        node_data={node_type: kept(data) for node_type, data in stores.node_data.items()},
        edge_data={edge_type: kept(data) for edge_type, data in stores.edge_data.items()},
    )


def _take_role(
    data: Mapping[EdgeType, Tensors], argument: str, given: Any, usual: Iterable[str]
) -> dict[EdgeType, Array]:
    """Remove the column that plays a role from every edge type that has one, and return those."""
    taken = {}
    for edge_type, columns in data.items():
        single = [name for name in usual if shape_of(columns.get(name, [0]))[1:] in ((), (1,))]
        for name in single if given is None else [given]:
            if name in columns:
                taken[edge_type] = _flat(columns.pop(name))
                break
    if given not in (None, False) and not taken:
        known = sorted({repr(name) for columns in data.values() for name in columns})
        message = f"{argument} is {given!r}, but the edges have {listing(known) or 'no attribute'}."
        raise refusal("invalid-argument", message, argument=argument)
    return taken


def _flat(column: Any) -> Array:
    values = dense_numpy(column)
    return values[:, 0] if values.shape[1:] == (1,) else values


def shape_of(column: Any) -> tuple[int, ...]:
    return (len(column),) if isinstance(column, list) else tuple(getattr(column, "shape", ()))


def unwrapped(tensor: Any) -> Any:
    """PyG's ``EdgeIndex`` and its rows have no memory of their own."""
    return tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor


def dense_numpy(column: Any) -> Array:
    """Return a column as NumPy, which has neither sparse arrays nor bfloat16."""
    if hasattr(column, "to_dense"):
        column = column.to_dense()
        column = column.float() if dtype_name(column.dtype) == "bfloat16" else column
    return as_array(column)


# Sparse matrices, whose rows are sources


def sparse_entries(matrix: Any) -> Entries | None:
    """Return the entries of a sparse matrix of scipy or of a framework; None for anything else."""
    if is_a(matrix, "scipy.sparse"):
        return scipy_entries(matrix)
    return next(filter(None, (reader.read_matrix(matrix) for reader in parts(GraphReader))), None)


def scipy_entries(matrix: Any) -> Entries:
    require_two_axes(matrix.ndim, matrix.shape)
    coo = matrix.tocoo()
    return Entries(coo.row.astype(np.int64), coo.col.astype(np.int64), coo.data, coo.shape)


def require_two_axes(axes: int, shape: Any) -> None:
    if axes != 2:
        message = f"The matrix has shape {tuple(shape)}, but a graph needs two sparse axes."
        raise refusal("invalid-argument", message, argument="source")


def entries_of(rows: Any, columns: Any, values: Any, shape: Any) -> Entries:
    values = None if values is None else as_array(values)
    return Entries(as_array(rows), as_array(columns), values, tuple(map(int, shape)))


def matrix_graph(
    rows: Array, columns: Array, values: Array | None, shape: tuple[int, ...], **node_options: Any
) -> Graph:
    """Return the graph of a matrix. Real values are weights; a rectangle has two node types."""
    height, width = shape
    require_matrix_fits(height, width, len(rows))
    edge_type = PLAIN_EDGE if height == width else _RECTANGULAR
    weights = data = None
    if values is not None and values.ndim == 1 and values.dtype.kind in "iuf":
        weights = values
    elif values is not None and values.dtype.kind == "c":
        data = {edge_type: {"real": values.real, "imag": values.imag}}
    elif values is not None and values.ndim > 1:
        data = {edge_type: {"values": values}}
    return Graph.from_edges(
        {edge_type: (rows, columns)},
        num_nodes={edge_type.src: height, edge_type.dst: width},
        weights=weights,
        edge_data=data,
        **node_options,
    )


def require_matrix_fits(height: int, width: int, entries: int) -> None:
    """Refuse a matrix by its stated size, before any of it is read."""
    what = f"A {height:,} × {width:,} matrix with {entries:,} entries"
    require_memory(16 * max(height, width) + 48 * entries, what)


# Converting once


@dataclass
class _Seen:
    state: list[Hashable]
    members: list[Any]
    """Kept alive, so that no new tensor can take the address of one in ``state``."""
    graphs: dict[Hashable, Graph] = field(default_factory=dict)


_SEEN: dict[int, _Seen] = {}


def converted(obj: Any, *, weight: str | None = None, time: str | bool | None = None) -> Graph:
    """Return ``to_graph(obj)`` without its feature matrices, and with the indexes built so far."""
    if isinstance(obj, Graph):
        return obj
    if not (members := members_of(obj)):
        return to_graph(obj, features=False, weight=weight, time=time)
    state = _state_of_all(members)
    if id(obj) not in _SEEN:
        weakref.finalize(obj, _SEEN.pop, id(obj), None)
    if id(obj) not in _SEEN or _SEEN[id(obj)].state != state:
        _SEEN[id(obj)] = _Seen(state, [*members.values()])
    graphs = _SEEN[id(obj)].graphs
    if (weight, time) not in graphs:
        graphs[weight, time] = to_graph(obj, features=False, weight=weight, time=time)
    return graphs[weight, time]


def converted_for(source: Any, strategy: Any) -> Graph:
    """Convert a graph. Only its loader knows which attributes it samples by, so try the usual."""
    graph = converted(source)
    if graph is source:
        return graph
    sets, weight, time = graph.edge_sets.values(), None, None
    if strategy == "weighted" and all(edges.weights is None for edges in sets):
        weight = next((n for n in _CHANCE_NAMES if any(n in edges.data for edges in sets)), None)
    if all(edges.times is None for edges in sets):
        columns = [nodes.data for nodes in graph.node_sets.values()]
        time = next((name for name in TIME_NAMES if any(name in c for c in columns)), None)
    return converted(source, weight=weight, time=time) if weight or time else graph


def was_edited(obj: Any) -> bool:
    """Whether a framework's graph has changed since it was last converted."""
    seen = _SEEN.get(id(obj))
    members = members_of(obj) if seen else None
    return bool(seen and members and seen.state != _state_of_all(members))


def _state_of_all(members: Mapping[Hashable, Any]) -> list[Hashable]:
    return [(name, state_of(member)) for name, member in members.items()]


def state_of(member: Any) -> Hashable:
    """Return what changes when a column or a list of edges does. A feature matrix is not read.

    Torch counts the writes to a tensor, but not those through ``data`` or a NumPy view. So all of
    it is hashed, which takes about as long as reading it once.
    """
    if isinstance(member, int | float | str | None):
        return member
    if isinstance(member, np.ndarray):
        return id(member), _is_narrow(member) and _digest(member)
    if str(getattr(member, "layout", "")) != "torch.strided":
        return id(member)
    if not _is_narrow(member) or member.is_meta:
        return place_of(member)
    digest = _digest(dense_numpy(member)) if member.is_cpu else _digest_in_place(member.detach())
    return place_of(member), digest


def place_of(tensor: Any) -> Hashable:
    """Return what changes when a tensor comes to stand for other memory."""
    return tensor.data_ptr(), tuple(tensor.shape), tensor.stride(), tensor.dtype


def _is_narrow(member: Any) -> bool:
    return member.ndim == 1 or (member.ndim == 2 and min(member.shape) <= 2)


def _digest(values: Array) -> int:
    flat = values.ravel("K")
    return xxh3_64_intdigest(flat.tobytes() if flat.dtype.hasobject else flat.view(np.uint8).data)


def _digest_in_place(tensor: Any) -> int:
    """Mix each value's bits with its position, and add all that up on the tensor's own device."""
    torch, total = sys.modules["torch"], 0
    golden, multiplier = (number - 2**64 for number in (GOLDEN, MULTIPLIERS[0]))
    for number, part in enumerate(unwrapped(tensor).flatten().split(CHUNK)):
        bits = part.double().view(torch.int64) if part.is_floating_point() else part.long()
        places = torch.arange(number * CHUNK, number * CHUNK + len(part), device=part.device)
        mixed = bits + places * golden
        mixed = (mixed ^ mixed >> 32) * multiplier
        total = total + (mixed ^ mixed >> 29).sum()
    return int(total)
