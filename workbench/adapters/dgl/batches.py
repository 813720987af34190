"""What DGL's samplers return: blocks, pair graphs and subgraphs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.engine.batch import NodeTable
from workbench.engine.pairs import Pairs
from workbench.engine.request import Request
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.job.batch.hops import Layer, require_inputs, split_into_hops, stack
from workbench.job.batch.plain import read_plain
from workbench.job.batch.reading import (
    NO_IDS,
    LocalEdges,
    Reading,
    Visits,
    edge_ids,
    edge_type_in,
    malformed,
    node_type_in,
    typed_nodes,
    unsupported,
    whole,
)
from workbench.registry import is_a

DGL_ID = "_ID"
"""The value of both ``dgl.NID`` and ``dgl.EID``."""


def is_batch(batch: Any) -> bool:
    """A graph, a list with one among its items, or a loader's tuple that ends with the blocks."""
    items = batch if isinstance(batch, list | tuple) else [batch]
    return any(map(is_graph, items)) or _ends_with_blocks(items)


def is_graph(item: Any) -> bool:
    return is_a(item, "dgl", "DGLGraph")


def _ends_with_blocks(items: Sequence[Any]) -> bool:
    return bool(items) and isinstance(items[-1], list | tuple) and any(map(is_graph, items[-1][:1]))


def read_batch(batch: Any, graph: Graph, request: Request, source: Any) -> Reading:
    items = batch if isinstance(batch, list | tuple) else [batch]
    last = items[-1]
    if _ends_with_blocks(items) or is_a(last, "dgl", "DGLBlock"):
        request, read = _read_blocks(items, graph, request)
        return Reading(request, replace(read, has_edge_data=_may_have_edge_data(source)))
    if is_graph(last) and DGL_ID in last.nodes[last.ntypes[0]].data:
        return _read_subgraph(items, graph, request)
    hops = [
        _frontier(graph, item, hop) if is_graph(item) else item for hop, item in enumerate(items)
    ]
    return read_plain(hops, graph, request)


def read_visits(batch: Any, graph: Graph) -> Visits | None:
    """``PinSAGESampler`` returns a graph with no ids, whose one edge column counts the visits."""
    if not is_graph(batch) or batch.etypes != ["_E"] or batch.is_block or len(batch.ntypes) > 1:
        return None
    columns = [*batch.edata.items()]
    if len(columns) != 1 or columns[0][0] == DGL_ID or columns[0][1].is_floating_point():
        return None
    node_type = node_type_in(graph, batch.ntypes[0])
    if len(batch.ndata) or batch.num_nodes() != graph.node_sets[node_type].count:
        return None
    neighbors, centers = (whole(ids, "the neighbors") for ids in batch.edges())
    return Visits(node_type, centers, neighbors)


def _may_have_edge_data(source: Any) -> bool:
    return not is_graph(source) or any(source.edges[t].data for t in source.canonical_etypes)


def _frontier(graph: Graph, frontier: Any, hop: int) -> dict[EdgeType, Any]:
    """What ``sample_neighbors`` returns is one hop in global ids."""
    return {t: tuple(edges) for t, edges in read_edges(graph, frontier, hop).items()}


def _read_blocks(items: Sequence[Any], graph: Graph, request: Request) -> Reading:
    """Read blocks, or a loader's ``(input_nodes, output_nodes or pair graphs, blocks)``."""
    given = items if is_a(items[0], "dgl") else items[-1]
    blocks = [given] if is_a(given, "dgl") else given
    batch = stack(graph, [read_layer(graph, blocks, hop) for hop in range(len(blocks))])
    if request.direction == "out":  # as to_dgl() gives them: turned to point at the nodes expanded
        if any(t.src != t.dst for hop in batch.hops for t in hop):
            raise unsupported("Blocks of out-edges between two node types cannot be read.")
        batch, request = replace(batch, direction="out"), request.filled(sampler={"edge_dir": "in"})
    if given is items:
        return Reading(request, batch)
    if len(items) > 2:
        require_inputs(graph, batch, items[0])
    return Reading(request.filled(**_outputs(graph, items[1:-1])), batch)


