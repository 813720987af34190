"""A stage that sleeps must show up. Only lower bounds are asserted, so load cannot fail them."""

import time

import pytest
import torch
import torch_geometric.loader as pyg
from torch_geometric.nn import GraphSAGE

import workbench as wb
import workbench.pyg as ours
from tests.frameworks.pyg.graphs import plain


def slow(batch):
    time.sleep(0.05)
    return batch


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", [pyg.NeighborLoader, ours.NeighborLoader, ours.LinkNeighborLoader])
def test_a_transform_that_sleeps(kind, workers):
    loader = kind(plain(), [3, 3], batch_size=8, transform=slow, num_workers=workers, shuffle=True)
    model, state = GraphSAGE(-1, 8, 2, dropout=0.5).eval(), torch.get_rng_state()
    times = wb.time_loader(loader, model=model, batches=3)
    assert [*times.seconds] == ["sampling", "gathering", "transform", "forward", "backward"]
    assert times.seconds["transform"] >= 0.05 and (times.wait is not None) == bool(workers)
    assert loader.transform is slow and torch.equal(torch.get_rng_state(), state)
    assert not model.training and all(weight.grad is None for weight in model.parameters())
    assert bool(times.faster) == (kind is pyg.NeighborLoader)


def test_the_older_sampler_and_a_loss_with_weights_of_its_own():
    data, model, head = plain(), torch.nn.Linear(5, 4), torch.nn.Linear(4, 1)
    loader = pyg.NeighborSampler(data.edge_index, [3], batch_size=8, transform=lambda *b: slow(b))
    forward, loss = (lambda m, batch: m(data.x[batch[1]])), (lambda out, _: slow(head(out).sum()))
    times = wb.time_loader(loader, model=model, forward=forward, loss=loss, batches=2)
    assert min(times.seconds["transform"], times.seconds["forward"]) >= 0.05
    assert "backward" in times.seconds and head.weight.grad is None
    with pytest.raises(wb.WorkbenchError, match="your own model"):
        wb.time_loader(loader, model=model, forward=lambda _, batch: forward(model, batch))
