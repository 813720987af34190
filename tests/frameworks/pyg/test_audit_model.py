"""Each fault is planted in a real model, and each fix that is offered is applied."""

import copy
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.transforms as T
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.loader import (
    ClusterData,
    ClusterLoader,
    LinkNeighborLoader,
    NeighborLoader,
    NeighborSampler,
    ShaDowKHopSampler,
)
from torch_geometric.utils import degree, scatter, to_undirected

import workbench as wb
from tests.frameworks.planted import CLASSES, NODES, WIDTH, faults, is_clean
from tests.frameworks.pyg.models import Stack, loader_of, on_every_row, on_seeds, train


class Custom(torch.nn.Module):
    def __init__(self, run, **parts):
        super().__init__()
        self.run, self.parts = run, torch.nn.ModuleDict(parts)

    def forward(self, batch):
        return self.run(self.parts, batch)


class ByHand(torch.nn.Module):
    def __init__(self, a, b, normalize=False):
        super().__init__()
        self.linear, self.normalize = torch.nn.Linear(a, b), normalize

    def forward(self, x, edge_index):
        src, dst = edge_index
        h = self.linear(x)
        scale = (1 + degree(dst, len(x)))[src, None] ** -0.5 if self.normalize else 1
        return h + scatter(h[src] * scale, dst, dim_size=len(x), reduce="mean")


def gin(a, b):
    return gnn.GINConv(gnn.MLP([a, b, b]))


def branches(p, b):
    one = p["near"](b.x, b.edge_index)
    return one + p["far"](b.x, b.edge_index) + p["other"](b.x, b.edge_index)


RIGHT = {
    "sage": Stack,
    "sage max": lambda: Stack(aggr="max"),
    "gat": lambda: Stack(gnn.GATConv),
    "gatv2": lambda: Stack(gnn.GATv2Conv),
    "gin with batch norm": lambda: Stack(gin),
    "transformer": lambda: Stack(gnn.TransformerConv),
    "gated": lambda: Stack(gnn.ResGatedGraphConv),
    "edge conv": lambda: Stack(lambda a, b: gnn.EdgeConv(torch.nn.Linear(2 * a, b))),
    "batch norm": lambda: Stack(between=torch.nn.BatchNorm1d),
    "layer norm": lambda: Stack(between=torch.nn.LayerNorm),
    "by hand": lambda: Stack(ByHand),
    "lazy": lambda: Stack(lambda a, b: gnn.SAGEConv(-1, b)),
    "jumping knowledge": lambda: gnn.GraphSAGE(WIDTH, 32, 2, CLASSES, jk="cat", dropout=0.5),
    "sequential": lambda: gnn.Sequential(
        "x, edge_index",
        [
            (gnn.SAGEConv(WIDTH, 8), "x, edge_index -> x"),
            (gnn.SAGEConv(8, 4), "x, edge_index -> x"),
        ],
    ),
    "parallel branches": lambda: Custom(branches, near=Stack(depth=1), far=Stack(), other=Stack()),
    "embeddings": lambda: Custom(
        lambda p, b: p["gnn"](p["table"](b.n_id), b.edge_index),
        table=torch.nn.Embedding(NODES, WIDTH),
        gnn=Stack(),
    ),
    "trimmed": lambda: Custom(
        lambda p, b: p["gnn"](
            b.x,
            b.edge_index,
            num_sampled_nodes_per_hop=b.num_sampled_nodes,
            num_sampled_edges_per_hop=b.num_sampled_edges,
        ),
        gnn=gnn.GraphSAGE(WIDTH, 32, 2, CLASSES),
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_model_has_no_fault(data, name):
    report = wb.audit_model(RIGHT[name](), loader_of(data), loss=on_seeds)
    assert is_clean(report), report
    assert is_clean(report, "features of 2 hops", "targets against", "which rows"), report


@pytest.mark.parametrize(
    "options",
    [
        {"disjoint": True},
        {"replace": True},
        {"transform": T.NormalizeFeatures()},
        {"transform": T.AddSelfLoops()},
        {"transform": T.ToSparseTensor()},
        {"num_workers": 1},
    ],
    ids=str,
)
def test_a_right_model_has_no_fault_whatever_the_loader_does(data, options):
    assert is_clean(report := wb.audit_model(Stack(), loader_of(data, **options))), report


def test_a_trained_model_is_clean_and_is_left_as_it_was(data):
    model, loader = (
        train(Stack(between=torch.nn.BatchNorm1d), loader_of(data), epochs=3),
        loader_of(data),
    )
    model.kept = model.convs[0].lin_l.weight * 2  # deepcopy refuses this

    def state():
        tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters())]
        generators = torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())  # noqa: NPY002
        return [t.tolist() for t in tensors], generators, model.training

    before = state()
    assert is_clean(report := wb.audit_model(model, loader, loss=on_seeds)), report
    wb.sweep(model, loader, [[2, 2]])
    assert state() == before


