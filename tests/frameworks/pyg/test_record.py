"""The recording, on PyG. Each fault stands beside the fix that its finding offers."""

import gc
import weakref
from functools import partial

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.transforms as T
from torch.utils.checkpoint import checkpoint
from torch_geometric import loader as loaders
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.utils import dropout_edge, trim_to_layer

import workbench as wb
from tests.frameworks.planted import CLASSES, WIDTH, faults
from tests.frameworks.pyg import graphs
from tests.frameworks.pyg.models import (
    Stack,
    loader_of,
    on_every_row,
    on_seeds,
    planted_data,
    train,
    usual_call,
)
from tests.frameworks.recorded import assert_clean, assert_found, recorded

data = planted_data()
data.edge_weight = torch.rand(data.num_edges)
N, outside = data.num_nodes, data.y.clone()
emb, hashed = torch.nn.Embedding(N, WIDTH), torch.nn.Embedding(97, WIDTH)
head, weighted = torch.nn.Linear(CLASSES, CLASSES), gnn.GraphConv(WIDTH, CLASSES)
kept_weights, label_emb = torch.rand(data.num_edges), torch.nn.Embedding(CLASSES, WIDTH)


def trained(forward=usual_call, loss=on_seeds, model=None, loader=None, **options):
    loader = loader or loader_of(data, batch_size=128)
    return recorded(lambda: train(model or Stack(), loader, loss, forward), **options)


def seeds(b):
    return b.n_id[: b.batch_size]


def mixed_up(out, b):
    y, out = b.y[: b.batch_size], out[: b.batch_size]
    return 0.7 * F.cross_entropy(out, y) + 0.3 * F.cross_entropy(out, y.flip(0))


def trimmed(model, b):
    x, edge_index = b.x, b.edge_index
    for layer, conv in enumerate(model.convs):
        x, edge_index, _ = trim_to_layer(
            layer, b.num_sampled_nodes, b.num_sampled_edges, x, edge_index
        )
        x = conv(x, edge_index)
    return x


def with_neighbors_labels(model, b):
    known = b.train_mask.clone()
    known[: b.batch_size] = False
    x = b.x.clone()
    x[known] += label_emb(b.y[known])
    return model(emb(b.n_id) + x + F.one_hot(b.y, WIDTH) * known[:, None], b.edge_index)


def with_fewer_edges(model, b, fixed):
    edge_index, kept = dropout_edge(b.edge_index)
    return weighted(b.x, edge_index, b.edge_weight[kept if fixed else slice(edge_index.shape[1])])


WRONG_INPUTS = {
    "the graph's features": (
        "wrong-id-space",
        "data.x",
        lambda m, b: m(data.x, b.edge_index)[: b.num_nodes],
    ),
    "an embedding's weight": (
        "wrong-id-space",
        "emb.weight",
        lambda m, b: m(emb.weight, b.edge_index),
    ),
    "an embedding by arange": (
        "wrong-id-space",
        "arange",
        lambda m, b: m(emb(torch.arange(b.num_nodes)), b.edge_index),
    ),
    "added to the features": (
        "wrong-id-space",
        "arange",
        lambda m, b: m(b.x + emb(torch.arange(b.num_nodes)), b.edge_index),
    ),
    "features by position": (
        "misaligned-data",
        "data.x[:",
        lambda m, b: m(data.x[: b.num_nodes], b.edge_index),
    ),
    "edge values kept outside": (
        "misaligned-data",
        "kept_weights[",
        lambda m, b: weighted(b.x, b.edge_index, kept_weights[: b.num_edges]),
    ),
    "reversed": ("reversed-edges", "conv(x", lambda m, b: m(b.x, b.edge_index.flip(0))),
    "dropped edges": ("misaligned-data", "edge_weight[", partial(with_fewer_edges, fixed=False)),
    "edge weights by position": (
        "misaligned-data",
        "data.edge_weight",
        lambda m, b: weighted(b.x, b.edge_index, data.edge_weight[: b.num_edges]),
    ),
}
RIGHT_INPUTS = {
    "gathered": lambda m, b: m(data.x[b.n_id], b.edge_index),
    "an embedding": lambda m, b: m(emb(b.n_id) + b.x, b.edge_index),
    "hashed ids": lambda m, b: m(hashed(b.n_id % 97), b.edge_index),
    "edge weights": lambda m, b: weighted(b.x, b.edge_index, data.edge_weight[b.e_id]),
    "dropped edges": partial(with_fewer_edges, fixed=True),
    "trimmed": trimmed,
    "both ways": lambda m, b: m(b.x, b.edge_index.flip(0)) + usual_call(m, b),
    "corrupted": lambda m, b: (
        usual_call(m, b) - m(b.x[torch.randperm(b.num_nodes)], b.edge_index).mean()
    ),
    "forward itself": lambda m, b: m.forward(b.x, b.edge_index),
    "a head outside": lambda m, b: head(usual_call(m, b)),
    "checkpointed": lambda m, b: checkpoint(m, b.x, b.edge_index, use_reentrant=False),
    "labels as input": with_neighbors_labels,
}


