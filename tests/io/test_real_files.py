"""Public files, against figures that other tools gave for them."""

import json

import numpy as np
import pytest

import workbench as wb


@pytest.mark.parametrize("folder", [".", "gephi"])
def test_every_file_gives_its_figures(real_graphs, folder):
    real_graphs /= folder
    entries = json.loads((real_graphs / "expected.json").read_text())
    for entry in entries:
        options = {k: real_graphs / v if k == "nodes" else v for k, v in entry["options"].items()}
        graph = wb.load(real_graphs / entry["path"], **options).to_homogeneous()
        low, high = np.sort(graph.edges(), axis=0)
        figures = {
            "nodes": graph.num_nodes,
            "edges": graph.num_edges,
            "linked_pairs": len(np.unique((low * graph.num_nodes + high)[low != high])),
            "max_in_degree": graph.degrees().max(),
        }
        assert entry | {name: figures[name] for name in figures.keys() & entry.keys()} == entry
    assert entries
