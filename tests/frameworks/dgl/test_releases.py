"""What must hold on every supported release of DGL. run.py runs this on the older ones too."""

from functools import partial

import dgl
import pytest
import torch
from dgl import dataloading as dl
from dgl.nn import GraphConv

import workbench as wb
from tests.checks.batch.support import BUYS, REV, alarms, clean, messy_edges, only, simple_edges
from tests.frameworks.planted import WIDTH, faults, planted

RELEASE = tuple(map(int, dgl.__version__.split(".")[:2]))
COUNTS, COVERAGE = "the counts against the fanouts", "seeds lost or repeated"
NODE_NAMES = ["seeds", "seed_nodes"][: 1 + (RELEASE < (2, 2))]
LINK_NAMES = ["seeds", "node_pairs"][: 1 + (RELEASE < (2, 2))]
pytestmark = pytest.mark.filterwarnings("ignore::dgl.base.DGLWarning")


@pytest.fixture(autouse=True)
def _seeded():
    dgl.seed(0)
    torch.manual_seed(0)
    dgl.utils.set_num_threads(2)


@pytest.fixture
def gb():
    return pytest.importorskip("dgl.graphbolt", reason="GraphBolt came with DGL 2")


@pytest.fixture
def graph():
    return dgl.graph(tuple(torch.from_numpy(messy_edges())), num_nodes=60)


def undirected():
    src, dst = torch.from_numpy(simple_edges())
    return dgl.graph((torch.cat([src, dst]), torch.cat([dst, src])))


def loader_of(graph, sampler, seeds=None, **options):
    return dl.DataLoader(
        graph, graph.nodes() if seeds is None else seeds, sampler, batch_size=16, **options
    )


def passes_everywhere(loader):
    watched = wb.watch(loader)
    assert list(watched)
    for report in (watched.report, wb.trace(loader).report, audited := wb.audit_loader(loader)):
        assert alarms(report) <= {"false-negative"}, report
    assert {COUNTS, COVERAGE} <= set(audited.checked)
    return audited


def test_node_and_link_loaders(graph):
    passes_everywhere(loader_of(graph, dl.NeighborSampler([2, 3]), shuffle=True))

    def links(**options):
        sampler = dl.as_edge_prediction_sampler(dl.NeighborSampler([4]), **options)
        return loader_of(undirected(), sampler, torch.arange(32))

    passes_everywhere(links(exclude="reverse_id", reverse_eids=torch.arange(800).roll(400)))
    only("target-leak", wb.audit_loader(links()))


@pytest.mark.parametrize("workers", [0, 1])
def test_the_fused_sampler_is_blamed_where_it_runs(graph, workers):
    loader = loader_of(graph.int(), dl.NeighborSampler([3]), num_workers=workers)
    is_fused = not workers or RELEASE < (2, 0)
    report = wb.audit_loader(loader)
    assert report.ok != is_fused, report
    for found in (report, wb.trace(loader).report):
        assert ("known-framework-bug" in found.codes) == is_fused


def test_a_bug_is_not_blamed_on_a_release_that_lacks_it(graph, monkeypatch):
    loader = loader_of(graph.int(), dl.NeighborSampler([3]))
    monkeypatch.setattr(dgl, "__version__", "3.0.0")
    assert not wb.trace(loader).report.codes


def test_watch_warns_of_bad_seeds_and_lets_dgl_raise(graph):
    loader = loader_of(graph.int(), dl.NeighborSampler([3]), torch.arange(9))
    with pytest.warns(UserWarning, match="id-dtype-mismatch"), pytest.raises(dgl.DGLError):
        list(wb.watch(loader))


def test_a_manual_block_without_edge_data_is_only_warned_about(graph):
    block = dgl.to_block(graph.sample_neighbors(seeds := torch.tensor([0, 1]), 3), seeds)
    assert clean(wb.audit(graph, [block])).codes == {"wrong-edge-id"}


def items(gb, seeds, name, typed=None, times=None):
    given = (
        gb.ItemSet(seeds, name)
        if times is None
        else gb.ItemSet((seeds, times), (name, "timestamp"))
    )
    by_type = getattr(gb, "HeteroItemSet", gb.ItemSetDict)
    return gb.ItemSampler(by_type({typed: given}) if typed else given, batch_size=16)


