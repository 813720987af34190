"""The audit never crashes, whatever it is given for a batch."""

import dataclasses
import inspect
import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.checks.batch.support import clean, only
from tests.support import refused

TINY = wb.example("tiny")


@pytest.mark.parametrize(
    ("batch", "rule"),
    [
        (None, "NoneType"),
        ("batch", "str"),
        ([], "empty list"),
        ([None], "must be a tuple"),
        ([[[1], [0]]], "must be a tuple"),
        ((np.array([1]), np.array([0])), "must be a tuple"),
        ([([1], [0], [0], [0])], "tuple of 4"),
        ([([1, 2], [0])], "2 sources, but 1 destination"),
        ([([1], [0], [0, 1])], "1 edge, but 2 edge ids"),
        ([([-1], [0])], "-1"),
        ([([10], [0])], "0 to 9"),
        ([([1.5], [0])], "1.5"),
        ([([float("nan")], [0])], "nan"),
        ([([2**70], [0])], "int64 cannot"),
        ([(np.array([2**63], np.uint64), [0])], "src"),
        ([([[1]], [[0]])], "flat list"),
        ([{0: 1}], "must give it a list"),
        ([{0: [1, -1]}], "-1"),
        ([np.array([[1], [2]])], "2 rows, but expands 1 seed"),
        ([np.array([[-2]])], "-2"),
        ([np.array([[1, -1, -1]]), np.array([[2], [8], [-1]])], "padding -1"),
        ([SimpleNamespace(offsets=[3], ids=[1, 2])], "sum to 3, but there are 2"),
    ],
)
def test_the_broken_rule_is_named(batch, rule):
    assert rule in only("malformed-batch", wb.audit(TINY, batch, seeds=[0])).message
    refused("malformed-batch", wb.as_sample, TINY, batch, seeds=[0])


def test_the_twins_of_those():
    for hop in (
        ([1.0], [0]),
        SimpleNamespace(offsets=[2], ids=[1, 2]),
        np.array([[1, -1]]),
        {0: {1}},
    ):
        clean(wb.audit(TINY, [hop], seeds=[0]))


def test_more_hops_than_fanouts():
    only("malformed-batch", wb.audit(TINY, [{0: [1]}, {1: [2]}], fanouts=[1]))


@pytest.mark.parametrize("change", [{"neighbors": [1, 9]}, {"indptr": [0, 3]}, {"edge_ids": [0]}])
def test_an_edited_sample(change):
    sample = wb.sample(TINY, [0], [2], backend="numpy")
    ((edge_type, rows),) = sample.batch.hops[0].items()
    rows = dataclasses.replace(rows, **{name: np.array(value) for name, value in change.items()})
    batch = dataclasses.replace(sample.batch, hops=({edge_type: rows},))
    only("malformed-batch", wb.audit(TINY, dataclasses.replace(sample, drawn=batch)))


def test_a_sample_of_quite_another_graph():
    for other, seeds in (wb.example("karate"), [33]), (wb.example("shop"), {"user": [0]}):
        only("malformed-batch", wb.audit(TINY, wb.sample(other, seeds, [2], backend="numpy")))


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"seeds": [99]}, "id-out-of-range"),
        ({"fanouts": [-2]}, "invalid-fanout"),
        ({"like": "jax"}, "invalid-argument"),
        ({"targets": [(0, 1), (1, 2), (2, 3)]}, "invalid-argument"),
        ({"seed_times": [1, 2]}, "invalid-argument"),
        ({"seed_times": "2024-01-01"}, "invalid-times"),
    ],
)
def test_a_bad_argument_is_returned_too(options, code):
    only(code, wb.audit(TINY, [{0: [1]}], **options))


ids = st.lists(st.integers(0, 9), max_size=4)
edges = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(-1, 18)), max_size=6)
columns = edges.map(lambda rows: tuple(np.array(rows, int).reshape(-1, 3).T))
tables = st.lists(st.lists(st.integers(-1, 9), min_size=2, max_size=2), max_size=4).map(np.array)
junk = st.recursive(
    st.none() | st.floats() | st.text(max_size=2) | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner),
    max_leaves=5,
)
hops = (
    columns | columns.map(lambda c: c[:2]) | st.dictionaries(st.integers(0, 9), ids) | tables | junk
)
OPTIONS = {
    "seeds": ids,
    "fanouts": st.lists(st.integers(-1, 3), min_size=1, max_size=3),
    "like": st.sampled_from(["dgl", "graphbolt", "pyg", "graphlearn"]),
    "strategy": st.just("weighted"),
    "replace": st.booleans(),
    "direction": st.just("out"),
    "seed_times": st.integers(0, 9),
    **dict.fromkeys(["exclude", "targets", "held_out", "negatives"], columns.map(lambda c: c[:2])),
}


@settings(max_examples=300)
@given(
    st.lists(hops, min_size=1, max_size=3),
    st.fixed_dictionaries({}, optional=OPTIONS),
    st.booleans(),
)
def test_anything_gets_a_report_of_plain_data(batch, options, edgeless):
    graph = wb.Graph.from_edges([], [], num_nodes=10, weights=[], times=[]) if edgeless else TINY
    report = wb.audit(graph, batch, **options)
    json.dumps([found.to_dict() for found in report])
    assert len(report) == len(report.codes)
    assert not any("cannot be read as" in found.message for found in report), report


JUNK = [3, "ab", np.array(3), [[1, 2], [3]], ([[1], [2, 3]], [1, 2]), [("buys", "rev_buys")]]
JUNK += [{"buys": np.ones(3)}, [np.zeros((2, 2)), np.zeros((2, 3))], np.zeros((2, 2, 2)), len]
KEYWORDS = [*inspect.signature(wb.audit).parameters][2:]


@pytest.mark.parametrize("value", JUNK, ids=range(len(JUNK)))
def test_an_ill_formed_keyword_is_a_finding(value):
    for name in KEYWORDS:
        report = wb.audit(TINY, [{0: [1]}], **{"seeds": [0], name: value})
        is_valid = name in ("seeds", "seed_times", "held_out_nodes") and isinstance(
            value, int | np.ndarray
        )
        assert is_valid or not report.ok, (name, report)
    for name in ("train", "val", "test", "reverse_types"):
        assert not wb.audit_split(**{"train": ([0], [1]), "val": ([1], [2]), name: value}).ok
    refused("invalid-argument", wb.sample_links, TINY, ([1], [0]), [1], strict=[value])