def fanouts_offered(found):
    return eval(f"dict({found.fixes[0].code})")["num_neighbors"]


@pytest.mark.parametrize(
    ("make", "fanouts", "code", "cure"),
    [
        (lambda: Stack(depth=3), [5], "too-few-hops", [5, 5, 5]),
        (lambda: Stack(depth=2), [5, 0], "too-few-hops", [5, 5]),
        (lambda: Stack(ByHand, depth=3), [5, 4], "too-few-hops", [5, 4, 4]),
        (RIGHT["embeddings"], [5], "too-few-hops", [5, 5]),
        (Stack, [5, 4, 3], "unused-hops", [5, 4]),
        (RIGHT["parallel branches"], [5, 4, 3, 2], "unused-hops", [5, 4]),
        (RIGHT["trimmed"], [5, 4, 3], "unused-hops", [5, 4]),
    ],
)
def test_hops_are_held_to_the_model(data, make, fanouts, code, cure):
    report = wb.audit_model(model := make(), loader_of(data, fanouts))
    assert faults(report) == {code}, report
    assert fanouts_offered(report[code]) == cure
    assert is_clean(wb.audit_model(model, loader_of(data, cure)))


def test_propagation_without_layers_counts_as_hops(data):
    model = Custom(
        lambda p, b: p["spread"](p["linear"](b.x), b.edge_index),
        linear=torch.nn.Linear(WIDTH, CLASSES),
        spread=gnn.APPNP(K=4, alpha=0.1),
    )
    assert wb.audit_model(model, loader_of(data))["too-few-hops"].evidence.details["reads"] == 4


def test_a_model_that_reads_no_edge_wastes_every_hop(data):
    report = wb.audit_model(gnn.MLP([WIDTH, CLASSES]), loader_of(data))
    assert report["unused-hops"].evidence.details["reads"] == 0


def test_the_size_of_too_few_hops_is_the_distance_from_the_whole_graph(data):
    model, loader = Stack(depth=3).eval(), loader_of(data, [-1], batch_size=NODES, shuffle=False)
    said = wb.audit_model(model, loader)["too-few-hops"].evidence.details["error"]
    assert said == pytest.approx(distance(model, data, loader), rel=1e-3)


def distance(model, data, loader):
    (batch,) = loader
    whole = model(data.x, data.edge_index)[data.train_mask]
    drawn = model(batch.x, batch.edge_index)[: batch.batch_size]
    return ((drawn - whole).norm(dim=1).mean() / whole.norm(dim=1).mean()).item()


def test_gcn_sees_the_border_by_as_much_as_is_said(data):
    model, loader = (
        Stack(gnn.GCNConv).eval(),
        loader_of(data, [-1, -1], batch_size=NODES, shuffle=False),
    )
    report = wb.audit_model(model, loader)
    assert faults(report) == {"batch-dependent-output"}
    details = report["batch-dependent-output"].evidence.details
    assert details["error"] == pytest.approx(distance(model, data, loader), rel=1e-3)
    assert details["layers"] == ["convs.0"]


