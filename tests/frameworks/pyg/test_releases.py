"""What must hold on every supported release of PyG. run.py runs this on the oldest and newest."""

import numpy as np
import pytest
import torch
import torch_geometric
from torch.utils.data import RandomSampler, SubsetRandomSampler
from torch_geometric import sampler, transforms
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader, NodeLoader
from torch_geometric.nn import GCNConv

import workbench as wb
from tests.checks.batch.support import BUYS, REV, alarms, clean, messy_edges, only, simple_edges
from tests.frameworks.planted import faults
from tests.frameworks.pyg.models import Stack, loader_of, on_every_row, on_seeds, planted_data

RELEASE = tuple(map(int, torch_geometric.__version__.split(".")[:2]))
COUNTS, COVERAGE = "the counts against the fanouts", "seeds lost or repeated"
from_2_5 = pytest.mark.skipif(RELEASE < (2, 5), reason="needs pyg-lib 0.4, which needs PyG 2.5")
from_2_7 = pytest.mark.skipif(RELEASE < (2, 7), reason="these samplers came with PyG 2.7")
pytestmark = pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without")


@pytest.fixture(autouse=True)
def _ready(monkeypatch):
    torch_geometric.seed_everything(0)
    if RELEASE < (2, 5):
        monkeypatch.setattr(torch_geometric.typing, "WITH_PYG_LIB", False)


@pytest.fixture
def data():
    return Data(edge_index=torch.from_numpy(messy_edges()), num_nodes=60)


@pytest.fixture
def shop():
    data = HeteroData(user={"num_nodes": 80}, item={"num_nodes": 80})
    data[BUYS].edge_index = torch.from_numpy(simple_edges())
    data[REV].edge_index = data[BUYS].edge_index.flip(0)
    return data


def passes_everywhere(loader):
    """Return the audit of a right loader, which ``watch`` and ``trace`` must pass as well."""
    watched = wb.watch(loader)
    assert len(list(watched)) == len(loader)
    for report in (watched.report, wb.trace(loader).report, audited := wb.audit_loader(loader)):
        assert not alarms(report), report
    return audited


def test_the_drop_ins_give_pygs_batches(data, shop):
    import workbench.pyg

    links = shop[BUYS].edge_index[:, :9]
    for name, source, start in (
        ("NeighborLoader", data, torch.arange(9)),
        ("NeighborLoader", shop, ("user", torch.arange(9))),
        ("LinkNeighborLoader", data, data.edge_index[:, :9]),
        ("LinkNeighborLoader", shop, (BUYS, links)),
    ):
        for store in source.node_stores:
            store.x = torch.randn(store.num_nodes, 3)
        ours, theirs = (
            next(iter(getattr(module, name)(source, [-1], start, batch_size=9)))
            for module in (workbench.pyg, torch_geometric.loader)
        )
        for mine, own in zip(ours.stores, theirs.stores, strict=True):
            assert {*own} <= {*mine}
            for key in {"x", "n_id", "e_id", "edge_index", "edge_label_index"} & {*own}:
                assert torch.equal(mine[key], own[key]), (name, key)


def test_node_loaders(data, shop):
    for source, seeds in ((data, None), (data, torch.arange(60) > 9), (shop, "user")):
        loader = NeighborLoader(source, [3, 2], seeds, batch_size=16, shuffle=True)
        assert {COUNTS, COVERAGE} <= set(passes_everywhere(loader).checked)
    unsorted = NeighborLoader(data, [3], batch_size=16, is_sorted=True)
    assert not wb.audit_loader(unsorted).ok


def test_link_loaders():
    pairs = torch.from_numpy(simple_edges())
    data = Data(edge_index=torch.cat([pairs, pairs.flip(0)], 1), num_nodes=80)

    def loader(ratio):
        split = transforms.RandomLinkSplit(
            is_undirected=True, disjoint_train_ratio=ratio, add_negative_train_samples=False
        )
        train = split(data)[0]
        return LinkNeighborLoader(train, [9], train.edge_label_index, batch_size=32)

    assert "no target is in the batch" in passes_everywhere(loader(0.3)).checked
    only("target-leak", wb.audit_loader(loader(0.0)))


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "order", [SubsetRandomSampler([1, 5, 7]), [1, 5, 7], RandomSampler(range(9))]
)
def test_a_sampler_that_picks_a_subset(data, order, drop_last):
    loader = NeighborLoader(
        data, [2], torch.arange(30, 60), sampler=order, batch_size=2, drop_last=drop_last
    )
    assert COVERAGE in passes_everywhere(loader).checked


