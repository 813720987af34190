"""Where nothing is left to chance, our loaders give the batches that PyG's give."""

import inspect

import pytest
import torch
import torch_geometric.loader as pyg
import torch_geometric.loader as theirs
import torch_geometric.transforms as T
from torch_geometric.data import HeteroData
from torch_geometric.sampler import NegativeSampling
from torch_geometric.testing import MyFeatureStore, MyGraphStore

import workbench as wb
import workbench.pyg
import workbench.pyg as ours
from tests.frameworks.pyg.graphs import BOUGHT, BUYS, KNOWS, plain, same, same_epochs, typed
from workbench.adapters.torch import serving

ALL, SEEDS, TIMES = [-1, -1], torch.tensor([7, 3, 49, 20, 11, 0, 31]), torch.arange(7) + 4
LAST = {"temporal_strategy": "last", "num_neighbors": [2, 3]}


@pytest.fixture(autouse=True, params=["numpy", "numba"])
def backend(request, monkeypatch):
    monkeypatch.setattr(serving, "MANY_EDGES", 0 if request.param == "numba" else 10**9)


def compare(name, data, **options):
    options = {"num_neighbors": ALL, "batch_size": 3, **options}
    epochs = []
    for module in (ours, theirs):
        torch.manual_seed(1)
        epochs.append([*getattr(module, name)(data, **options)])
    same_epochs(*epochs)


@pytest.mark.parametrize("name", ["NeighborLoader", "LinkNeighborLoader"])
def test_the_arguments_are_pygs(name):
    mine, own = (inspect.signature(getattr(m, name)).parameters.values() for m in (ours, theirs))
    assert [(p.name, p.default) for p in mine] == [(p.name, p.default) for p in own]
    assert issubclass(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("make", [plain, typed])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "drop_last": True},
        {"num_neighbors": [500, 0, 2]},
        {"num_neighbors": []},
        {"replace": True},
        {"disjoint": True},
        {"subgraph_type": "bidirectional"},
        {"subgraph_type": "induced"},
        {"weight_attr": "edge_weight"},
        {"weight_attr": "edge_weight", "num_neighbors": [90, 90], "disjoint": True},
        {"time_attr": "time"},
        {"time_attr": "time", "input_time": TIMES},
        {"time_attr": "edge_time", "input_time": TIMES},
        {"time_attr": "time", **LAST},
        {"time_attr": "edge_time", "input_time": TIMES, **LAST},
        {"transform": T.NormalizeFeatures(), "sampler": [4, 1, 2, 6]},
        {"batch_size": 1, "batch_sampler": [[0, 5], [3]]},
        {"num_workers": 2, "filter_per_worker": False},
        {"num_workers": 2},
    ],
    ids=str,
)
def test_nodes(make, options):
    compare(
        "NeighborLoader", make(), input_nodes=SEEDS if make is plain else ("user", SEEDS), **options
    )


def test_forms_of_seeds():
    for nodes in (None, plain().y > 1, SEEDS.tolist(), SEEDS.numpy(), SEEDS.int()):
        compare("NeighborLoader", plain(), input_nodes=nodes)
    for nodes in ("item", ("item", None), ("user", typed()["user"].y > 1), "shop"):
        compare("NeighborLoader", typed(), input_nodes=nodes)


@pytest.mark.parametrize("name", ["NeighborLoader", "LinkNeighborLoader"])
@pytest.mark.parametrize("make", [plain, typed])
def test_attributes_that_pyg_replaces_or_removes(name, make):
    data = make()
    nodes, edges = data.node_stores[0], data.edge_stores[0]
    for key in ("batch", "seed_time", "n_id"):
        nodes[key] = nodes.y + 1
    for key in ("edge_label", "edge_label_time", "e_id"):
        edges[key] = edges.edge_time + 1
    seeds = {"input_nodes": "user"} if name == "NeighborLoader" else {"edge_label_index": BUYS}
    compare(name, data, batch_size=70, **(seeds if make is typed else {}))
    batch = next(iter(getattr(ours, name)(data, ALL, **(seeds if make is typed else {}))))
    assert "x" in batch.node_stores[0].node_attrs()


def test_types_that_differ_in_fanouts_times_and_weights():
    data = typed()
    del data["item"].time, data[KNOWS].edge_time, data[BUYS].edge_weight
    fanouts = {BUYS: [-1, -1], KNOWS: [0, -1], BOUGHT: [-1, 0]}
    for options in (
        {"num_neighbors": fanouts},
        {"time_attr": "time"},
        {"weight_attr": "edge_weight"},
    ):
        compare("NeighborLoader", data, input_nodes="user", **options)
    fanouts = {BUYS: [2, 2], KNOWS: [-1, -1], BOUGHT: [1, 2]}
    options = {**LAST, "num_neighbors": fanouts, "time_attr": "edge_time", "input_time": TIMES}
    compare("NeighborLoader", data, input_nodes=("user", SEEDS), **options)