def test_gcn_is_cured_by_a_third_hop_or_by_the_graphs_degrees(data):
    assert is_clean(wb.audit_model(Stack(gnn.GCNConv), loader_of(data, [5, 5, 5])))
    assert faults(wb.audit_model(Stack(gnn.GCNConv), loader_of(data, [5] * 4))) == {"unused-hops"}
    model = gnn.GCN(WIDTH, 32, 2, CLASSES, normalize=False)
    assert is_clean(report := wb.audit_model(model, loader_of(T.GCNNorm()(data)))), report


@pytest.mark.parametrize(
    ("make", "layer"),
    [
        (lambda: Stack(ByHand, normalize=True), "convs.0"),
        (lambda: Stack(between=gnn.GraphNorm), "between"),
        (lambda: Stack(between=gnn.LayerNorm), "between"),  # PyG's is over the whole graph
        (
            lambda: Stack(between=lambda n: torch.nn.BatchNorm1d(n, track_running_stats=False)),
            "between",
        ),
    ],
)
def test_the_layer_that_depends_on_the_batch_is_named(data, make, layer):
    report = wb.audit_model(make(), loader_of(data))
    assert faults(report) == {"batch-dependent-output"}, report
    assert report["batch-dependent-output"].evidence.details["layers"] == [layer]


def before_the_layers(change):
    return lambda: Custom(lambda p, b: p["gnn"](change(b), b.edge_index), gnn=Stack())


def weighted_by_the_batch():
    def run(p, b):
        weights = (1 + degree(b.edge_index[1], len(b.x)))[b.edge_index[0]] ** -0.5
        return p["gnn"](b.x, b.edge_index, weights)

    return Custom(run, gnn=gnn.GCN(WIDTH, 32, 2, CLASSES, normalize=False))


@pytest.mark.parametrize(
    ("make", "words", "layers"),
    [
        (before_the_layers(lambda b: b.x + b.x.mean(0)), "no edge joins", []),
        (
            before_the_layers(lambda b: b.x / (1 + degree(b.edge_index[1], len(b.x)))[:, None]),
            "degrees",
            [],
        ),
        (weighted_by_the_batch, "degrees", []),
        (
            lambda: Custom(
                lambda p, b: p["gps"](b.x, b.edge_index),
                gps=gnn.GPSConv(WIDTH, gnn.SAGEConv(WIDTH, WIDTH)),
            ),
            "no edge joins",
            ["parts.gps"],  # its attention, and not the norm that follows that
        ),
    ],
)
def test_a_layer_is_not_blamed_for_what_it_was_given(data, make, words, layers):
    found = wb.audit_model(make(), loader_of(data))["batch-dependent-output"]
    assert words in found.cause and found.evidence.details["layers"] == layers


def test_features_that_a_transform_computes_from_the_batch(data):
    model, transform = gnn.GraphSAGE(WIDTH + 61, 16, 2, CLASSES), T.OneHotDegree(60)
    found = wb.audit_model(model, loader_of(data, transform=transform))["batch-dependent-output"]
    assert "transform" in found.cause and not found.evidence.details["layers"]
    assert is_clean(wb.audit_model(model, loader_of(transform(data))))


def test_degrees_are_not_blamed_where_a_missing_hop_would_look_the_same():
    torch.manual_seed(0)
    edges = to_undirected(torch.stack([torch.zeros(9, dtype=int), torch.arange(1, 10)]))
    star, model = Data(x=torch.randn(10, WIDTH), edge_index=edges), Stack(depth=3)
    report = wb.audit_model(model, NeighborLoader(star, [3, 3], batch_size=4))
    found = report["batch-dependent-output"]
    assert "reads more than 2 hops" in found.cause and not found.evidence.details["layers"]
    assert not faults(wb.audit_model(model, NeighborLoader(star, [3, 3, 3], batch_size=4)))


