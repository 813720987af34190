"""The errors of PyG that ``explain`` knows."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from workbench.adapters.pyg.graph import is_data, is_typed
from workbench.adapters.pyg.sampler import DROP_IN
from workbench.adapters.torch.index_errors import (
    OUT_OF_RANGE,
    ROW_PATTERNS,
    not_integer,
    numbered_across_types,
    out_of_range,
    row_mismatch,
)
from workbench.adapters.torch.values import dtype_of, is_sparse, is_tensor, numbers
from workbench.errors.crash import Describer
from workbench.errors.rules import ANY_ERROR, ID, SIZE, Clue, Errors, RowCounts, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import listing
from workbench.registry import is_a
from workbench.usercode.syntax import Spot, first_call
from workbench.usercode.values import attribute

_INSTALL = Fix("Install pyg-lib", "conda install -c conda-forge pyg-lib")
_TAKE_BOTH_SIDES = "SAGEConv, GraphConv, GINConv and GATConv(add_self_loops=False)"


_GRAPHS = ("Data", "HeteroData", "TemporalData")


def _describe(value: Any) -> str | None:
    if is_a(value, "torch_sparse", "SparseTensor"):
        weights = dtype_of(value.storage.value()) or "no"
        return f"SparseTensor {tuple(value.sizes())} on {value.device()}, with {weights} values"
    if is_typed(value):
        types = [*value.node_types, *value.edge_types]
        return f"{type(value).__name__} of {listing(map(repr, types), most=9)}"
    if is_a(value, "torch_geometric", *_GRAPHS, "BaseStorage"):
        store = value if is_a(value, "torch_geometric", "BaseStorage") else value.stores[0]
        held = [
            f"{name} {tuple(one.shape)}" if is_tensor(one) else f"{name} ({type(one).__name__})"
            for name, one in store.items()
        ]
        return f"{type(value).__name__} with {listing(held, most=12) or 'nothing'}"
    return None


# Where a model meets a batch


def _node_count(store: Any) -> int | None:
    sized = next((store[name] for name in ("n_id", "x") if is_tensor(store.get(name))), None)
    return store.get("num_nodes") if sized is None else sized.shape[0]


def _row_counts(data: Any) -> list[RowCounts] | None:
    if not is_data(data):
        return None
    found = []
    for store in data.node_stores:
        if (nodes := _node_count(store)) is not None:
            key, seeds = (store._key if is_typed(data) else ""), store.get("batch_size")
            is_batch = any("input_id" in part or "batch_size" in part for part in data.stores)
            code = f"[{key!r}].batch_size" if key else ".batch_size"
            levels = (nodes, seeds) if isinstance(seeds, int) else (nodes,)
            found.append(RowCounts(levels, key, is_batch=is_batch, seed_count=code))
    return found


def _live_data(clue: Clue) -> list[Any]:
    return [*filter(is_data, clue.live_objects())]


def _cached_layer(clue: Clue) -> Iterator[Diagnostic]:
    """The cache must hold the id or the number of rows that the error quotes."""
    flags = {spot: spot.argument(99, "cached") for spot in clue.spots if spot.called}
    made = [spot for spot, flag in flags.items() if flag and flag.text == "True"]
    modules = [v for v in clue.live_objects() if is_a(v, "torch", "Module")]
    layers = [layer for module in modules for layer in module.modules() if _is_quoted(clue, layer)]
    if layers:
        name = type(layers[0]).__name__
    elif made and not clue.is_live and clue.failure.passes_through("torch_geometric/nn"):
        name = made[0].called
    else:
        return
    at, label = first_call(made, name), "Turn the cache off"
    fix = Fix(f"{label} in every layer", f"{name}(..., cached=False)")
    if at and len(made) == 1:
        fix = clue.substitute(label, at, at.with_keyword("cached", "False"))
    yield clue.finding(
        "cached-graph",
        f"A {name} has cached=True, so it uses the first graph that it saw for every batch.",
        "Each batch has other edges, and numbers its nodes anew. The cache is for training on the "
        "whole graph.",
        [fix],
        at=at,
    )


def _is_quoted(clue: Clue, layer: Any) -> bool:
    edges, rows = vars(layer).get("_cached_edge_index"), vars(layer).get("_cached_x")
    if is_tensor(rows):
        return str(len(rows)) in (clue.get("first"), clue.get("second"))
    is_running = any(frame.variables.get("self") is layer for frame in clue.failure.frames)
    if not edges or not is_running:
        return False
    ids = numbers(edges[0])
    return ids is None or not clue.get("id") or bool((ids == int(clue.get("id"))).any())


def _links_on_node_loader(clue: Clue) -> Iterator[Diagnostic]:
    """A node loader renumbers ``edge_index``, and passes ``edge_label_index`` on as it is."""
    if not any("edge_label_index" in spot.text for spot in clue.program.inputs):
        return
    if clue.is_live:
        batches = [d for d in _live_data(clue) if any("batch_size" in s for s in d.node_stores)]
        stores = [store for batch in batches for store in batch.edge_stores]
        links = [numbers(store.get("edge_label_index")) for store in stores]
        node = clue.number("id")
        is_so: object = any(ids is not None and (node is None or node in ids) for ids in links)
    else:
        spots = clue.spots
        is_so = first_call(spots, "NeighborLoader") and not first_call(spots, r"Link\w*Loader")
    if is_so:
        code = (
            "LinkNeighborLoader(data, num_neighbors, edge_label_index=data.edge_label_index, "
            "edge_label=data.edge_label, ...)"
        )
        yield clue.finding(
            "id-out-of-range",
            "The batch's edge_label_index still holds the whole graph's ids.",
            "A NeighborLoader draws around nodes. It renumbers edge_index, and passes the links to "
            "predict on untouched.",
            [Fix("Use a link loader", code)],
        )


def _typed_offset(clue: Clue) -> Iterator[Diagnostic]:
    for data in filter(is_typed, _live_data(clue)):
        counts = {s._key: n for s in data.node_stores if (n := _node_count(s)) is not None}
        ends = [
            (store._key, node_type, ids)
            for store in data.edge_stores
            if is_tensor(edges := store.get("edge_index")) and edges.shape[:1] == (2,)
            for node_type, ids in zip(store._key[::2], edges, strict=True)
        ]
        if found := numbered_across_types(clue, counts, ends):
            yield found
            return


def _no_hop_counts(clue: Clue) -> Iterator[Diagnostic]:
    stores = [store for data in _live_data(clue) for store in data.stores]
    if clue.is_live and not any("input_id" in store for store in stores):
        return  # it is no loader's batch at all
    yield clue.finding(
        "backend-unavailable",
        f"The batch has no {clue.get('name')}, which only pyg-lib counts.",
        "PyG samples with torch-sparse where pyg-lib cannot be imported, and for an induced "
        "subgraph. It does not say that it fell back.",
        [_INSTALL],
    )


def _layer_in(clue: Clue) -> str:
    """Name the outermost of PyG's layers that was running."""
    for frame in clue.failure.library_frames:
        if "/nn/conv/" in frame.path and frame.function == "forward":
            layer = frame.variables.get("self")
            module = PurePosixPath(frame.path).stem
            if module != "hetero_conv":
                return f"The layer in {module}.py" if layer is None else type(layer).__name__
    return ""


