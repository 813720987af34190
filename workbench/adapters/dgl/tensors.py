"""The ``ndata`` and ``edata`` of DGL's graphs, blocks and subgraphs."""

from collections.abc import Iterator, Mapping
from typing import Any

from workbench.adapters.dgl.batches import DGL_ID, is_graph, read_edges, read_layer, read_nodes
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.job.batch.hops import Layer
from workbench.job.batch.reading import Reading, edge_type_in, node_type_in
from workbench.job.batch.tensors import Carried, Key, has_numeric_rows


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
    return ((name, data[name]) for name in names if has_numeric_rows(data[name]))


def batch_tensors(batch: Any, graph: Graph, reading: Reading, source: Any) -> Iterator[Carried]:
    items = batch if isinstance(batch, list | tuple) else [batch]
    parts = [*items[:-1], *items[-1]] if isinstance(items[-1], list | tuple) else items
    blocks = [part for part in parts if is_graph(part) and part.is_block]
    tables = reading.batch.nodes  # every block's nodes are the first of these
    for hop, block in enumerate(blocks[::-1]):
        sides = (
            ("block.dstdata", block.dstnodes, block.dsttypes, block.num_dst_nodes, hop == 0),
            (
                "block.srcdata",
                block.srcnodes,
                block.srctypes,
                block.num_src_nodes,
                block is blocks[0],
            ),
        )
        for where, view, names, count, is_read in sides:
            has_seeds = hop == 0 and where == "block.dstdata" and not reading.request.targets
            for name in names:
                ids = tables[node_type_in(graph, name)].ids[: count(name)]
                data = view[name].data if is_read else _gathered(view[name].data)
                yield from _of_nodes(graph, name, data, ids, where, len(ids) * has_seeds)
        if _has_edge_tensors(block):
            layer, is_turned = read_layer(graph, blocks, hop), reading.batch.direction == "out"
            yield from _of_edges(graph, block, layer, "block.edata", is_turned=is_turned)
    for part in (part for part in parts if is_graph(part) and not part.is_block):
        if DGL_ID in part.nodes[part.ntypes[0]].data:  # a subgraph, or the pairs to predict
            nodes = read_nodes(graph, part.nodes, part.ntypes, "the subgraph")
            for name in part.ntypes:
                ids = nodes[node_type_in(graph, name)]
                yield from _of_nodes(graph, name, part.nodes[name].data, ids, "subgraph.ndata")
            layer = Layer(nodes, nodes, read_edges(graph, part, None))
            yield from _of_edges(graph, part, layer, "subgraph.edata")


def _gathered(data: Any) -> dict[str, Any]:
    """Leave out what DGL would gather only on first use. Between the layers nothing asks for it."""
    columns = data._graph._node_frames[data._ntid]._columns
    return {name: data[name] for name in data if getattr(columns[name], "index", None) is None}


def _has_edge_tensors(part: Any) -> bool:
    return any(name != DGL_ID for t in part.canonical_etypes for name in part.edges[t].data)


def _of_nodes(
    graph: Graph, type_name: str, data: Mapping[str, Any], ids: Array, where: str, seeds: int = 0
) -> Iterator[Carried]:
    node_type = node_type_in(graph, type_name)
    for name, values in _tensors(data):
        code = f"{where}[{name!r}] = graph.ndata[{name!r}][{where}[dgl.NID]]"
        code = code if len(graph.node_types) == 1 else ""
        yield Carried(node_type, name, values, ids, seeds=seeds, gathered_with=code)


def _of_edges(
    graph: Graph, part: Any, layer: Layer, where: str, *, is_turned: bool = False
) -> Iterator[Carried]:
    for triple in part.canonical_etypes:
        edge_type = edge_type_in(graph, triple)
        edges = layer.edges[edge_type]
        for name, values in _tensors(part.edges[triple].data) if len(edges.src) else ():
            src = layer.sources[edge_type.src].take(edges.src, mode="clip")
            dst = layer.destinations[edge_type.dst].take(edges.dst, mode="clip")
            code = f"{where}[{name!r}] = graph.edata[{name!r}][{where}[dgl.EID]]"
            code = code if len(graph.edge_types) == 1 else ""
            ends = (dst, src) if is_turned else (src, dst)
            yield Carried(edge_type, name, values, edges.ids, ends, gathered_with=code)