def test_a_dtype_that_the_model_and_its_loss_take_needs_no_note(data):
    def casting(out, batch):
        return F.cross_entropy(out[: batch.batch_size], batch.y[: batch.batch_size].long())

    def noted(report):
        return {found.evidence.argument for found in report if found.code == "data-dtype"}

    data.x, data.y, model = data.x.double(), data.y.int(), Stack().double()
    assert noted(wb.audit_loader(loader_of(data))) == {"x", "y"}
    assert noted(wb.audit_model(model, loader_of(data))) == {"y"}
    assert not noted(wb.audit_model(model, loader_of(data), loss=casting))
    train(model, watched := wb.watch(loader_of(data), model=model), casting)
    assert not noted(watched.report)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (slice(-40, None), "40 neighbors, and of no seed"),
        (slice(1, 70), "6 neighbors beside 63 seeds"),
    ],
)
def test_a_loss_on_neighbors_counts_only_the_seeds_that_it_uses(data, rows, words):
    def loss(out, batch):
        return F.cross_entropy(out[rows], batch.y[rows])

    said = wb.audit_model(Stack(), loader_of(data), loss=loss, batches=1)["loss-on-neighbors"]
    assert words in said.message


@pytest.mark.parametrize("seen", ["nothing", "the whole graph", "a batch"])
def test_a_cache_is_found_whatever_it_holds(data, seen):
    model, loader = Stack(gnn.GCNConv, cached=True), loader_of(data, [5, 5, 5])
    if seen != "nothing":
        given = data if seen == "the whole graph" else next(iter(loader))
        model(given.x, given.edge_index)
    cache = model.convs[0]._cached_edge_index
    report = wb.audit_model(model, loader)
    assert faults(report) == {"cached-graph"}, report
    assert report["cached-graph"].evidence.details["layers"] == ["convs.0", "convs.1"]
    assert report["cached-graph"].fixes[0].code == "GCNConv(..., cached=False)"
    assert model.convs[0]._cached_edge_index is cache


def test_dropout_that_ignores_the_mode_is_said_and_blames_nothing_else(data):
    model = Custom(lambda p, b: p["gnn"](F.dropout(b.x), b.edge_index), gnn=Stack())
    report = wb.audit_model(model, loader_of(data))
    assert faults(report) == {"noisy-predictions"}
    assert "random" in report.unchecked["dependence on the batch"]


def test_predictions_are_noisy_only_where_draws_differ(data):
    model = train(Stack(), loader_of(data))
    assert "noisy-predictions" in wb.audit_model(model, loader_of(data, [1, 1])).codes
    assert not wb.audit_model(model, loader_of(data, [-1, -1])).codes


def test_a_loss_on_every_row_counts_the_held_out_labels_that_it_used(data):
    loader = loader_of(data, [-1, -1])
    found = wb.audit_model(Stack(), loader, loss=on_every_row)["loss-on-neighbors"]
    reached = torch.cat([batch.n_id for batch in loader]).unique()
    assert found.severity == "error"
    assert found.evidence.details["held_out"]["test"] == data.test_mask[reached].sum()


def test_a_masked_loss_on_neighbors_is_a_warning(data):
    def loss(out, batch):
        return F.cross_entropy(out[batch.train_mask], batch.y[batch.train_mask])

    report = wb.audit_model(Stack(), loader_of(data), loss=loss)
    assert report["loss-on-neighbors"].severity == "warning"
    report = wb.audit_model(Stack(), loader_of(data), loss=loss, held_out_nodes=data.test_mask)
    assert report["loss-on-neighbors"].severity == "warning"


def test_any_loss_shows_its_neighbors_by_their_labels_and_a_regularizer_does_not(data):
    def hinge(out, batch):
        return F.multi_margin_loss(out, batch.y)

    def regularized(out, batch):
        return on_seeds(out, batch) + 0.1 * out.pow(2).mean()

    assert faults(wb.audit_model(Stack(), loader_of(data), loss=hinge)) == {"loss-on-neighbors"}
    assert is_clean(wb.audit_model(Stack(), loader_of(data), loss=regularized), "which rows")


