"""Subgraphs, LABOR and walks, against DGL's own."""

import dgl
import dgl.dataloading as dl
import dgl.graphbolt as gb
import numpy as np
import pytest
import torch

import workbench as wb

KARATE = wb.example("karate")
LARGE = wb.example("power_law", num_nodes=600, num_edges=9000)


def loader(sampler, seeds=None, size=64):
    return dl.DataLoader(
        LARGE.to_dgl(), torch.arange(256) if seeds is None else seeds, sampler, batch_size=size
    )


def is_checked(report):
    return report.ok and not [
        what for what in report.unchecked if "rule" in what or "counts" in what
    ]


def test_their_loaders_are_held_to_their_own_rules():
    for each in (
        loader(dl.LaborSampler([4, 3])),
        loader(dl.LaborSampler([4, 3], layer_dependency=True)),
        loader(dl.ShaDowKHopSampler([3, 2])),
        loader(dl.SAINTSampler("walk", (20, 3)), torch.arange(3), 1),
    ):
        assert is_checked(report := wb.audit_loader(each)), report
    assert (
        "the counts"
        in wb.audit_loader(loader(dl.LaborSampler([4], importance_sampling=1))).unchecked
    )

    stored = gb.from_dglgraph(LARGE.to_dgl(), is_homogeneous=True)
    items = gb.ItemSampler(gb.ItemSet(torch.arange(256), names="seeds"), batch_size=64)
    assert is_checked(report := wb.audit_loader(items.sample_layer_neighbor(stored, [4, 3]))), (
        report
    )


def test_a_shadow_sampler_that_loses_an_edge_and_rows_that_pass_for_labor():
    class Lossy(dl.ShaDowKHopSampler):
        def sample(self, graph, seeds, exclude_eids=None):
            inputs, outputs, part = super().sample(graph, seeds)
            part.remove_edges([0])
            return inputs, outputs, part

    assert "missing-edge" in wb.audit_loader(loader(Lossy([3, 2]))).codes
    batch = next(iter(loader(dl.NeighborSampler([4]))))
    assert "missing-edge" in wb.audit(LARGE, batch, fanouts=[4], scheme="labor").codes


def test_shadow_with_every_neighbor_is_our_subgraph():
    graph = KARATE.to_dgl()
    theirs = dl.ShaDowKHopSampler([-1]).sample(graph, torch.tensor([5, 33]))[-1]
    ours = wb.sample(KARATE, [5, 33], [-1], scheme="induced").to_dgl()
    assert sorted(ours.edata[dgl.EID].tolist()) == sorted(theirs.edata[dgl.EID].tolist())
    assert not wb.audit(graph, ours, scheme="induced").codes


def test_labor_has_dgls_chances_and_sizes():
    graph, seeds, sampler, runs = KARATE.to_dgl(), [0, 1, 2, 32, 33], dl.LaborSampler([3]), 1500
    blocks = [sampler.sample(graph, torch.tensor(seeds))[-1][0] for _ in range(runs)]
    ours = [wb.sample(KARATE, seeds, [3], scheme="labor", random_state=n) for n in range(runs)]
    edge_ids = [b.edata[dgl.EID].numpy() for b in blocks], [s.hops[0].edge_ids for s in ours]
    shares = [np.bincount(np.concatenate(ids), minlength=156) / runs for ids in edge_ids]
    assert abs(shares[0] - shares[1]).max() < 0.085
    sizes = np.mean([b.num_src_nodes() for b in blocks]), np.mean([s.num_nodes for s in ours])
    assert sizes[0] == pytest.approx(sizes[1], abs=0.5)


@pytest.mark.parametrize("sampler", [dl.LaborSampler([3]), dl.ShaDowKHopSampler([3])])
def test_a_sweep_and_the_screen_redraw_them(sampler):
    def model(batch):
        part = batch[-1][0] if isinstance(batch[-1], list) else batch[-1]
        return part.in_degrees()[: len(batch[1]), None].float()

    errors = wb.sweep(model, loader(sampler), [[2], [-1]], forward=lambda m, b: m(b)).table["error"]
    assert errors.iloc[0] > 0 == errors.iloc[1]
    bench = wb.Workbench(loader(sampler))
    bench.fanouts = [5]
    assert bench.sample.backend and bench.sample.scheme in ("labor", "induced")


def random_walk(graph, length, random_state):
    theirs = graph.to_dgl()
    dgl.seed(random_state)
    prob = None if graph.weights is None else "weight"
    return lambda seeds: dgl.sampling.random_walk(
        theirs, torch.tensor(seeds), length=length, prob=prob
    )


