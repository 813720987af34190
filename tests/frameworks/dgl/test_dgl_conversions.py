"""DGL's and GraphBolt's graphs in, and real layers on what comes out."""

import dgl
import dgl.graphbolt as gb
import pytest
import torch
from dgl.nn import HeteroGraphConv, SAGEConv

import workbench as wb
from tests.io.support import pairs
from tests.support import refused

SRC, DST = [3, 0, 3, 1], [1, 1, 1, 0]


def plain(idtype=torch.int64):
    graph = dgl.graph((SRC, DST), num_nodes=6, idtype=idtype)
    graph.ndata.update(feat=torch.rand(6, 3), label=torch.arange(6))
    graph.edata.update(weight=torch.tensor([1.0, 2, 3, 4]), cost=torch.rand(4, 1))
    return graph


def typed():
    edges = {("user", "buys", "item"): (SRC, DST), ("item", "rev_buys", "user"): (DST, SRC)}
    graph = dgl.heterograph(edges, {"user": 5, "item": 2, "shop": 1})
    graph.ndata["feat"] = {name: torch.rand(graph.num_nodes(name), 3) for name in graph.ntypes}
    return graph


def edges_of(graph, edge_type):
    return list(zip(*(ids.tolist() for ids in graph.edges(etype=edge_type)), strict=True))


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_a_graph_comes_back_as_it_was(idtype):
    original = plain(idtype)
    graph = wb.load(original.formats("csc"))
    assert (graph.num_nodes, f"torch.{graph.id_dtype}") == (6, str(idtype))
    back = graph.to_dgl()
    assert (back.idtype, edges_of(back, None)) == (idtype, edges_of(original, None))
    for ours, theirs in ((back.ndata, original.ndata), (back.edata, original.edata)):
        assert ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)
    assert wb.load(original, weight="cost").weights.shape == (4,)


def test_a_heterograph_comes_back_as_it_was():
    original = typed()
    back = wb.load(original).to_dgl()
    assert [back.num_nodes(name) for name in original.ntypes] == [2, 1, 5]
    assert all(edges_of(back, t) == edges_of(original, t) for t in original.canonical_etypes)


@pytest.mark.parametrize(("make", "homogeneous"), [(plain, True), (plain, False), (typed, False)])
def test_graphbolt_keeps_the_original_edge_ids(make, homogeneous):
    original = make()
    fused = gb.from_dglgraph(original, homogeneous, include_original_edge_id=True)
    graph, expected = wb.load(fused), wb.load(original)
    assert (graph.num_nodes, set(graph.edge_types)) == (
        expected.num_nodes,
        set(expected.edge_types),
    )
    assert all(pairs(graph, t) == pairs(expected, t) for t in graph.edge_types)


def test_graphbolt_without_them_numbers_edges_as_it_stores_them():
    indptr, indices = torch.tensor([0, 1, 3, 3]), torch.tensor([1, 2, 0], dtype=torch.int32)
    attributes = {"p": torch.tensor([1.0, 2, 3])}
    fused = gb.fused_csc_sampling_graph(indptr, indices, edge_attributes=attributes)
    graph = wb.load(fused, weight="p")
    assert (pairs(graph), graph.id_dtype) == ([(1, 0), (2, 1), (0, 1)], "int32")
    assert graph.weights.tolist() == [1, 2, 3]


def test_a_block_is_no_graph():
    refused("invalid-argument", wb.load, dgl.to_block(plain()))


@pytest.mark.parametrize("id_dtype", ["int8", "int64"])
def test_layers_give_the_seeds_what_the_whole_graph_would(id_dtype):
    graph = wb.example("tiny").astype(id_dtype)
    sources = graph, wb.sample(graph, [0, 4], [-1, -1])
    whole, blocks = (source.to_dgl(features=["stock", "price"]) for source in sources)
    layers = SAGEConv(2, 4, "mean"), SAGEConv(4, 3, "mean")

    def forward(graphs):
        hidden = graphs[0].srcdata["feat"]
        for layer, part in zip(layers, graphs, strict=True):
            hidden = layer(part, hidden, part.edata["weight"])
        return hidden

    torch.testing.assert_close(forward(blocks), forward([whole, whole])[[0, 4]])
    assert blocks[-1].dstdata[dgl.NID].tolist() == [0, 4]


def test_feat_holds_only_the_columns_that_are_named():
    graph = wb.Graph.from_edges([0], [1], node_data={"age": [30, 40], "is_fraud": [0, 1]})
    assert set(graph.to_dgl().ndata) == {"age", "is_fraud"}
    assert "feat" not in wb.sample(graph, [1], [1]).to_dgl()[0].srcdata
    subgraph = wb.sample(graph, [1], [1], scheme="induced").to_dgl(features=["age"])
    assert subgraph.ndata["feat"].tolist() == [[40], [30]]


@pytest.mark.parametrize("like", ["dgl", "pyg", "graphlearn"])
def test_blocks_chain_and_hold_the_hops(like):
    sample = wb.sample(wb.example("tiny"), [1, 9], [2, 3], like=like)
    outer, inner = blocks = sample.to_dgl()
    assert torch.equal(outer.dstdata[dgl.NID], inner.srcdata[dgl.NID])
    for block, hop in zip(blocks[::-1], sample.hops, strict=True):
        ends = [block.srcdata[dgl.NID][ids].tolist() for ids in block.edges()]
        expected = [hop.src.tolist(), hop.dst.tolist()]
        assert ends == (expected[::-1] if like == "graphlearn" else expected)
        assert block.edata[dgl.EID].tolist() == hop.edge_ids.tolist()


@pytest.mark.parametrize("direction", ["in", "out"])
def test_a_typed_sample_runs_through_a_typed_layer(direction):
    [block] = wb.sample(wb.load(typed()), {"item": [1]}, [2], direction=direction).to_dgl()
    layer = HeteroGraphConv({name: SAGEConv(3, 4, "mean") for name in block.etypes})
    assert layer(block, block.srcdata["feat"])["item"].shape == (1, 4)