def test_held_out_seeds_are_an_error_once_the_loss_uses_them(data):
    report = wb.audit_model(Stack(), loader_of(data, input_nodes=None), loss=on_seeds)
    assert [(d.code, d.severity) for d in report if "held" in d.code] == [
        ("held-out-seeds", "error")
    ]


def test_a_model_or_a_loss_that_raises_is_a_finding(data):
    def unsliced(out, batch):
        return F.cross_entropy(out, batch.y[: batch.batch_size])

    assert faults(wb.audit_model(Stack(), loader_of(data), loss=unsliced)) == {"row-mismatch"}
    report = wb.audit_model(Custom(lambda p, b: 1 / 0), loader_of(data))
    assert "ZeroDivisionError" in report["model-crashed"].message
    assert report["model-crashed"].evidence.source.file == __file__
    data.x = data.x.double()
    assert faults(wb.audit_model(Stack(), loader_of(data))) == {"data-dtype"}


def test_a_forward_that_calls_the_original_is_refused(data):
    model = Stack()
    report = wb.audit_model(model, loader_of(data), forward=lambda _, b: model(b.x, b.edge_index))
    assert faults(report) == {"invalid-argument"}


@pytest.mark.parametrize(
    ("depth", "codes"), [(2, set()), (3, {"too-few-hops"}), (1, {"unused-hops"})]
)
def test_to_hetero(two_way_shop, depth, codes):
    model = gnn.to_hetero(
        Stack(lambda a, b: gnn.SAGEConv((-1, -1), b), depth, 3), two_way_shop.metadata()
    )
    loader = NeighborLoader(two_way_shop, [3, 3], input_nodes="user", batch_size=8)
    report = wb.audit_model(model, loader, loss=lambda out, b: on_seeds(out["user"], b["user"]))
    assert faults(report) == codes, report
    assert codes or is_clean(report), report


def scores(model, batch):
    z, (src, dst) = model(batch.x, batch.edge_index), batch.edge_label_index
    return (z[src] * z[dst]).sum(1)


@pytest.mark.parametrize("forward", [scores, None])
@pytest.mark.parametrize(
    ("make", "codes"),
    [
        (Stack, set()),
        (lambda: Stack(depth=3), {"too-few-hops"}),
        (lambda: Stack(gnn.GCNConv), {"batch-dependent-output"}),
    ],
)
def test_link_models(data, forward, make, codes):
    split = T.RandomLinkSplit(
        is_undirected=True, disjoint_train_ratio=0.3, add_negative_train_samples=False
    )
    part = split(data)[0]
    links = {"edge_label_index": part.edge_label_index, "neg_sampling_ratio": 1.0}
    loader = LinkNeighborLoader(part, [5, 5], batch_size=32, **links)
    report = wb.audit_model(make(), loader, forward=forward, batches=2)
    assert faults(report) - {"false-negative"} == codes, report
    assert "larger batch" in " ".join(report.checked), report


def test_the_older_sampler(data):
    def forward(model, batch):
        x = data.x[batch[1]]
        for conv, (edge_index, _, size) in zip(model.convs, batch[2], strict=False):
            x = conv((x, x[: size[1]]), edge_index)
        return x

    for sizes, codes in ([5, 5], set()), ([5], {"too-few-hops"}), ([5, 5, 5], {"unused-hops"}):
        loader = NeighborSampler(data.edge_index, sizes, data.train_mask, batch_size=64)
        assert faults(report := wb.audit_model(Stack(), loader, forward=forward)) == codes, report


def test_subgraphs_need_no_hops_and_a_mask(data):
    shadow = ShaDowKHopSampler(data, 1, 5, data.train_mask, batch_size=64)
    report = wb.audit_model(
        Stack(depth=4), shadow, forward=lambda m, b: m(b.x, b.edge_index)[b.root_n_id]
    )
    assert is_clean(report, "remembers"), report
    assert "the hops" in report.unchecked

    def masked(out, batch):
        return F.cross_entropy(out[batch.train_mask], batch.y[batch.train_mask])

    clusters = ClusterLoader(ClusterData(copy.copy(data), 6, log=False), batch_size=2)
    assert is_clean(report := wb.audit_model(Stack(), clusters, loss=masked), "which rows"), report
    report = wb.audit_model(Stack(), clusters, loss=on_every_row)
    assert faults(report) == {"loss-on-neighbors"}, report


