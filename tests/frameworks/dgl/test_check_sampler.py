import subprocess
import sys

import dgl
import pytest

import workbench as wb


@pytest.mark.skipif(
    dgl.utils.get_num_threads() < 2, reason="one thread turns the fused sampler off"
)
def test_the_fused_sampler_is_wrong_on_int32_from_the_second_call():
    report = wb.check_sampler("dgl", progress=False)
    assert report[0].code in ("phantom-edge", "malformed-batch"), report
    assert report[0].fixes[-1].code == "from workbench.dgl import NeighborSampler"
    example = report.counterexample
    assert (example.graph.id_dtype, len(example.calls)) == ("int32", 2)
    assert example.graph.num_edges <= 6

    assert "workbench" not in example.script()
    ran = subprocess.run([sys.executable, "-c", example.script()], capture_output=True, text=True)
    assert "AssertionError" in ran.stderr


def test_the_unfused_sampler_passes_and_its_blocks_give_the_convention():
    def make_sampler(graph, fanouts, random_state):
        import torch

        dgl.utils.set_num_threads(1)  # on more, a block's local ids depend on their timing
        real, sampler = graph.to_dgl(), dgl.dataloading.NeighborSampler(fanouts, fused=False)
        dgl.seed(random_state)
        return lambda seeds: sampler.sample(real, torch.from_numpy(seeds))

    wb.check_sampler(make_sampler, budget=0.2, progress=False).raise_for_errors()


def test_graphbolt_passes():
    wb.check_sampler("graphbolt", budget=0.2, progress=False).raise_for_errors()
