"""The errors of DGL that ``explain`` knows."""

import ast
import copy
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from workbench.adapters.dgl.batch import is_graph
from workbench.adapters.dgl.sampler import FUSED_INT32
from workbench.adapters.torch.errors import cuda_in_worker
from workbench.adapters.torch.index_errors import (
    ROW_PATTERNS,
    numbered_across_types,
    out_of_range,
    row_mismatch,
)
from workbench.adapters.torch.values import dtype_of, is_tensor, numbers
from workbench.errors.crash import Describer
from workbench.errors.rules import ID, SIZE, Clue, Errors, RowCounts, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import listing, plural
from workbench.graph.ids import dtype_name
from workbench.registry import is_a
from workbench.usercode.syntax import Spot, first_call
from workbench.usercode.values import attribute, name_of

# Ids whose dtype is not the graph's. GraphBolt shares the wording.


CASTS = {"int32": "int", "int64": "long"}
_MASK = " They are a mask, which a cast would turn into the ids 0 and 1."
_FUSED = r"NeighborSampler|MultiLayer(Full)?NeighborSampler"
_UNFUSED = (
    f", and set fused=False, without which {FUSED_INT32.releases} silently corrupts the "
    "blocks (known-framework-bug)"
)


class Operands(NamedTuple):
    """The arguments of the call that brought the graph and the ids together."""

    graph: Spot
    ids: Spot
    sampler: Spot | None = None


def _dgl_dtype(clue: Clue) -> Iterator[Diagnostic]:
    wanted, given, argument = clue.get("wanted"), clue.get("given"), clue.get("argument")
    if wanted not in CASTS:
        return
    call = _operands(clue)
    graph, ids = (call.graph.text, call.ids.text) if call else _names_by_value(clue, given)
    kind = "edge ids" if argument.startswith("e") else "seeds" if "nodes" in argument else "ids"
    cause = f'"Expect" means the graph\'s own dtype: the {given} thing is the {kind}.'
    if given == "bool":
        cause += _MASK
    if call and given == "int64":
        cause += _why_int64(clue, call.ids)
    if "_N" in argument:
        cause += " _N is DGL's default node type."
    if wanted == "int32":
        cause += " Casting the edges to int32 causes this error; it cannot cure it."
    if not (call or graph or clue.program.has_script):
        cause += " Pass the script to have the variables named."
    yield clue.finding(
        "id-dtype-mismatch",
        mismatch_message(kind, ids, given, graph, wanted),
        cause,
        _fixes(clue, call, kind) if call else _sketches(clue, graph or "graph", ids or "seeds"),
        at=call and call.ids,
        argument=ids or "seeds",
        details={"seeds": given, "graph": wanted},
    )


def mismatch_message(
    kind: str, ids: Spot | str | None, given: str, graph: Spot | str | None, wanted: str
) -> str:
    subject = f"The {kind} {quoted(ids)}".strip()
    return f"{subject} are {given}, but the ids of {quoted(graph, 'the graph')} are {wanted}."


def _operands(clue: Clue) -> Operands | None:
    """A pasted traceback may have lost the frames that show a loader at work."""
    entered = {frame.function for frame in clue.failure.library_frames}
    if not entered or entered & {"__next__", "__iter__", "next", "_worker_loop"}:
        return _loader(clue) or direct_call(clue)
    is_sampling = any("sample" in function for function in entered)
    has_loader = any(map(_is_dgl_loader, clue.program.inputs))
    is_about_seeds = has_loader and clue.get("argument").startswith("nodes")
    may_be_loader = is_sampling or is_about_seeds or not clue.program.statements
    return direct_call(clue) or (_loader(clue) if may_be_loader else None)


def _loader(clue: Clue) -> Operands | None:
    call = next(filter(_is_dgl_loader, clue.program.inputs), None)
    everywhere = [*filter(_is_dgl_loader, clue.spots)]
    if not (call := call or (everywhere[0] if len(everywhere) == 1 else None)):
        return None
    graph, ids = call.argument(0, "graph", "g"), call.argument(1, "indices", "nids", "eids")
    sampler = call.argument(2, "graph_sampler", "block_sampler")
    return Operands(graph, ids, sampler) if graph and ids else None