@pytest.mark.parametrize("name", WRONG_INPUTS)
def test_wrong_inputs(name):
    code, words, forward = WRONG_INPUTS[name]
    assert_found(trained(forward), code, words)


@pytest.mark.parametrize("name", RIGHT_INPUTS)
def test_right_inputs(name):
    assert_clean(trained(RIGHT_INPUTS[name]))


def test_global_ids_on_a_batch_are_named_even_if_the_lookup_fails():
    with pytest.raises(IndexError), wb.record() as run:
        train(Stack(), loader_of(data, [2, 2]), lambda out, b: out[seeds(b)].sum())
    assert "out[seeds(b)]" in run.report["wrong-id-space"].evidence.source.text


WRONG_LOSSES = {
    "labels by position": (
        "data.y[:",
        lambda o, b: F.cross_entropy(o[: b.batch_size], data.y[: b.batch_size]),
    ),
    "outside the graph": (
        "outside[:",
        lambda o, b: F.cross_entropy(o[: b.batch_size], outside[: b.batch_size]),
    ),
    "the last rows": ("o[-", lambda o, b: F.cross_entropy(o[-b.batch_size :], b.y[: b.batch_size])),
    "reversed": (
        "flip",
        lambda o, b: F.cross_entropy(o[: b.batch_size], b.y[: b.batch_size].flip(0)),
    ),
    "broadcast": (
        "mse_loss",
        lambda o, b: F.mse_loss(o[: b.batch_size, :1], b.y[: b.batch_size].float()),
    ),
    "broadcast by hand": (
        "abs()",
        lambda o, b: (o[: b.batch_size, :1] - b.y[: b.batch_size]).abs().mean(),
    ),
    "another mask": ("data.train_mask", lambda o, b: o[data.train_mask[: len(o)]].sum()),
}
CRITERIA = {
    "cross-entropy": F.cross_entropy,
    "smoothed": partial(F.cross_entropy, weight=torch.rand(CLASSES), label_smoothing=0.1),
    "renumbered": lambda out, y: F.cross_entropy(out, (y + 1) % CLASSES),
    "soft": lambda out, y: F.cross_entropy(out, F.one_hot(y, CLASSES).float()),
    "binary": lambda out, y: F.binary_cross_entropy_with_logits(out[:, 0], (y > 1).float()),
    "L1": lambda out, y: F.l1_loss(out[:, 0], y.float()),
    "Huber": lambda out, y: F.huber_loss(out[:, 0], y.float()),
    "focal": lambda out, y: (
        -((p := out.softmax(1).gather(1, y[:, None])).log() * (1 - p) ** 2).mean()
    ),
    "by hand": lambda out, y: -out.log_softmax(1)[torch.arange(len(y)), y].mean(),
    "flattened": lambda out, y: F.mse_loss(out.reshape(-1), F.one_hot(y, CLASSES).float().view(-1)),
}
RIGHT_LOSSES = {
    "mixup": mixed_up,
    "by global ids": lambda o, b: F.cross_entropy(o[: b.batch_size], outside[seeds(b)]),
    "a regularizer": lambda o, b: on_seeds(o, b) + o.pow(2).mean(),
    "pseudo-labels": lambda o, b: on_seeds(o, b) + F.cross_entropy(o, o.argmax(1)),
    "cut afterwards": lambda o, b: F.cross_entropy(o, b.y, reduction="none")[: b.batch_size].mean(),
    "ignored": lambda o, b: F.cross_entropy(
        o, b.y.masked_fill(torch.arange(len(o)) >= b.batch_size, -100)
    ),
}


