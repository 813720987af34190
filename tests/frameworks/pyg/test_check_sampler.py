import subprocess
import sys

import workbench as wb


def fails_without_the_workbench(example):
    script = example.script()
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    return "workbench" not in script and "AssertionError" in ran.stderr


def test_pyg_lib_shifts_local_ids_after_a_repeated_seed():
    report = wb.check_sampler("pyg", progress=False)
    example = report.counterexample
    assert report[0].code == "phantom-edge", report
    assert (example.graph.num_edges, example.seeds.tolist()) == (1, [0, 0])
    assert fails_without_the_workbench(example)


def test_torch_sparse_never_draws_the_last_neighbor():
    report = wb.check_sampler("torch_sparse", progress=False)
    assert report[0].code == "biased-draws", report
    assert report[0].evidence.details["observed"] == 0
    assert report.counterexample.graph.num_edges <= 6
    assert fails_without_the_workbench(report.counterexample)
