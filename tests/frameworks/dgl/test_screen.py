"""DGL's and GraphBolt's own batches on the screen, with a model."""

import dgl.graphbolt as gb
import pytest

import workbench as wb
from tests.frameworks.dgl.test_audit_model import Stack, from_dgl, graph, seeds_of  # noqa: F401
from tests.views.driving import scene


def from_graphbolt(graph):  # noqa: F811
    seeds = seeds_of(graph)
    items = gb.ItemSet((seeds, graph.ndata["label"][seeds]), names=("seeds", "labels"))
    store = gb.BasicFeatureStore(
        {("node", None, "feat"): gb.TorchBasedFeature(graph.ndata["feat"])}
    )
    pipe = gb.ItemSampler(items, batch_size=64).sample_neighbor(
        gb.from_dglgraph(graph, True), [3, 2]
    )
    return gb.DataLoader(pipe.fetch_feature(store, node_feature_keys=["feat"]))


def influences(twig):
    own = {twig["pin"][3]: twig["influence"]}
    return own | {n: share for child in twig["children"] for n, share in influences(child).items()}


@pytest.mark.parametrize("make", [lambda g: from_dgl(g, [3, 2]), from_graphbolt])
def test_a_seeds_tree_holds_all_the_influence(graph, make):  # noqa: F811
    bench, seed = wb.Workbench(make(graph), model=Stack()), int(seeds_of(graph)[-1])
    console = bench.widget()
    assert bench.find_seed(seed) and seed in bench.sample.seeds and bench.report.ok
    tree = scene(console)["tree"]
    assert sum(influences(tree["root"]).values()) == pytest.approx(1, abs=1e-3)
    label = graph.ndata["label"][int(tree["root"]["label"])]
    assert (
        f"label is {label}" in tree["prediction"] or f"class {label}, which" in tree["prediction"]
    )
    bench.fanouts = [1, 1]
    assert [side.sample.hop_fanouts for side in console.viewer.sides] == [[2, 3], [1, 1]]