def test_seeds_too_large_for_the_memory_limit_are_left_out_and_counted(data, monkeypatch):
    hub, everyone = data.train_mask.nonzero()[:20, 0], torch.arange(NODES, NODES + 20_000)
    spokes = torch.stack([everyone, hub.repeat(1000)])
    grown = type(data)(
        x=torch.randn(NODES + 20_000, WIDTH), edge_index=torch.cat([data.edge_index, spokes], 1)
    )
    loader = NeighborLoader(grown, [5], input_nodes=data.train_mask.nonzero()[:, 0], batch_size=64)
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "0.003")
    report = wb.audit_model(Stack(depth=1), loader)
    assert is_clean(report), report
    assert any("of the seeds tried" in what for what in report.unchecked), report


def test_the_script_replays_the_finding_alone(data, tmp_path):
    wb.audit_model(Stack(), loader_of(data), loss=on_every_row).script(tmp_path / "replay.py")
    ran = subprocess.run([sys.executable, tmp_path / "replay.py"], capture_output=True, text=True)
    assert ran.returncode == 1
    assert "loss-on-neighbors" in ran.stdout


@pytest.mark.parametrize(
    ("cause", "forward"),
    [
        ("against the batch's edges", lambda m, b, _: m(b.x, b.edge_index.flip(0))),
        ("no edge joins", lambda m, b, _: m(b.x - b.x.mean(0), b.edge_index)),
        (None, lambda m, b, data: m(data.x[b.n_id], b.edge_index)),
    ],
)
def test_other_dependence_on_the_batch_is_not_blamed_on_degrees(data, cause, forward):
    report = wb.audit_model(Stack(), loader_of(data), forward=lambda m, b: forward(m, b, data))
    assert faults(report) == ({"batch-dependent-output"} if cause else set())
    assert not cause or cause in report["batch-dependent-output"].cause


def test_the_graphs_first_rows_are_not_the_batchs(data):
    def forward(model, batch):
        return model(data.x[: batch.num_nodes], batch.edge_index)

    report = wb.audit_model(Stack(), loader_of(data), forward=forward)
    assert faults(report) == {"misaligned-data"}
    assert report["misaligned-data"].fixes[0].code == "table[batch.n_id]"


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (lambda: Stack(gnn.GCNConv), "batch-dependent-output"),
        (lambda: Stack(depth=3), "too-few-hops"),
    ],
)
def test_a_size_is_that_on_the_loaders_own_batches(data, model, code):
    model, loader = model().eval(), loader_of(data, [-1, -1], batch_size=32, shuffle=False)
    exact = model(data.x, data.edge_index)[data.train_mask]
    drawn = torch.cat([model(b.x, b.edge_index)[: b.batch_size] for b in loader])
    error = ((drawn - exact).norm(dim=1).mean() / exact.norm(dim=1).mean()).item()
    found = wb.audit_model(model, loader)[code]
    assert found.evidence.details["error"] == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize("criterion", [F.l1_loss, F.huber_loss])
def test_a_loss_that_sees_only_a_labels_side_is_caught_on_every_row(data, criterion):
    data = copy.copy(data)
    data.y = 20 + 50 * torch.rand(NODES)

    def audit(rows):
        def loss(out, batch):
            return criterion(out[rows(batch), 0], batch.y[rows(batch)])

        return faults(wb.audit_model(Stack(out=1), loader_of(data), loss=loss))

    assert audit(lambda batch: slice(None)) == {"loss-on-neighbors"}
    assert not audit(lambda batch: slice(batch.batch_size))
