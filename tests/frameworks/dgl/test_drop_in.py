"""``workbench.dgl.NeighborSampler`` in DGL's own loader, with DGL's sampler as the judge."""

import inspect
import pickle

import dgl
import numpy as np
import pytest
import torch
from dgl.dataloading import DataLoader, as_edge_prediction_sampler, negative_sampler

import workbench as wb
from tests.frameworks.planted import faults
from tests.frameworks.ranks import in_two_ranks
from workbench.adapters.dgl.drop_in import NeighborSampler
from workbench.adapters.torch import serving

Theirs = dgl.dataloading.NeighborSampler
UNFUSED = {"fused": False} if "fused" in inspect.signature(Theirs).parameters else {}
TYPES = [("user", "buys", "item"), ("item", "rev_buys", "user"), ("user", "knows", "user")]


@pytest.fixture(autouse=True)
def our_gather_from_a_megabyte(monkeypatch):
    monkeypatch.setattr(serving, "MANY_BYTES", 2**20)


def graph_of(kind="plain", dtype=torch.int64, width=4):
    torch.manual_seed(0)

    def ends():
        return torch.randint(38, (200,)), torch.randint(38, (200,))

    if kind == "typed":
        g = dgl.heterograph({t: ends() for t in TYPES}, {"user": 40, "item": 45, "shop": 2})
    else:
        g = dgl.graph(ends(), num_nodes=40)
    for name in g.ntypes:
        count = g.num_nodes(name)
        g.nodes[name].data.update(feat=torch.randn(count, width), label=torch.arange(count) % 3)
    for triple in g.canonical_etypes:
        chances = torch.rand(200) * (torch.rand(200) > 0.2)
        g.edges[triple].data.update(p=chances, m=chances > 0.5)
    g = g.astype(dtype)
    return g.formats("csc") if kind == "csc" else g


def seeds_of(g, name="user"):
    ids = torch.tensor([39, 3, 17, 8, 0, 21], dtype=g.idtype)
    return ids if g.is_homogeneous else {name: ids}


def contents(block):
    """Return all that a block holds, by global id. DGL numbers the sources in no fixed order."""
    found = {"dtype": block.idtype, "types": (block.srctypes, block.dsttypes)}
    for name in block.dsttypes:
        found["dst", name] = {
            k: (v.dtype, v.tolist()) for k, v in block.dstnodes[name].data.items()
        }
        data = block.srcnodes[name].data
        assert data[dgl.NID][: block.num_dst_nodes(name)].tolist() == found["dst", name][dgl.NID][1]
        order, known = data[dgl.NID].argsort(), block.dstnodes[name].data[dgl.NID].argsort()
        found["src", name] = {k: (v.dtype, v[order].tolist()) for k, v in data.items()}
        found["dst", name] = {k: v[known].tolist() for k, v in block.dstnodes[name].data.items()}
    for triple in block.canonical_etypes:
        (src, dst), data = block.edges(etype=triple), dict(block.edges[triple].data)
        data["src"] = block.srcnodes[triple[0]].data[dgl.NID][src.long()]
        data["dst"] = block.dstnodes[triple[2]].data[dgl.NID][dst.long()]
        found[triple] = {k: (v.dtype, v[data[dgl.EID].argsort()].tolist()) for k, v in data.items()}
    return found


def compare(g, items, wrap=lambda sampler: sampler, workers=0, fanouts=(-1, -1), **options):
    samplers = NeighborSampler(fanouts, **options), Theirs(fanouts, **options, **UNFUSED)
    loaders = [DataLoader(g, items, wrap(s), batch_size=4, num_workers=workers) for s in samplers]
    for ours, theirs in zip(*loaders, strict=True):
        assert [*map(contents, ours[-1])] == [*map(contents, theirs[-1])]
        assert str(ours[1]) == str(theirs[1]) and str(ours[0]) == str(ours[-1][0].srcdata[dgl.NID])