@pytest.mark.parametrize("name", WRONG_LOSSES)
def test_wrong_losses(name):
    words, loss = WRONG_LOSSES[name]
    assert_found(trained(loss=loss), "misaligned-data", words)


@pytest.mark.parametrize("name", RIGHT_LOSSES)
def test_right_losses(name):
    assert_clean(trained(loss=RIGHT_LOSSES[name]))


@pytest.mark.parametrize("name", CRITERIA)
def test_any_loss_is_clean_on_the_seeds_and_caught_on_every_row(name):
    criterion = CRITERIA[name]
    assert_clean(trained(loss=lambda o, b: criterion(o[: b.batch_size], b.y[: b.batch_size])))
    report = trained(loss=lambda o, b: criterion(o, b.y))
    assert faults(report) == {"loss-on-neighbors"} and not report.ok, report


def test_a_finding_says_whose_rows_met_whose():
    loader = loader_of(data, input_nodes=torch.tensor([700, 800, 900]), shuffle=False)
    found = trained(loss=WRONG_LOSSES["labels by position"][1], loader=loader)["misaligned-data"]
    assert "the batch's 3 seeds meet the labels of the graph's first 3 nodes" in found.message
    assert found.evidence.nodes == (700, 800, 900) and found.evidence.details["owners"] == [0, 1, 2]
    assert found.fixes[0].code == "labels[batch.n_id[: batch.batch_size]]"


def test_held_out_seeds_and_input_ids():
    assert_found(
        trained(loader=loader_of(data, input_nodes=None, batch_size=600)),
        "held-out-seeds",
        "cross_entropy",
    )
    listed = loader_of(data, input_nodes=data.train_mask.nonzero()[:, 0], batch_size=128)

    def by_input_id(out, b):
        return F.cross_entropy(out[: b.batch_size], data.y[b.input_id])

    assert_found(trained(loss=by_input_id, loader=listed), "wrong-id-space", "input_id")
    assert_clean(trained(loss=by_input_id))  # for a mask they are the nodes' ids


@pytest.mark.parametrize(
    "layer", [gnn.GCNConv, gnn.GATConv, gnn.TransformerConv, partial(gnn.SAGEConv, aggr="max")]
)
def test_layers(layer):
    assert_clean(trained(model=Stack(layer, between=torch.nn.LayerNorm)))
    assert_found(
        trained(WRONG_INPUTS["an embedding's weight"][2], model=Stack(layer)),
        "wrong-id-space",
        "emb.weight",
    )


@pytest.mark.parametrize("layer", [gnn.SAGEConv, gnn.GCNConv])
@pytest.mark.parametrize("layout", [None, torch.sparse_csr])
def test_adjacencies(layer, layout):
    plain = Data(x=data.x, y=data.y, edge_index=data.edge_index)
    loader = loaders.NeighborLoader(
        plain,
        [5, 5],
        input_nodes=data.train_mask,
        batch_size=128,
        transform=T.ToSparseTensor(layout=layout),
    )
    run = partial(trained, model=Stack(layer), loader=loader)
    assert_clean(run(lambda m, b: m(b.x, b.adj_t)))
    assert_found(run(lambda m, b: m(data.x[: b.num_nodes], b.adj_t)), "misaligned-data", "data.x[:")


def test_adjacencies_that_are_built_or_read_wrongly():
    from torch_sparse import SparseTensor

    def built(b, row, col):
        ends = {"row": b.edge_index[row], "col": b.edge_index[col]}
        return SparseTensor(**ends, sparse_sizes=(b.num_nodes,) * 2)

    assert not faults(trained(lambda m, b: m(b.x, built(b, 1, 0))))
    assert faults(trained(lambda m, b: m(b.x, built(b, 0, 1)))) == {"reversed-edges"}

    def job(cleaned):
        for size, n_id, (adj_t, *_) in loaders.NeighborSampler(
            SparseTensor.from_edge_index(data.edge_index), [3], batch_size=600
        ):
            adj_t = adj_t.set_value(None if cleaned else adj_t.storage.value().float(), "coo")
            weighted((data.x[n_id], data.x[n_id[:size]]), adj_t)

    assert_found(recorded(partial(job, cleaned=False)), "wrong-id-space", "weighted(")
    assert_clean(recorded(partial(job, cleaned=True)), "model")