@pytest.mark.parametrize("name", NODE_NAMES)
def test_graphbolt_nodes(gb, graph, name):
    pipe = items(gb, graph.nodes(), name).sample_neighbor(gb.from_dglgraph(graph, True), [2, 3])
    assert "every seed has its row" in passes_everywhere(pipe).checked
    passes_everywhere(gb.DataLoader(pipe))


@pytest.mark.parametrize("name", LINK_NAMES)
@pytest.mark.parametrize("typed", [False, True])
def test_graphbolt_links(gb, name, typed):
    users, things = pairs = torch.from_numpy(simple_edges())
    source = (
        dgl.heterograph({BUYS: (users, things), REV: (things, users)}) if typed else undirected()
    )
    graph, buys = gb.from_dglgraph(source, not typed), ":".join(BUYS) if typed else None
    pipe = items(gb, pairs.T[:32].contiguous(), name, buys).sample_uniform_negative(graph, 2)
    pipe = pipe.sample_neighbor(graph, [torch.full((1 + typed,), 4)] * 2)
    assert only("target-leak", wb.audit_loader(pipe)).evidence.details["total"] == 16
    reverses = {buys: ":".join(REV)} if typed else None
    both = partial(
        gb.exclude_seed_edges, include_reverse_edges=True, reverse_etypes_mapping=reverses
    )
    assert "no negative is an edge" in passes_everywhere(pipe.transform(both)).checked


@pytest.mark.parametrize("name", LINK_NAMES)
def test_graphbolt_crosses_the_times_of_seeds_but_not_of_node_pairs(gb, graph, name):
    graph.edata["at"] = torch.randint(20, (500,))
    fused = gb.from_dglgraph(graph, True)
    pipe = items(gb, torch.tensor([[0, 50], [2, 51]]), name, times=torch.tensor([1, 19]))
    report = wb.audit_loader(
        pipe.temporal_sample_neighbor(fused, [-1], edge_timestamp_attr_name="at")
    )
    assert bool({"future-edge", "fanout-short"} & report.codes) == (name == "seeds"), report
    assert ("known-framework-bug" in report.codes) == (name == "seeds")


def test_graphbolts_shared_fanout_is_wrong_in_2_2_and_2_3(gb):
    a, b = torch.tensor([0, 1, 0]), torch.tensor([2, 1, 1])
    types = {("b", "e", "a"): (b, a), ("a", "rev_e", "b"): (a, b)}
    graph = gb.from_dglgraph(dgl.heterograph(types, {"a": 3, "b": 3}))
    pipe = items(gb, torch.tensor([1, 0]), NODE_NAMES[-1], "a").sample_neighbor(graph, [-1])
    is_wrong = (2, 2) <= RELEASE < (2, 4)
    assert wb.audit_loader(pipe).ok != is_wrong
    assert ("known-framework-bug" in wb.trace(pipe).report.codes) == is_wrong


@pytest.mark.parametrize(
    ("norm", "fanouts", "codes"),
    [
        ("right", [5, 5], set()),
        ("right", [5], {"too-few-hops"}),
        ("both", [5, 5], {"batch-dependent-output"}),
    ],
)
def test_a_model_is_held_to_its_loader(norm, fanouts, codes):
    def forward(layers, batch):
        h = batch[2][0].srcdata["feat"]
        for layer, block in zip(layers, batch[2], strict=False):
            h = layer(block, h)
        return h

    edges, x, *_ = planted()
    graph = dgl.graph(tuple(torch.from_numpy(edges)))
    graph.ndata["feat"] = torch.from_numpy(x)
    model = torch.nn.ModuleList(GraphConv(WIDTH, WIDTH, norm) for _ in range(2))
    loader = loader_of(graph, dl.NeighborSampler(fanouts))
    report = wb.audit_model(model, loader, forward=forward, batches=2)
    assert faults(report) == codes and "larger batch" in " ".join(report.checked), report
