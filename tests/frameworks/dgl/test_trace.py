import dgl
import dgl.graphbolt as gb
import numpy as np
import pytest
import torch
from dgl.dataloading import DataLoader, NeighborSampler, as_edge_prediction_sampler

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")

SRC, DST = np.random.default_rng(0).integers(0, 1000, (2, 10_000))


def loader(seeds, dtype=torch.int64, sampler=None, **options):
    graph = dgl.graph((SRC, DST), num_nodes=1000, idtype=dtype)
    return DataLoader(graph, seeds, sampler or NeighborSampler([64, 32]), batch_size=32, **options)


class Untouchable(NeighborSampler):
    def sample(self, *_):
        pytest.fail("a batch was drawn")


@pytest.mark.parametrize("seeds", [np.arange(1000), list(range(1000)), torch.arange(1000)])
def test_the_dtype_clash_is_found_before_the_first_batch(seeds):
    report = wb.trace(loader(seeds, torch.int32, Untouchable([64, 32]))).report
    assert report.codes == {"id-dtype-mismatch"}
    with pytest.raises(wb.WorkbenchError) as ours:
        wb.sample(wb.Graph.from_edges(SRC, DST, id_dtype="int32"), seeds, [64, 32], like="dgl")
    found, expected = report[0], ours.value.report[0]
    assert (found.message, found.cause, found.fixes) == (
        expected.message,
        expected.cause,
        expected.fixes,
    )
    with pytest.raises(dgl.DGLError) as real:
        next(iter(loader(seeds, torch.int32)))
    assert found.evidence.quote[1] in str(real.value)


def test_the_obvious_fix_is_warned_about_only_where_the_fused_sampler_runs():
    seeds = np.arange(1000, dtype=np.int32)
    assert wb.trace(loader(seeds, torch.int32)).report.codes == {"known-framework-bug"}
    assert wb.trace(loader(seeds, torch.int32, num_workers=1)).report.codes == set()
    unfused = NeighborSampler([64, 32], fused=False)
    assert wb.trace(loader(seeds, torch.int32, unfused)).report.codes == set()


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "drop_last": True}, {"num_workers": 2}])
def test_a_clean_loader(options):
    clean = loader(np.arange(1000), **options)
    traced = wb.trace(clean)
    assert traced.report.codes == set()
    names = [column.name for column in traced.stages[-1].columns]
    assert names == ["input_nodes", "output_nodes", "blocks[0]", "blocks[1]"]
    assert traced.stages[-1].length == len(list(clean))


def test_a_seed_out_of_range_never_reaches_dgl():
    report = wb.trace(loader([3, 1000], sampler=Untouchable([2]))).report
    assert report.codes == {"id-out-of-range"}


def test_repeated_seeds():
    assert wb.trace(loader([8, 8])).report.codes == {"duplicate-seeds"}


def test_a_typed_graph():
    edges = {("user", "buys", "item"): ([0, 1], [1, 0]), ("item", "by", "user"): ([1], [0])}
    graph, seeds = dgl.heterograph(edges), {"item": torch.tensor([0, 1])}
    assert wb.trace(DataLoader(graph, seeds, NeighborSampler([2]))).report.codes == set()
    clash = DataLoader(graph.int(), seeds, NeighborSampler([2]))
    with pytest.raises(dgl.DGLError) as real:
        next(iter(clash))
    assert wb.trace(clash).report["id-dtype-mismatch"].evidence.quote[1] in str(real.value)


def test_a_link_loader():
    sampler = as_edge_prediction_sampler(NeighborSampler([2]), exclude="self")
    assert wb.trace(loader(np.arange(5000), sampler=sampler)).report.codes == set()
    clash = loader(np.arange(5000), torch.int32, sampler)
    with pytest.raises(dgl.DGLError) as real:
        next(iter(clash))
    assert wb.trace(clash).report["id-dtype-mismatch"].evidence.quote[1] in str(real.value)


def test_a_graphbolt_loader():
    graph = gb.from_dglgraph(dgl.graph((SRC, DST)), is_homogeneous=True)
    items = gb.ItemSampler(gb.ItemSet(torch.arange(100), names="seeds"), batch_size=32)
    real = gb.DataLoader(items.sample_neighbor(graph, [2, 2]))
    traced = wb.trace(real)
    assert traced.report.codes == set()
    assert ("seeds", "int64", (32,)) in [column[:3] for column in traced.stages[-1].columns]
    assert len(list(real)) == 4
