"""Loaders of every kind, right ones that must pass, and faults that need their true cause."""

import warnings

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch.utils.data import DistributedSampler
from torch_geometric import loader as loaders
from torch_geometric.data import TemporalData
from torch_geometric.data.lightning import LightningNodeData
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader
from torch_geometric.nn.models.tgn import LastNeighborLoader
from torch_geometric.testing import MyFeatureStore, MyGraphStore
from torch_geometric.utils import add_random_edge, dropout_edge

import workbench as wb
import workbench.pyg
from tests.checks.batch.support import BUYS, REV, alarms, only
from tests.frameworks.planted import is_whole
from workbench.adapters.pyg.sampler import DROP_IN

COVERAGE = "seeds lost or repeated"


def training(data, **options):
    return NeighborLoader(data, [4, 3], data.train_mask, batch_size=32, shuffle=True, **options)


def clusters(data, **options):
    return loaders.ClusterLoader(loaders.ClusterData(data, 6, log=False), batch_size=2, **options)


def in_stores(data):
    features, edges = MyFeatureStore(), MyGraphStore()
    typed = hasattr(data, "node_types")
    for name, store in data.node_items() if typed else [(None, data.stores[0])]:
        for key in {"x", "y"} & set(store.keys()):
            features.put_tensor(store[key], group_name=name, attr_name=key, index=None)
    for name, store in data.edge_items() if typed else [(None, data.stores[0])]:
        edges.put_edge_index(store.edge_index, edge_type=name, layout="coo", size=store.size())
    return features, edges


def movielens(shop):
    split = T.RandomLinkSplit(
        edge_types=BUYS,
        rev_edge_types=REV,
        disjoint_train_ratio=0.3,
        add_negative_train_samples=False,
    )
    train = split(shop)[0]
    links = {"edge_label_index": (BUYS, train[BUYS].edge_label_index)}
    labels = train[BUYS].edge_label
    return LinkNeighborLoader(
        train, [4, 3], **links, edge_label=labels, batch_size=16, shuffle=True
    )


def timed(data):
    data.time = torch.randperm(data.num_nodes)
    return training(data, time_attr="time", temporal_strategy="last")


def exported(data):
    seeds = wb.Pipeline.from_seeds(data.train_mask).shuffle().batch(32)
    return seeds.sample(data, [4, 3]).map(lambda sample: sample.to_pyg())