def node2vec(graph, length, random_state):
    theirs = graph.to_dgl()
    dgl.seed(random_state)
    return lambda seeds: dgl.sampling.node2vec_random_walk(
        theirs, torch.tensor(seeds), 0.5, 2, length
    )


def test_dgls_walks_have_the_chances_that_ours_have():
    options = {"scheme": "walks", "progress": False}
    for strategy in ("uniform", "weighted"):
        assert not wb.check_sampler(random_walk, strategy=strategy, **options).codes
    assert not wb.check_sampler(node2vec, p=0.5, q=2, **options).codes
    for wrong in ({}, {"p": 0.5, "q": 2, "q_direction": "forward"}):
        assert wb.check_sampler(node2vec, **wrong, **options).codes == {"biased-draws"}


def test_node2vec_on_a_directed_graph_looks_the_way_that_dgl_does():
    graph, seeds = wb.Graph.from_edges([0, 1, 1, 2, 0, 3], [1, 2, 3, 0, 3, 3]), [0] * 4000
    dgl.seed(0)
    theirs = dgl.sampling.node2vec_random_walk(graph.to_dgl(), seeds, 1, 100, 2).numpy()
    for walks in (theirs, wb.sample_walks(graph, seeds, 2, q=100).walks):
        assert (walks[walks[:, 1] == 1, 2] == 2).mean() > 0.97


def test_random_walk_as_it_is_returned():
    graph, seeds = KARATE.to_dgl(), torch.arange(34)
    for options in ({}, {"return_eids": True}):
        assert is_checked(
            wb.audit(graph, dgl.sampling.random_walk(graph, seeds, length=5, **options))
        )
    ended = wb.audit(graph, dgl.sampling.random_walk(graph, seeds, length=5, restart_prob=0.5))
    assert ended.ok and "restart_prob" in ended.unchecked["the rule of walks"]
    walks, types = dgl.sampling.random_walk(graph, seeds, length=5)
    walks[3, 5] = walks[3, 4]
    assert wb.audit(graph, (walks, types)).codes == {"phantom-edge"}


def test_metapaths_and_pinsage():
    users, items = [0, 0, 1, 1, 2, 3], [0, 1, 1, 2, 2, 3]
    graph = dgl.heterograph(
        {("user", "buys", "item"): (users, items), ("item", "sold", "user"): (items, users)}
    )
    walked = dgl.sampling.random_walk(graph, [0, 1, 3], metapath=["buys", "sold"] * 2)
    assert not wb.audit(graph, walked).codes and wb.Workbench(wb.as_sample(graph, walked)).widget()

    frontier = dgl.sampling.PinSAGESampler(graph, "item", "user", 2, 0.5, 50, 2)(
        torch.tensor([0, 1])
    )
    assert not wb.audit(graph, frontier, seeds=[0, 1], fanouts=[2]).codes
    assert wb.audit(graph, frontier, seeds=[0], fanouts=[1]).codes == {
        "malformed-batch",
        "fanout-exceeded",
    }
    frontier.add_edges([3], [0])
    assert wb.audit(graph, frontier).codes == {"phantom-edge"}


def test_edge_ids_tell_a_relation_from_one_that_contains_it():
    edges = {("u", "buys", "i"): ([0, 1], [0, 1]), ("u", "adores", "i"): ([0, 0, 1], [1, 0, 1])}
    graph = dgl.heterograph(edges)
    assert wb.audit(
        graph, dgl.sampling.random_walk(graph, [0, 1], metapath=["buys"], return_eids=True)
    ).ok


@pytest.mark.parametrize("mode", ["node", "edge"])
def test_saint_can_be_read_after_it_has_drawn(mode):
    batches = loader(dl.SAINTSampler(mode, 40), torch.arange(3), 1)
    next(iter(batches))
    assert is_checked(report := wb.audit_loader(batches)), report


def test_blocks_of_out_edges_are_read_as_they_were_exported():
    graph = wb.Graph.from_edges([0, 1, 2, 0], [1, 2, 3, 2], weights=[1.0, 2.0, 3.0, 4.0])
    blocks = wb.sample(graph, [0], [2, 2], direction="out").to_dgl()
    report = wb.audit(graph.to_dgl(), blocks, fanouts=[2, 2], direction="out")
    assert not report.codes and is_checked(report), report
    assert "reversed-edges" in wb.audit(graph.to_dgl(), blocks).codes
    assert not wb.audit(graph, wb.sample_walks(graph, [0], 2).to_dgl(), scheme="walks").codes
    inward = wb.sample(graph, [3], [2, 2]).to_dgl()
    assert "reversed-edges" in wb.audit(graph, inward, direction="out").codes
