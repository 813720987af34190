"""From a caller's arrays to checked node and edge sets."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from workbench.findings import Diagnostic, Fix, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, compact_dtype, frozen
from workbench.graph.attributes import Attributes, read_column
from workbench.graph.chunking import chunks, progress
from workbench.graph.gpu import is_gpu_vector
from workbench.graph.ids import Ids, as_id_dtype, id_range, on_host, outside, read_ids, require_fit
from workbench.graph.sets import EdgeSet, EdgesFromGpu, NodeSet
from workbench.graph.times import read_times
from workbench.graph.types import (
    PLAIN_EDGE,
    EdgeType,
    pick_edge_type,
    pick_node_type,
)

Type = TypeVar("Type")
Columns = tuple[Array, Array, Array | None, Array | None]
"""The two ends of some edges, their weights and their times."""


class Parts(NamedTuple):
    node_sets: list[NodeSet]
    edge_sets: list[EdgeSet]
    id_dtype: np.dtype[Any]
    notes: list[Diagnostic]


def build(src: Any, dst: Any, id_dtype: Any, **options: Any) -> Parts:
    """Check the arguments of ``Graph.from_edges``, and copy them into node and edge sets."""
    typed = isinstance(src, Mapping)
    ends = _read_ends(src, dst)
    node_types = [end for edge_type in ends for end in (edge_type.src, edge_type.dst)]
    if typed and isinstance(options["num_nodes"], Mapping):
        node_types = [*options["num_nodes"], *node_types]
    node_types = list(dict.fromkeys(node_types))

    def by_type(name: str, pick: Callable[[Any, Any], Type], known: Any) -> dict[Type, Any]:
        value = options[name]
        if typed and isinstance(value, Mapping):
            return {pick(key, known): item for key, item in value.items()}
        return {} if value is None else {pick(None, known): value}

    sizes, names, node_data = (
        by_type(name, pick_node_type, node_types) for name in ("num_nodes", "names", "node_data")
    )
    weights, times, edge_data = (
        by_type(name, pick_edge_type, ends) for name in ("weights", "times", "edge_data")
    )

    columns = [ids for pair in ends.values() for ids in pair]
    dtype = _common_dtype(columns) if id_dtype is None else as_id_dtype(id_dtype)
    nodes = {}
    for t in node_types:
        count = _count_nodes(t, ends, sizes.get(t), names.get(t), node_data.get(t))
        require_fit(dtype, count - 1, f"Node id {count - 1}")
        require_memory(
            8 * count,
            f"A graph of {plural(count, 'node')}",
            argument="num_nodes",
            cause="from_edges keeps the ids it is given, so the largest id sets the node count.",
            fixes=[Fix("Let load number the nodes", "graph = wb.load(np.stack([src, dst]))")],
        )
        labels = None if names.get(t) is None else _read_names(names[t], count)
        nodes[t] = NodeSet(t, count, labels, Attributes.read(node_data.get(t), count, "node_data"))

    edges = []
    for e, (sources, targets) in ends.items():
        count, shape = len(sources.values), (nodes[e.src].count, nodes[e.dst].count)
        require_edges_fit(dtype, count)
        data = Attributes.read(edge_data.get(e), count, "edge_data")
        weight, time = weights.get(e, data.get(data.weight_name or "")), times.get(e)
        columns_of = _copy_on_gpu if _stay_on_gpu(sources, targets, weight, time) else _copy_to_host
        copied = columns_of(sources.values, targets.values, weight, time, compact_dtype(max(shape)))
        edges.append(EdgesFromGpu.of(EdgeSet(e, shape, *copied, data)))
    return Parts(list(nodes.values()), edges, dtype, [n for ids in columns for n in ids.notes])


def require_edges_fit(dtype: np.dtype[Any], count: int) -> None:
    """Edge ids and row pointers share the id dtype, so the edge count must fit it too."""
    require_fit(dtype, count, f"The count of {plural(count, 'edge')}")


def _read_ends(src: Any, dst: Any) -> dict[EdgeType, tuple[Ids, Ids]]:
    if isinstance(src, Mapping) != (dst is None) or (dst is None and not src):
        raise refusal(
            "invalid-argument",
            "Pass src and dst, or one dict {(src_type, relation, dst_type): (src, dst)}.",
            argument="dst",
        )
    ends = {}
    for key, pair in (src if dst is None else {PLAIN_EDGE: (src, dst)}).items():
        if not (isinstance(key, tuple) and len(key) == 3 and len(pair) == 2):
            message = f"The entry {key!r} must be (src_type, relation, dst_type): (src, dst)."
            raise refusal("invalid-argument", message, argument="src")
        sources, targets = _read_end(pair[0], "src"), _read_end(pair[1], "dst")
        if len(sources.values) != len(targets.values):
            message = f"src has {len(sources.values):,} ids, but dst has {len(targets.values):,}."
            raise refusal("invalid-argument", message, argument="dst")
        ends[EdgeType(*map(str, key))] = (sources, targets)
    return ends


def _read_end(values: Any, argument: str) -> Ids:
    return Ids(values, values.dtype) if is_gpu_vector(values, "i") else read_ids(values, argument)


def _stay_on_gpu(src: Ids, dst: Ids, weights: Any, times: Any) -> bool:
    """Whether all that a draw reads is there, and fit for it. The host's checks see to the rest."""
    columns = {"i": [src.values, dst.values], "biuf": [weights], "if": [times]}
    return all(
        column is None or (is_gpu_vector(column, kinds) and len(column) == len(src.values))
        for kinds, listed in columns.items()
        for column in listed
    )