def _not_bipartite(clue: Clue) -> Iterator[Diagnostic]:
    if layer := clue.get("layer") or _layer_in(clue):
        yield clue.finding(
            "unsuitable-layer",
            f"{layer} was given sources and destinations apart, which it cannot take.",
            "A block and an edge type between two node types are bipartite, and this layer needs "
            "one set of nodes.",
            [Fix(f"Use a layer that can, such as {_TAKE_BOTH_SIDES}")],
        )


def _typed_self_loops(clue: Clue) -> Iterator[Diagnostic]:
    layer = clue.get("layer")
    fix = Fix("Turn them off", f"{layer}(..., add_self_loops=False)")
    yield clue.finding(
        "unsuitable-layer",
        f"{layer} adds self-loops, but an edge type joins two different node types.",
        "A loop would join node i of one type to node i of the other.",
        [fix if layer.startswith("GAT") else Fix(f"Use one of {_TAKE_BOTH_SIDES}")],
    )


def _not_typed(clue: Clue) -> Iterator[Diagnostic]:
    """Only the exception shows that it was a dict which ``propagate`` refused."""
    is_dict = "dict" in clue.match[0] or isinstance(clue.received("edge_index"), dict)
    is_written = not clue.is_live and any("_dict" in f.text for f in clue.failure.user_frames)
    if (is_dict or is_written) and (layer := _layer_in(clue)):
        code = "model = to_hetero(model, data.metadata())"
        yield clue.finding(
            "unsuitable-layer",
            f"{layer} was given a dict by type, but takes the tensors of one edge type.",
            "The batch is typed, and the model is written for a plain graph.",
            [Fix("Give each edge type its own layers", code), Fix("Or use HeteroConv or HGTConv")],
        )