def direct_call(clue: Clue) -> Operands | None:
    """Read ``graph.method(ids)``, ``dgl.function(graph, ids)`` or a sampler's ``sample``."""
    entered = {frame.function.removeprefix("node_") for frame in clue.failure.library_frames}
    for call in clue.last(ast.Call):
        if call.called.removeprefix("node_") not in entered:
            continue
        owner, by_sampler = call.receiver, call.called in ("sample", "sample_blocks")
        method = owner and not by_sampler and not clue.program.is_imported(owner)
        graph = owner if method else call.argument(0, "g", "graph")
        name = clue.get("argument").partition("[")[0]
        second = name == "v" and call.called in ("edge_ids", "has_edges_between", "add_edges")
        ids = call.argument((not method) + second, name, "seed_nodes", "seeds")
        if graph and ids:
            return Operands(graph, ids, owner if by_sampler else None)
    return None


def _names_by_value(clue: Clue, given: str) -> tuple[str | None, str | None]:
    """With no source to read, find the variables that hold what DGL was working on."""
    held = [value for frame in clue.failure.frames for value in frame.variables.values()]
    inside = [v for frame in clue.failure.library_frames for v in frame.variables.values()]
    loaders = [v for v in (*inside, *held) if is_a(v, "dgl", "DataLoader")]
    loaders = [v for v in loaders if dtype_of(attribute(v, "indices")) == given][:1]
    inside += [attribute(loader, name) for loader in loaders for name in ("graph", "indices")]
    indices: list[Any] = [numbers(attribute(loader, "indices")) for loader in loaders]

    def is_its_graph(value: Any) -> bool:
        return is_a(value, "dgl", "DGLGraph") and any(value is other for other in inside)

    def is_ids(value: Any) -> bool:
        if (array := numbers(value)) is None or array.dtype != given:
            return False
        return any(value is v for v in inside) or any(np.array_equal(array, i) for i in indices)

    return name_of(clue.variables, is_its_graph), name_of(clue.variables, is_ids)


def _why_int64(clue: Clue, ids: Spot) -> str:
    made = [ids, *clue.program.sources(ids)][-1]
    if made.called in ("arange", "randperm", "permutation", "randint", "nonzero"):
        return f" {made.at(made.node.func).text} on line {made.line} made them int64."
    if made.is_a(ast.List | ast.ListComp) or made.called == "list":
        return " A DataLoader reads a Python list as int64."
    return ""


def _fixes(clue: Clue, call: Operands, kind: str) -> list[Fix]:
    """Widening comes first: it cannot lose an id, and it avoids DGL's bug on int32 graphs."""
    wanted, given = clue.get("wanted"), clue.get("given")
    wide = {call.graph: f"{call.graph.operand}.long()"} if wanted == "int32" else {}
    if given != "int64":
        wide[call.ids] = cast_code(clue, call.ids, "int64")
    what = "both" if len(wide) > 1 else "the graph" if call.graph in wide else f"the {kind}"
    fixes = [clue.recast(with_mask_step(clue, f"Make {what} int64"), wide)]
    if wanted == "int32":
        label = with_mask_step(clue, f"Make the {kind} int32")
        narrow = {call.ids: cast_code(clue, call.ids, "int32")}
        changes, lines = _unfuse(clue, call.sampler) if call.sampler else ({}, [])
        if changes or lines:
            label += _UNFUSED
        fixes.append(clue.recast(label, narrow, changes, lines))
    return fixes


def _unfuse(clue: Clue, sampler: Spot) -> tuple[dict[Spot, str], list[str]]:
    """Return the changes to the statement, and the lines before it, that turn fusing off."""
    if inline := first_call(sampler.within(), _FUSED):
        return {inline: inline.with_keyword("fused", "False")}, []
    for made in clue.program.sources(sampler):
        inner = first_call(made.within(), _FUSED)
        if inner and made.function == sampler.function and clue.program.can_assign(sampler):
            unfused = made.edited({inner: inner.with_keyword("fused", "False")})
            return {}, [f"{sampler.text} = {unfused}"]
    origins = list(clue.program.origins([sampler]))
    if first_call(origins, r"\w+Sampler") and not first_call(origins, _FUSED):
        return {}, []  # another sampler, which has no fused path
    path = ".sampler" if first_call(origins, "as_edge_prediction_sampler") else ""
    return {}, [f"{sampler.operand}{path}.fused = False"]


def to_ids(clue: Clue, dtype: str) -> str:
    """Spell the calls that make ids of a tensor."""
    cast = f".{CASTS[dtype]}()" if dtype in CASTS else f".to(torch.{dtype})"
    if clue.get("given") != "bool":
        return cast
    return ".nonzero().flatten()" + ("" if dtype == "int64" else cast)


