"""Subgraphs and walks, against PyG's own."""

import pytest
import torch
from torch_geometric import loader as loaders
from torch_geometric.nn import Node2Vec

import workbench as wb

GRAPH = wb.load(wb.example("power_law", num_nodes=300, num_edges=1500).edges(), directed=False)
LOADERS = {
    "induced": lambda d: loaders.NeighborLoader(d, [3, 2], batch_size=50, subgraph_type="induced"),
    "shadow": lambda d: loaders.ShaDowKHopSampler(d, 2, 3, batch_size=50),
    "saint": lambda d: loaders.GraphSAINTRandomWalkSampler(d, 20, walk_length=3, num_steps=3),
    "clusters": lambda d: loaders.ClusterLoader(loaders.ClusterData(d, 6, log=False), batch_size=2),
    "random": lambda d: loaders.RandomNodeLoader(d, 3),
}


def numbered():
    data = GRAPH.to_pyg()
    data.n_id = torch.arange(data.num_nodes)
    return data


@pytest.mark.parametrize("name", LOADERS)
def test_no_edge_is_missing_until_one_is_taken_out(name):
    loader = LOADERS[name](data := numbered())
    report = wb.audit_loader(loader)
    assert report.ok and "no edge among the nodes is missing" in report.checked, report

    batch = next(iter(loader))
    if name != "shadow":  # which keeps a subgraph for each seed
        theirs = sorted(batch.n_id[batch.edge_index].T.tolist())
        ours = wb.sample_subgraph(GRAPH, batch.n_id).to_pyg()
        assert sorted(ours.n_id[ours.edge_index].T.tolist()) == theirs
    batch.edge_index = batch.edge_index[:, 1:]
    if "e_id" in batch:
        batch.e_id = batch.e_id[1:]
    assert wb.audit(data, batch, scheme="induced").codes == {"missing-edge"}
    assert "missing-edge" not in wb.audit(data, batch).codes


@pytest.mark.parametrize("scheme", ["induced", "labor", "ladies", "walks"])
def test_our_schemes_export(scheme):
    sample = wb.sample(GRAPH, [0, 7], [1, 1], scheme=scheme, like="pyg")
    batch = sample.to_pyg()
    assert (
        GRAPH.edge_set().holds(*batch.n_id[batch.edge_index].numpy()).all()
        and batch.batch_size == 2
    )


def test_node2vec():
    model = Node2Vec(numbered().edge_index, 4, walk_length=6, context_size=3, num_nodes=302)
    report = wb.audit_loader(model.loader(batch_size=128))
    assert report.ok and "a walk ends only at a dead end" in report.checked, report
    assert report.codes == {"no-neighbors"}  # it stays on the isolated nodes
    positive, negative = model.sample(torch.arange(50))
    assert wb.audit(GRAPH, (positive, negative)).ok
    assert "phantom-edge" in wb.audit(GRAPH, negative.clamp(max=298), scheme="walks").codes
    assert wb.Workbench(model.loader(batch_size=128)).sample.walks.shape[1] == 3


@pytest.mark.parametrize("scheme", ["induced", "labor", "ladies"])
def test_an_export_raises_no_false_alarm(scheme):
    asked = {"fanouts": [3, 3], "scheme": scheme, "like": "default"}
    assert wb.audit(GRAPH, wb.sample(GRAPH, [0, 1, 33], **asked).to_pyg(), **asked).ok
    pipeline = wb.Pipeline.from_seeds(range(40)).batch(8).sample(GRAPH, **asked)
    assert wb.audit_loader(pipeline.map(lambda sample: sample.to_pyg())).ok


def test_walks_on_other_edges_are_not_blamed_on_the_neighbor_sampler():
    edges = numbered().edge_index
    loader = Node2Vec(edges, 4, walk_length=6, context_size=3, num_nodes=302).loader(batch_size=64)
    half = wb.Graph.from_edges(*edges[:, ::2], num_nodes=302)
    report = wb.audit_loader(loader, graph=half)
    assert "phantom-edge" in report.codes and "pyg-lib" not in str(report)


def test_shadows_neighbors_are_not_called_seeds():
    loader = loaders.ShaDowKHopSampler(numbered(), 2, 3, torch.arange(200), batch_size=32)
    leak = wb.audit_loader(loader, held_out_nodes=range(200, 290))["held-out-leak"]
    assert "seeds" not in leak.message


@pytest.mark.parametrize(("name", "is_told"), [("shadow", True), ("induced", False)])
def test_a_redraw_by_another_rule_says_so(name, is_told):
    bench = wb.Workbench(LOADERS[name](numbered()))
    console, bench.random_state = bench.widget(), 2
    assert ("a subgraph of its own" in str(console.viewer.screen["notice"])) == is_told
    bench.pin(False)
    assert console.viewer.screen["notice"] is None


def test_a_subgraph_that_lost_a_few_edges_is_not_called_reversed():
    data = numbered()
    for state in range(30):
        torch.manual_seed(state)
        batch = next(iter(LOADERS["induced"](data)))
        kept = torch.rand(batch.num_edges) > 0.4
        batch.edge_index, batch.e_id = batch.edge_index[:, kept], batch.e_id[kept]
        assert "reversed-edges" not in wb.audit(data, batch).codes