def _dropped_type(clue: Clue) -> Iterator[Diagnostic]:
    """A typed layer returns rows only for the types that some edge leads to."""
    dicts = [value for value in clue.live_objects() if type(value) is dict and value]
    pairs = [frame.variables.get("x") for frame in clue.failure.library_frames]
    lacks_sources = any(type(pair) is tuple and pair and pair[0] is None for pair in pairs)
    for edges in (d for d in dicts if all(type(key) is tuple and len(key) == 3 for key in d)):
        destinations = {key[2] for key in edges}
        sources = sorted({key[0] for key in edges} - destinations)
        is_output = any({*d} == destinations for d in dicts)
        if sources and (lacks_sources or (is_output and clue.get("type") in sources)):
            yield _only_a_source(clue, sources)
            return


def _untraceable_type(clue: Clue) -> Iterator[Diagnostic]:
    edge_types = (clue.received("metadata") or ((), ()))[1]
    if edge_types and all(key[2] != clue.get("type") for key in edge_types):
        yield _only_a_source(clue, [clue.get("type")])


def _only_a_source(clue: Clue, types: list[str]) -> Diagnostic:
    return clue.finding(
        "unreached-type",
        f"No edge type leads to {listing(types)}, so a typed layer returns no rows for it.",
        "A layer computes rows only for the destinations of its edge types, and the next one "
        "needs the sources' too.",
        [Fix("Add the reverse edge types", "data = T.ToUndirected()(data)")],
        node_type=types[0],
    )


def _many_graphs(clue: Clue) -> Iterator[Diagnostic]:
    given = clue.received("data")
    is_dataset = is_a(given, "torch_geometric", "Dataset")
    if is_dataset or (type(given) is list and given and all(map(is_data, given))):
        spot, label = clue.passed_as("data"), "If it holds one graph, take that"
        yield clue.finding(
            "invalid-argument",
            f"{quoted(spot, 'The data')} is a {type(given).__name__}, but must be one graph.",
            "A sampling loader draws within one graph.",
            [
                clue.substitute(label, spot, f"{spot.operand}[0]") if spot else Fix(label),
                Fix("Or join its graphs", "Batch.from_data_list(list(graphs))"),
            ],
            argument="data",
        )


# The edge list


def _is_adjacency(value: Any) -> bool:
    return is_sparse(value) or is_a(value, "torch_sparse", "SparseTensor")


def _adjacency(clue: Clue) -> Iterator[Diagnostic]:
    """Only where sources and destinations differ in number does this raise an error."""
    matrix, features = clue.received("edge_index"), clue.received("x")
    if not _is_adjacency(matrix):
        return
    spot = clue.passed_as("edge_index")
    name, shape = quoted(spot, "The adjacency"), (matrix.size(0), matrix.size(1))
    sides = features if type(features) is tuple else ()
    if shape[0] != shape[1] and tuple(len(x) for x in sides if is_tensor(x)) == shape:
        label = "Transpose it"
        yield clue.finding(
            "invalid-argument",
            f"{name} has a row for each of {shape[0]:,} sources, but must have one for each of "
            f"{shape[1]:,} destinations.",
            "A layer takes adj_t, the transposed adjacency.",
            [clue.substitute(label, spot, f"{spot.operand}.t()") if spot else Fix(label)],
            argument="edge_index",
        )


def _not_contiguous(clue: Clue) -> Iterator[Diagnostic]:
    graphs = [*filter(is_data, [clue.received("data"), attribute(clue.received("self"), "data")])]
    graphs += filter(is_data, clue.values.values())
    edges = [store.get("edge_index") for data in graphs for store in data.edge_stores]
    if any(is_tensor(one) and not one.is_contiguous() for one in edges):
        yield clue.finding(
            "invalid-argument",
            "The edge_index is not contiguous, which the sampler's kernels need.",
            "A transposed tensor is a view, whose rows have gaps in memory.",
            [Fix("Copy it after transposing", "edge_index = edges.t().contiguous()")],
            argument="edge_index",
        )


def edge_index(clue: Clue) -> Spot | None:
    """Return the edge list in the user's call of a layer, or in the ``Data`` behind a loader."""
    program = clue.program
    if clue.failure.passes_through("torch_geometric/loader") or not program.innermost:
        data = first_call(clue.program.inputs, "Data")
        return data and data.argument(1, "edge_index")
    if clue.is_live:
        passed = clue.passed_as("edge_index")
        return passed and program.outermost(passed)
    seconds = [given for c in clue.failing(ast.Call) if (given := c.argument(1, "edge_index"))]
    seconds = [spot for spot in seconds if "edge" in spot.text] or seconds
    return program.outermost(seconds[0]) if len({spot.text for spot in seconds}) == 1 else None


def _float_edge_index(clue: Clue) -> Iterator[Diagnostic]:
    yield not_integer(clue, edge_index(clue), "edge_index")


def _scatter_index(clue: Clue) -> Iterator[Diagnostic]:
    if clue.failure.frames:  # alone, these words could be about any index
        yield from _float_edge_index(clue)