def with_mask_step(clue: Clue, label: str) -> str:
    masked = clue.get("given") == "bool"
    return f"Turn the mask into ids, and {label[0].lower()}{label[1:]}" if masked else label


def cast_code(clue: Clue, ids: Spot, dtype: str) -> str:
    value, torch = clue.program.value(ids), clue.module(ids, "torch")
    made = [ids, *clue.program.sources(ids)][-1]
    by_type = re.search(r'\[(?!"_N|"\(._N)', clue.get("argument")) and value is None
    if type(value) is dict or made.is_a(ast.Dict | ast.DictComp) or by_type:
        each = f"{torch}.as_tensor(ids){to_ids(clue, dtype)}"
        return f"{{key: {each} for key, ids in {ids.operand}.items()}}"
    tensor = is_tensor(value) or ids.text.startswith(f"{torch}.")
    return f"{ids.operand if tensor else f'{torch}.as_tensor({ids.text})'}{to_ids(clue, dtype)}"


def _sketches(clue: Clue, graph: str, ids: str) -> list[Fix]:
    """The same fixes, where the line that makes the loader is not known."""
    when = ", before the loader is made"
    widen = [f"{graph} = {graph}.long()"] if clue.get("wanted") == "int32" else []
    if clue.get("given") != "int64":
        widen.append(f"{ids} = torch.as_tensor({ids}){to_ids(clue, 'int64')}")
    fixes = [Fix(with_mask_step(clue, f"Use int64 for both{when}"), "\n".join(widen))]
    if clue.get("wanted") == "int32":
        code = f"{ids} = torch.as_tensor({ids}){to_ids(clue, 'int32')}"
        code += "\n# and NeighborSampler(..., fused=False)"
        fixes.append(Fix(f"Use int32 for both{_UNFUSED}", code))
    return fixes


def _is_dgl_loader(spot: Spot) -> bool:
    """DGL's ``DataLoader(graph, indices, sampler)`` shares its name with torch's and PyG's."""
    named = spot.called and re.fullmatch(r"(Node|Edge|Dist\w*)?DataLoader", spot.called)
    return bool(named and spot.argument(2, "graph_sampler", "block_sampler"))


# Where a model meets the blocks


_NEED_ONE_NODE_SET = ("appnpconv", "chebconv", "gatedgraphconv", "gcn2conv", "sgconv", "tagconv")


def _row_counts(value: Any) -> list[RowCounts] | None:
    if is_a(value, "dgl", "MiniBatch") and value.sampled_subgraphs:
        value = copy.copy(value).blocks
    if is_graph(value) and not value.is_block:
        names = _type_names(value.ntypes)
        return [RowCounts((value.num_nodes(t),), name, is_batch=False) for t, name in names]
    blocks = value if type(value) in (list, tuple) else [value]
    if not blocks or not all(is_graph(block) and block.is_block for block in blocks):
        return None
    blocks = sorted(blocks, key=lambda block: -block.num_src_nodes())  # even if they were reversed

    def levels(t: str) -> tuple[int, ...]:
        return *(block.num_src_nodes(t) for block in blocks), blocks[-1].num_dst_nodes(t)

    names = _type_names(blocks[0].srctypes)
    return [RowCounts(levels(t), name, is_layered=True) for t, name in names]


def _describe(value: Any) -> str | None:
    if is_a(value, "dgl", "MiniBatch"):
        held = [name for name, part in vars(value).items() if part is not None and name[0] != "_"]
        return f"MiniBatch with {listing(held, most=12)}"
    if not is_graph(value):
        return None
    kind = f"graph of {plural(value.num_nodes(), 'node')}"
    if value.is_block:
        kind = f"block of {plural(value.num_src_nodes(), 'source')}, "
        kind += plural(value.num_dst_nodes(), "destination")
    kind += f" and {plural(value.num_edges(), 'edge')}"
    kind += f", {dtype_name(value.idtype)} on {value.device}"
    if len(value.canonical_etypes) > 1:
        kind += f", with the edge types {listing(value.etypes, most=8)}"
    names = dict.fromkeys(name for frame in value._node_frames for name in frame)
    return f"{kind}; its nodes hold {listing(map(repr, names), most=8) or 'nothing'}"


def _type_names(types: list[str]) -> list[tuple[str, str]]:
    """Pair each node type with its name in a message, where a lone type has none."""
    return [(t, t if len(types) > 1 else "") for t in types]


