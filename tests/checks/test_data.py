"""Telling a transform from misplaced rows, and the replay of a bad batch."""

import pickle
import runpy

import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench.checks.tensors import judge_tensors
from workbench.job.batch.tensors import Carried, Stored

NODES = 400
GRAPH = wb.Graph.from_edges([0], [1], num_nodes=NODES)
TENSORS = {
    "floats": lambda rng: rng.normal(size=(NODES, 16)).astype(np.float32),
    "one float": lambda rng: rng.normal(size=NODES).astype(np.float32),
    "words": lambda rng: (rng.random((NODES, 200)) < 0.05).astype(np.float32),
    "a count": lambda rng: np.arange(NODES * 4, dtype=np.float32).reshape(NODES, 4),
    "ids": lambda rng: np.arange(NODES),
    "degrees": lambda rng: rng.poisson(6, NODES),
    "classes": lambda rng: rng.integers(7, size=NODES),
    "one-hot": lambda rng: np.eye(10, dtype=np.float32)[rng.integers(10, size=NODES)],
    "binary": lambda rng: rng.integers(2, size=NODES),
}


def by_row(values, column):
    return column.reshape(-1, *[1] * (values.ndim - 1))


TRANSFORMS = {
    "doubled": lambda x, rng: x * 2,
    "shifted": lambda x, rng: x + 1,
    "negated": lambda x, rng: x.max() - x,
    "clipped": lambda x, rng: x.clip(0, 3),
    "half": lambda x, rng: x.astype(np.float16),
    "standardized": lambda x, rng: (x - x.mean(0)) / (x.std(0) + 1),
    "normalized": lambda x, rng: x / by_row(x, np.abs(x).reshape(len(x), -1).sum(1) + 1e-9),
    "noise": lambda x, rng: x + rng.normal(size=x.shape),
    "jitter": lambda x, rng: x + rng.integers(-1, 2, x.shape) * (rng.random(x.shape) < 0.2),
    "dropout": lambda x, rng: x * (rng.random(x.shape) < 0.7),
    "rows zeroed": lambda x, rng: x * by_row(x, rng.random(len(x)) < 0.5),
    "rows masked": lambda x, rng: np.where(by_row(x, rng.random(len(x)) < 0.8), -1, x),
}
MISTAKES = {
    "local ids": lambda ids, rng: np.arange(len(ids)),
    "sorted": lambda ids, rng: np.sort(ids),
    "shuffled": lambda ids, rng: rng.permutation(ids),
    "another order": lambda ids, rng: rng.permutation(NODES)[ids],
}


def codes(stored, ids, values):
    carried = Carried("node", "x", values, ids, seeds=len(ids) // 4)
    (verdict,) = judge_tensors(GRAPH, [carried], Stored({("node", "x"): stored}))
    return {found.code for found in verdict.findings if found.severity != "note"}


@pytest.mark.parametrize("tensor", TENSORS)
def test_no_transform_is_taken_for_misalignment(tensor):
    rng = np.random.default_rng(0)
    stored = TENSORS[tensor](rng)
    for name, transform in TRANSFORMS.items():
        for size in (1, 2, 3, 5, 8, 12, 20, 40, 150):
            ids = rng.permutation(NODES)[:size]
            assert not codes(stored, ids, transform(stored[ids], rng)), (name, size)


@pytest.mark.parametrize("tensor", TENSORS)
def test_rows_of_others_are_found(tensor):
    rng = np.random.default_rng(0)
    stored = TENSORS[tensor](rng)
    for name, mistake in MISTAKES.items():
        for size in (150,) if tensor in ("binary", "degrees", "classes", "one-hot") else (30, 150):
            ids = rng.permutation(NODES)[:size]
            assert codes(stored, ids, stored[mistake(ids, rng)]) == {"misaligned-data"}, (
                name,
                size,
            )


def test_only_the_rows_of_a_batch_are_read():
    class Huge:
        shape, dtype = (NODES, 3), np.dtype(np.float32)

        def __getitem__(self, ids):
            assert set(ids) <= {4, 9}
            return np.ones((len(ids), 3), np.float32)

    assert not codes(Huge(), np.array([4, 9]), np.ones((2, 3), np.float32))


def replayed(path, capsys):
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(path))
    assert stopped.value.code == 1
    return capsys.readouterr().out


def test_a_script_replays_the_batch_on_a_part_of_a_large_graph(tmp_path, capsys):
    graph = wb.example("power_law", num_nodes=20_000, num_edges=200_000)
    hop = wb.sample(graph, [19_000, 19_001], [5]).hops[0]
    batches = [[(hop.src, hop.dst, hop.edge_ids)], [(hop.src + 1, hop.dst)]]
    report = wb.audit_loader(batches, graph=graph)
    (tmp_path / "inline.py").write_text(text := report.script())
    assert len(text) < 5000
    report.script(tmp_path / "bug.py")
    report.script(tmp_path / "bug.py")  # which replaces its own
    for name in ("inline.py", "bug.py"):
        assert "error phantom-edge" in replayed(tmp_path / name, capsys)
    assert pickle.loads(pickle.dumps(report)).codes == report.codes


def test_a_script_needs_a_fault_and_replaces_no_work(tmp_path):
    tiny = wb.example("tiny")
    refused("invalid-argument", wb.audit(tiny, [{0: [1]}]).script)
    (tmp_path / "train.py").write_text("mine")
    refused("invalid-argument", wb.audit(tiny, [{0: [0, 9]}]).script, tmp_path / "train.py")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