@pytest.mark.parametrize("least", [0, 10**9], ids=["numba", "numpy"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("kind", ["plain", "typed", "csc"])
@pytest.mark.parametrize("options", [{}, {"prob": "p"}, {"mask": "m"}, {"fanouts": [99]}], ids=str)
def test_with_every_neighbor_the_blocks_are_dgls(kind, dtype, options, least, monkeypatch):
    monkeypatch.setattr(serving, "MANY_EDGES", least)
    compare(g := graph_of(kind, dtype), seeds_of(g), **options)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", ["plain", "typed"])
@pytest.mark.parametrize("prefetches", [False, True])
def test_wide_features_lazy_or_prefetched(kind, workers, prefetches):
    def named(key, name):
        return {key: [name]} if kind == "typed" else [name]

    options = {
        "prefetch_node_feats": named("user", "feat"),
        "prefetch_labels": named("user", "label"),
        "prefetch_edge_feats": named("knows", "p"),
    }
    g = graph_of(kind, width=12_000)
    compare(g, seeds_of(g), workers=workers, **(options if prefetches else {}))


def test_a_saved_block_needs_no_workbench_and_its_features_are_torchs_own():
    g = graph_of(width=30_000)
    (block, _) = NeighborSampler([-1, -1]).sample(g, seeds_of(g))[2]
    assert len(block.srcdata["feat"].resize_(99, 30_000)) == 99
    assert b"workbench" not in pickle.dumps(block)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_an_edit_of_some_ids_changes_no_others(dtype):
    g, seeds = graph_of(dtype=dtype), seeds_of(graph_of(dtype=dtype))
    inputs, outputs, blocks = NeighborSampler([2, 2]).sample(g, seeds)
    views = blocks[0].dstdata, blocks[1].srcdata, blocks[1].dstdata
    before = [view[dgl.NID].clone() for view in views]
    inputs += 10
    for view, ids in zip(views, before, strict=True):
        assert torch.equal(view["label"], ids.long() % 3) and torch.equal(view[dgl.NID], ids)
        view[dgl.NID].add_(10)
    assert torch.equal(outputs, seeds_of(g))


def test_fanouts_by_type():
    fanouts = [{"buys": -1, "rev_buys": 0, "knows": -1}, {"buys": 0, "rev_buys": -1, "knows": 0}]
    compare(g := graph_of("typed"), seeds_of(g), fanouts=fanouts)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("kind", ["plain", "typed"])
def test_links_leave_out_their_own_edges(kind, dtype):
    g = graph_of(kind, dtype)
    compare(g, seeds_of(g, "buys"), lambda s: as_edge_prediction_sampler(s, exclude="self"))


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("kind", ["plain", "typed"])
@pytest.mark.parametrize(
    "options",
    [{}, {"replace": True}, {"prob": "p"}, {"fanouts": [0, 2]}, {"edge_dir": "out"}],
    ids=str,
)
def test_the_audit_finds_none_of_dgls_bugs(kind, dtype, options):
    g, sampler = graph_of(kind, dtype), NeighborSampler(**{"fanouts": [2, 2], **options})
    report = wb.audit_loader(DataLoader(g, seeds_of(graph_of(kind)), sampler, batch_size=2))
    assert faults(report) <= {"unreached-type"} and "the features (" in " ".join(report.checked), (
        report
    )


def test_the_audit_of_links():
    g = dgl.add_reverse_edges(dgl.to_simple(graph_of()).remove_self_loop())
    g, count = g, g.num_edges()
    sampler = as_edge_prediction_sampler(
        NeighborSampler([2, 2]),
        exclude="reverse_id",
        reverse_eids=torch.arange(count).roll(count // 2),
        negative_sampler=negative_sampler.Uniform(1),
    )
    report = wb.audit_loader(DataLoader(g, torch.arange(count), sampler, batch_size=32))
    assert (
        faults(report) <= {"false-negative", "target-leak"} and "fanout-short" not in report.codes
    )


def test_out_edges_are_the_in_edges_of_the_reversed_graph():
    g = graph_of("typed")
    ours = NeighborSampler([-1, -1], edge_dir="out").sample(g, seeds_of(g))[2]
    theirs = Theirs([-1, -1], **UNFUSED).sample(dgl.reverse(g, copy_edata=True), seeds_of(g))[2]
    assert [*map(contents, ours)] == [*map(contents, theirs)]


@pytest.mark.parametrize("strategy", ["uniform", "weighted"])
def test_check_sampler_passes(strategy):
    def make_sampler(graph, fanouts, random_state):
        torch.manual_seed(random_state)
        g = dgl.graph(tuple(map(torch.tensor, graph.edges())), num_nodes=graph.num_nodes)
        if strategy == "weighted":
            g.edata["w"] = torch.tensor(graph.weights)
        sampler = NeighborSampler(fanouts, prob="w" if g.edata else None)
        return lambda seeds: sampler.sample(g, torch.tensor(seeds))

    report = wb.check_sampler(make_sampler, like="dgl", strategy=strategy, progress=False)
    assert report.ok, report


def test_edits_of_the_graph_are_seen():
    g, sampler = graph_of(), NeighborSampler([-1], prob="p")
    assert sampler.sample(g, torch.tensor([3]))[2][0].num_edges()
    g.edata["p"].zero_()
    assert not sampler.sample(g, torch.tensor([3]))[2][0].num_edges()
    g.add_edges([39], [3], {"p": torch.ones(1)})
    assert sampler.sample(g, torch.tensor([3]))[0].tolist() == [3, 39]


@pytest.mark.parametrize("view", [lambda p: p.data, lambda p: p.numpy()], ids=["data", "numpy"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bool])
def test_edits_that_torch_does_not_count_are_seen_on_a_large_graph(view, dtype):
    g = dgl.graph((torch.arange(300_000), torch.arange(300_000) // 3))
    g.edata["p"], sampler = torch.ones(300_000, dtype=dtype), NeighborSampler([3], prob="p")
    for values in ([1, 1, 1], [0, 1, 0], [1, 0, 0]):
        view(g.edata["p"])[21:24] = view(torch.tensor(values, dtype=dtype))
        (block,) = sampler.sample(g, torch.tensor([7]))[2]
        assert block.edata[dgl.EID].tolist() == (21 + np.flatnonzero(values)).tolist()
    g.edata["p"] = torch.zeros(300_000)
    assert not sampler.sample(g, torch.tensor([7]))[2][0].num_edges()


@pytest.mark.parametrize("kind", [NeighborSampler, Theirs])
def test_watch_judges_by_weights_that_were_edited_within_the_epoch(kind):
    g = graph_of()
    sampler = kind([2], prob="p", **UNFUSED)
    for _ in (watched := wb.watch(DataLoader(g, g.nodes(), sampler, batch_size=8))):
        g.edata["p"].numpy()[:] = g.edata["p"] == 0
    assert not faults(watched.report), watched.report


@pytest.mark.parametrize(
    ("seeds", "options", "words"),
    [
        ([40], {}, "40"),
        ([-1], {}, "-1"),
        ([0.5], {}, "0.5"),
        ([True], {}, "True"),
        ([1], {"prob": "P"}, "'p'"),
    ],
)
def test_bad_input_is_refused(seeds, options, words):
    with pytest.raises(wb.WorkbenchError, match=words):
        NeighborSampler([2], **options).sample(graph_of(), torch.tensor(seeds))


def epochs(rank=None, **options):
    g = graph_of()
    loader = DataLoader(g, g.nodes(), NeighborSampler([2]), batch_size=20, **options)
    np.random.seed(0)  # noqa: NPY002 - DGL shuffles with it
    return [[blocks[0].edata[dgl.EID].tolist() for *_, blocks in loader] for _ in range(2)]


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
)
def test_epochs_differ_and_repeat(options):
    first, second = epochs(**options)
    assert first != second and epochs(**options) == [first, second]


def draw_in_rank(rank):
    g = graph_of()
    shared = DataLoader(g, g.nodes(), NeighborSampler([2]), batch_size=20, use_ddp=True)
    return epochs(), epochs(num_workers=1), [seeds.tolist() for _, seeds, _ in shared]


def test_two_ranks_with_one_seed_draw_differently(tmp_path):
    first, second = in_two_ranks(draw_in_rank, tmp_path)
    assert first[0] != second[0] and first[1] != second[1]
    assert sorted(first[2][0] + second[2][0]) == [*range(40)]


def test_a_graph_that_may_keep_only_its_edge_list():
    graph = dgl.graph(([1, 2], [0, 0])).formats("coo")
    inputs, _, _ = NeighborSampler([-1]).sample(graph, torch.tensor([0]))
    assert inputs.tolist() == [0, 1, 2]