def test_shadow_and_the_older_sampler():
    shadow = loaders.ShaDowKHopSampler(data, 2, 3, data.train_mask, batch_size=128)
    assert_clean(trained(loss=lambda o, b: F.cross_entropy(o[b.root_n_id], b.y), loader=shadow))
    wrong = trained(loss=lambda o, b: F.cross_entropy(o[: len(b.y)], b.y), loader=shadow)
    assert_found(wrong, "misaligned-data", "o[: len(b.y)]")
    assert wrong["misaligned-data"].fixes[0].code == "out[batch.root_n_id]"

    def pooled(model, b, roots):
        out = usual_call(model, b)
        return out[roots] + gnn.global_mean_pool(out, b.batch)

    run = partial(trained, loss=lambda o, b: F.cross_entropy(o, b.y), loader=shadow)
    assert_clean(run(lambda m, b: pooled(m, b, b.root_n_id)))
    assert_found(run(lambda m, b: pooled(m, b, slice(len(b.y)))), "misaligned-data", "out[roots]")

    def layered(model, batch):
        x = data.x[batch[1]]
        for conv, (edge_index, _, size) in zip(model.convs, batch[2], strict=True):
            x = conv((x, x[: size[1]]), edge_index)
        return x

    older = loaders.NeighborSampler(data.edge_index, [3, 3], data.train_mask, batch_size=128)
    assert_clean(
        trained(layered, lambda o, b: F.cross_entropy(o, outside[b[1][: b[0]]]), loader=older)
    )


def test_typed_links():
    typed = graphs.typed(users=400, items=500, edges=900)
    links = (graphs.BUYS, torch.stack([torch.arange(300) % 100, torch.arange(300) % 7]))
    model = gnn.to_hetero(gnn.GraphSAGE(-1, 8, 2, act=None), (["user", "item"], typed.edge_types))
    del typed["shop"]
    loader = loaders.LinkNeighborLoader(typed, [3, 3], links, batch_size=150, neg_sampling="binary")

    def job(ends):
        for batch in loader:
            z, store = model(batch.x_dict, batch.edge_index_dict), batch[graphs.BUYS]
            scores = (
                z[ends[0]][store.edge_label_index[0]] * z[ends[1]][store.edge_label_index[1]]
            ).sum(1)
            F.binary_cross_entropy_with_logits(scores, store.edge_label).backward()

    ignore = ["target-leak", "false-negative"]
    assert_clean(recorded(partial(job, ["user", "item"]), ignore=ignore))
    assert_found(
        recorded(partial(job, ["user", "user"]), ignore=ignore), "wrong-id-space", "z[ends[1]]"
    )


def test_an_empty_masked_loss():
    few = planted_data()
    few.train_mask = torch.arange(N) < 3
    few.val_mask[:3] = few.test_mask[:3] = False

    def job(skips):
        model = Stack()
        for b in loaders.RandomNodeLoader(few, 12):
            if b.train_mask.any() or not skips:
                F.cross_entropy(usual_call(model, b)[b.train_mask], b.y[b.train_mask]).backward()

    assert_found(recorded(partial(job, skips=False)), "non-finite-data", "cross_entropy")
    assert_clean(recorded(partial(job, skips=True)))


def job_with_evaluation(
    model, *, switches=(True, True), shuffle=False, by=torch.no_grad, loss=on_seeds, graph=data
):
    train_loader = loader_of(graph, input_nodes=data.train_mask, batch_size=128)
    test_loader = loader_of(graph, input_nodes=data.test_mask, batch_size=100, shuffle=shuffle)
    for _ in range(2):
        model.train(switches[0] or model.training)
        train(model, train_loader, loss)
        model.train(not switches[1])
        with by():
            outs = [usual_call(model, b)[: b.batch_size].argmax(1) for b in test_loader]
            (torch.cat(outs) == data.y[data.test_mask]).float().mean()


@pytest.mark.parametrize("by", [torch.no_grad, torch.inference_mode])
def test_an_evaluation_is_followed_through_a_whole_pass(by):
    run = partial(job_with_evaluation, by=by)
    assert_clean(recorded(partial(run, Stack())), "model", "loss", "evaluation")
    assert_found(recorded(partial(run, Stack(), shuffle=True)), "misaligned-data", "torch.cat")