RIGHT = {
    "reddit": lambda d, _: training(d, num_workers=2, persistent_workers=True),
    "inference": lambda d, _: NeighborLoader(d, [-1], batch_size=128),
    "validation": lambda d, _: NeighborLoader(d, [4], d.val_mask, batch_size=32, shuffle=True),
    "mag": lambda _, s: NeighborLoader(s, [4, 3], "user", batch_size=16, shuffle=True),
    "movielens": lambda _, s: movielens(s),
    "temporal": lambda d, _: timed(d),
    "cluster-gcn": lambda d, _: clusters(d, shuffle=True),
    "proteins": lambda d, _: loaders.RandomNodeLoader(d, 4, shuffle=True),
    "typed parts": lambda _, s: loaders.RandomNodeLoader(s, 3, shuffle=True),
    "saint": lambda d, _: loaders.GraphSAINTRandomWalkSampler(
        d, 20, 2, num_steps=3, sample_coverage=5, log=False
    ),
    "stores": lambda d, _: NeighborLoader(in_stores(d), [4, 3], torch.arange(90), batch_size=32),
    "typed stores": lambda _, s: NeighborLoader(in_stores(s), [4, 3], "user", batch_size=32),
    "pipeline": lambda d, _: exported(d),
    "bidirectional": lambda d, _: training(d, subgraph_type="bidirectional"),
    "induced": lambda d, _: training(d, subgraph_type="induced"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_set_up_raises_no_alarm(name, papers, two_way_shop):
    report = wb.audit_loader(RIGHT[name](papers, two_way_shop))
    assert not alarms(report) and is_whole(report), report


def test_subgraph_loaders_are_held_to_the_graph_that_was_given(papers):
    for loader in (clusters(papers), loaders.RandomNodeLoader(papers, 4, shuffle=True)):
        assert COVERAGE in wb.audit_loader(loader).checked
        other = papers.clone()
        other.x = other.x.flip(0)
        evidence = only("misaligned-data", wb.audit_loader(loader, graph=other)).evidence
        assert evidence.details["owners"] == [299 - node for node in evidence.nodes]
    papers.n_id = torch.arange(300)
    watched = wb.watch(clusters(papers))
    assert len(list(watched)) == 3 and is_whole(watched.report)


def test_edges_that_were_sorted_without_their_attributes(papers):
    ordered = papers.sort(sort_by_row=False)
    assert is_whole(wb.audit_loader(training(ordered), graph=papers))
    ordered.edge_attr = papers.edge_attr
    only("misaligned-data", wb.audit_loader(training(ordered), graph=papers))


def test_stores_with_times(papers):
    papers.time = torch.randperm(300)
    src, dst = papers.edge_index
    papers.edge_index = papers.edge_index[:, (dst * 300 + papers.time[src]).argsort()]
    features, edges = in_stores(papers)[0], MyGraphStore()
    features.put_tensor(papers.time, group_name=None, attr_name="time", index=None)
    ends = tuple(papers.edge_index.contiguous())
    edges.put_edge_index(ends, edge_type=None, layout="coo", size=(300, 300), is_sorted=True)
    loader = NeighborLoader((features, edges), [3, 3], torch.arange(50), time_attr="time")
    report = wb.audit_loader(loader)
    assert not report.codes and "every edge is at or before its seed's time" in report.checked


def test_a_feature_store_is_compared(papers):
    def shift(batch):
        batch.x = batch.x.roll(1, 0)
        return batch

    loader = NeighborLoader(
        in_stores(papers), [4], torch.arange(90), batch_size=32, transform=shift
    )
    only("misaligned-data", wb.audit_loader(loader))


def with_edges(change):
    def transform(batch):
        batch.edge_index = change(batch.edge_index)[0]
        return batch

    return transform


@pytest.mark.parametrize(
    "transform",
    [
        T.AddSelfLoops(),
        T.AddRemainingSelfLoops(),
        T.ToUndirected(),
        T.Compose([T.ToUndirected(), T.AddSelfLoops()]),
        T.TwoHop(),
        T.VirtualNode(),
        with_edges(add_random_edge),
        with_edges(dropout_edge),
    ],
)
def test_a_transform_may_add_or_drop_edges(papers, transform):
    del papers.edge_attr
    report = wb.audit_loader(training(papers, transform=transform))
    assert not alarms(report), report
    assert any("transform" in why for why in report.unchecked.values())


@pytest.mark.parametrize("transform", [T.AddSelfLoops(), T.ToUndirected()])
def test_a_transform_does_not_hide_the_samplers_faults(papers, transform):
    del papers.edge_attr
    seeds = torch.tensor([5, 5, *range(10, 40)])
    loader = NeighborLoader(papers, [4, 3], seeds, batch_size=32, transform=transform)
    assert "phantom-edge" in wb.audit_loader(loader).codes


def test_added_edges_without_their_attributes(papers):
    report = wb.audit_loader(training(papers, transform=T.AddSelfLoops()))
    assert report.ok and report["misaligned-data"].evidence.argument == "edge_attr"
    assert not wb.audit_loader(training(papers, transform=T.AddSelfLoops("edge_attr"))).codes


def test_any_iterable_needs_only_the_graph(papers):
    batches = list(training(papers))
    assert "graph=" in only("unsupported-loader", wb.audit_loader(batches)).fixes[0].code
    for graph in (papers, wb.load(papers)):
        assert is_whole(wb.audit_loader(({"batch": b, "n": 1} for b in batches), graph=graph))
    only("unsupported-loader", wb.audit_loader([(b.x, b.y) for b in batches], graph=papers))


def test_lightning(papers):
    import pytorch_lightning as pl

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(12, 1)

        def training_step(self, batch, _):
            assert (COVERAGE in watched.report.checked) == (self.global_step >= 3)
            return self.layer(batch.x).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    module = LightningNodeData(papers, num_neighbors=[4, 3], batch_size=32)
    assert is_whole(wb.audit_loader(module))
    watched = wb.watch(module.train_dataloader())
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    pl.Trainer(max_epochs=2, **quiet).fit(Model(), watched)
    assert watched.report.checked[0] == "8 batches" and not watched.report.codes


def test_ranks(papers):
    def rank(seeds, **options):
        return NeighborLoader(papers, [3], seeds, batch_size=16, **options)

    def together(first, *others):
        return wb.audit_loader(first, other_ranks=others)

    seeds = papers.train_mask.nonzero().flatten()[:65]
    found = only("uneven-ranks", together(*map(rank, seeds.split([17, 17, 17, 14]))))
    assert found.evidence.details["batches"] == [2, 2, 2, 1]
    only("epoch-coverage", together(rank(seeds), rank(seeds)))
    assert not together(*(rank(seeds[:64][r::4]) for r in range(4))).codes
    for drop in (False, True):
        shares = [DistributedSampler(seeds, 4, r, drop_last=drop) for r in range(4)]
        report = together(*(rank(seeds, sampler=share) for share in shares))
        assert not report.codes and COVERAGE in report.checked
    shares = [DistributedSampler(seeds, 4, r, seed=r) for r in range(4)]
    only("epoch-coverage", together(*(rank(seeds, sampler=share) for share in shares)))
    links = [
        LinkNeighborLoader(papers, [0], part, batch_size=8)
        for part in papers.edge_index[:, :32].chunk(2, 1)
    ]
    assert "epoch-coverage" not in together(*links).codes
    assert "epoch-coverage" in together(links[0], links[0]).codes


def test_masks_and_seeds(papers):
    forgotten = wb.audit_loader(NeighborLoader(papers, [3], batch_size=64, shuffle=True))
    assert (forgotten.ok, forgotten.codes) == (True, {"held-out-seeds"})
    mask = papers.train_mask.long()
    found = only("mask-as-ids", wb.audit_loader(NeighborLoader(papers, [3], mask, batch_size=64)))
    assert found.evidence.count == 120
    alone = wb.audit(papers, next(iter(NeighborLoader(papers, [3], mask, batch_size=64))))
    assert "mask-as-ids" in alone.codes and "unique" not in repr(alone)
    exec(found.fixes[0].code, scope := {"torch": torch, "mask": mask})
    assert not wb.audit_loader(NeighborLoader(papers, [3], scope["seeds"], batch_size=64)).codes
    assert not wb.audit_loader(NeighborLoader(papers, [3], torch.tensor([0, 1]))).codes

    only("held-out-leak", wb.audit_loader(training(papers), held_out_nodes=papers.test_mask))
    assert not wb.audit_split(papers).codes
    papers.test_mask |= papers.train_mask
    only("split-overlap", wb.audit_loader(training(papers)))
    assert only("split-overlap", wb.audit_split(papers)).evidence.count == 120


def test_a_typed_graph_without_reverses(one_way_shop):
    report = wb.audit_loader(NeighborLoader(one_way_shop, [3, 3], "user", batch_size=16))
    assert "unreached-type" in report.codes
    exec(only("no-neighbors", report).fixes[0].code, scope := {"T": T, "data": one_way_shop})
    assert not wb.audit_loader(NeighborLoader(scope["data"], [3, 3], "user", batch_size=16)).codes


def test_an_imbalanced_sampler_is_blamed_and_the_fix_works(papers):
    def loader(kind=NeighborLoader, **options):
        sampler = loaders.ImbalancedSampler(papers, papers.train_mask)
        return kind(papers, [4, 3], papers.train_mask, batch_size=64, sampler=sampler, **options)

    for report in (wb.audit_loader(loader()), wb.audit(papers, next(iter(loader())))):
        assert not report.ok and "ImbalancedSampler" in report["known-framework-bug"].message
        assert {fix.code for found in report for fix in found.fixes} == {
            "NeighborLoader(..., disjoint=True)",
            DROP_IN.code,
        }
    assert wb.audit_loader(loader(workbench.pyg.NeighborLoader)).ok
    assert not wb.audit_loader(loader(disjoint=True)).codes


def test_a_wrong_is_sorted_is_named(papers):
    loader = training(papers, is_sorted=True)
    for report in (wb.audit_loader(loader), wb.audit(papers, next(iter(loader)), fanouts=[4, 3])):
        assert report["invalid-argument"].evidence.argument == "is_sorted"
        fixes = {fix for found in report for fix in found.fixes} - {DROP_IN}
        assert fixes and all("is_sorted=False" in fix.code for fix in fixes), report
    assert wb.audit_loader(
        workbench.pyg.NeighborLoader(papers, [4, 3], batch_size=64, is_sorted=True)
    ).ok
    assert not wb.audit_loader(training(papers.sort(sort_by_row=False), is_sorted=True)).codes


@pytest.fixture
def events():
    rng = np.random.default_rng(0)
    src, dst = torch.from_numpy(rng.integers(60, size=(2, 600)))
    t = torch.from_numpy(np.sort(rng.integers(400, size=600)))
    return TemporalData(src=src, dst=dst, t=t, msg=torch.randn(600, 4))


def tgn_steps(loader, neighbors, *, insert_first):
    for batch in loader:
        if insert_first:
            neighbors.insert(batch.src, batch.dst)
        yield batch, *neighbors(batch.n_id)
        if not insert_first:
            neighbors.insert(batch.src, batch.dst)


@pytest.mark.parametrize("size", [1, 25])
@pytest.mark.parametrize("insert_first", [False, True])
def test_tgn(events, size, insert_first):
    train = events.train_val_test_split()[0][:200]
    loader = loaders.TemporalDataLoader(train, size, neg_sampling_ratio=1.0)
    assert "No faults in the edges (in part) and features" in repr(wb.audit_loader(loader))
    steps = tgn_steps(loader, LastNeighborLoader(60, 5), insert_first=insert_first)
    watched = wb.watch(LastNeighborLoader(60, 5), graph=events)
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        for _ in range(2):
            watched.reset_state()
            list(tgn_steps(loader, watched, insert_first=insert_first))
    assert len(told) == insert_first
    for report in (watched.report, wb.audit_loader(steps, graph=events)):
        assert [found.code for found in report] == ["future-edge"] * insert_first, report
        assert not insert_first or "insert" in report[0].fixes[0].code


def test_events_out_of_order(events):
    mixed = events[torch.randperm(600)]
    found = only("future-edge", wb.audit_loader(loaders.TemporalDataLoader(mixed, 50)))
    exec(found.fixes[0].code, scope := {"data": mixed})
    assert not wb.audit_loader(loaders.TemporalDataLoader(scope["data"], 50)).codes
    assert "future-edge" in wb.audit_split(mixed[:400], mixed[400:]).codes


def test_a_split_by_time_of_real_messages(real_graphs):
    src, dst, t = torch.from_numpy(np.loadtxt(real_graphs / "collegemsg/CollegeMsg.txt.gz", int)).T
    report = wb.audit_split(*TemporalData(src=src, dst=dst, t=t).train_val_test_split())
    assert repr(report).startswith("No faults in the split by time.")


def test_shadow_labels_only_its_roots(papers):
    loader = loaders.ShaDowKHopSampler(papers, 2, 3, node_idx=papers.train_mask, batch_size=60)
    assert is_whole(wb.audit_loader(loader))
    other = papers.clone()
    other.y = other.y.flip(0)
    only("misaligned-data", wb.audit_loader(loader, graph=other))


def test_a_reverse_type_is_known_by_its_edges(one_way_shop):
    back = ("item", "bought_by", "user")
    one_way_shop[back].edge_index = one_way_shop[BUYS].edge_index.flip(0)

    def audit(**reverse):
        options = {"disjoint_train_ratio": 0.3, "add_negative_train_samples": False}
        train, *held_out = T.RandomLinkSplit(edge_types=BUYS, **options, **reverse)(one_way_shop)
        links = BUYS, train[BUYS].edge_label_index
        loader = LinkNeighborLoader(train, [4, 3], links, batch_size=50)
        return alarms(wb.audit_loader(loader, held_out=held_out))

    assert audit() == {"target-leak", "held-out-leak"}
    assert not audit(rev_edge_types=back)


def test_the_labels_of_links(papers):
    def audit(labels, **options):
        pairs = torch.stack([torch.arange(100), torch.arange(100)])
        return wb.audit_loader(
            LinkNeighborLoader(papers, [2], pairs, labels, batch_size=50, **options)
        )

    def turn(batch):
        batch.edge_label = batch.edge_label.flip(0)
        return batch

    ratings = torch.rand(100) + 1
    assert (
        is_whole(audit(ratings))
        and audit(ratings, neg_sampling="binary").coverage["labels"] == "checked"
    )
    assert only("misaligned-data", audit(ratings, transform=turn)).evidence.argument == "edge_label"
    assert alarms(audit(ratings * float("nan"))) == {"non-finite-data"}


def test_transforms_that_reorder_or_rebuild(papers, two_way_shop):
    def sort_only_the_ends(batch):
        batch.edge_index = batch.edge_index[:, batch.edge_index[0].argsort()]
        return batch

    only("misaligned-data", wb.audit_loader(training(papers, transform=sort_only_the_ends)))
    for transform in (T.RemoveDuplicatedEdges(), T.RandomNodeSplit(num_val=0.2, num_test=0.4)):
        assert not alarms(wb.audit_loader(training(papers, transform=transform)))
    del papers.edge_attr
    only("unsupported-loader", wb.audit_loader(training(papers, transform=T.ToDense())))
    flat = NeighborLoader(
        two_way_shop, [3], "user", batch_size=30, transform=lambda b: b.to_homogeneous()
    )
    only("unsupported-loader", wb.audit_loader(flat))
