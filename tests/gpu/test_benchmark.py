"""The benchmark runs to its end on a small graph, and prints no figure of a wrong draw."""

import pytest

from benchmarks import gpu, workload


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path, device):
    cases = [(1.0, 16, "uniform"), (1.0, 8, "uniform"), (1.0, 16, "weighted")]
    for name, value in {"NODES": 400, "EDGES": 20_000, "FOLDER": tmp_path, "CASES": cases}.items():
        monkeypatch.setattr(workload, name, value)
    monkeypatch.setattr(gpu, "SEEDS", 8)
    monkeypatch.setattr(gpu, "ROUNDS", 2)


def test_it_names_the_card_and_prints_every_row(capsys):
    import torch

    gpu.main()
    printed = capsys.readouterr().out
    assert torch.cuda.get_device_name() in printed and "equal the CPU's" in printed
    assert printed.count("seeds, ") == 3 and "`wb.sample`" in printed


def test_it_stops_at_a_batch_that_differs(xp):
    graph = workload.stored_graph()
    src, dst = map(xp.asarray, graph.edges())
    turned = type(graph).from_edges(dst, src, num_nodes=graph.num_nodes)
    with pytest.raises(SystemExit, match="is not the CPU's"):
        gpu.require_equal_draws(graph, turned)