@pytest.mark.parametrize("options", [{"replacement": True}, {"num_samples": 20}])
def test_a_sampler_that_draws_at_random(data, options):
    loader = NeighborLoader(data, [2], sampler=RandomSampler(range(60), **options))
    assert "RandomSampler" in passes_everywhere(loader).unchecked[COVERAGE]


def test_a_repeated_seed_is_blamed_only_on_pyg_lib(data):
    loader = NeighborLoader(data, [3], torch.tensor([0, 0, 1]), batch_size=3)
    for report in (wb.audit_loader(loader), wb.trace(loader).report):
        assert ("known-framework-bug" in report.codes) == (RELEASE >= (2, 5)), report


@from_2_5
def test_a_numpy_mask(data):
    found = wb.audit_loader(NeighborLoader(data, [2], np.arange(60) > 49))[0]
    assert "NumPy bool mask" in found.message and found.severity == "error"


@from_2_5
def test_the_newest_edges_are_checked(data):
    data.time = torch.randint(20, (500,))
    options = {"time_attr": "time", "input_time": torch.full((60,), 15), "batch_size": 16}
    last = NeighborLoader(data, [2, 2], temporal_strategy="last", **options)
    assert "each row holds its highest edges" in passes_everywhere(last).checked
    passes_everywhere(NeighborLoader(data, [2], temporal_strategy="last", replace=True, **options))
    uniform = next(iter(NeighborLoader(data, [2], **options)))
    only("not-top-ranked", wb.audit(data, uniform, strategy="recent"))


@from_2_7
@pytest.mark.parametrize("options", [{}, {"disjoint": True}, {"weight_attr": "w"}])
def test_sampling_backward(data, options):
    data.w = torch.rand(500)
    backward = sampler.NeighborSampler(data, [3, 2], sample_direction="backward", **options)
    loader = NodeLoader(data, backward, batch_size=8)
    assert {COUNTS, "edge ids"} <= set(passes_everywhere(loader).checked)
    clean(wb.audit(data, next(iter(loader)), fanouts=[3, 2], direction="out"))


@from_2_7
def test_sampling_both_ways_is_right_but_for_its_edge_ids(data):
    def loader():
        return NodeLoader(data, sampler.BidirectionalNeighborSampler(data, [3, 2]), batch_size=8)

    report = clean(wb.audit_loader(loader()))
    assert report.codes == {"wrong-edge-id", "known-framework-bug"} and COVERAGE in report.checked
    data.edge_attr = data.edge_index.T.clone()
    batch = next(iter(loader()))
    assert not batch.edge_attr.equal(batch.n_id[batch.edge_index].T)
    report = wb.audit_loader(loader())
    assert not report.ok and "Bidirectional" in report["known-framework-bug"].message
    data = transforms.ToUndirected()(data)
    passes_everywhere(NeighborLoader(data, [3, 2], batch_size=8))


def test_what_cannot_be_read_is_our_limit(data):
    as_tuples = NeighborLoader(data, [2], batch_size=30, transform=lambda b: (b.n_id, b.edge_index))
    changed = NeighborLoader(data, [2], batch_size=30)
    del changed.node_sampler.edge_weight  # as a later release might
    assert "tuple" in only("unsupported-loader", wb.audit_loader(as_tuples)).message
    only("unsupported-loader", wb.audit_loader(changed))
    with pytest.warns(UserWarning, match="unsupported-loader") as caught:
        assert len(list(wb.watch(as_tuples))) == 2
    assert len([warning for warning in caught if "unsupported" in str(warning.message)]) == 1


def test_the_loaders_own_exception_passes_through(data):
    def failing(batch):
        raise KeyError("label")

    with pytest.raises(KeyError, match="label"):
        list(wb.watch(NeighborLoader(data, [2], transform=failing)))


@pytest.mark.parametrize(
    ("model", "loss", "codes"),
    [
        (Stack, on_seeds, set()),
        (Stack, on_every_row, {"loss-on-neighbors"}),
        (lambda: Stack(depth=3), on_seeds, {"too-few-hops"}),
        (lambda: Stack(GCNConv), on_seeds, {"batch-dependent-output"}),
    ],
)
def test_a_model_is_held_to_its_loader(model, loss, codes):
    report = wb.audit_model(model(), loader_of(planted_data()), loss=loss, batches=2)
    assert faults(report) == codes and "larger batch" in " ".join(report.checked), report
