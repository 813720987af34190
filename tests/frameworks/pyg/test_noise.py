"""A model whose outputs vary as a GPU's do, or that computes in half precision."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch_geometric import nn as gnn

import workbench as wb
from tests.frameworks.planted import faults, is_clean
from tests.frameworks.pyg.models import Stack, loader_of, on_every_row, on_seeds, train, usual_call
from workbench.job.model import read_model


def noisy(model, size):
    """Add noise to each layer's output, from a generator that no one else can seed."""
    rng = np.random.default_rng(0)
    for conv in model.convs:
        conv.register_forward_hook(
            lambda _, __, out: out + size * out.new_tensor(rng.normal(size=out.shape))
        )
    return model


def in_bfloat16(model, batch):
    with torch.autocast("cpu", torch.bfloat16):
        return usual_call(model, batch)


def cast_back(model, batch):
    return in_bfloat16(model, batch).float().log_softmax(dim=1)


CONDITIONS = {
    "noise": (1e-4, None),
    "bfloat16": (0, in_bfloat16),
    "noisy bfloat16 cast back": (1e-3, cast_back),
}


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(
    ("options", "hops", "codes"),
    [
        ({}, 2, set()),
        ({"layer": gnn.GATConv}, 2, set()),
        ({"depth": 3}, 3, set()),
        ({"layer": gnn.GCNConv}, 3, set()),
        ({"layer": gnn.GCNConv, "cached": True}, 3, {"cached-graph"}),
        ({"depth": 3}, 2, {"too-few-hops"}),
        ({}, 3, {"unused-hops"}),
        ({"layer": gnn.GCNConv}, 2, {"batch-dependent-output"}),
    ],
)
def test_noise_neither_makes_a_fault_nor_hides_one(data, condition, options, hops, codes):
    size, forward = CONDITIONS[condition]
    model, loader = noisy(Stack(**options), size), loader_of(data, [5] * hops)
    report = wb.audit_model(model, loader, forward=forward, loss=on_seeds, batches=1)
    assert faults(report) == codes, report
    assert codes or is_clean(report, "reads the features", "larger batch", "targets"), report


@pytest.mark.parametrize(
    ("options", "layer"),
    [({"layer": gnn.GCNConv}, "convs.0"), ({"between": gnn.GraphNorm}, "between")],
)
def test_the_layer_at_fault_is_named_under_noise(data, options, layer):
    report = wb.audit_model(noisy(Stack(**options), 1e-4), loader_of(data), batches=1)
    assert report["batch-dependent-output"].evidence.details["layers"] == [layer]


def test_rounding_is_seen_behind_a_cast_and_is_reported(data):
    def unchecked(forward):
        return wb.audit_model(Stack(), loader_of(data), forward=forward, batches=1).unchecked

    assert "changes under 3.1% of the largest output" in unchecked(cast_back)
    assert not any("changes under" in what for what in unchecked(usual_call))


def test_dropout_in_eval_mode_is_told_from_noise(data):
    def audit(change):
        def forward(model, batch):
            return change(usual_call(model, batch))

        return faults(wb.audit_model(noisy(Stack(), 1e-5), loader_of(data), forward=forward))

    assert audit(F.dropout) == {"noisy-predictions"}
    assert not audit(lambda out: out + 1e-5 * torch.randn_like(out))


def test_a_noisy_regularizer_is_no_loss_on_neighbors(data):
    rng = np.random.default_rng(0)

    def regularized(out, batch):
        jitter = 1e-7 * out.new_tensor(rng.normal(size=out.shape))
        return on_seeds(out, batch) + 0.01 * out.pow(2).mean() + (jitter * out).sum()

    def audit(loss):
        return faults(wb.audit_model(Stack(), loader_of(data), loss=loss, batches=2))

    assert not audit(regularized)
    assert audit(lambda *both: regularized(*both) + on_every_row(*both)) == {"loss-on-neighbors"}


@pytest.mark.parametrize("forward", [in_bfloat16, cast_back])
def test_watch_reads_the_loss_of_a_model_in_bfloat16(data, forward):
    train(model := Stack(), watched := wb.watch(loader_of(data), model=model), forward=forward)
    assert is_clean(watched.report, "each lookup", "targets against"), watched.report


def test_watch_reads_no_tensor_on_a_step_that_it_does_not_audit(data, monkeypatch):
    model, reads, cpu = Stack(), [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: reads.append(1) or cpu(tensor))

    def reads_by_step(loader):
        for batch in loader:
            on_seeds(usual_call(model, batch), batch).backward()
            yield len(reads)
            reads.clear()

    watched = wb.watch(loader_of(data), model=model, every=100)
    ours, plain = [*reads_by_step(watched)], [*reads_by_step(loader_of(data))]
    assert ours[0] > plain[2] and ours[2:-1] == plain[2:-1]
    assert watched.report.ok and "seeds lost or repeated" not in watched.report.unchecked


Row = namedtuple("Row", "batch extra")


@dataclass(frozen=True)
class Record:
    parts: dict


def test_every_kind_of_batch_is_moved_and_the_users_own_stays(data):
    batch, place = next(iter(loader_of(data))), read_model(Stack().to("meta")).place
    given = {"row": Row(batch, [batch.x, "text"]), "record": Record({"y": batch.y})}
    moved = place(given)
    tensors = moved["row"].batch.edge_index, moved["row"].extra[0], moved["record"].parts["y"]
    assert all(tensor.is_meta for tensor in tensors) and moved["row"].extra[1] == "text"
    assert not (batch.x.is_meta or given["record"].parts["y"].is_meta)


def test_forward_and_loss_get_a_moved_batch_unless_they_fail_on_it(data):
    def devices(on_host):
        def note(name, batch):
            if on_host:
                batch.n_id.tolist()
            seen.add((name, batch.x.device.type))

        seen = set()
        wb.time_loader(
            loader_of(data),
            model=torch.nn.Linear(16, 4, device="meta"),
            forward=lambda model, batch: note("forward", batch) or model(batch.x.to("meta")),
            loss=lambda out, batch: note("loss", batch) or out.sum(),
            batches=1,
        )
        return seen

    assert devices(on_host=False) == {("forward", "meta"), ("loss", "meta")}
    assert devices(on_host=True) == {("forward", "cpu"), ("loss", "cpu")}


def test_the_device_that_is_waited_for_is_the_models(monkeypatch):
    waited, model = [], read_model(torch.nn.Linear(2, 2))
    monkeypatch.setattr(torch.cuda, "synchronize", waited.append)
    model.finish()
    with torch._subclasses.FakeTensorMode():
        model = read_model(torch.nn.Linear(2, 2, device="meta"))
        model.own.register_buffer("far", torch.empty(1, device="cuda:1"))
    model.finish()
    assert waited == [torch.device("cuda:1")]
