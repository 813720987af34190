"""The errors that arise where a model meets DGL's blocks."""

import copy
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from workbench.adapters.dgl.batches import is_graph
from workbench.adapters.torch.errors import cuda_in_worker
from workbench.adapters.torch.index_errors import numbered_across_types
from workbench.adapters.torch.row_errors import ROW_PATTERNS, row_mismatch
from workbench.errors.live import RowCounts
from workbench.errors.rule import Clue, Rule
from workbench.findings import Diagnostic, Fix
from workbench.registry import is_a

_NEED_ONE_NODE_SET = ("appnpconv", "chebconv", "gatedgraphconv", "gcn2conv", "sgconv", "tagconv")


def row_counts(value: Any) -> list[RowCounts] | None:
    if is_a(value, "dgl", "MiniBatch") and value.sampled_subgraphs:
        value = copy.copy(value).blocks
    if is_graph(value) and not value.is_block:
        types = value.ntypes
        return [
            RowCounts((value.num_nodes(t),), t * (len(types) > 1), is_batch=False) for t in types
        ]
    blocks = value if type(value) in (list, tuple) else [value]
    if not blocks or not all(is_graph(block) and block.is_block for block in blocks):
        return None
    blocks = sorted(blocks, key=lambda block: -block.num_src_nodes())  # even if they were reversed
    types = blocks[0].srctypes
    return [
        RowCounts(
            (*(block.num_src_nodes(t) for block in blocks), blocks[-1].num_dst_nodes(t)),
            t * (len(types) > 1),
            is_layered=True,
        )
        for t in types
    ]


def unsuitable_layer(clue: Clue) -> Iterator[Diagnostic]:
    layers = [
        frame for frame in clue.failure.library_frames if "dgl/nn/pytorch/conv/" in frame.path
    ]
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


def typed_offset(clue: Clue) -> Iterator[Diagnostic]:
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


_FEATURES = (
    r"Expect number of features to match number of nodes \(len\(u\)\)\. "
    r"Got (?P<first>\d+)(?P<given>) and (?P<second>\d+) instead"
)
RULES = (
    *(Rule(pattern, unsuitable_layer) for pattern in (*ROW_PATTERNS, _FEATURES)),
    Rule(r"HeteroNodeDataView has multiple node types", unsuitable_layer),
    Rule(r"Graph is not homogeneous|not a homogeneous graph", unsuitable_layer),
    Rule(r"(Node|Edge) type name must be specified if there are more", unsuitable_layer),
    Rule(_FEATURES, typed_offset),
    Rule(_FEATURES, row_mismatch),
    Rule(r"num_workers must be 0 if graph and indices are on CUDA", cuda_in_worker),
)