def _transposed(clue: Clue) -> Iterator[Diagnostic]:
    spot, label = edge_index(clue), "If it has one row per edge, transpose it"
    fix = Fix(label, "edge_index = edge_index.t().contiguous()")
    if spot:
        fix = clue.substitute(label, spot, f"{spot.operand}.t().contiguous()")
    yield clue.finding(
        "invalid-argument",
        f"{quoted(spot, 'The edge_index')} has {clue.get('rows')} rows, but must have 2.",
        "PyG takes one row of sources and one of destinations.",
        [fix],
        at=spot,
        argument="edge_index",
    )


def _no_sampler(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "backend-unavailable",
        "PyG cannot sample here, because neither pyg-lib nor torch-sparse can be imported.",
        "pip install torch_geometric brings neither, and each must be built for the installed "
        "torch. Prefer pyg-lib: torch-sparse 0.6.18 does not draw uniformly.",
        [_INSTALL, DROP_IN],
    )


def _edges_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    found = [*_cached_layer(clue)] or [*_typed_offset(clue)]
    yield from found or [out_of_range(clue, edge_index(clue))]


def _torch_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    """Where torch complains from inside PyG, the index is the user's edge list."""
    if clue.failure.passes_through("torch_geometric"):
        yield from _edges_out_of_range(replace(clue, framework="torch"))
    else:
        yield from _links_on_node_loader(replace(clue, framework="torch"))


def _cached_rows(clue: Clue) -> Iterator[Diagnostic]:
    yield from _cached_layer(replace(clue, framework="torch"))


_COUNTS = r"(?P<name>num_sampled_(nodes|edges))"

_EDGES_OUT_OF_RANGE = (
    rf"Found (negative )?indices in 'edge_index' [^(]{{0,60}}\(got {ID}\)"
    rf"(\. Please ensure [^\[]{{0,120}}\[0, {SIZE}\))?",
    r"Found (negative )?indices in 'edge_index'",
    rf"'edge_index' contains larger indices than the number of nodes \({SIZE}\) "
    rf"in '\w+' \(found {ID}\)",
    rf"Encountered invalid 'dim_size' \(got '{SIZE}' but expected >= '\d+'\)",
    rf"contains larger (source|destination) indices than the number of nodes \({SIZE}\) "
    rf"of this node type in '\w+' \(found {ID}\)",
)
_RULES = (
    Rule(ANY_ERROR, _adjacency, "torch_geometric/nn"),
    Rule(ANY_ERROR, _many_graphs, "torch_geometric/loader"),
    Rule((r"KeyError: '(?P<type>[^']+)'", ANY_ERROR), _dropped_type),
    Rule(r"Cannot generate a graph node \S+ for type '(?P<type>[^']+)'", _untraceable_type),
    Rule(r"Input should be contiguous|Non-contiguous '\w+'", _not_contiguous, "torch_geometric"),
    Rule(
        r"Expected 'edge_index' to be of integer type( \(got 'torch\.(?P<dtype>\w+)'\))?",
        _float_edge_index,
    ),
    Rule(r"Input should contain integral values", _scatter_index, "torch_geometric"),
    Rule(r"scatter\(\): Expected dtype \S*int64 for index", _scatter_index, "torch_geometric"),
    Rule(
        r"Expected 'edge_index' to have size '2' in the first dimension \(got '(?P<rows>\d+)'\)",
        _transposed,
    ),
    Rule(_EDGES_OUT_OF_RANGE, _edges_out_of_range),
    Rule(ROW_PATTERNS, _cached_rows),
    Rule(
        r"Encountered tensor with size (?P<first>\d+)(?P<given>) in dimension -?\d, "
        r"but expected size (?P<second>\d+)",
        row_mismatch,
    ),
    Rule(rf"(Storage|Data|Batch)' object has no attribute '{_COUNTS}", _no_hop_counts),
    Rule(rf"Tried to collect '{_COUNTS}'", _no_hop_counts),
    Rule(r"'(?P<layer>\w+)' received a tuple of node features as input", _not_bipartite),
    Rule(
        r"'tuple' object has no attribute '(size|dim|shape|dtype)'|must be Tensor, not tuple",
        _not_bipartite,
    ),
    Rule(r"'add_self_loops' attribute set to 'True' on module '(?P<layer>\w+)", _typed_self_loops),
    Rule(r"`MessagePassing\.propagate` only supports integer tensors", _not_typed),
    Rule(r"'dict' object has no attribute '(size|dim)'|must be Tensor, not dict", _not_typed),
    Rule(OUT_OF_RANGE, _torch_out_of_range),
    Rule(r"'\w+' requires either 'pyg-lib' or 'torch-sparse'", _no_sampler),
)
ERRORS = Errors(_RULES, _row_counts)
DESCRIBER = Describer(_describe)