@pytest.mark.parametrize("edge_type", [None, BUYS, KNOWS])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"edge_label": torch.arange(7.0)},
        {"disjoint": True},
        {"subgraph_type": "bidirectional"},
        {"subgraph_type": "induced"},
        {"time_attr": "time", "edge_label_time": TIMES},
        {"time_attr": "edge_time", "edge_label_time": TIMES, **LAST},
        {"neg_sampling": ("binary", 2)},
        {"neg_sampling": ("triplet", 2)},
        {"neg_sampling": ("triplet", 1), "time_attr": "edge_time", "edge_label_time": TIMES},
    ],
    ids=str,
)
def test_links(edge_type, options):
    data = typed() if edge_type else plain()
    links = (data[edge_type] if edge_type else data).edge_index[:, :7]
    if "neg_sampling" in options:  # one node has all the weight, so it is the negative
        counts = [data[end].num_nodes for end in edge_type[::2]] if edge_type else [60, 60]
        weights = [torch.eye(count)[5] for count in counts]
        options = {**options, "neg_sampling": NegativeSampling(*options["neg_sampling"], *weights)}
    compare(
        "LinkNeighborLoader",
        data,
        edge_label_index=(edge_type, links) if edge_type else links,
        **options,
    )


@pytest.mark.parametrize("make", [plain, typed])
def test_adj_t(make):
    data = make()
    for store in data.edge_stores:
        del store.edge_attr, store.edge_time
    nodes = SEEDS if make is plain else ("user", SEEDS)
    compare("NeighborLoader", T.ToSparseTensor()(data), input_nodes=nodes)


def test_int32_edges():
    data = plain()
    data.edge_index = data.edge_index.int()
    compare("NeighborLoader", data, input_nodes=SEEDS)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_stores(layout):
    data, features, edges = plain(), MyFeatureStore(), MyGraphStore()
    features.put_tensor(data.x, group_name="v", attr_name="x", index=None)
    features.put_tensor(data.y, group_name="v", attr_name="y", index=None)
    matrix = T.ToSparseTensor(attr=None)(data).adj_t.t()
    stored = {"coo": [*data.edge_index], "csr": matrix.csr()[:2], "csc": matrix.csc()[1::-1]}
    edges.put_edge_index(
        tuple(stored[layout]), edge_type=("v", "to", "v"), layout=layout, size=(60, 60)
    )
    compare("NeighborLoader", (features, edges), input_nodes=("v", SEEDS))


@pytest.mark.parametrize("make", [plain, typed])
def test_wide_features_which_we_gather_ourselves(make):
    data = make(width=30_000)
    for store in data.edge_stores:
        store.edge_attr = torch.randn(store.num_edges, 100, 100).bfloat16()
    compare("NeighborLoader", data, input_nodes=SEEDS if make is plain else ("user", SEEDS))


def test_calling_a_loader():
    data = plain()
    same(*(module.NeighborLoader(data, ALL)([4, 2]) for module in (ours, theirs)))


def test_the_import_that_a_finding_offers_cures_it():
    data, names = plain(), {"NeighborLoader": theirs.NeighborLoader}

    def audit():
        return wb.audit_loader(names["NeighborLoader"](data, [3], [5, 5, 9], batch_size=3))

    (fix,) = {f.code for found in audit() for f in found.fixes if "workbench.pyg" in f.code}
    assert not audit().ok
    exec(fix, names)
    assert audit().ok and "known-framework-bug" not in audit().codes


def test_a_graph_with_a_matrix_beside_its_edge_index():
    data = plain()
    data.adj_t = T.ToSparseTensor()(data.clone()).adj_t
    ours, theirs = (
        next(iter(m.NeighborLoader(data, [-1], batch_size=60))) for m in (workbench.pyg, pyg)
    )
    assert torch.equal(ours.edge_index, theirs.edge_index) and ours.adj_t == theirs.adj_t


def test_links_of_a_type_that_the_graph_lacks():
    links = ("user", "wants", "shop"), torch.tensor([[0, 1, 2], [1, 2, 0]])
    compare("LinkNeighborLoader", typed(), edge_label_index=links)
    alone = HeteroData(user={"num_nodes": 3}, shop={"num_nodes": 3})
    (batch,) = workbench.pyg.LinkNeighborLoader(alone, [], links, batch_size=3)
    assert batch[links[0]].edge_label_index.tolist() == links[1].tolist()