def test_modes():
    def plain():
        model = Stack()
        model.dropout = torch.nn.Identity()
        return model

    for switches in ((True, False), (False, True)):
        run = partial(job_with_evaluation, switches=switches)
        assert faults(recorded(partial(run, Stack()))) == {"wrong-mode"}
        assert_clean(recorded(partial(run, plain())))
    told_nothing = Stack()
    del told_nothing.dropout
    told_nothing.dropout = lambda x: F.dropout(x, 0.2)
    report = recorded(partial(job_with_evaluation, told_nothing))
    assert "F.dropout" in report["wrong-mode"].evidence.source.text
    frozen = Stack(between=torch.nn.BatchNorm1d)
    frozen.between.eval().train = lambda mode=True: frozen.between
    assert_clean(recorded(partial(job_with_evaluation, frozen)))


@pytest.mark.parametrize("way", ["foreach", "fused"])
def test_modes_under_the_optimizers_of_a_gpu(way, monkeypatch):
    monkeypatch.setattr(torch.optim, "Adam", partial(torch.optim.Adam, **{way: True}))
    run = partial(job_with_evaluation, Stack(), switches=(False, True))
    assert faults(recorded(run)) == {"wrong-mode"}
    assert_clean(recorded(partial(job_with_evaluation, Stack())))


@pytest.mark.parametrize("reduce", ["min", "max"])
def test_the_kernels_of_torch_scatter_that_pyg_takes_on_a_gpu(reduce):
    import torch_scatter

    def forward(model, batch, shift=0):
        src, dst = batch.edge_index
        sent = usual_call(model, batch)[src]
        out = torch_scatter.scatter(sent, dst, 0, dim_size=batch.num_nodes, reduce=reduce)
        return out[shift:]

    assert_clean(trained(forward))
    assert faults(trained(partial(forward, shift=1))) == {"misaligned-data"}


def test_what_is_scored_is_held_out():
    bare = Data(x=data.x, y=data.y, edge_index=data.edge_index)
    report = recorded(partial(job_with_evaluation, Stack(), loss=on_every_row, graph=bare))
    assert "scored labels" in report["loss-on-neighbors"].message and not report.ok


def test_an_unknown_operator_lowers_the_coverage():
    report = trained(lambda m, b: torch.fft.rfft(usual_call(m, b).repeat(1, 2), dim=1).real)
    assert not faults(report) and report.coverage["loss"] == "partly"
    assert (
        "_fft_r2c" in report.unchecked["the loss"]
        and "test_record.py" in report.unchecked["the loss"]
    )


def test_a_fault_of_ours_is_a_note(monkeypatch):
    from workbench.adapters.torch.operators.call import Call

    monkeypatch.setattr(Call, "gives", lambda *_: 1 / 0)
    with wb.record() as run:
        train(Stack(), loader_of(data, batch_size=128))
    assert run.report.ok and run.report["unsupported-loader"].severity == "note"
    assert run.report.coverage["model"] != "checked"


@pytest.mark.parametrize("backend", ["aot_eager", "counting"])
def test_compiled_models_stay_compiled(backend):
    def run(forward, records=True):
        torch.manual_seed(0)
        torch._dynamo.reset()
        calls, model = [], Stack()

        def counting(graph, _):
            return lambda *inputs: calls.append(1) or graph(*inputs)

        compiled = torch.compile(
            model, backend=counting if backend == "counting" else backend, dynamic=True
        )
        job = partial(train, compiled, loader_of(data, batch_size=128), on_seeds, forward, 2)
        return (
            recorded(job) if records else job(),
            len(calls),
            [w.tolist() for w in model.parameters()],
        )

    report, *rest = run(usual_call)
    assert_clean(report)
    assert rest == [*run(usual_call, records=False)[1:]] and (backend != "counting" or rest[0] == 6)
    assert faults(run(WRONG_INPUTS["features by position"][2])[0]) == {"misaligned-data"}


