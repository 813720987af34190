"""Looking changes nothing, over DGL's loaders and GraphBolt's."""

import dgl
import dgl.graphbolt as gb
import pytest
import torch
from dgl.dataloading import DataLoader, LaborSampler

import workbench as wb
import workbench.dgl
from tests import conformance
from tests.frameworks.dgl.test_audit_model import Stack, from_dgl, from_graphbolt, loss, seeds_of
from tests.frameworks.looking import LOOKS, assert_unchanged
from tests.frameworks.planted import planted


def new_graph():
    edges, x, y, masks = planted(nodes=500, edges=1500)
    made = dgl.graph(tuple(torch.from_numpy(edges)))
    made.ndata.update({n: torch.from_numpy(a) for n, a in {"feat": x, "label": y, **masks}.items()})
    return made


GRAPH = new_graph()


@pytest.fixture(autouse=True)
def one_thread():
    """With more, two seeded runs of DGL differ by themselves."""
    threads = torch.get_num_threads(), dgl.utils.get_num_threads()
    torch.set_num_threads(1), dgl.utils.set_num_threads(1)
    yield
    torch.set_num_threads(threads[0]), dgl.utils.set_num_threads(threads[1])


def by(sampler, **options):
    return DataLoader(GRAPH, seeds_of(GRAPH), sampler, batch_size=64, shuffle=True, **options)


def graphbolt():
    """It draws every neighbor, since ``gb.seed`` does not make two runs alike."""
    return from_graphbolt(GRAPH, [-1, -1])


def bare_datapipe():
    loader = graphbolt()
    return loader.dataset if isinstance(loader, torch.utils.data.DataLoader) else loader.datapipe


def forward(model, batch):
    if isinstance(batch, gb.MiniBatch):
        return model(batch.blocks, batch.node_features["feat"])
    return model(batch[2], batch[2][0].srcdata["feat"])


KINDS = {
    "neighbors": lambda: from_dgl(GRAPH, [3, 3]),
    "prefetched": lambda: from_dgl(
        GRAPH, [3, 3], prefetch_node_feats=["feat"], prefetch_labels=["label"]
    ),
    "workers": lambda: by(dgl.dataloading.NeighborSampler([3, 3]), num_workers=1),
    "LABOR": lambda: by(LaborSampler([3, 3])),
    "the drop-in": lambda: by(workbench.dgl.NeighborSampler([3, 3])),
    "GraphBolt": graphbolt,
    "a bare datapipe": bare_datapipe,
}


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("kind", KINDS)
def test_looking_changes_nothing(kind, look):
    assert_unchanged(KINDS[kind], Stack, forward, loss, look)


@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize("kind", ["neighbors", "GraphBolt"])
def test_its_loaders_conform(kind, check):
    check(KINDS[kind])


@pytest.mark.filterwarnings("ignore")
def test_lazy_features_stay_lazy():
    graph = new_graph()
    for _, seeds, blocks in (watched := wb.watch(from_dgl(graph, [3, 3]), model=Stack())):
        kept = graph.ndata["feat"][seeds]
        graph.ndata["feat"][seeds] = 0
        assert not blocks[0].srcdata["feat"][: len(seeds)].any()
        graph.ndata["feat"][seeds] = kept
    assert watched.report.ok and watched.report.coverage["features"] == "checked"