def _copy_on_gpu(src: Array, dst: Array, weights: Any, times: Any, dtype: Any) -> Columns:
    return (
        src.astype(dtype),
        dst.astype(dtype),
        None if weights is None else weights.astype(_weight_dtype(weights)),
        None if times is None else times.astype(times.dtype.kind + "8"),
    )


def _copy_to_host(src: Array, dst: Array, weights: Any, times: Any, dtype: Any) -> Columns:
    count = len(src)
    sources, targets = np.empty(count, dtype), np.empty(count, dtype)
    with progress("Copying edges", count, "edge") as advance:
        for part in chunks(count):
            sources[part], targets[part] = on_host(src[part]), on_host(dst[part])
            advance(part.stop - part.start)
    return (
        frozen(sources),
        frozen(targets),
        None if weights is None else _read_weights(weights, count),
        None if times is None else read_times(times, count, "times"),
    )


def _common_dtype(columns: list[Ids]) -> np.dtype[Any]:
    """Keep the integer dtype given; an unsigned one becomes the signed dtype that holds it."""
    given = [ids.given_dtype for ids in columns if ids.given_dtype is not None]
    common = np.result_type(np.int8, *given) if given else np.dtype(np.int64)
    return common if common.kind == "i" else np.dtype(np.int64)


def _count_nodes(
    node_type: str, ends: Mapping[EdgeType, tuple[Ids, Ids]], size: Any, names: Any, data: Any
) -> int:
    columns = [
        (argument, ids.values)
        for edge_type, pair in ends.items()
        for argument, end, ids in zip(("src", "dst"), edge_type[::2], pair, strict=True)
        if end == node_type and len(ids.values)
    ]
    if size is None:  # a node table may list isolated nodes past the largest id
        tables = [names, *(c for _, c in data.items())] if hasattr(data, "items") else [names]
        lengths = [len(table) for table in tables if hasattr(table, "__len__")]
        size = max([0, *lengths[:1], *(int(ids.max()) + 1 for _, ids in columns)])
    if not isinstance(size, int | np.integer) or size < 0:
        message = f"num_nodes is {size!r}, but must be a whole number from 0 up."
        raise refusal("invalid-argument", message, argument="num_nodes")
    size = int(size)
    for argument, ids in columns:
        if len(rows := outside(ids, size)):
            ids = on_host(ids)
            raise refusal(
                "id-out-of-range",
                f"{argument} holds {listing(ids[rows])}, but the graph has {id_range(size)}.",
                cause="They would fit as 1-based ids."
                if ids.min() > 0 and ids.max() == size
                else "",
                argument=argument,
                edge_ids=rows,
            )
    return size


def _read_names(values: Any, count: int) -> Array:
    names = read_column(values, count, "names")
    if names.ndim != 1:
        message = f"names has shape {names.shape}, but needs one number or text for each node."
        raise refusal("invalid-argument", message, argument="names")
    return names


def _read_weights(values: Any, count: int) -> Array:
    weights = read_column(values, count, "weights")
    if count and (weights.ndim != 1 or weights.dtype.kind not in "biuf"):
        raise refusal(
            "invalid-weights",
            f"weights is {weights.dtype} of shape {weights.shape}, but needs one number an edge.",
            argument="weights",
        )
    return frozen(weights, _weight_dtype(weights))


def _weight_dtype(weights: Array) -> Any:
    return np.float32 if weights.dtype == np.float32 else np.float64