def _unsuitable_layer(clue: Clue) -> Iterator[Diagnostic]:
    layers = [f for f in clue.failure.library_frames if "dgl/nn/pytorch/conv/" in f.path]
    if not layers:
        return
    variables, module = layers[0].variables, PurePosixPath(layers[0].path).stem
    name = type(variables["self"]).__name__ if variables else f"The layer in {module}.py"
    graph = variables.get("graph", variables.get("g"))
    if is_graph(graph) and len(graph.canonical_etypes) > 1:
        yield clue.finding(
            "unsuitable-layer",
            f"{name} was given a graph of {len(graph.canonical_etypes)} edge types, but takes one.",
            "The batch is typed, and the model is written for a plain graph.",
            [Fix("Give each edge type a layer", "HeteroGraphConv({etype: layer, ...})")],
        )
    elif module in _NEED_ONE_NODE_SET and (graph is None or graph.is_block):
        yield clue.finding(
            "unsuitable-layer",
            f"{name} cannot take a block, whose sources and destinations differ.",
            "It needs the same nodes before and after each step.",
            [
                Fix("Use a layer that can, such as SAGEConv, GATConv or GINConv"),
                Fix("Or draw subgraphs in place of blocks", "ShaDowKHopSampler(fanouts)"),
            ],
        )


def _typed_offset(clue: Clue) -> Iterator[Diagnostic]:
    """DGL counts a type's nodes by its largest id, so an offset shows once features are set."""
    variables = clue.failure.frames[-1].variables if clue.failure.frames else {}
    counts: dict[str, int] = {}
    ends = []
    graph: Any = variables.get("self")
    if is_graph(graph) and not graph.is_block and "ntid" in variables:
        counts = {name: graph.num_nodes(name) for name in graph.ntypes}
        counts[graph.ntypes[variables["ntid"]]] = int(clue.get("first"))
        ends = [(t, graph.edges(etype=t)) for t in graph.canonical_etypes]
    elif type(given := variables.get("data_dict")) is dict:
        counts = variables.get("num_nodes_dict") or {}
        ends = [(t, pair) for t, pair in given.items() if type(pair) is tuple and len(pair) == 2]
    sides = [(t, name, ids) for t, pair in ends for name, ids in zip(t[::2], pair, strict=True)]
    if found := numbered_across_types(clue, counts, sides):
        yield found


# Graphs and ids


def _edge_dtypes(clue: Clue) -> Iterator[Diagnostic]:
    call = first_call(clue.last(), "graph")
    pair = call.argument(0, "data") if call else None
    label = "Make both ends int64"
    fix = Fix(label, "dgl.graph((src.long(), dst.long()))")
    if pair and pair.is_a(ast.Tuple):
        torch, ends = clue.module(pair, "torch"), map(pair.at, pair.node.elts)
        fix = clue.rewrite(label, pair, {e: f"{torch}.as_tensor({e.text}).long()" for e in ends})
    code, message = "id-not-integer", f"The edges {quoted(pair)}".strip() + " are not integers."
    if first := clue.get("first"):
        code, second = "id-dtype-mismatch", clue.get("second")
        message = f"The edges' sources are {first}, but their destinations are {second}."
    cause = "DGL takes a graph's id dtype from its edges: both ends int32, or both int64."
    yield clue.finding(code, message, cause, [fix])


def _too_few_nodes(clue: Clue) -> Iterator[Diagnostic]:
    size, largest = int(clue.get("size")), int(clue.get("id"))
    call, label = first_call(clue.last(), "graph"), f"Make room for {plural(largest + 1, 'node')}"
    fix = Fix(label)
    if call and (count := call.argument(99, "num_nodes")):
        fix = clue.rewrite(label, call, {count: str(largest + 1)})
    cause = "Ids run from 0 to n - 1."
    cause += " These look as if they start at 1." if largest == size else ""
    yield clue.finding(
        "id-out-of-range",
        f"The edges name the node {largest}, but the graph is given {plural(size, 'node')}.",
        cause,
        [fix, Fix("Or renumber the nodes from 0, so that they match the rows of the features")],
        nodes=[largest],
        details={"size": size},
    )


