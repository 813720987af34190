"""What DGL's samplers return: blocks, pair graphs and subgraphs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.frameworks.batches.layers import Layer, require_inputs, stack
from workbench.frameworks.batches.reading import (
    NO_IDS,
    Claims,
    LocalEdges,
    Reading,
    edge_ids,
    edge_type_in,
    malformed,
    node_type_in,
    typed_nodes,
    whole,
)
from workbench.frameworks.batches.subgraphs import split_into_hops
from workbench.frameworks.recognition import is_a
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.types import EdgeType
from workbench.sampling.batch import NodeTable
from workbench.sampling.pairs import Pairs

DGL_ID = "_ID"
"""The value of both ``dgl.NID`` and ``dgl.EID``."""


def read_blocks(graph: Graph, items: Sequence[Any]) -> Reading:
    """Read blocks, or a loader's ``(input_nodes, output_nodes or pair graphs, blocks)``."""
    given = items if is_a(items[0], "dgl") else items[-1]
    blocks = [given] if is_a(given, "dgl") else given
    batch, flaws = stack(graph, [_layer(graph, blocks, hop) for hop in range(len(blocks))])
    if given is items:
        return Reading(batch, Claims(flaws=flaws))
    if len(items) > 2:
        require_inputs(graph, batch, items[0])
    return Reading(batch, replace(dgl_claims(graph, items[1:-1]), flaws=flaws))


def dgl_claims(graph: Graph, middle: Sequence[Any]) -> Claims:
    """Read what a loader yields before its blocks: the output nodes, or the pair graphs."""
    if not middle or not is_a(middle[0], "dgl"):
        return Claims(seeds=typed_nodes(graph, middle[0], "output_nodes") if middle else None)
    targets, *negatives = (_pair_graph(graph, pairs) for pairs in middle)
    seeds = dgl_nodes(graph, middle[0].nodes, middle[0].ntypes, "the pair graph")
    return Claims(seeds=seeds, targets=targets, negatives=negatives[0] if negatives else {})


def _layer(graph: Graph, blocks: Sequence[Any], hop: int) -> Layer:
    block, outermost = blocks[-1 - hop], blocks[0]
    if not getattr(block, "is_block", False):
        message = f"Hop {hop + 1} is {type(block).__name__}, but must be a block like the others."
        raise malformed(message, hop=hop)

    def nodes(view: Any, names: Sequence[str], count: Any, side: str) -> dict[str, Array]:
        """GraphBolt's blocks number only the outermost sources, which begin with all the rest."""
        what = f"the {side} of hop {hop + 1}"
        if all(DGL_ID in view[name].data for name in names):
            return dgl_nodes(graph, view, names, what)
        inputs = dgl_nodes(graph, outermost.srcnodes, outermost.srctypes, what)
        types = {node_type_in(graph, name): count(name) for name in names}
        return {t: inputs.get(t, NO_IDS)[:size] for t, size in types.items()}

    return Layer(
        nodes(block.srcnodes, block.srctypes, block.num_src_nodes, "sources"),
        nodes(block.dstnodes, block.dsttypes, block.num_dst_nodes, "destinations"),
        dgl_edges(graph, block, hop),
    )


def dgl_nodes(graph: Graph, view: Any, names: Sequence[str], what: str) -> dict[str, Array]:
    if any(DGL_ID not in view[name].data for name in names):
        raise malformed(f"The batch has no dgl.NID for {what}, so their global ids are unknown.")
    return typed_nodes(graph, {name: view[name].data[DGL_ID] for name in names}, what)


def dgl_edges(graph: Graph, part: Any, hop: int | None) -> dict[EdgeType, LocalEdges]:
    edges = {}
    for name in part.canonical_etypes:
        src, dst = (whole(ids, "a block's edges", hop) for ids in part.edges(etype=name))
        ids = edge_ids(part.edges[name].data.get(DGL_ID), len(src), hop)
        edges[edge_type_in(graph, name)] = LocalEdges(src, dst, ids)
    return edges


def _pair_graph(graph: Graph, pairs: Any) -> Pairs:
    nodes = dgl_nodes(graph, pairs.nodes, pairs.ntypes, "the pair graph")
    edges = dgl_edges(graph, pairs, None).items()
    return {t: (nodes[t.src][e.src], nodes[t.dst][e.dst]) for t, e in edges if len(e.src)}


def read_subgraph(graph: Graph, items: Sequence[Any]) -> Reading:
    """Read one subgraph, as ShaDow, SAINT and Cluster-GCN return it. Its seeds come first."""
    part, claims = items[-1], dgl_claims(graph, items[1:-1])
    nodes = dgl_nodes(graph, part.nodes, part.ntypes, "the subgraph")
    counts = {t: len(ids) for t, ids in (nodes if claims.seeds is None else claims.seeds).items()}
    tables = {t: NodeTable(nodes.get(t, NO_IDS), counts.get(t, 0)) for t in graph.node_types}
    batch = split_into_hops(tables, dgl_edges(graph, part, None))
    return Reading(batch, replace(claims, unruly="a subgraph holds every edge among its nodes"))