def test_autocast_accumulation_and_a_skipped_overflow():
    def job():
        model, scaler = Stack(), torch.amp.GradScaler("cpu", init_scale=2.0**126)
        optimizer, total = torch.optim.SGD(model.parameters(), 0.1), 0
        for batch in loader_of(data, batch_size=128):
            with torch.autocast("cpu"):
                out = usual_call(model, batch) * 1e3
            total = (
                total + F.cross_entropy(out, batch.y, reduction="none")[: batch.batch_size].sum()
            )
        scaler.scale(total).backward()
        scaler.step(optimizer)

    assert_clean(recorded(job))


def test_no_tensor_is_kept_and_nothing_is_left_behind():
    references, start = [], torch.utils.data.DataLoader.__iter__

    def forward(model, batch):
        out = usual_call(model, batch)
        references.extend(map(weakref.ref, (batch.x, batch.edge_index, out)))
        return out

    with wb.record() as run:
        train(Stack(), loader_of(data, batch_size=128), on_every_row, forward)
    gc.collect()
    assert not run.report.ok and not any(reference() is not None for reference in references)
    assert torch.utils.data.DataLoader.__iter__ is start


def test_a_job_without_a_sampling_loader_does_not_look_clean():
    report = recorded(lambda: [*torch.utils.data.DataLoader(range(4))])
    assert report.codes == {"nothing-checked"} and repr(report).startswith("Nothing was checked")


def folds():
    graph, fold = data.clone(), torch.arange(N) % 3
    for number in range(3):
        graph.train_mask, graph.val_mask, graph.test_mask = (
            fold == (number + n) % 3 for n in range(3)
        )
        train(Stack(), loader_of(graph, batch_size=200))


def self_training():
    graph = data.clone()
    train(model := Stack(), loader_of(graph, batch_size=200))
    graph.y = torch.where(graph.train_mask, graph.y, usual_call(model, graph).argmax(1))
    train(model, loader_of(graph, input_nodes=None, batch_size=600))


def after_training(then, **options):
    train(model := Stack(between=torch.nn.BatchNorm1d), loader_of(data, batch_size=200))
    for batch in loader_of(data, batch_size=200, **options):
        then(model, batch)


def saliency(model, b):
    x = b.x.clone().requires_grad_()
    torch.autograd.grad(on_seeds(model.eval()(x, b.edge_index), b), x)


def saliency_by_backward(model, b):
    on_seeds(model.eval()(b.x.clone().requires_grad_(), b.edge_index), b).backward()


def calibration(model, b):
    on_seeds(usual_call(model.eval(), b).detach() / torch.nn.Parameter(torch.ones(1)), b).backward()


def probe(model, b):
    on_seeds(head(usual_call(model.eval(), b)), b).backward()
    torch.optim.SGD(head.parameters(), 0.01).step()


def smoothness(out, b):
    src, dst = b.edge_index
    return (
        on_seeds(out, b)
        + torch.zeros_like(out).index_add(0, src, (out[dst] - out[src]) ** 2).mean()
    )


def missing_labels():
    graph = data.clone()
    graph.y = torch.where(torch.arange(N) % 4 > 0, data.y.float(), torch.nan)

    def loss(out, b):
        y = b.y[: b.batch_size]
        return F.mse_loss(out[: len(y), 0][y == y], y[y == y])

    train(Stack(), loader_of(graph, batch_size=200), loss)


RIGHT_JOBS = {
    "folds": folds,
    "self-training": self_training,
    "saliency": partial(after_training, saliency, input_nodes=data.test_mask),
    "saliency by backward": partial(
        after_training, saliency_by_backward, input_nodes=data.test_mask
    ),
    "calibration": partial(after_training, calibration, input_nodes=data.val_mask),
    "a linear probe": partial(after_training, probe),
    "new batch statistics": partial(after_training, torch.no_grad()(usual_call)),
    "smoothness": lambda: train(
        torch.nn.Linear(WIDTH, CLASSES), loader_of(data), smoothness, lambda m, b: m(b.x)
    ),
    "missing labels": missing_labels,
}


@pytest.mark.parametrize("name", RIGHT_JOBS)
def test_right_jobs_that_look_wrong(name):
    assert_clean(recorded(RIGHT_JOBS[name]), "loss")


def test_a_reentrant_checkpoint_hides_no_loss():
    def forward(model, b):
        return checkpoint(model, b.x.requires_grad_(), b.edge_index, use_reentrant=True)

    assert faults(trained(forward, on_every_row)) == {"loss-on-neighbors"}