def _zero_in_degree(clue: Clue) -> Iterator[Diagnostic]:
    graph = _layers_graph(clue)
    label = "Give every node a self-loop"
    fix = Fix(f"{label}, before any sampling", "graph = dgl.add_self_loop(graph)")
    if graph:  # this form may stand in a loop: it never adds a second one
        fix = clue.recast(label, {graph: f"{graph.operand}.remove_self_loop().add_self_loop()"})
    yield clue.finding(
        "no-neighbors",
        f"Some nodes of {quoted(graph, 'the graph')} have no in-edge, so the layer has nothing "
        "to aggregate for them.",
        "Their output would not depend on their features. Often an undirected graph was stored "
        "with each edge in one direction only.",
        [
            fix,
            Fix("If the graph is undirected, add the reverse edges with dgl.add_reverse_edges"),
            Fix("Or accept empty rows: make the layer with allow_zero_in_degree=True"),
        ],
        at=graph,
    )


def _layers_graph(clue: Clue) -> Spot | None:
    """A block takes no self-loops, so for one this is the graph that it was sampled from."""
    calls = [call for call in clue.failing(ast.Call) if len(call.node.args) > 1]
    graph = clue.operand(is_graph) or (calls[0].argument(0) if len(calls) == 1 else None)
    if graph is None:
        return None
    if loader := next(filter(_is_dgl_loader, clue.program.origins([graph])), None):
        return loader.argument(0, "graph", "g")
    value = clue.program.value(graph)
    is_block = value.is_block if is_graph(value) else re.search("block|mfg", graph.text)
    return None if is_block else clue.program.outermost(graph)


def _untyped_seeds(clue: Clue) -> Iterator[Diagnostic]:
    loader = next(filter(_is_dgl_loader, clue.program.inputs), None)
    seeds = loader and loader.argument(1, "indices")
    yield clue.finding(
        "ambiguous-type",
        f"The graph has several node types, but {quoted(seeds, 'the seeds')} names none.",
        "Each node type counts from 0, so an id alone does not say which node it is.",
        [Fix("Pass a dict by node type", f"{{node_type: {seeds.text if seeds else 'seeds'}}}")],
        at=seeds,
    )


def _ids_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    yield out_of_range(clue, method_ids(clue))


def method_ids(clue: Clue) -> Spot | None:
    """Return the first argument of the graph's method that the traceback enters."""
    entered = {frame.function.removeprefix("node_") for frame in clue.failure.library_frames}
    for call in clue.last(ast.Call):
        if call.called in entered and call.receiver and not clue.program.is_imported(call.receiver):
            return call.argument(0)
    return None


_FEATURES = (
    r"Expect number of features to match number of nodes \(len\(u\)\)\. "
    r"Got (?P<first>\d+)(?P<given>) and (?P<second>\d+) instead"
)

_RULES = (
    Rule(
        r"""Expect argument "?(?P<argument>\S.{0,200}?)"? to have data type (torch\.)?"""
        r"(?P<wanted>\w+)\. But got (torch\.)?(?P<given>\w+)\.?",
        _dgl_dtype,
    ),
    Rule(r"Check failed: aten::IsValidIdArray\((src|dst)\)", _edge_dtypes),
    Rule(
        r"Expected col to be the same type as row\((?P<first>\w+)\)\. But got (?P<second>\w+)",
        _edge_dtypes,
    ),
    Rule(r"There are 0-in-degree nodes in the graph", _zero_in_degree),
    Rule((*ROW_PATTERNS, _FEATURES), _unsuitable_layer),
    Rule(r"HeteroNodeDataView has multiple node types", _unsuitable_layer),
    Rule(r"Graph is not homogeneous|not a homogeneous graph", _unsuitable_layer),
    Rule(r"(Node|Edge) type name must be specified if there are more", _unsuitable_layer),
    Rule(_FEATURES, _typed_offset),
    Rule(_FEATURES, row_mismatch),
    Rule(r"num_workers must be 0 if graph and indices are on CUDA", cuda_in_worker),
    Rule(r"number of nodes of node type \S+ must be larger than the max ID", _typed_offset),
    Rule(rf"must be larger than the max ID in the data, but got {SIZE} and {ID}", _too_few_nodes),
    Rule(rf"expect row ID {ID} to be less than number of rows {SIZE}", _ids_out_of_range),
    Rule(
        rf"(Non-existing node ID|Invalid edge ID|Invalid row index:) {ID}", _ids_out_of_range, "dgl"
    ),
    Rule(r"Must specify node type when the graph is not homogeneous", _untyped_seeds),
)
ERRORS = Errors(_RULES, _row_counts)
DESCRIBER = Describer(_describe)
