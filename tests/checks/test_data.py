"""Telling a transform from misplaced or overwritten rows, and the replay of a bad batch."""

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


LARGE = wb.Graph.from_edges([0], [1], num_nodes=5000)
IDS = np.random.default_rng(0).permutation(5000)[:2100]
BAD = [7, 500, 1201, 2099]
LARGE_TENSORS = {
    "floats": lambda rng: rng.normal(size=(5000, 16)).astype(np.float32),
    "two floats": lambda rng: rng.normal(size=(5000, 2)).astype(np.float32),
    "words": lambda rng: (rng.random((5000, 200)) < 0.08).astype(np.float32),
    "few words": lambda rng: (rng.random((5000, 300)) < 0.008).astype(np.float32),
    "one-hot": lambda rng: np.eye(10, dtype=np.float32)[rng.integers(10, size=5000)],
    "wide one-hot": lambda rng: np.eye(600, dtype=np.float32)[rng.integers(600, size=5000)],
    "integers": lambda rng: rng.integers(1, 1000, size=5000),
    "classes": lambda rng: rng.integers(7, size=5000),
}


def large(tensor):
    rng = np.random.default_rng(1)
    stored = LARGE_TENSORS[tensor](rng)
    return stored, stored[IDS], rng


def verdict_on(stored, values, name="x", **options):
    carried = Carried("node", name, values, IDS, seeds=64)
    return judge_tensors(LARGE, [carried], Stored({("node", name): stored}), **options)[0]


def said(verdict):
    return [(found.code, found.severity) for found in verdict.findings]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("how", ["zeros", "noise", "scaled"])
def test_a_few_overwritten_rows_are_named(how, dtype):
    stored, values, rng = large("floats")
    clean = verdict_on(stored, values.astype(dtype))
    assert not clean.findings and not clean.is_altered
    values[BAD] = {"zeros": 0, "noise": rng.normal(size=(4, 16)), "scaled": values[BAD] * 9}[how]
    verdict = verdict_on(stored, values.astype(dtype))
    assert said(verdict) == [("altered-data", "warning")] and verdict.is_altered
    (found,) = verdict.findings
    assert found.evidence.nodes == tuple(IDS[BAD])
    assert f"4 of 2,100 rows: node {IDS[7]}, " in found.message
    assert ("only zeros" in found.cause) == (how == "zeros")


@pytest.mark.parametrize("tensor", ["floats", "two floats", "words"])
@pytest.mark.parametrize("others", [1, 30, 900])
def test_altered_rows_hide_no_copies(tensor, others):
    stored, values, rng = large(tensor)
    owners = [*IDS[:2], np.setdiff1d(np.arange(5000), IDS)[-1] if others < 900 else IDS[2]]
    values[BAD[:3]] = stored[owners]
    values[1202 : 1202 + others] += rng.normal(size=values[1202 : 1202 + others].shape) / 9
    copies, rest = verdict_on(stored, values).findings
    assert (copies.code, copies.evidence.count) == ("misaligned-data", 3)
    assert copies.evidence.nodes == tuple(IDS[BAD[:3]])
    assert copies.evidence.details["owners"] == owners
    assert (rest.code, rest.severity) == ("altered-data", "warning" if others < 900 else "note")
    assert rest.evidence.count == min(others, 898)


@pytest.mark.parametrize("tensor", ["one-hot", "wide one-hot", "integers", "classes"])
@pytest.mark.parametrize("count", [1, 4, 30])
def test_a_row_that_is_anothers_by_chance_is_no_error(tensor, count):
    stored, values, rng = large(tensor)
    rows = rng.permutation(2100)[:count]
    values[rows] = np.roll(values[rows], 1, axis=1) if values.ndim > 1 else values[rows] % 6 + 1
    assert said(verdict_on(stored, values)) == [("altered-data", "warning")]


@pytest.mark.parametrize("tensor", LARGE_TENSORS)
def test_a_transform_of_a_large_batch_is_at_most_one_note(tensor):
    stored, values, rng = large(tensor)
    for name, transform in TRANSFORMS.items():
        found = said(verdict_on(stored, transform(values, rng).astype(np.float32)))
        assert found in ([], [("altered-data", "note")]), name


def test_transforms_that_change_few_rows_are_notes():
    x, y, one_hot = (large(tensor)[0] for tensor in ("floats", "classes", "one-hot"))
    is_seed, is_held_out = np.arange(2100) < 64, np.arange(2100) % 50 == 1
    gaps = np.where(x > 3.3, np.nan, x)
    one_hot[::99, :2] = 1
    for name, stored, values in [
        ("x", x, x[IDS].clip(-3.3, 3.3)),
        ("x", gaps, np.nan_to_num(gaps[IDS])),
        ("x", one_hot, one_hot[IDS] / one_hot[IDS].sum(1, keepdims=True)),
        ("x", x, x[IDS] * ~is_seed[:, None]),
        ("y", y, y[IDS] * ~is_seed),
        ("y", y, np.where(is_seed, -1, y[IDS])),
        ("y", y, np.where(is_held_out, -100, y[IDS])),
        ("y", y, np.where(is_held_out, 7, y[IDS])),
    ]:
        assert said(verdict_on(stored, values, name)) == [("altered-data", "note")]
    assert said(verdict_on(y, y[IDS] * ~is_held_out, "y")) == [("altered-data", "warning")]
    assert not verdict_on(y == 0, (y[IDS] == 0) & ~is_held_out, "train_mask").findings


def test_a_mask_value_or_a_new_numbering_is_no_other_nodes_row():
    stored, values, _ = large("floats")
    stored[np.setdiff1d(np.arange(5000), IDS)[0]] = values[::2] = -1
    assert said(verdict_on(stored, values)) == [("altered-data", "note")]
    stored, values, _ = large("wide one-hot")
    assert said(verdict_on(stored, values[:, ::-1])) == [("altered-data", "note")]


def test_rows_of_nan_are_said_once():
    stored, values, _ = large("floats")
    values[BAD] = np.nan
    assert said(verdict_on(stored, values)) == [("non-finite-data", "warning")]


def test_a_verdict_tells_how_much_was_compared():
    stored, values, _ = large("words")
    assert verdict_on(stored, values).coverage == "checked"
    assert verdict_on(stored, np.c_[values, IDS]).coverage == "partly"
    assert verdict_on(stored, values + 1).coverage == "unchecked"
    assert verdict_on(stored, values[:, :9]).coverage == "unchecked"
    values[[1, 2]] = 0
    missed = verdict_on(stored, values, spot_check=True)
    assert (missed.coverage, missed.findings) == ("partly", ())
    values[300] = 0
    met = verdict_on(stored, values, spot_check=True)
    assert (met.coverage, met.findings[0].evidence.count) == ("checked", 3)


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
