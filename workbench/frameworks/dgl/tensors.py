"""The ``ndata`` and ``edata`` of DGL's graphs, blocks and subgraphs."""

from collections.abc import Iterator, Mapping
from typing import Any

from workbench.batches.layers import Layer
from workbench.batches.reading import Reading, edge_type_in, node_type_in
from workbench.batches.tensors import Carried, Key, is_tensor
from workbench.frameworks.dgl.batches import DGL_ID, is_graph, read_edges, read_layer, read_nodes
from workbench.graph import Graph
from workbench.graph.arrays import Array


def graph_tensors(source: Any, graph: Graph) -> dict[Key, Any] | None:
    if not is_graph(source):
        return None
    found: dict[Key, Any] = {}
    for name in source.ntypes:
        found |= {(node_type_in(graph, name), n): t for n, t in _tensors(source.nodes[name].data)}
    for name in source.canonical_etypes:
        found |= {(edge_type_in(graph, name), n): t for n, t in _tensors(source.edges[name].data)}
    return found


def _tensors(data: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    names = [name for name in data if name not in (DGL_ID, "_TYPE")]
    return ((name, data[name]) for name in names if is_tensor(data[name]))


def batch_tensors(batch: Any, graph: Graph, reading: Reading, source: Any) -> Iterator[Carried]:
    items = batch if isinstance(batch, list | tuple) else [batch]
    parts = [*items[:-1], *items[-1]] if isinstance(items[-1], list | tuple) else items
    blocks = [part for part in parts if is_graph(part) and part.is_block]
    for hop, block in enumerate(blocks[::-1]):
        layer = read_layer(graph, blocks, hop)
        are_seeds = hop == 0 and not reading.request.targets
        yield from _of_nodes(
            graph, block.dstnodes, block.dsttypes, layer.destinations, "block.dstdata", are_seeds
        )
        yield from _of_nodes(graph, block.srcnodes, block.srctypes, layer.sources, "block.srcdata")
        yield from _of_edges(graph, block, layer, "block.edata")
    for part in (part for part in parts if is_graph(part) and not part.is_block):
        if DGL_ID in part.nodes[part.ntypes[0]].data:  # a subgraph, or the pairs to predict
            nodes = read_nodes(graph, part.nodes, part.ntypes, "the subgraph")
            yield from _of_nodes(graph, part.nodes, part.ntypes, nodes, "subgraph.ndata")
            layer = Layer(nodes, nodes, read_edges(graph, part, None))
            yield from _of_edges(graph, part, layer, "subgraph.edata")


def _of_nodes(
    graph: Graph,
    view: Any,
    names: list[str],
    ids: Mapping[str, Array],
    where: str,
    are_seeds: bool = False,
) -> Iterator[Carried]:
    for type_name in names:
        node_type = node_type_in(graph, type_name)
        for name, values in _tensors(view[type_name].data) if node_type in ids else ():
            code = f"{where}[{name!r}] = graph.ndata[{name!r}][{where}[dgl.NID]]"
            code = code if len(graph.node_types) == 1 else ""
            seeds = len(values) if are_seeds else 0
            yield Carried(node_type, name, values, ids[node_type], seeds=seeds, gathered_with=code)


def _of_edges(graph: Graph, part: Any, layer: Layer, where: str) -> Iterator[Carried]:
    for triple in part.canonical_etypes:
        edge_type = edge_type_in(graph, triple)
        edges = layer.edges[edge_type]
        for name, values in _tensors(part.edges[triple].data) if len(edges.src) else ():
            src = layer.sources[edge_type.src].take(edges.src, mode="clip")
            dst = layer.destinations[edge_type.dst].take(edges.dst, mode="clip")
            code = f"{where}[{name!r}] = graph.edata[{name!r}][{where}[dgl.EID]]"
            code = code if len(graph.edge_types) == 1 else ""
            yield Carried(edge_type, name, values, edges.ids, (src, dst), gathered_with=code)
