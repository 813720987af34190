"""A stage that sleeps must show up. Only lower bounds are asserted, so load cannot fail them."""

import time

import dgl.graphbolt as gb
import numpy as np
import pytest
import torch
from dgl.dataloading import DataLoader, NeighborSampler
from dgl.frame import Column

import workbench as wb
import workbench.dgl as ours
from tests.frameworks.dgl.test_audit_model import (  # noqa: F401
    Stack,
    from_dgl,
    from_graphbolt,
    graph,
    seeds_of,
)
from workbench.job.model import read_model


def slow(value):
    time.sleep(0.05)
    return value


@pytest.mark.parametrize("prefetch", [None, ["feat"]])
@pytest.mark.parametrize("kind", [NeighborSampler, ours.NeighborSampler])
def test_features_are_gathering_whenever_they_are_read(graph, monkeypatch, kind, prefetch):  # noqa: F811
    read, features = Column.data.fget, graph.ndata["feat"]

    def slowly(column):
        return slow(read(column)) if column.storage is features else read(column)

    monkeypatch.setattr(Column, "data", property(slowly, Column.data.fset))
    loader = DataLoader(
        graph, seeds_of(graph), kind([3, 3], prefetch_node_feats=prefetch), batch_size=16
    )
    assert wb.time_loader(loader, batches=2).seconds["gathering"] >= 0.05


@pytest.mark.parametrize("workers", [0, 1])
def test_the_next_epoch_is_the_same(graph, workers):  # noqa: F811
    options = {"batch_size": 16, "shuffle": True, "num_workers": workers}
    loaders = [DataLoader(graph, seeds_of(graph), NeighborSampler([3, 3]), **options) for _ in "ab"]
    times = wb.time_loader(loaders[0], model=Stack(), batches=2)
    assert [*times.seconds] == ["sampling", "gathering", "forward", "backward"]
    assert (times.wait is not None) == bool(workers)
    firsts = [np.random.seed(0) or next(iter(loader))[1] for loader in loaders]  # noqa: NPY002
    assert torch.equal(*firsts)


def test_blocks_and_minibatches_are_moved_and_the_users_own_stay(graph, monkeypatch):  # noqa: F811
    place = read_model(Stack().to("meta")).place
    moved = place(own := next(iter(from_graphbolt(graph, [3]))))
    for batch, device in ((moved, "meta"), (own, "cpu")):
        edges = batch.sampled_subgraphs[0].sampled_csc.indices
        assert {t.device.type for t in (edges, batch.node_features["feat"])} == {device}
    batch = next(iter(from_dgl(graph, [3, 3])))
    monkeypatch.setattr(type(graph), "to", lambda _, device: device.type)  # DGL knows no "meta"
    inputs, _, blocks = place(batch)
    assert inputs.is_meta and blocks == ["meta", "meta"] and batch[2][0].is_block


def test_graphbolts_stages(graph):  # noqa: F811
    class SlowFeature(gb.TorchBasedFeature):
        def read(self, ids=None):
            return slow(slow(super().read(ids)))

        def read_async(self, ids):
            for stage in super().read_async(ids):
                yield slow(slow(stage))

    store = gb.BasicFeatureStore({("node", None, "feat"): SlowFeature(graph.ndata["feat"])})
    pipe = gb.ItemSampler(gb.ItemSet(seeds_of(graph), names="seeds"), batch_size=16)
    pipe = pipe.sample_neighbor(gb.from_dglgraph(graph, True), [3, 3]).transform(slow)
    loader = gb.DataLoader(pipe.fetch_feature(store, node_feature_keys=["feat"]))
    seconds = wb.time_loader(loader, model=Stack(), batches=2).seconds
    assert [*seconds] == ["sampling", "gathering", "transform", "forward", "backward"]
    assert seconds["gathering"] >= 0.1 and seconds["transform"] >= 0.05
    unknown = pipe.filter(lambda _: slow(True))
    assert wb.time_loader(unknown, batches=2).seconds["loading"] >= 0.1
