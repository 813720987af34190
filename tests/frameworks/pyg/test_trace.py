"""PyG's loaders, and torch's own."""

from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils import data
from torch.utils.data import DataLoader
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import DataLoader as GraphLoader
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader

import workbench as wb

EDGES = torch.from_numpy(np.random.default_rng(0).integers(0, 50, (2, 400)))
GRAPH = Data(x=torch.ones(50, 4), edge_index=EDGES)
PAIRS = data.TensorDataset(torch.ones(10, 3), torch.arange(10))


def codes(loader):
    return wb.trace(loader).report.codes


class Numbers(data.IterableDataset):
    def __init__(self, count, sharded=False):
        self.count, self.sharded = count, sharded

    def __iter__(self):
        info = self.sharded and data.get_worker_info()
        numbers = iter(range(self.count))
        return islice(numbers, info.id, None, info.num_workers) if info else numbers


class Wrapper(data.IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        yield from self.rows


class Unlabelled(data.Dataset):
    labels = None

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return torch.ones(2), 0 if index < 3 else self.labels[index]


def typed_loader():
    graph = HeteroData(user={"num_nodes": 50}, item={"num_nodes": 50})
    graph["user", "buys", "item"].edge_index = EDGES
    return NeighborLoader(graph, [2], input_nodes="item", batch_size=8)


def padded(rows):
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)


@pytest.mark.parametrize(
    "build",
    [
        lambda: NeighborLoader(GRAPH, [3, 2], batch_size=8, shuffle=True, drop_last=True),
        lambda: NeighborLoader(GRAPH, [3], input_nodes=torch.arange(50) < 9, num_workers=2),
        lambda: LinkNeighborLoader(GRAPH, [3], batch_size=8, neg_sampling_ratio=1.0),
        typed_loader,
        lambda: GraphLoader([GRAPH, GRAPH], batch_size=2),
        lambda: DataLoader(PAIRS, batch_size=4, shuffle=True, drop_last=True),
        lambda: DataLoader(PAIRS, batch_size=None),
        lambda: DataLoader(PAIRS, batch_sampler=[[0, 1, 2], [3, 4, 5, 6, 7, 8, 9]]),
        lambda: DataLoader(PAIRS, sampler=data.SubsetRandomSampler([1, 5])),
        lambda: DataLoader(PAIRS, sampler=[1, 5]),
        lambda: DataLoader(PAIRS, sampler=data.WeightedRandomSampler([1] * 10, 10)),
        lambda: DataLoader(PAIRS, sampler=data.DistributedSampler(PAIRS, 2, 0)),
        lambda: DataLoader([{"name": "a", "x": [1, 2]}] * 3, batch_size=2),
        lambda: DataLoader([torch.ones(2), torch.ones(1)], batch_size=2, collate_fn=padded),
        lambda: DataLoader(Numbers(9), batch_size=2),
        lambda: DataLoader(Numbers(9, sharded=True), batch_size=2, num_workers=2),
        lambda: DataLoader(Numbers(10**9, sharded=True), batch_size=2, num_workers=2),
    ],
)
def test_clean_loaders(build):
    traced = wb.trace(build())
    assert traced.report.codes == set()
    assert all(stage.columns for stage in traced.stages)


def test_the_columns_of_a_neighbor_loader():
    traced = wb.trace(NeighborLoader(GRAPH, [3, 2], batch_size=8))
    batch = next(iter(NeighborLoader(GRAPH, [3, 2], batch_size=8)))
    columns = {column.name: column for column in traced.stages[-1].columns}
    assert {"x", "edge_index", "n_id"} <= set(columns) & set(batch.keys())
    assert (columns["x"].dtype, columns["x"].shape[1]) == ("float32", 4)
    assert traced.stages[-1].label == "NeighborSampler([3, 2])"


def test_a_trace_leaves_the_next_epoch_as_it_would_have_been():
    def epoch(traced):
        torch.manual_seed(0)
        loader = DataLoader(range(20), 5, shuffle=True)
        own = DataLoader(range(20), 5, shuffle=True, generator=torch.Generator().manual_seed(1))
        if traced:
            wb.trace(loader), wb.trace(own)
        return torch.cat([*loader, *own]).tolist()

    assert epoch(True) == epoch(False)


def test_bad_seeds_are_found_before_pyg_sees_them():
    assert codes(NeighborLoader(GRAPH, [3], input_nodes=torch.tensor([50]))) == {"id-out-of-range"}
    repeated = NeighborLoader(GRAPH, [3], input_nodes=torch.tensor([1, 1]))
    assert codes(repeated) == {"duplicate-seeds", "known-framework-bug"}
    assert "known-framework-bug" in codes(NeighborLoader(GRAPH, [3], np.arange(50) < 9))


def test_a_sampler_that_repeats_and_loses_seeds():
    loader = NeighborLoader(GRAPH, [2], torch.tensor([10, 20, 30]), sampler=[0, 0, 1])
    details = wb.trace(loader).report["epoch-coverage"].evidence.details
    assert (details["repeated"], details["lost"]) == ([10], [30])
    assert [int(batch.n_id[0]) for batch in loader] == [10, 10, 20]
    replacing = data.RandomSampler(PAIRS, True, generator=torch.Generator().manual_seed(0))
    report = wb.trace(DataLoader(PAIRS, 4, sampler=replacing)).report
    assert not report.codes and "RandomSampler" in report.unchecked["seeds lost or repeated"]
    assert codes(DataLoader(PAIRS, batch_sampler=[[0, 1], [2]])) == {"epoch-coverage"}


@pytest.mark.parametrize("count", [3, 10**9])
def test_workers_that_each_read_everything(count):
    loader = DataLoader(Numbers(count), num_workers=2)
    assert codes(loader) == {"epoch-coverage"}
    assert [int(row) for row in islice(loader, 4)] == [0, 0, 1, 1]


@pytest.mark.parametrize("wrap", [list, Wrapper])
def test_a_ragged_batch(wrap):
    loader = DataLoader(wrap([torch.ones(2)] * 3 + [torch.ones(1)]), batch_size=2)
    report = wb.trace(loader).report
    assert report.codes == {"ragged-batch"}
    assert report[0].evidence.rows == (2, 3)
    with pytest.raises(RuntimeError, match="equal size"):
        list(loader)


@pytest.mark.parametrize("dataset", [Unlabelled(), [(1, 0)] * 3 + [(1, None)]])
def test_labels_that_are_none(dataset):
    report = wb.trace(DataLoader(dataset, batch_size=2, num_workers=1)).report
    assert [(d.code, d.evidence.rows) for d in report] == [("stage-failed", (3,))]


def test_a_one_shot_source_is_copied_or_else_said_to_be_used_up():
    loader = DataLoader(Wrapper(iter([1, 2, 3])))
    assert "3, then 0" in wb.trace(loader).report["exhausted-source"].message
    assert [len(list(loader)), len(list(loader))] == [3, 0]
    loader = DataLoader(Wrapper(n for n in range(3)))
    assert "used up 3 rows" in wb.trace(loader).report["exhausted-source"].cause
    loader = DataLoader(PAIRS, batch_sampler=iter([range(10)]))
    assert codes(loader) == {"exhausted-source"}
    assert [len(list(iter(loader))), len(list(iter(loader)))] == [1, 0]
