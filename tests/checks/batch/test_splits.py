"""``audit_split`` on plain edge sets. PyG's own splits are in tests/frameworks."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.batch.support import BUYS, REV, clean, only, real_graph, simple_edges


def cause(report):
    return only("held-out-leak", report).evidence.details["cause"]


def test_a_right_split_says_what_was_checked():
    report = wb.audit_split(*np.split(simple_edges(), [300, 350], axis=1))
    assert not report.codes and "50 test edges" in " ".join(report.checked)
    assert "training targets" in report.unchecked


@pytest.mark.parametrize("first", [0, 2**40])
def test_each_cause(first):
    def audited(val, test):
        return wb.audit_split(*(np.array(part) + first for part in (([0, 1], [1, 2]), val, test)))

    assert cause(audited(([3], [4]), ([1], [2]))) == "repeated pairs"
    assert cause(audited(([3], [4]), ([3], [4]))) == "repeated pairs"
    assert cause(audited(([2], [1]), ([3], [4]))) == "both directions"
    clean(audited(([3], [4]), ([0], [2])))


def test_the_reverse_type():
    train = {BUYS: ([1], [0]), REV: ([0, 1], [1, 0])}
    found = only("held-out-leak", wb.audit_split(train, {"buys": ([0], [1])}))
    assert f"rev_edge_types={REV}" in found.fixes[0].code and found.evidence.edges == ((0, 1),)
    clean(wb.audit_split({BUYS: ([1], [0]), REV: ([0], [1])}, {BUYS: ([0], [1])}))


def test_a_reverse_type_of_another_name():
    train, val = {BUYS: ([1], [0]), ("item", "sold_to", "user"): ([1], [0])}, {BUYS: ([0], [1])}
    assert f"reverses of {BUYS}" in clean(wb.audit_split(train, val)).unchecked
    assert cause(wb.audit_split(train, val, reverse_types={"buys": "sold_to"})) == "reverse type"


def test_graphs_are_matched_by_their_names():
    train = wb.Graph.from_edges([0], [1], names=["a", "b"])
    clean(wb.audit_split(train, wb.Graph.from_edges([0], [1], names=["a", "c"])))
    assert (
        cause(wb.audit_split(train, wb.Graph.from_edges([2], [0], names=["b", "c", "a"])))
        == "repeated pairs"
    )


@pytest.mark.parametrize(
    "val", [5, ([0], [1, 2]), [(0, 1), (1, 2), (2, 3)], {0: ([0], [1])}, ([0.5], [1])]
)
def test_a_bad_part_is_returned_as_a_finding(val):
    report = wb.audit_split(([0], [1]), val)
    assert not report.ok and report[0].evidence.argument == "val"


def test_real_graphs(real_graphs):
    messages = np.stack(real_graph(real_graphs, "collegemsg").edges())
    report = wb.audit_split(*np.split(messages, [50_000, 55_000], axis=1))
    assert report[0].evidence.details["cause"] == "repeated pairs"
    pairs = np.unique(np.sort(messages, axis=0), axis=1)
    assert not wb.audit_split(*np.split(pairs, [10_000, 12_000], axis=1)).codes

    files = [real_graphs / "umls" / f"{name}.txt" for name in ("train", "valid", "test")]
    triples = [{tuple(line.split()) for line in file.read_text().splitlines()} for file in files]
    seen = [triples[0], triples[0] | triples[1]]
    mutual = sum(
        (t, r, h) in before
        for part, before in zip(triples[1:], seen, strict=True)
        for h, r, t in part
    )
    report = wb.audit_split(*(wb.load(file, src=0, edge_type=1, dst=2) for file in files))
    assert sum(found.evidence.count for found in report) == mutual


def test_plain_edges_may_be_directed_or_not():
    found = only("held-out-leak", wb.audit_split(([0], [1]), ([1], [0])))
    assert "are undirected" in found.cause and "are directed" in found.cause
    assert "RandomLinkSplit" not in repr(found)


def test_nodes_are_spelled_by_name():
    train = wb.Graph.from_edges([0, 2], [1, 3], names=["a", "b", "x", "z"])
    test = wb.Graph.from_edges([1], [0], names=["z", "x"])
    assert "such as x→z." in wb.audit_split(train, test)[0].message
    assert "z (id 3)→a (id 0)" in wb.audit(train, [([3], [0])])[0].message


def test_a_list_of_two_pairs_is_not_read_as_two_columns():
    report = wb.audit_split([(0, 1), (2, 3)], [(5, 6), (7, 8)], [(0, 1), (8, 9)])
    assert report.codes == {"invalid-argument"}