def _outputs(graph: Graph, middle: Sequence[Any]) -> dict[str, Any]:
    """Read what a loader yields before its blocks: the output nodes, or the pair graphs."""
    if not middle:
        return {}
    if not is_a(middle[0], "dgl"):
        return {"given_seeds": typed_nodes(graph, middle[0], "output_nodes")}
    pairs = zip(("targets", "negatives"), (_pair_graph(graph, p) for p in middle), strict=False)
    seeds = read_nodes(graph, middle[0].nodes, middle[0].ntypes, "the pair graph")
    return {"given_seeds": seeds, **dict(pairs)}


def read_layer(graph: Graph, blocks: Sequence[Any], hop: int) -> Layer:
    block, outermost = blocks[-1 - hop], blocks[0]
    if not getattr(block, "is_block", False):
        message = f"Hop {hop + 1} is {type(block).__name__}, but must be a block like the others."
        raise malformed(message, hop=hop)

    def nodes(view: Any, names: Sequence[str], count: Any, side: str) -> dict[str, Array]:
        """GraphBolt's blocks number only the outermost sources, which begin with all the rest."""
        what = f"the {side} of hop {hop + 1}"
        if all(DGL_ID in view[name].data for name in names):
            return read_nodes(graph, view, names, what)
        inputs = read_nodes(graph, outermost.srcnodes, outermost.srctypes, what)
        types = {node_type_in(graph, name): count(name) for name in names}
        return {t: inputs.get(t, NO_IDS)[:size] for t, size in types.items()}

    return Layer(
        nodes(block.srcnodes, block.srctypes, block.num_src_nodes, "sources"),
        nodes(block.dstnodes, block.dsttypes, block.num_dst_nodes, "destinations"),
        read_edges(graph, block, hop),
    )


def read_nodes(graph: Graph, view: Any, names: Sequence[str], what: str) -> dict[str, Array]:
    if any(DGL_ID not in view[name].data for name in names):
        raise unsupported(f"The batch has no dgl.NID for {what}, so their global ids are unknown.")
    return typed_nodes(graph, {name: view[name].data[DGL_ID] for name in names}, what)


def read_edges(graph: Graph, part: Any, hop: int | None) -> dict[EdgeType, LocalEdges]:
    edges = {}
    for name in part.canonical_etypes:
        ends = part.edges(etype=name)  # which never change
        src, dst = (whole(ids, "a block's edges", hop, copy=False) for ids in ends)
        ids = edge_ids(part.edges[name].data.get(DGL_ID), len(src), hop)
        edges[edge_type_in(graph, name)] = LocalEdges(src, dst, ids)
    return edges


def _pair_graph(graph: Graph, pairs: Any) -> Pairs:
    nodes = read_nodes(graph, pairs.nodes, pairs.ntypes, "the pair graph")
    edges = read_edges(graph, pairs, None).items()
    return {t: (nodes[t.src][e.src], nodes[t.dst][e.dst]) for t, e in edges if len(e.src)}


def _read_subgraph(items: Sequence[Any], graph: Graph, request: Request) -> Reading:
    """Read one subgraph, as ShaDow, SAINT and Cluster-GCN return it. Its seeds come first."""
    part, outputs = items[-1], _outputs(graph, items[1:-1])
    nodes = read_nodes(graph, part.nodes, part.ntypes, "the subgraph")
    seeds = outputs.get("given_seeds", nodes)
    tables = {t: NodeTable(nodes.get(t, NO_IDS), len(seeds.get(t, ()))) for t in graph.node_types}
    batch = split_into_hops(tables, read_edges(graph, part, None))
    return Reading(request.filled(scheme="induced", **outputs), batch)
