"""The real GraphLearn's draws, from tests/frameworks/graphlearn/record_draws.py."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.checks.sampler.cases import small_case
from workbench.checks.sampler.distributions import any_alarm, describe
from workbench.checks.sampler.statistics import LEVEL, tabulate
from workbench.checks.sampler.worker import hop_rows
from workbench.engine.parsing import read_method

RECORDED = json.loads((Path(__file__).parent / "graphlearn_draws.json").read_text())


def judge(name):
    seeds, fanout, edges = RECORDED["seeds"], RECORDED["fanout"], np.array(RECORDED["edges"])
    case = small_case(edges[:, :2], RECORDED["num_nodes"], tuple(seeds), fanout)
    case = replace(case, scores=edges[:, 2])
    request = read_method("graphlearn", name)
    graph = case.graph(request)
    tables = np.array([*RECORDED[name]], dtype=int).reshape(-1, len(seeds), fanout)
    samples = [
        wb.as_sample(graph, [t], seeds=seeds, fanouts=[fanout], **request.method) for t in tables
    ]
    assert all(sample.report.ok for sample in samples)  # no single batch shows it
    return any_alarm(tabulate(case, request, [*map(hop_rows, samples)]), LEVEL)


@pytest.mark.parametrize("name", ["edge_weight", "in_degree"])
def test_the_last_of_two_equal_neighbors_is_never_drawn(name):
    found = describe(judge(name))
    assert (found.code, found.evidence.nodes) == ("biased-draws", (1,))
    assert (found.evidence.details["observed"], found.evidence.details["expected"]) == (0, 300)
    assert "the last of 2" in found.message


def test_its_uniform_draws_pass():
    assert judge("random") is None
