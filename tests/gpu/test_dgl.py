"""DGL's sampler on a graph that is on the GPU. The same sampler on the CPU is the judge."""

import pytest

dgl = pytest.importorskip("dgl")

import torch  # noqa: E402

from tests.frameworks.dgl.test_drop_in import contents, graph_of, seeds_of  # noqa: E402
from tests.support import refused  # noqa: E402
from workbench.adapters.dgl.drop_in import NeighborSampler  # noqa: E402


def moved(ids, device):
    return (
        {t: one.to(device) for t, one in ids.items()} if isinstance(ids, dict) else ids.to(device)
    )


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("kind", ["plain", "typed", "csc"])
@pytest.mark.parametrize(
    "options", [{}, {"replace": True}, {"prob": "p"}, {"mask": "m"}, {"edge_dir": "out"}], ids=str
)
def test_the_blocks_are_those_of_the_cpu(on_gpu, kind, dtype, options):
    def epoch(g):
        torch.manual_seed(1)
        sampler, seeds = NeighborSampler([2, 3], **options), moved(seeds_of(g), g.device)
        left_out = [None, None, moved(seeds_of(g, "buys"), g.device)]
        blocks = [block for ids in left_out for block in sampler.sample(g, seeds, ids)[2]]
        assert {block.device for block in blocks} == {g.device}
        return [*map(contents, blocks)], sampler._edges.last[1][0].gpu

    expected, gpu = epoch(g := graph_of(kind, dtype))
    with on_gpu() as device:
        assert gpu is None and epoch(g.to(device)) == (expected, 0)


def test_bad_input_and_edits(on_gpu):
    with on_gpu() as device:
        g, sampler = graph_of().to(device), NeighborSampler([2], prob="p")
        seeds = seeds_of(g).to(device)
        refused("id-out-of-range", sampler.sample, g, seeds + 1)
        refused("id-out-of-range", sampler.sample, g, seeds, seeds + 200)
        assert sampler.sample(g, seeds)[2][0].num_edges()
        g.edata["p"].data.zero_()
        assert not sampler.sample(g, seeds)[2][0].num_edges()
